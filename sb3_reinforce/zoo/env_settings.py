"""The settings that follow from the env itself, for an entry that was not written for it."""

from contextlib import closing
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from rl_zoo3 import ALGOS, get_wrapper_class
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from sb3_reinforce.zoo.registration import OUR_ALGOS
from sb3_reinforce.zoo.settings import Settings, wrappers_of

MASK_WRAPPER = "sb3_reinforce.zoo.masks.MasksFromObservation"


def fitted_to_env(algo: str, settings: Settings, env_id: str, env_kwargs: dict[str, Any]) -> Settings:
    """``settings`` with the policy that suits the observations, unless they name one, and with masks for ``ppo_mask``."""
    if "policy" in settings and algo != "ppo_mask":
        return settings
    space = _observation_space(settings, env_id, env_kwargs)
    settings = {"policy": _policy_for(algo, space)} | settings
    if algo == "ppo_mask" and isinstance(space, spaces.Dict) and "action_mask" in space.spaces:
        wrappers = wrappers_of(settings)
        if MASK_WRAPPER not in wrappers:
            settings["env_wrapper"] = [*wrappers, MASK_WRAPPER]
    return settings


def check_replayable(vector_env: VecEnv, env_id: str, env_kwargs: dict[str, Any]) -> None:
    """A model that trains on an env's vector form is evaluated and replayed on its ordinary form."""
    shapes = [_shapes(space) for space in (vector_env.observation_space, _observation_space({}, env_id, env_kwargs))]
    if shapes[0] != shapes[1]:
        vector_env.close()
        raise ValueError(
            f"With vec_env, {env_id} has observations of shape {shapes[0]}, but it is evaluated and replayed with "
            f"{shapes[1]}: leave vec_env out"
        )


def _shapes(space: spaces.Space) -> Any:
    return {key: part.shape for key, part in space.items()} if isinstance(space, spaces.Dict) else space.shape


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
    try:
        env = gym.make(env_id, **(env_kwargs or settings.get("env_kwargs") or {}))
    except TypeError as error:
        raise ValueError(f"Cannot make {env_id}: {error}") from error
    if wrap := get_wrapper_class(settings):
        env = wrap(env)
    with closing(env):
        if wrap := get_wrapper_class(settings, "vec_env_wrapper"):
            return wrap(DummyVecEnv([lambda: env])).observation_space  # type: ignore[arg-type]
        return env.observation_space
