"""Envs for the tests of the commands. Importing this module registers them."""

import time
from pathlib import Path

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


class Masked(gym.Env):
    """One of four actions is allowed, and any other is an error. The mask is in ``action_masks()`` or in the observation."""

    action_space = spaces.Discrete(4)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, in_observation=False, render_mode=None):
        self.in_observation, self.render_mode = in_observation, render_mode
        self.observation_space = spaces.Box(0, 1, (1,))
        if in_observation:
            self.observation_space = spaces.Dict(x=self.observation_space, action_mask=spaces.MultiBinary(4))
        else:
            self.action_masks = lambda: self.mask

    def observe(self):
        self.mask = np.arange(4) == self.np_random.integers(4)
        x = np.ones(1, np.float32)
        return {"x": x, "action_mask": self.mask.astype(np.int8)} if self.in_observation else x

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        assert self.mask[action], "a forbidden action"
        return self.observe(), 1.0, False, False, {}

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


class Gated(Walk):
    """Leaves a file ``started`` at its first step, and waits there while the file ``hold`` exists.

    While the file ``broken`` exists, a step raises a ``ValueError`` with that file's text.
    """

    def step(self, action):
        if Path("broken").exists():
            raise ValueError(Path("broken").read_text())
        if self.t == 0:
            Path("started").touch()
            while Path("hold").exists():
                time.sleep(0.02)
        return super().step(action)


gym.register("Masked-v0", Masked, max_episode_steps=5)
gym.register("Gated-v0", Gated, max_episode_steps=5)
gym.register("Walk-v0", Walk)
gym.register("SeesDict-v0", Sees, max_episode_steps=3, kwargs={"space": spaces.Dict(a=spaces.Box(0, 1, (2,)))})
gym.register("SeesImage-v0", Sees, max_episode_steps=3, kwargs={"space": spaces.Box(0, 255, (36, 36, 3), np.uint8)})
