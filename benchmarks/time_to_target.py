"""Training time until a greedy evaluation of 20 episodes first reaches a score, beside the zoo's algorithms.

Name tasks to run only those: python benchmarks/time_to_target.py cartpole acrobot
"""

import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from common import print_machine, print_table, seeds

from sb3_reinforce import REINFORCE
from sb3_reinforce.experiments.contenders import resolve
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import run
from sb3_reinforce.experiments.statistics import summarize
from sb3_reinforce.zoo import register
from sb3_reinforce.zoo.registration import OUR_ALGOS

PEERS = ["ppo", "trpo"]
DEFAULTS = ["reinforce:defaults", "natural_reinforce:defaults"]
LSTM_DEFAULTS = [f"{label},policy=MlpLstmPolicy" for label in DEFAULTS]
STACKED = "frame_stack=4"
ONE_HOT = "env_wrapper=gymnasium.wrappers.FlattenObservation"


class Task(NamedTuple):
    env: str
    target: float
    budget: int
    steps_between_evaluations: int
    n_seeds: int
    labels: list[str]


TASKS = {
    "cartpole": Task("CartPole-v1", 475, 100_000, 500, 10, [*PEERS, "ppo:normalize=true", "a2c:normalize=true", *DEFAULTS]),
    "inverted_pendulum": Task("InvertedPendulum-v5", 950, 100_000, 1000, 5, [*PEERS, *DEFAULTS]),
    "acrobot": Task("Acrobot-v1", -100, 200_000, 2000, 5, [*PEERS, *DEFAULTS]),
    "pendulum": Task("Pendulum-v1", -200, 200_000, 2000, 5, [*PEERS, "natural_reinforce"]),
    "cartpole_memory": Task(
        "CartPoleNoVel-v1", 475, 100_000, 1000, 5, ["ppo_lstm", *LSTM_DEFAULTS, f"{DEFAULTS[0]},{STACKED}"]
    ),
    "pendulum_memory": Task(
        "PendulumNoVel-v1",
        -250,
        200_000,
        4000,
        5,
        ["ppo_lstm", "natural_reinforce", f"natural_reinforce:policy=MlpPolicy,{STACKED}"],
    ),
    "repeat_previous": Task(
        "popgym-RepeatPreviousEasy-v0",
        0.99,
        200_000,
        10_000,
        5,
        ["natural_reinforce", f"natural_reinforce:policy=MlpPolicy,{STACKED},{ONE_HOT}"],
    ),
}


def rows(task: Task) -> Iterator[list[str]]:
    env = task.env
    if env.startswith("popgym"):
        import popgym  # noqa: F401  (pip install popgym)
    protocol = Protocol(env, task.budget, task.budget // task.steps_between_evaluations, eval_episodes=20)
    contenders = [resolve(each, env) for each in task.labels]
    by_seed = [
        [run(protocol, contender, seed, lambda result: result.returns[-1] < task.target) for contender in contenders]
        for seed in seeds(task.n_seeds)
    ]
    summaries = [summarize(list(runs), [], task.target) for runs in zip(*by_seed, strict=True)]
    peers = [summary for summary, each in zip(summaries, contenders, strict=True) if each.algo not in OUR_ALGOS]
    for label, summary in zip(task.labels, summaries, strict=True):
        sooner = f"{min(peer.seconds_to_target for peer in peers) / summary.seconds_to_target:.1f}x" if peers else ""
        figures = [f"{summary.steps_to_target:,.0f}", f"{summary.seconds_to_target:.2f}", sooner]
        yield [f"{env}, {task.target}", f"`{label}`", f"{summary.n_reached} of {task.n_seeds}", *figures]


def one_liner_seconds(seed: int) -> float:
    start = time.perf_counter()
    REINFORCE("MlpPolicy", "CartPole-v1", seed=seed).learn()
    return time.perf_counter() - start


if __name__ == "__main__":
    register()
    print_machine()
    names = sys.argv[1:] or list(TASKS)
    headings = ["Task and score", "Algorithm", "Reached", "Steps", "Seconds", "Sooner than the quickest peer"]
    print_table(headings, (row for name in names for row in rows(TASKS[name])))
    if "cartpole" in names:
        print(f"\nThe whole one-liner takes {median(map(one_liner_seconds, seeds(10))):.2f} s")
