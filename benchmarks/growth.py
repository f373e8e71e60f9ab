"""Time and peak memory as runs, batches, episodes and envs grow tenfold. Each case has a process of its own. Linux only.

Words from the names of cases run only those.
"""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import psutil
from common import print_machine, print_table
from stable_baselines3.common.vec_env import DummyVecEnv
from synthetic import IMAGE, Synthetic

from sb3_reinforce import REINFORCE, NaturalREINFORCE
from sb3_reinforce.support.jobs import LocalWorkers

Case = Callable[[type[REINFORCE], int], tuple[REINFORCE, int]]

# From a class and a factor of 1 or 10, to a model and its budget. A budget of 1 is one batch.
CASES: dict[str, Case] = {
    "Run of 50,000 steps (CartPole-v1)": lambda cls, factor: (cls("MlpPolicy", "CartPole-v1"), 50_000 * factor),
    "Batch of 30,000 steps": lambda cls, factor: (cls("MlpPolicy", Synthetic(), n_steps=30_000 * factor), 1),
    "2 episodes of 15,000 steps": lambda cls, factor: (
        cls("MlpPolicy", Synthetic(lengths=[15_000 * factor]), max_episode_steps=10**6),
        1,
    ),
    "32 envs, 1,000 steps each": lambda cls, factor: (
        cls("MlpPolicy", DummyVecEnv([Synthetic] * 32 * factor), n_steps=1000),
        1,
    ),
    "1 episode of 10,000 steps among 5,000 of 2": lambda cls, factor: (
        cls(
            "MlpPolicy",
            Synthetic(lengths=[10_000 * factor] + [2] * 5000),
            n_episodes=5001,
            baseline="leave_one_out",
            max_episode_steps=10**6,
        ),
        1,
    ),
    "`MlpLstmPolicy`, 4 episodes of 1,000 steps": lambda cls, factor: (
        cls("MlpLstmPolicy", Synthetic(lengths=[1000 * factor]), n_episodes=4),
        1,
    ),
    "Batch of 1,000 images (28 MB)": lambda cls, factor: (cls("CnnPolicy", Synthetic(IMAGE), n_steps=1000 * factor), 1),
}


def measure(case: Case, algorithm: type[REINFORCE], factor: int) -> str:
    algorithm("MlpPolicy", Synthetic()).learn(1)  # torch loads much of itself at its first update
    model, steps = case(algorithm, factor)
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    model.learn(steps)
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    return f"{time.perf_counter() - start:.1f} s, {growth / 1e6:.0f} MB"


def in_a_fresh_process(job: Callable[[], str]) -> str:
    with LocalWorkers(1) as workers:
        return next(workers.run([(None, job)]))[1].result()


def rows() -> Iterator[list[str]]:
    for name, case in CASES.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        jobs = (partial(measure, case, algorithm, factor) for algorithm in (REINFORCE, NaturalREINFORCE) for factor in (1, 10))
        yield [name, *map(in_a_fresh_process, jobs)]


if __name__ == "__main__":
    print_machine()
    print_table(["Case", "`REINFORCE`", "10x", "`NaturalREINFORCE`", "10x"], rows())
