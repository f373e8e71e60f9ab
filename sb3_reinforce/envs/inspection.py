"""Questions about a ``VecEnv`` that assume no more of it than SB3's own algorithms do: ``reset`` and ``step``."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from gymnasium.vector import SyncVectorEnv, VectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecEnvWrapper


def layers(env: VecEnv) -> list[Any]:
    """The wrappers from the outside in, and last what they wrap."""
    found = [env]
    while isinstance(found[-1], VecEnvWrapper):
        found.append(found[-1].venv)
    return found


def single_envs(env: VecEnv) -> list[gym.Env]:
    """The single envs that live in this process."""
    base = layers(env)[-1]
    if isinstance(inner := vars(base).get("env"), VectorEnv):  # our adapter
        base = inner.unwrapped
    return base.envs if isinstance(base, DummyVecEnv | SyncVectorEnv) else []


def attribute_of_each(env: VecEnv, name: str) -> list[Any]:
    """Each single env's attribute of this name. It is empty if one lacks it, or if they are out of reach."""
    base, singles = layers(env)[-1], single_envs(env)
    if isinstance(base, SubprocVecEnv):
        return base.get_attr(name) if base.has_attr(name) else []
    return [single.get_wrapper_attr(name) for single in singles] if all(one.has_wrapper_attr(name) for one in singles) else []


def _set_in_each(env: VecEnv, name: str, values: list[Any]) -> None:
    singles = single_envs(env)
    for index, value in enumerate(values):
        if singles:
            singles[index].set_wrapper_attr(name, value)
        else:
            env.env_method("set_wrapper_attr", name, value, indices=index)


def time_limit(env: VecEnv) -> int:
    """The steps that gymnasium's ``TimeLimit`` allows, for which it has no public name, or 0."""
    return max((limit for limit in attribute_of_each(env, "_max_episode_steps") if isinstance(limit, int)), default=0)


@contextmanager
def early_resets_allowed(env: VecEnv) -> Iterator[None]:
    """Inside the block, ``Monitor`` lets us reset an env that has been idling. Such an episode is not logged."""
    before = attribute_of_each(env, "allow_early_resets")
    if all(before):
        yield
        return
    _set_in_each(env, "allow_early_resets", [True] * len(before))
    try:
        yield
    finally:
        _set_in_each(env, "allow_early_resets", before)
