"""The shipped settings, from Python."""

import argparse
from typing import Any

import gymnasium as gym
from rl_zoo3 import ALGOS
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_reinforce.arguments import check_name
from sb3_reinforce.zoo.registration import register


def tuned_model(
    algo: str,
    env_id: str,
    *,
    seed: int | None = None,
    device: str = "auto",
    verbose: int = 0,
    tensorboard_log: str | None = None,
    **overrides: Any,
) -> BaseAlgorithm:
    """An untrained model with its envs, built from the shipped entry as ``train`` builds it. It writes no file.

    :param algo: a zoo name, such as "natural_reinforce" or "ppo"
    :param overrides: keys of a settings file, such as ``gamma=0.98``, ``n_envs=4`` or ``env_kwargs={...}``
    """
    # The zoo's manager imports ``custom_envs``, which may import this package: at the top, that would be a circle.
    from sb3_reinforce.zoo.manager import Manager
    from sb3_reinforce.zoo.settings import checked, shipped_entry

    register()
    check_name("algorithm", algo, ALGOS)
    check_name("env", env_id, gym.registry)
    _, entry = shipped_entry(algo, env_id, earlier_versions=True)
    manager = Manager(argparse.Namespace(), algo, env_id, "", seed=seed, device=device, verbose=verbose)
    manager.tensorboard_log = tensorboard_log
    return manager.build(checked(algo, entry | overrides, "tuned_model"))
