"""Lets MaskablePPO see a mask that rides in the observation."""

from typing import Any

import gymnasium as gym
import numpy as np


class MasksFromObservation(gym.ObservationWrapper):
    """Answers ``action_masks()`` with the "action_mask" of the last observation."""

    def observation(self, observation: Any) -> Any:
        self._mask = np.array(observation["action_mask"], bool)
        return observation

    def action_masks(self) -> np.ndarray:
        return self._mask
