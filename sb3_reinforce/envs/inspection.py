"""Questions about a ``VecEnv`` that assume no more of it than SB3's own algorithms do: ``reset`` and ``step``."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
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
    return base.envs if isinstance(base, DummyVecEnv) else []


def attribute_of_each(env: VecEnv, name: str) -> list[Any]:
    """Each env's attribute of this name. It is empty if one lacks it, or if the ``VecEnv`` is not SB3's own."""
    base = layers(env)[-1]
    if isinstance(base, DummyVecEnv | SubprocVecEnv) and base.has_attr(name):
        return base.get_attr(name)
    return []


def time_limit(env: VecEnv) -> int:
    """The steps that gymnasium's ``TimeLimit`` allows, for which it has no public name, or 0."""
    return max((limit for limit in attribute_of_each(env, "_max_episode_steps") if isinstance(limit, int)), default=0)


@contextmanager
def early_resets_allowed(env: VecEnv) -> Iterator[None]:
    """Inside the block, ``Monitor`` lets us reset an env that has been idling. Such an episode is not logged."""
    strict = [index for index, allowed in enumerate(attribute_of_each(env, "allow_early_resets")) if not allowed]
    if strict:
        env.env_method("set_wrapper_attr", "allow_early_resets", True, indices=strict)
    try:
        yield
    finally:
        if strict:
            env.env_method("set_wrapper_attr", "allow_early_resets", False, indices=strict)
