"""From whatever a user passes as ``env`` to a ``VecEnv``."""

from typing import Any

from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, is_vecenv_wrapped

from sb3_reinforce.envs.lean import LeanVecEnv
from sb3_reinforce.envs.spaces import check_spaces
from sb3_reinforce.envs.vec_masks import with_masks
from sb3_reinforce.envs.vector import VectorEnvAdapter, resets_a_step_late
from sb3_reinforce.support.sb3_private import as_gymnasium_env, with_channels_first


def as_vec_env(env: Any, verbose: int = 0, use_masks: bool = False) -> VecEnv:
    """Takes a name, an env, a ``VecEnv`` or a gymnasium ``VectorEnv``, and refuses what we cannot train on."""
    env = maybe_make_env(env, verbose)
    if isinstance(env, VectorEnv):
        env = VectorEnvAdapter(env)
    elif not isinstance(env, VecEnv):
        single = as_gymnasium_env(env)
        check_spaces(single.observation_space, single.action_space)
        env = LeanVecEnv([lambda: single if is_wrapped(single, Monitor) else Monitor(single)])
    check_spaces(env.observation_space, env.action_space)
    if resets_a_step_late(env) and is_vecenv_wrapped(env, VecFrameStack):
        raise ValueError("VecFrameStack would mix two episodes' frames under next-step autoreset: stack them inside the envs")
    env = with_channels_first(env, verbose)
    return with_masks(env) if use_masks else env
