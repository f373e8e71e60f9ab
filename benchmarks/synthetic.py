"""An env of any spaces that costs almost nothing, so that a benchmark measures the algorithm."""

import itertools
from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

VECTOR = spaces.Box(-1, 1, (8,))
IMAGE = spaces.Box(0, 255, (4, 84, 84), np.uint8)


class Synthetic(gym.Env):
    """Shows random observations that were drawn ahead, in episodes whose lengths go round ``lengths``."""

    def __init__(
        self,
        observation_space: spaces.Space = VECTOR,
        action_space: spaces.Space | None = None,
        lengths: Iterable[int] = (100,),
    ) -> None:
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(4) if action_space is None else action_space
        self._observations = itertools.cycle([observation_space.sample() for _ in range(31)])
        self._lengths = itertools.cycle(lengths)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._steps_left = next(self._lengths)
        return next(self._observations), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._steps_left -= 1
        return next(self._observations), self._steps_left % 7, self._steps_left == 0, False, {}
