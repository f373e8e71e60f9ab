"""Envs for the tests of the commands. Importing this module registers them."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Walk(gym.Env):
    """Pays 1 a step, and ends by itself after ``length`` steps, or never. It takes only the seeds that ALE takes."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=None):
        self.length = length

    def reset(self, *, seed=None, options=None):
        assert seed is None or 0 <= seed < 2**31
        self.t = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.ones(1, np.float32), 1.0, self.t == self.length, False, {}


class Sees(gym.Env):
    """Random observations from ``space``, in episodes of three steps."""

    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action), False, False, {}


gym.register("Walk-v0", Walk)
gym.register("SeesDict-v0", Sees, max_episode_steps=3, kwargs={"space": spaces.Dict(a=spaces.Box(0, 1, (2,)))})
gym.register("SeesImage-v0", Sees, max_episode_steps=3, kwargs={"space": spaces.Box(0, 255, (36, 36, 3), np.uint8)})
