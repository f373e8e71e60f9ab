"""The way from an env's spaces to what SB3's policies take, and back."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space

type Observations = np.ndarray | dict[str, np.ndarray]

SUPPORTED_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
INDEXED_SPACES = (spaces.Discrete, spaces.MultiDiscrete)
# The fewest pixels a side that SB3's CNN takes.
SMALLEST_IMAGE = 36


def check_spaces(observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse the spaces that SB3's policies cannot take, and name the remedy."""
    if not all(map(_is_supported, parts(observation_space).values())):
        raise ValueError(f"Observations in {observation_space} are not supported: {_remedy(observation_space)}")
    if not _is_supported(action_space):
        raise ValueError(f"The action space must be Box, Discrete, MultiBinary or a flat MultiDiscrete, not {action_space}")
    if isinstance(action_space, spaces.Box) and not action_space.is_bounded():
        raise ValueError(f"The action space must have finite bounds, not {action_space}")


def _is_supported(space: spaces.Space) -> bool:
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ndim == 1
    return isinstance(space, SUPPORTED_SPACES)


def _can_be_flattened(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict):
        return all(map(_can_be_flattened, space.values()))
    if isinstance(space, spaces.Tuple):
        return all(map(_can_be_flattened, space))
    return isinstance(space, SUPPORTED_SPACES)


def _remedy(space: spaces.Space) -> str:
    if _can_be_flattened(space):
        return "wrap the env in gymnasium.wrappers.FlattenObservation"
    remedy = "turn them into arrays of a fixed shape with gymnasium.wrappers.TransformObservation"
    usable = {key: part for key, part in parts(space).items() if _is_supported(part)}
    if not usable:
        return remedy
    wrapped = f"FilterObservation(env, {list(usable)})"
    if any(is_image_space(part) and sorted(part.shape or ())[1] < SMALLEST_IMAGE for part in usable.values()):
        wrapped = f"FlattenObservation({wrapped})"
    return f"keep the usable keys with gymnasium's {wrapped}, or {remedy}"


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


def take(observations: Observations, rows: np.ndarray) -> Observations:
    """These rows of a batch of observations."""
    return joined({key: piece.take(rows, axis=0) for key, piece in parts(observations).items()})


def concatenated(batches: list[Observations]) -> Observations:
    return joined({key: np.concatenate([parts(batch)[key] for batch in batches]) for key in parts(batches[0])})


def stored_type(space: spaces.Space) -> type:
    """How observations are kept. Wide numbers stay wide: float32 would lose a small signal on a large offset."""
    if isinstance(space, spaces.Box) and space.dtype == np.uint8:
        return np.uint8
    if isinstance(space, spaces.Box) and np.dtype(space.dtype).itemsize == 8:
        return np.float64
    return np.float32


def observation_reader(space: spaces.Space) -> Callable[[Any], Any]:
    """A function that checks a batch of observations and gives them in their stored type, with indices counted from 0."""
    if isinstance(space, spaces.Dict):
        readers = {key: observation_reader(part) for key, part in space.spaces.items()}
        return lambda observations: {key: read(observations[key]) for key, read in readers.items()}
    if isinstance(space, INDEXED_SPACES):
        return _index_reader(space)
    dtype = stored_type(space)

    def read_numbers(observations: np.ndarray) -> np.ndarray:
        if observations.dtype.kind == "f":
            require_finite(observations, "an observation")
            if dtype is np.uint8:  # a wrapper has scaled them and kept the space
                return observations.astype(np.float32, copy=False)
        return observations.astype(dtype, copy=False)

    return read_numbers


def _index_reader(space: spaces.Discrete | spaces.MultiDiscrete) -> Callable[[np.ndarray], np.ndarray]:
    start = space.start
    size = space.n if isinstance(space, spaces.Discrete) else space.nvec

    def read_indices(observations: np.ndarray) -> np.ndarray:
        indices = observations - start
        if np.count_nonzero(indices % size != indices):
            raise ValueError(f"An observation in {observations} lies outside {space}")
        return indices.astype(np.float32)

    return read_indices


def action_writer(policy: ActorCriticPolicy) -> Callable[[np.ndarray], np.ndarray]:
    """A function that turns a batch of the policy's actions into actions inside the env's space."""
    space = policy.action_space
    if isinstance(space, spaces.Box):
        low, high = space.low[None], space.high[None]
        return policy.unscale_action if policy.squash_output else lambda actions: np.minimum(np.maximum(actions, low), high)
    if isinstance(space, INDEXED_SPACES) and np.count_nonzero(space.start):
        return lambda actions: actions + space.start
    return lambda actions: actions
