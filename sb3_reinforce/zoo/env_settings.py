"""The settings that follow from the env itself, for an entry that was not written for it."""

from contextlib import closing
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from rl_zoo3 import ALGOS, get_wrapper_class
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_reinforce.zoo.registration import OUR_ALGOS
from sb3_reinforce.zoo.settings import Settings


def fitted_to_env(algo: str, settings: Settings, env_id: str, env_kwargs: dict[str, Any]) -> Settings:
    """``settings`` with the policy that suits the observations, unless they name one."""
    if "policy" in settings:
        return settings
    return {"policy": _policy_for(algo, _observation_space(settings, env_id, env_kwargs))} | settings


def _policy_for(algo: str, space: spaces.Space) -> str:
    if isinstance(space, spaces.Dict):
        kind = "Set" if algo in OUR_ALGOS and "items" in space.spaces else "MultiInput"
    else:
        kind = "Cnn" if is_image_space(space) else "Mlp"
    for name in (f"{kind}Policy", f"{kind}LstmPolicy"):
        if name in ALGOS[algo].policy_aliases:
            return name
    return "MlpPolicy"


def _observation_space(settings: Settings, env_id: str, env_kwargs: dict[str, Any]) -> spaces.Space:
    """What the model will see, after the entry's wrappers."""
    env = gym.make(env_id, **(env_kwargs or settings.get("env_kwargs") or {}))
    if wrap := get_wrapper_class(settings):
        env = wrap(env)
    with closing(env):
        if wrap := get_wrapper_class(settings, "vec_env_wrapper"):
            return wrap(DummyVecEnv([lambda: env])).observation_space  # type: ignore[arg-type]
        return env.observation_space
