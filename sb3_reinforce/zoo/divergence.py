"""Tells settings that blow up, which a search prunes, from a broken env, which it must report."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm

NOT_FINITE = re.compile(r"\b(nan|infinity|non-finite|not finite|invalid values)\b", re.IGNORECASE)


class Diverged(ValueError):
    """Training has led to NaN or infinity."""


@contextmanager
def noting_divergence(model: BaseAlgorithm) -> Iterator[None]:
    """Turn an error into ``Diverged`` if the weights are no longer finite, or if the algorithm complains of NaN."""
    try:
        yield
    except (ValueError, AssertionError, RuntimeError, FloatingPointError) as error:
        has_broken_weights = not all(weights.isfinite().all() for weights in model.policy.parameters())
        if has_broken_weights or (NOT_FINITE.search(str(error)) and not _is_from_env(error)):
            raise Diverged(str(error)) from error
        raise


def _is_from_env(error: Exception) -> bool:
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(isinstance(owner, gym.Env | gym.vector.VectorEnv) for owner in owners)
