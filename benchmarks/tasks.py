"""Registers the benchmarks' variants of gymnasium's tasks."""

from typing import Any

import gymnasium as gym
import numpy as np


def stacked_cartpole(**kwargs: Any) -> gym.Env:
    """The last four positions of the cart and the pole, and no velocities."""
    env = gym.make("CartPole-v1", **kwargs).unwrapped
    space = env.observation_space
    positions = gym.spaces.Box(space.low[::2], space.high[::2], dtype=np.float32)
    return gym.wrappers.FrameStackObservation(gym.wrappers.TransformObservation(env, lambda seen: seen[::2], positions), 4)


gym.register("CartPoleStacked-v0", stacked_cartpole, max_episode_steps=500, reward_threshold=475)
gym.register("CliffWalking200-v0", gym.spec("CliffWalking-v1").entry_point, max_episode_steps=200)
