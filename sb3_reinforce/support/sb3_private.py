"""The private functions of SB3 that we call, so that an env is prepared exactly as it is for PPO.

Our classes also override and use the underscored members that SB3 gives to its algorithms and policies.
"""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.patch_gym import _patch_env


def as_gymnasium_env(env: Any) -> gym.Env:
    """Converts an env of the old ``gym`` package."""
    return _patch_env(env)


def with_channels_first(env: VecEnv, verbose: int) -> VecEnv:
    return BaseAlgorithm._wrap_env(env, verbose)
