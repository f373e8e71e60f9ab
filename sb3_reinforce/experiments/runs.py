"""One run: the zoo builds and trains the model, and a callback scores it at fixed points and stops it at the budget."""

import argparse
import contextlib
import io
import platform
import sys
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv, sync_envs_normalization

from sb3_reinforce.arguments import check_name, count
from sb3_reinforce.envs.lean import LeanVecEnv
from sb3_reinforce.experiments.contenders import Contender
from sb3_reinforce.zoo.manager import Manager
from sb3_reinforce.zoo.registration import register_with_packages
from sb3_reinforce.zoo.settings import Settings

# Training seeds are below 2**32, so no evaluation episode is seen in training.
FIRST_EVALUATION_SEED = 2**33
MOST_EVALUATION_ENVS = 10
PACKAGES = ["sb3-reinforce", "stable-baselines3", "rl-zoo3", "torch", "gymnasium", "numpy"]


@dataclass(frozen=True)
class Protocol:
    """What is the same for every run of an experiment."""

    env: str
    n_timesteps: int
    n_evaluations: int
    eval_episodes: int
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    gym_packages: list[str] = field(default_factory=list)
    device: str = "cpu"

    def check(self) -> None:
        """Register the env, and make it once to see that it works."""
        for name in ("n_timesteps", "n_evaluations", "eval_episodes"):
            count(1).check(name, getattr(self, name))
        register_with_packages(self.gym_packages)
        check_name("env", self.env, gym.registry)
        try:
            gym.make(self.env, **self.env_kwargs).close()
        except TypeError as error:
            raise ValueError(f"Cannot make {self.env}: {error}") from error

    def evaluation_points(self) -> list[int]:
        return sorted({-(-self.n_timesteps * index // self.n_evaluations) for index in range(1, self.n_evaluations + 1)})


@dataclass
class Run:
    """A run's result. The three lists have an entry for each evaluation."""

    contender: Contender
    seed: int
    timesteps: list[int] = field(default_factory=list)
    #: Training time, without evaluation.
    seconds: list[float] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)


def run(protocol: Protocol, contender: Contender, seed: int, goes_on: Callable[[Run], bool] = lambda _: True) -> Run:
    """Train and score one contender on one seed. ``goes_on`` is asked after each evaluation."""
    register_with_packages(protocol.gym_packages)
    result = Run(contender, seed, versions={"python": platform.python_version()} | {name: version(name) for name in PACKAGES})
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        set_random_seed(seed)
        manager = RunManager(protocol, contender, seed, folder)
        built = manager.setup_experiment()
        assert built is not None
        with contextlib.closing(manager.create_evaluation_envs(protocol.eval_episodes)) as evaluation_env:
            referee = Referee(protocol, result, evaluation_env, manager.deterministic_eval, goes_on)
            with contextlib.closing(built[0].env):  # type: ignore[type-var]
                built[0].learn(protocol.n_timesteps, [*manager.callbacks, referee], log_interval=sys.maxsize)
    return result


class RunManager(Manager):
    """Builds the model from settings in memory, exactly as ``train`` does from a file."""

    def __init__(self, protocol: Protocol, contender: Contender, seed: int, folder: str) -> None:
        super().__init__(
            argparse.Namespace(),
            contender.algo,
            protocol.env,
            folder,
            n_timesteps=protocol.n_timesteps,
            env_kwargs=deepcopy(protocol.env_kwargs),
            seed=seed,
            device=protocol.device,
            eval_freq=-1,
            verbose=0,
        )
        self.contender, self.limits_evaluation = contender, True

    def find_settings(self) -> Settings:
        return deepcopy(self.contender.settings)

    def create_evaluation_envs(self, n_episodes: int) -> VecEnv:
        self.vec_env_class = LeanVecEnv
        return self.create_envs(max(n for n in range(1, MOST_EVALUATION_ENVS + 1) if n_episodes % n == 0), eval_env=True)


class Referee(BaseCallback):
    """Scores the model as it stood after each point's number of steps, with the clock stopped.

    It looks one vector step after the point, so that an update that is due exactly there counts.
    """

    def __init__(
        self, protocol: Protocol, result: Run, env: VecEnv, deterministic: bool, goes_on: Callable[[Run], bool]
    ) -> None:
        super().__init__()
        self.result, self.env, self.deterministic, self.goes_on = result, env, deterministic, goes_on
        self.n_episodes, self.points = protocol.eval_episodes, protocol.evaluation_points()

    def _on_training_start(self) -> None:
        self.clock_start = time.perf_counter()

    def _on_step(self) -> bool:
        while self.points and self.num_timesteps > self.points[0]:
            self._evaluate()
        return bool(self.points)

    def _on_training_end(self) -> None:
        while self.points:
            self._evaluate()

    def _evaluate(self) -> None:
        stopped_at = time.perf_counter()
        if self.model.get_vec_normalize_env():
            sync_envs_normalization(self.training_env, self.env)
        self.env.seed(FIRST_EVALUATION_SEED + MOST_EVALUATION_ENVS * self.result.seed)
        mean_return, _ = evaluate_policy(self.model, self.env, self.n_episodes, self.deterministic)
        if not np.isfinite(mean_return):
            raise ValueError(f"An evaluation returned {mean_return}")
        self.result.timesteps.append(self.points.pop(0))
        self.result.seconds.append(stopped_at - self.clock_start)
        self.result.returns.append(float(mean_return))  # type: ignore[arg-type]
        if not self.goes_on(self.result):
            self.points = []
        self.clock_start += time.perf_counter() - stopped_at
