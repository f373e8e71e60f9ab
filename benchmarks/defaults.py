"""Our defaults on a suite of tasks, beside those of PPO and TRPO with twice our time. Every run is one of ``compare``.

Name envs to run only those. Finished runs are kept in the folder, so it goes on after Ctrl-C.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from common import FIRST_SEED, print_machine, print_table

from sb3_reinforce.experiments import compare
from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.experiments.tables import score_text

PLAIN, NATURAL = "reinforce:defaults", "natural_reinforce:defaults"
PEERS = ["ppo:defaults", "trpo:defaults"]


class Task(NamedTuple):
    label: str
    steps: int
    target: float | None
    n_seeds: int = 5
    eval_episodes: int = 20


TASKS = {
    "FrozenLake-v1": Task(PLAIN, 200_000, 0.68, eval_episodes=500),
    "CliffWalking200-v0": Task(PLAIN, 200_000, -17),
    "Acrobot-v1": Task(PLAIN, 100_000, -90),
    "LunarLander-v3": Task(PLAIN, 500_000, 200),
    "CartPoleStacked-v0": Task(PLAIN, 200_000, 475, n_seeds=20),
    "CartPole-v1": Task(NATURAL, 50_000, 475, n_seeds=20),
    "Pendulum-v1": Task(NATURAL, 300_000, -250, eval_episodes=50),
    "MountainCarContinuous-v0": Task(NATURAL, 200_000, 90),
    "InvertedDoublePendulum-v5": Task(NATURAL, 200_000, 9100, n_seeds=10, eval_episodes=10),
    "Reacher-v5": Task(NATURAL, 200_000, -4.5, eval_episodes=100),
    "Hopper-v5": Task(NATURAL, 300_000, 3000, eval_episodes=10),
    "HalfCheetah-v5": Task(NATURAL, 500_000, 3000, eval_episodes=10),
    # These had no part in choosing the defaults, and have no target.
    "LunarLanderContinuous-v3": Task(NATURAL, 200_000, None),
    "Pusher-v5": Task(NATURAL, 150_000, None),
    "FrozenLake8x8-v1": Task(PLAIN, 300_000, None, eval_episodes=200),
}


def finals(runs: list[Run]) -> list[float]:
    return [run.returns[-1] for run in runs]


def rows(envs: list[str], folder: Path, peer_seeds: int, workers: int) -> Iterator[list[str]]:
    for env in envs:
        task = TASKS[env]
        shared: dict[str, Any] = {"first_seed": FIRST_SEED, "n_evaluations": 1, "eval_episodes": task.eval_episodes}
        shared |= {"workers": workers, "gym_packages": ["tasks"]}
        ours = compare(env, [task.label], task.steps, folder / env / "ours", seeds=task.n_seeds, **shared).runs[task.label]
        seconds = median(run.seconds[-1] for run in ours)
        row = [env, f"`{task.label.partition(':')[0]}`", f"{task.steps:,}", f"{seconds:.1f}", score_text(median(finals(ours)))]
        if task.target is None:
            row += ["", ""]
        else:
            row += [f"{task.target:,g}", f"{sum(final >= task.target for final in finals(ours))} of {len(ours)}"]
        if peer_seeds:
            peers = compare(env, PEERS, None, folder / env / "peers", seconds=2 * seconds, seeds=peer_seeds, **shared)
            row += [score_text(median(finals(peers.runs[peer]))) for peer in PEERS]
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=list(TASKS))
    parser.add_argument("--folder", type=Path, default=Path("output/defaults"))
    parser.add_argument("--peer-seeds", type=int, default=3, help="0 leaves the peers out")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    print_machine()
    headings = ["Task", "Algorithm", "Steps", "Seconds", "Ours", "Target", "Seeds at the target", "PPO", "TRPO"]
    print_table(headings, rows(arguments.envs, arguments.folder, arguments.peer_seeds, arguments.workers))
