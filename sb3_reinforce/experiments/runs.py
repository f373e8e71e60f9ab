"""One run: the zoo builds and trains the model, and a referee has it scored and stops it."""

import argparse
import contextlib
import io
import math
import platform
import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger, configure
from stable_baselines3.common.utils import set_random_seed

from sb3_reinforce.envs.lean import LeanVecEnv
from sb3_reinforce.experiments.contenders import Contender
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.referee import RunOver, StepReferee, TimeReferee
from sb3_reinforce.zoo.divergence import Diverged, noting_divergence
from sb3_reinforce.zoo.evaluation import evaluate
from sb3_reinforce.zoo.manager import Manager
from sb3_reinforce.zoo.registration import register_with_packages
from sb3_reinforce.zoo.settings import steps_per_action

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


def run(
    protocol: Protocol,
    contender: Contender,
    seed: int,
    goes_on: Callable[[Run], bool] = lambda _: True,
    models: Path | None = None,
    logs: Path | None = None,
) -> Run:
    """Train and score one contender on one seed.

    :param goes_on: is asked after each evaluation
    :param models: where to save the final model, as ``train`` would
    :param logs: where to write TensorBoard's log
    """
    register_with_packages(protocol.gym_packages)
    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    result = Run(contender, seed, versions=versions, env=protocol.env)
    manager = _manager(protocol, contender, seed, models)
    set_random_seed(manager.seed)
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        model = manager.build(contender.settings, keeps_files=models is not None)
        stack.callback(model.env.close)  # type: ignore[union-attr]
        model.set_logger(configure(str(logs), ["tensorboard"]) if logs else Logger(None, []))
        stack.callback(model.logger.close)
        _train(model, manager, protocol, result, goes_on, log_interval=1 if logs else sys.maxsize)
        if models:
            manager.save_trained_model(model)
    return result


def _manager(protocol: Protocol, contender: Contender, seed: int, models: Path | None) -> Manager:
    algo = contender.algo
    n_actions = math.ceil(protocol.n_timesteps / steps_per_action(contender.settings)) if protocol.n_timesteps else ENDLESS
    manager = Manager(
        argparse.Namespace(algo=algo, env=protocol.env, env_kwargs=protocol.env_kwargs, seed=seed),  # ``enjoy`` reads them
        algo,
        protocol.env,
        str(models),
        n_timesteps=n_actions,
        env_kwargs=deepcopy(protocol.env_kwargs),
        seed=seed,
        device=protocol.device,
        verbose=0,
    )
    manager.max_eval_steps = protocol.max_eval_steps
    return manager


def _train(
    model: BaseAlgorithm, manager: Manager, protocol: Protocol, result: Run, goes_on: Callable[[Run], bool], log_interval: int
) -> None:
    repeats = steps_per_action(result.contender.settings)

    def score(steps: int, seconds: float) -> bool:
        env.seed(FIRST_EVALUATION_SEED + MOST_EVALUATION_ENVS * (result.seed % 10**8))
        scores = evaluate(model, env, protocol.eval_episodes, manager.deterministic_eval, manager.cut_at)
        if not math.isfinite(scores.mean):
            raise Diverged(f"An evaluation returned {scores.mean}")
        result.timesteps.append(steps)
        result.seconds.append(seconds)
        result.returns.append(scores.mean)
        result.n_cut += scores.n_cut
        model.logger.record("eval/mean_reward", scores.mean)
        model.logger.dump(steps // repeats)
        return goes_on(result)

    # As many envs as share the episodes evenly.
    n_envs = max(n for n in range(1, MOST_EVALUATION_ENVS + 1) if protocol.eval_episodes % n == 0)
    manager.vec_env_class = LeanVecEnv
    env = manager.create_envs(n_envs, eval_env=True)
    referee = (TimeReferee if protocol.seconds else StepReferee)(protocol.evaluation_points(), score, repeats)
    with contextlib.closing(env), contextlib.suppress(RunOver), noting_divergence(model):
        model.learn(manager.n_timesteps, [*manager.callbacks, referee], log_interval=log_interval)
