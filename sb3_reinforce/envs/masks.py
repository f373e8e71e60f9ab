"""Action masks. A mask rides in the observation, so that whatever carries observations carries it too."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MASK = "action_mask"
#: The key of an observation that was no Dict before it was given a mask.
OBSERVATION = "observation"


def choice_sizes(action_space: spaces.Space) -> tuple[int, ...]:
    """The options of each part of an action, which a mask lists one part after another. A bit has two: 0, then 1."""
    if isinstance(action_space, spaces.Discrete):
        return (int(action_space.n),)
    if isinstance(action_space, spaces.MultiDiscrete):
        return tuple(action_space.nvec.tolist())
    if isinstance(action_space, spaces.MultiBinary):
        return (2,) * math.prod(action_space.shape)
    return ()


def has_mask(observation_space: spaces.Space, action_space: spaces.Space) -> bool:
    return isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces and bool(choice_sizes(action_space))


def is_only_masked(space: spaces.Space) -> bool:
    """Whether the space is a Dict only in order to hold a mask."""
    return isinstance(space, spaces.Dict) and space.spaces.keys() == {OBSERVATION, MASK}


def masked_space(observation_space: spaces.Space, action_space: spaces.Space) -> spaces.Dict:
    if not choice_sizes(action_space):
        raise ValueError(f"Masks need Discrete, MultiDiscrete or MultiBinary actions, not {action_space}")
    pieces = observation_space.spaces if isinstance(observation_space, spaces.Dict) else {OBSERVATION: observation_space}
    return spaces.Dict(sorted((pieces | {MASK: spaces.MultiBinary(sum(choice_sizes(action_space)))}).items()))


def with_mask(observation: Any, mask: np.ndarray) -> dict[str, Any]:
    return (observation if isinstance(observation, dict) else {OBSERVATION: observation}) | {MASK: mask}


def as_mask(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """``values`` as 0 and 1, in this shape."""
    try:
        return np.asarray(values, bool).reshape(shape).view(np.int8)
    except ValueError as error:
        raise ValueError(
            f"An action mask must be flat, with {shape[-1]} entries: one for each option of each part of the action, "
            f"and two for a bit ({error})"
        ) from error


@cache
def mask_checker(sizes: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives a batch of masks as booleans, or refuses one that leaves a part of the action no option."""
    starts = np.cumsum([0, *sizes[:-1]])

    def checked(masks: np.ndarray) -> np.ndarray:
        allowed = masks.reshape(len(masks), -1) != 0
        if np.count_nonzero(allowed != masks.reshape(allowed.shape)):
            raise ValueError(f"An action mask must hold only 0 and 1: keep the key {MASK!r} out of any normalisation")
        has_option = np.logical_or.reduceat(allowed, starts, axis=1)
        if np.count_nonzero(has_option) < has_option.size:
            raise ValueError("An action mask allows nothing in a running episode: end the episode, or allow an action")
        return allowed

    return checked


class MaskInObservation(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Moves ``env.action_masks()``, or else ``info["action_mask"]``, to the observation's key ``"action_mask"``.

    An observation that is no Dict moves to the key ``"observation"``.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.observation_space = masked_space(env.observation_space, env.action_space)
        self._shape = (sum(choice_sizes(env.action_space)),)
        self._has_method = env.has_wrapper_attr("action_masks")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return with_mask(observation, self._mask(info)), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        mask = np.ones(self._shape, np.int8) if terminated or truncated else self._mask(info)  # no action follows the last
        return with_mask(observation, mask), reward, terminated, truncated, info

    def _mask(self, info: dict[str, Any]) -> np.ndarray:
        if self._has_method:
            return as_mask(self.env.get_wrapper_attr("action_masks")(), self._shape)
        if MASK not in info:
            raise ValueError(f"MaskInObservation needs a method action_masks(), or info[{MASK!r}] from reset and step")
        return as_mask(info[MASK], self._shape)
