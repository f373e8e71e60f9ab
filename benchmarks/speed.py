"""Each interface beside its SB3 peer, side by side on one thread. Each figure is the median of 3 rounds.

Name parts to run only those: python benchmarks/speed.py learn simulators interfaces vector
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from statistics import fmean, median
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np
from common import FIRST_SEED, greedy_return, print_machine, print_table, seeds
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from synthetic import IMAGE, VECTOR, Synthetic
from threadpoolctl import threadpool_limits

from sb3_reinforce import REINFORCE, NaturalREINFORCE, VectorEnvAdapter, cli
from sb3_reinforce.envs.lean import lean_steps
from sb3_reinforce.support.resources import torch_threads

CLASSES = (REINFORCE, NaturalREINFORCE)
WIDE = {"policy_kwargs": {"net_arch": [256, 256]}}
DICT = spaces.Dict({"position": VECTOR, "mode": spaces.Discrete(5), "switches": spaces.MultiBinary(3)})
# The policy, a maker of the env, the peer's steps, and arguments for every algorithm.
LEARN_CASES: dict[str, tuple[str, Callable[[], Any], int, dict[str, Any]]] = {
    "Box actions (Pendulum-v1)": ("MlpPolicy", lambda: "Pendulum-v1", 1500, {}),
    "MultiDiscrete actions": ("MlpPolicy", lambda: Synthetic(VECTOR, spaces.MultiDiscrete([3, 4, 5])), 1500, {}),
    "MultiBinary actions": ("MlpPolicy", lambda: Synthetic(VECTOR, spaces.MultiBinary(6)), 1500, {}),
    "Discrete observations (FrozenLake-v1)": ("MlpPolicy", lambda: "FrozenLake-v1", 1500, {}),
    "500 discrete observations (Taxi-v4)": ("MlpPolicy", lambda: "Taxi-v4", 1500, {}),
    "376 inputs, 17 actions": ("MlpPolicy", lambda: Synthetic(spaces.Box(-1, 1, (376,)), spaces.Box(-1, 1, (17,))), 1500, {}),
    "256x256 network (CartPole-v1)": ("MlpPolicy", lambda: "CartPole-v1", 1500, WIDE),
    "Dict observations": ("MultiInputPolicy", lambda: Synthetic(DICT), 1500, {}),
    "16 envs in a `DummyVecEnv` (CartPole-v1)": ("MlpPolicy", lambda: make_vec_env("CartPole-v1", 16), 10_000, {}),
    "4x84x84 images, `CnnPolicy`": ("CnnPolicy", lambda: Synthetic(IMAGE), 200, {}),
}


def side_by_side(*measures: Callable[[], float]) -> list[float]:
    rounds = [[measure() for measure in measures] for _ in range(3)]
    return [median(column) for column in zip(*rounds, strict=True)]


def rate_of(model: Any, steps: int, callback: BaseCallback | None = None) -> float:
    start = time.perf_counter()
    model.learn(steps, callback)
    return model.num_timesteps / (time.perf_counter() - start)


def rate(algorithm: Any, policy: str, make_env: Callable[[], Any], steps: int, arguments: dict[str, Any]) -> float:
    return rate_of(algorithm(policy, make_env(), seed=FIRST_SEED, **deepcopy(arguments)), steps)  # A2C edits them


def learn_rows() -> Iterator[list[str]]:
    default_ppo = {"CartPole-v1": ("MlpPolicy", lambda: "CartPole-v1", 4096, {})}
    with_memory = {"`MlpLstmPolicy` (CartPole-v1)": ("MlpLstmPolicy", lambda: "CartPole-v1", 1024, {})}
    for peer, cases in ((PPO, default_ppo), (A2C, LEARN_CASES), (RecurrentPPO, with_memory)):
        for name, (policy, make_env, steps, arguments) in cases.items():
            ours = (partial(rate, algorithm, policy, make_env, 8 * steps, arguments) for algorithm in CLASSES)
            theirs, *rates = side_by_side(partial(rate, peer, policy, make_env, steps, arguments), *ours)
            yield [name, f"{peer.__name__} {theirs:,.0f}", *(f"{each:,.0f} ({each / theirs:.1f}x)" for each in rates)]


class ActionLog(BaseCallback):
    def _on_training_start(self) -> None:
        self.actions: list[np.ndarray] = []

    def _on_step(self) -> bool:
        self.actions.append(self.locals["clipped_actions"])
        return True


def shares_of_bare(algorithm: type[REINFORCE], env_id: str) -> list[float]:
    """Beside the same ``DummyVecEnv`` with no policy, as SB3 steps it and without its copies.

    The seed and the actions are played again, since a simulator's cost depends on what happens in it.
    """
    env = make_vec_env(env_id, env_kwargs={"render_mode": None})  # LunarLander would also simulate its exhaust
    log, shares = ActionLog(), []
    ours = rate_of(algorithm("MlpPolicy", env, seed=FIRST_SEED), 20_000, log)
    for stepping in (contextlib.nullcontext(), lean_steps(env)):
        env.seed(FIRST_SEED)
        env.reset()
        with stepping:
            start = time.perf_counter()
            for actions in log.actions:
                env.step(actions)
            shares.append(ours * (time.perf_counter() - start) / len(log.actions))
    return shares


def simulator_rows() -> Iterator[list[str]]:
    for env in ("LunarLander-v3", "Hopper-v5"):
        for algorithm in CLASSES:
            shares = np.median([shares_of_bare(algorithm, env) for _ in range(3)], axis=0)
            yield [f"{env}, `{algorithm.__name__}`", *(f"{share:.0%}" for share in shares)]


def predict_seconds(algorithm: Any, env: str, deterministic: bool) -> float:
    model, (observation, _) = algorithm("MlpPolicy", env), gym.make(env).reset(seed=0)
    return timeit.timeit(lambda: model.predict(observation, deterministic=deterministic), number=2000) / 2000


def command_seconds() -> float:
    """The time inside ``learn`` under ``sb3-reinforce train``, with its logs."""
    learn, seconds = REINFORCE.learn, []

    def timed(*args: Any, **kwargs: Any) -> None:
        seconds.append(timeit.timeit(partial(learn, *args, **kwargs), number=1))

    flags = f"train --algo reinforce --env CartPole-v1 -n 50000 --seed {FIRST_SEED} --eval-freq -1 -f"
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(REINFORCE, "learn", timed),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        cli.main([*flags.split(), folder])
    return seconds[0]


def python_seconds(n_threads: int = 1) -> float:
    with torch_threads(n_threads), threadpool_limits(n_threads):
        return timeit.timeit(REINFORCE("MlpPolicy", "CartPole-v1", seed=FIRST_SEED).learn, number=1)


def import_seconds() -> list[float]:
    """Ours imports SB3, so one fresh process gives both figures."""
    imports = "a = now(); import stable_baselines3; b = now(); import sb3_reinforce"
    program = f"from time import perf_counter as now; {imports}; print(b - a, now() - a)"
    rounds = [map(float, subprocess.check_output([sys.executable, "-c", program]).split()) for _ in range(3)]
    return [median(column) for column in zip(*rounds, strict=True)]


def interface_rows() -> Iterator[list[str]]:
    def row(name: str, peer: str, seconds: list[float]) -> list[str]:
        shown = [f"{each:.2f} s" if each > 0.01 else f"{each * 1e6:.1f} us" for each in seconds]
        return [name, f"{peer}: {shown[0]}", shown[1], f"{seconds[0] / seconds[1]:.2f}x"]

    for env in ("CartPole-v1", "Pendulum-v1"):
        for deterministic in (True, False):
            seconds = side_by_side(*(partial(predict_seconds, each, env, deterministic) for each in (A2C, REINFORCE)))
            yield row(f"`predict`, {env}, {'greedy' if deterministic else 'sampled'}", "A2C", seconds)
    yield row("50,000 steps through `sb3-reinforce train`", "Python", side_by_side(python_seconds, command_seconds))
    threads = side_by_side(python_seconds, partial(python_seconds, 2))
    yield row("50,000 steps with 2 threads allowed", "1 thread", threads)
    yield row("`import sb3_reinforce`", "SB3", import_seconds())


class UnusedSteps(BaseCallback):
    n_used = 0

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self.n_used += len(self.model.batch)  # type: ignore[attr-defined]


def vector_rows() -> Iterator[list[str]]:
    def native(n_envs: int) -> gym.vector.VectorEnv:
        return gym.make_vec("CartPole-v1", n_envs, vectorization_mode="vector_entry_point")

    (reference,) = side_by_side(partial(rate, PPO, "MlpPolicy", lambda: "CartPole-v1", 4096, {}))
    yield ["PPO", "1, not native", "4,096", f"{reference:,.0f}", "1x", "0%", ""]
    # PPO's default batch would be 524,288 steps here. Its cost per step does not depend on n_steps.
    (shared,) = side_by_side(partial(rate, PPO, "MlpPolicy", lambda: VectorEnvAdapter(native(256)), 1, {"n_steps": 64}))
    yield ["PPO", "256", "16,384", f"{shared:,.0f}", f"{shared / reference:.0f}x", "0%", ""]
    for n_envs, steps in ((8, 200_000), (64, 1_000_000), (256, 3_000_000)):
        for algorithm in CLASSES:
            rates, unused, scores = [], [], []
            for seed in seeds(3):
                model, counter = algorithm("MlpPolicy", native(n_envs), seed=seed), UnusedSteps()
                rates.append(rate_of(model, steps, counter))
                unused.append(1 - counter.n_used / model.num_timesteps)
                scores.append(greedy_return(model, "CartPole-v1"))
            figures = [
                f"{median(rates):,.0f}",
                f"{median(rates) / reference:.0f}x",
                f"{fmean(unused):.0%}",
                f"{min(scores):.0f}",
            ]
            yield [f"`{algorithm.__name__}`", str(n_envs), f"{steps:,}", *figures]


PARTS = {
    "learn": (["Steps per second in `learn`", "Peer", "`REINFORCE`", "`NaturalREINFORCE`"], learn_rows),
    "simulators": (["First 20,000 steps", "Share of the bare `DummyVecEnv`'s speed", "Without its copies"], simulator_rows),
    "interfaces": (["Interface", "Peer", "Ours", "Speed"], interface_rows),
    "vector": (["Native CartPole", "Envs", "Steps", "Steps per second", "Speed", "Unused", "Lowest final score"], vector_rows),
}

if __name__ == "__main__":
    print_machine()
    for part in sys.argv[1:] or PARTS:
        print_table(PARTS[part][0], PARTS[part][1]())
