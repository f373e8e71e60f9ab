"""The knapsack: of items with random weights and values, take the most valuable load that fits."""

import argparse
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from sb3_reinforce import NaturalREINFORCE

N_ENVS = 32

Observation = dict[str, np.ndarray]


def observation_space(n_items: int, capacity: float) -> spaces.Dict:
    if capacity < 1:
        raise ValueError(f"The capacity must be at least 1, so that a first item always fits, not {capacity}")
    return spaces.Dict(
        items=spaces.Box(0, 1, (n_items, 2), np.float32),
        capacity_left=spaces.Box(0, capacity, (1,), np.float32),
        action_mask=spaces.MultiBinary(n_items),
        item_mask=spaces.MultiBinary(n_items),
    )


def observe(items: np.ndarray, capacity_left: np.ndarray, is_open: np.ndarray) -> Observation:
    """An item is a weight and a value. One that is taken or too heavy is both forbidden and out of the problem."""
    return {
        "items": items.astype(np.float32),
        "capacity_left": capacity_left.astype(np.float32),
        "action_mask": is_open.astype(np.int8),
        "item_mask": is_open.astype(np.int8),
    }


class Knapsack(gym.Env):
    """One knapsack. The action is the next item and the reward is its value, until nothing fits."""

    def __init__(self, n_items: int = 50, capacity: float = 12.5) -> None:
        self.n_items, self.capacity = n_items, capacity
        self.observation_space = observation_space(n_items, capacity)
        self.action_space = spaces.Discrete(n_items)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self.items = self.np_random.random((self.n_items, 2))
        self.left, self.is_open = np.full(1, self.capacity, float), np.ones(self.n_items, bool)
        return observe(self.items, self.left, self.is_open), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict]:
        if not self.is_open[action]:
            raise ValueError(f"Item {action} is taken or too heavy: choose one that the action mask allows")
        weight, value = self.items[action].tolist()
        self.left[0] -= weight
        self.is_open[action] = False
        self.is_open &= self.items[:, 0] <= self.left[0]
        return observe(self.items, self.left, self.is_open), value, not self.is_open.any(), False, {}


class Knapsacks(VectorEnv):
    """Many knapsacks in one array. One that is full starts again on the same step, with new items."""

    def __init__(self, num_envs: int, n_items: int = 50, capacity: float = 12.5) -> None:
        self.num_envs, self.n_items, self.capacity, self.each = num_envs, n_items, capacity, np.arange(num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = observation_space(n_items, capacity)
        self.single_action_space = spaces.Discrete(n_items)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self.items = self.np_random.random((self.num_envs, self.n_items, 2))
        self.left = np.full((self.num_envs, 1), self.capacity, float)
        self.is_open = np.ones((self.num_envs, self.n_items), bool)
        return observe(self.items, self.left, self.is_open), {}

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict]:
        if not self.is_open[self.each, actions].all():
            raise ValueError("An item is taken or too heavy: choose those that the action masks allow")
        weights, values = self.items[self.each, actions].T
        self.left[:, 0] -= weights
        self.is_open[self.each, actions] = False
        self.is_open &= self.items[:, :, 0] <= self.left
        full, info = ~self.is_open.any(axis=1), dict[str, Any]()
        if full.any():
            info = {"final_obs": np.full(self.num_envs, None), "_final_obs": full}
            for i in full.nonzero()[0]:
                info["final_obs"][i] = observe(self.items[i], self.left[i], self.is_open[i])
            self.items[full] = self.np_random.random((full.sum(), self.n_items, 2))
            self.left[full], self.is_open[full] = self.capacity, True
        return observe(self.items, self.left, self.is_open), values, full, np.zeros(self.num_envs, bool), info


gym.register("Knapsack-v0", entry_point=Knapsack, vector_entry_point=Knapsacks)


def build_model(envs: Any, seed: int | None = None) -> NaturalREINFORCE:
    return NaturalREINFORCE("SetPolicy", envs, baseline="leave_one_out", group_size=8, gamma=1, returns="total", seed=seed)


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn to fill knapsacks, and fill one.")
    parser.add_argument("--steps", type=int, default=300_000)
    model = build_model(Knapsacks(N_ENVS), seed=0).learn(parser.parse_args().steps)
    plan = model.best_of(Knapsack(), 32, seed=7)
    print(f"Items {sorted(plan.actions.tolist())} are worth {plan.total_reward:.3f}")


if __name__ == "__main__":
    main()
