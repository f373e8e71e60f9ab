"""The way from an env's spaces to what SB3's policies take, and back."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy

Observations: TypeAlias = np.ndarray | dict[str, np.ndarray]

SUPPORTED_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
INDEXED_SPACES = (spaces.Discrete, spaces.MultiDiscrete)


def check_spaces(observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse the spaces that SB3's policies cannot take, and name the remedy."""

    def is_supported(space: spaces.Space) -> bool:
        return isinstance(space, SUPPORTED_SPACES) and not (isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim > 1)

    if not all(map(is_supported, parts(observation_space).values())):
        raise ValueError(
            f"Observations in {observation_space} are not supported: wrap the env in gymnasium.wrappers.FlattenObservation"
        )
    if not is_supported(action_space):
        raise ValueError(f"The action space must be Box, Discrete, MultiBinary or a flat MultiDiscrete, not {action_space}")
    if isinstance(action_space, spaces.Box) and not action_space.is_bounded():
        raise ValueError(f"The action space must have finite bounds, not {action_space}")


def parts(whole: Any) -> dict[Any, Any]:
    """The entries of a Dict space or observation. Any other has one part, under the key ``None``."""
    if isinstance(whole, dict):
        return whole
    return whole.spaces if type(whole) is not np.ndarray and isinstance(whole, spaces.Dict) else {None: whole}


def joined(pieces: dict[Any, Any]) -> Any:
    """The inverse of :func:`parts`, for observations."""
    return pieces.get(None, pieces)


def require_finite(values: np.ndarray, name: str) -> None:
    """Raise a ``ValueError`` that names ``values`` if they hold NaN or infinity."""
    # The dot product is the quick test; it can also overflow, so the second test decides.
    if not math.isfinite(np.vdot(values, values)) and not np.isfinite(values).all():
        raise ValueError(f"Found NaN or infinity in {name}")


def observation_reader(space: spaces.Space) -> Callable[[Any], Any]:
    """A function that checks a batch of observations and gives them as float32 or uint8, with indices counted from 0."""
    if isinstance(space, (spaces.Box, spaces.MultiBinary)):
        return _read_numbers
    if isinstance(space, spaces.Dict):
        readers = {key: observation_reader(part) for key, part in space.spaces.items()}
        return lambda observations: {key: read(observations[key]) for key, read in readers.items()}
    assert isinstance(space, INDEXED_SPACES)
    start, size = space.start, space.n if isinstance(space, spaces.Discrete) else space.nvec

    def read_indices(observations: np.ndarray) -> np.ndarray:
        indices = observations - start
        if np.count_nonzero(indices % size != indices):
            raise ValueError(f"An observation in {observations} lies outside {space}")
        return indices.astype(np.float32)

    return read_indices


def _read_numbers(observations: np.ndarray) -> np.ndarray:
    if observations.dtype != np.uint8:
        observations = observations.astype(np.float32, copy=False)
        require_finite(observations, "an observation")
    return observations


def action_writer(policy: ActorCriticPolicy) -> Callable[[np.ndarray], np.ndarray]:
    """A function that turns a batch of the policy's actions into actions inside the env's space."""
    space = policy.action_space
    if isinstance(space, spaces.Box):
        low, high = space.low[None], space.high[None]
        return policy.unscale_action if policy.squash_output else lambda actions: np.minimum(np.maximum(actions, low), high)
    if isinstance(space, INDEXED_SPACES) and np.count_nonzero(space.start):
        return lambda actions: actions + space.start
    return lambda actions: actions
