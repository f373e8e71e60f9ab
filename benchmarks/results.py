"""Races the shipped entries against the zoo's PPO and TRPO, and keeps every evaluation in docs/results.csv.

A run that the file holds is not run again, so the script goes on after Ctrl-C. The table and the picture come from the file.
"""

import argparse
import math
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import matplotlib
import pandas as pd
from common import ROOT, add_rows, print_machine, print_table, seeds
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sb3_reinforce.experiments import plots
from sb3_reinforce.experiments.contenders import Contender, resolve
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import Run, run
from sb3_reinforce.experiments.statistics import summarize
from sb3_reinforce.zoo import register
from sb3_reinforce.zoo.settings import shipped_entry, steps_per_action

CSV = ROOT / "docs" / "results.csv"
OURS = "natural_reinforce"
N_SEEDS = {OURS: 5, "trpo": 3, "ppo": 3}
MOST_SECONDS = 600
# More than a peer takes in that time. No peer's entry has a schedule, so this changes nothing in its run.
PEER_STEPS = 10_000_000


class Task(NamedTuple):
    score: float
    steps_between_evaluations: int
    #: In the order of running: the second stops once it is behind the first.
    peers: tuple[str, str] = ("trpo", "ppo")


TASKS = {
    "Hopper-v5": Task(3000, 20_000),
    "Walker2d-v5": Task(3500, 40_000),
    "HalfCheetah-v5": Task(5000, 40_000, ("ppo", "trpo")),
    "Swimmer-v5": Task(350, 20_000, ("ppo", "trpo")),
    "Ant-v5": Task(3500, 50_000),
    "LunarLander-v3": Task(250, 20_000, ("ppo", "trpo")),
    "BipedalWalker-v3": Task(280, 40_000),
}


def stored_runs(env: str, algo: str) -> list[Run]:
    if not CSV.exists():
        return []
    runs = []
    for seed, rows in pd.read_csv(CSV).query("env == @env and algo == @algo").groupby("seed"):
        curve = [rows[column].tolist() for column in ("timesteps", "seconds", "mean_return")]
        runs.append(Run(Contender(algo, algo, {}, ""), seed, *curve))
    return runs


def store(env: str, algo: str, result: Run) -> None:
    curve = {"timesteps": result.timesteps, "seconds": result.seconds, "mean_return": result.returns}
    rows = pd.DataFrame({"env": env, "algo": algo, "seed": result.seed, **curve}).round({"seconds": 2, "mean_return": 1})
    add_rows(CSV, rows)


def median_seconds(env: str, algo: str) -> float:
    """To the task's score. Infinite if most seeds do not reach it."""
    runs = stored_runs(env, algo)
    return summarize(runs, [], TASKS[env].score).seconds_to_target if runs else math.inf


def time_limit(env: str, peer: str) -> float:
    first = TASKS[env].peers[0]
    return MOST_SECONDS if peer == first else min(MOST_SECONDS, median_seconds(env, first))


def race(env: str, algo: str, seed: int) -> Run:
    """We play the entry's whole budget. A peer stops at the score or at its time limit."""
    task = TASKS[env]
    entry = shipped_entry(OURS, env)[1]
    steps = entry["n_timesteps"] * steps_per_action(entry) if algo == OURS else PEER_STEPS
    limit = time_limit(env, algo)

    def goes_on(result: Run) -> bool:
        return algo == OURS or (result.returns[-1] < task.score and result.seconds[-1] < limit)

    protocol = Protocol(env, steps, steps // task.steps_between_evaluations, eval_episodes=10)
    return run(protocol, resolve(algo, env), seed, goes_on)


def time_text(env: str, algo: str) -> str:
    runs = stored_runs(env, algo)
    if not runs:
        return "not run"
    summary = summarize(runs, [], TASKS[env].score)
    seconds, n_reached = summary.seconds_to_target, summary.n_reached
    if math.isfinite(seconds):
        return f"{seconds:.1f} ({n_reached} of {len(runs)})"
    stopped_at = min(result.seconds[-1] for result in runs if max(result.returns) < TASKS[env].score)
    return f"over {stopped_at:.0f} ({n_reached} of {len(runs)})"


def sooner_text(env: str) -> str:
    ours, peer = median_seconds(env, OURS), min(median_seconds(env, peer) for peer in TASKS[env].peers)
    if math.isinf(ours):
        return "not reached"
    return f"{peer / ours:.1f}x" if math.isfinite(peer) else f"over {MOST_SECONDS / ours:.1f}x"


def table_rows() -> Iterator[list[object]]:
    for env, task in TASKS.items():
        runs = stored_runs(env, OURS)
        if not runs:
            continue
        finals = sorted(result.returns[-1] for result in runs)
        yield [
            f"{env}, {task.score:,}",
            shipped_entry(OURS, env)[1]["gae_lambda"],
            *(time_text(env, algo) for algo in N_SEEDS),
            sooner_text(env),
            f"{median(finals):,.0f} ({finals[0]:,.0f} to {finals[-1]:,.0f})",
            f"{runs[0].timesteps[-1]:,}",
        ]


@matplotlib.rc_context(plots.STYLE)
def picture() -> bytes:
    envs, colours = [env for env in TASKS if stored_runs(env, OURS)], plots.colours(N_SEEDS)
    n_rows = math.ceil(len(envs) / 2)
    figure = Figure(figsize=(10, 2.6 * n_rows), layout="constrained")
    for place, env in enumerate(envs, start=1):
        axes = figure.add_subplot(n_rows, 2, place)
        for algo, colour in colours.items():
            for result in stored_runs(env, algo):
                axes.plot(result.seconds, result.returns, color=colour, linewidth=1)
        axes.axhline(TASKS[env].score, color="grey", linestyle=":")
        axes.set(title=env, xlabel="Seconds of training", ylabel="Greedy return")
    lines = [Line2D([], [], color=colour) for colour in colours.values()]
    figure.legend(lines, list(colours), loc="outside upper center", ncols=3, title="One line for each seed")
    return plots.png(figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="*", choices=TASKS, default=list(TASKS), help="none only draws")
    parser.add_argument("--algos", nargs="+", choices=N_SEEDS, default=list(N_SEEDS))
    arguments = parser.parse_args()
    register()
    print_machine()
    for env in arguments.envs:
        for algo in (OURS, *TASKS[env].peers):
            for seed in seeds(N_SEEDS[algo]):
                if algo in arguments.algos and all(result.seed != seed for result in stored_runs(env, algo)):
                    store(env, algo, race(env, algo, seed))
    headings = ["Task and score", "Our `gae_lambda`", "Ours", "TRPO", "PPO", "Sooner", "We end at", "After steps"]
    print_table(headings, table_rows())
    CSV.with_suffix(".png").write_bytes(picture())
