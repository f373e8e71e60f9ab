"""Steps per second with workers and without. The time includes starting them; Dask's cluster is started before.

Name parts to run only those: python benchmarks/workers.py hopper waiting
"""

import os
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import gymnasium as gym
from common import FIRST_SEED, print_machine, print_table, seeds
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

from sb3_reinforce import NaturalREINFORCE

HOPPER_STEPS = 150_000


class Timed(NaturalREINFORCE):
    update_seconds = 0.0

    def train(self) -> None:
        start = time.perf_counter()
        super().train()
        self.update_seconds += time.perf_counter() - start


def timed(env: Any, steps: int, workers: Any = None, seed: int = FIRST_SEED) -> tuple[float, float]:
    """The steps per second that the updates used, and the updates' share of the time."""
    model = Timed("MlpPolicy", env, workers=workers, seed=seed)
    start = time.perf_counter()
    model.learn(steps)
    seconds = time.perf_counter() - start
    model.env.close()
    return model.learner.pace.steps_learned_from / seconds, model.update_seconds / seconds


def hopper_rows() -> Iterator[list[str]]:
    def subprocesses() -> SubprocVecEnv:
        return make_vec_env(
            lambda: gym.make("Hopper-v5"), 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"}
        )

    counts = [count for count in (2, 4, 8, 16) if count <= (os.cpu_count() or 1)]
    cases = {"no workers": (lambda: gym.make("Hopper-v5"), None), "`SubprocVecEnv` with 2 envs": (subprocesses, None)}
    cases |= {f"{count} workers": (cases["no workers"][0], count) for count in counts}
    rounds = [[timed(make(), HOPPER_STEPS, workers, seed) for make, workers in cases.values()] for seed in seeds(3)]
    figures = [[median(column) for column in zip(*case, strict=True)] for case in zip(*rounds, strict=True)]
    alone, serial = figures[0]
    for name, (rate, share) in zip(cases, figures, strict=True):
        yield [f"Hopper-v5, {name}", f"{rate:,.0f}", f"{rate / alone:.2f}x", f"{share:.0%}"]
    for count in (16, 64):
        yield [
            f"Hopper-v5, the most that Amdahl's law allows {count} cores",
            "",
            f"{1 / (serial + (1 - serial) / count):.1f}x",
            "",
        ]


def waiting_env() -> gym.Env:
    def wait(reward: float) -> float:
        time.sleep(0.002)
        return reward

    return gym.wrappers.TransformReward(gym.make("Pendulum-v1"), wait)


def waiting_rows() -> Iterator[list[str]]:
    from distributed import Client

    figures = {"no workers": timed(waiting_env(), 4000), "16 workers": timed(waiting_env(), 64_000, 16)}
    with Client(n_workers=2, threads_per_worker=8, dashboard_address=None) as client:
        client.run(waiting_env)  # the imports
        client.run(lambda: NaturalREINFORCE)
        figures["16 threads of 2 Dask workers"] = timed(waiting_env(), 64_000, client.get_executor())
    for name, (rate, share) in figures.items():
        yield [
            f"Pendulum-v1 with a wait of 2 ms, {name}",
            f"{rate:,.0f}",
            f"{rate / figures['no workers'][0]:.2f}x",
            f"{share:.0%}",
        ]


PARTS = {"hopper": hopper_rows, "waiting": waiting_rows}

if __name__ == "__main__":
    print_machine()
    rows = (row for part in sys.argv[1:] or PARTS for row in PARTS[part]())
    print_table(["Case", "Steps per second", "Speed", "Share of the update"], rows)
