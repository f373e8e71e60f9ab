"""One run: the zoo builds and trains the model, and a referee has it scored and stops it."""

import argparse
import contextlib
import io
import math
import platform
import sys
import tempfile
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from importlib.metadata import version

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.envs.lean import LeanVecEnv
from sb3_reinforce.experiments.contenders import Contender
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.referee import RunOver, StepReferee, TimeReferee
from sb3_reinforce.zoo.evaluation import evaluate
from sb3_reinforce.zoo.manager import Manager
from sb3_reinforce.zoo.registration import register_with_packages
from sb3_reinforce.zoo.settings import Settings

# Far above the seeds of training, so that no evaluation episode is seen there, and below the 2**31 that ALE takes.
FIRST_EVALUATION_SEED = 2**30
MOST_EVALUATION_ENVS = 10
# What ``learn`` is asked for when the clock ends the run.
ENDLESS = 10**15
PACKAGES = ["sb3-reinforce", "stable-baselines3", "rl-zoo3", "torch", "gymnasium", "numpy"]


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
    env: str = ""
    #: Evaluation episodes that were cut at ``max_eval_steps``.
    n_cut: int = 0


def run(protocol: Protocol, contender: Contender, seed: int, goes_on: Callable[[Run], bool] = lambda _: True) -> Run:
    """Train and score one contender on one seed. ``goes_on`` is asked after each evaluation."""
    register_with_packages(protocol.gym_packages)
    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    result = Run(contender, seed, versions=versions, env=protocol.env)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        manager = RunManager(protocol, contender, seed, folder)
        set_random_seed(manager.seed)
        built = manager.setup_experiment()
        assert built is not None
        with contextlib.closing(built[0].env):  # type: ignore[type-var]
            _train(built[0], manager, protocol, result, goes_on)
    return result


class RunManager(Manager):
    """Builds the model from settings in memory, exactly as ``train`` does from a file."""

    def __init__(self, protocol: Protocol, contender: Contender, seed: int, folder: str) -> None:
        super().__init__(
            argparse.Namespace(),
            contender.algo,
            protocol.env,
            folder,
            n_timesteps=protocol.n_timesteps or ENDLESS,
            env_kwargs=deepcopy(protocol.env_kwargs),
            seed=seed,
            device=protocol.device,
            eval_freq=-1,
            verbose=0,
        )
        self.contender, self.max_eval_steps = contender, protocol.max_eval_steps

    def find_settings(self) -> Settings:
        return deepcopy(self.contender.settings)

    def create_evaluation_envs(self, n_episodes: int) -> VecEnv:
        self.vec_env_class = LeanVecEnv
        return self.create_envs(max(n for n in range(1, MOST_EVALUATION_ENVS + 1) if n_episodes % n == 0), eval_env=True)


def _train(model: BaseAlgorithm, manager: RunManager, protocol: Protocol, result: Run, goes_on: Callable[[Run], bool]) -> None:
    def score(steps: int, seconds: float) -> bool:
        env.seed(FIRST_EVALUATION_SEED + MOST_EVALUATION_ENVS * (result.seed % 10**8))
        scores = evaluate(model, env, protocol.eval_episodes, manager.deterministic_eval, manager.cut_at)
        if not math.isfinite(scores.mean):
            raise ValueError(f"An evaluation returned {scores.mean}")
        result.timesteps.append(steps)
        result.seconds.append(seconds)
        result.returns.append(scores.mean)
        result.n_cut += scores.n_cut
        return goes_on(result)

    referee = (TimeReferee if protocol.seconds else StepReferee)(protocol.evaluation_points(), score)
    with contextlib.closing(manager.create_evaluation_envs(protocol.eval_episodes)) as env, contextlib.suppress(RunOver):
        model.learn(manager.n_timesteps, [*manager.callbacks, referee], log_interval=sys.maxsize)
