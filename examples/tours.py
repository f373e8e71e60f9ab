"""The travelling salesman: leave city 0, visit every other city once, and come home by the shortest way.

A city is a complex number x + iy in the unit square, so an offset is a difference and a distance is its ``abs``.
The last city is no choice, so the step before it goes on to it and then home: n cities take n - 2 steps.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from matplotlib.figure import Figure

from sb3_reinforce import NaturalREINFORCE

N_ENVS = 64

Observation = dict[str, np.ndarray]


def observation_space(n_cities: int) -> spaces.Dict:
    if n_cities < 3:
        raise ValueError(f"A tour needs at least 3 cities, not {n_cities}")
    items = spaces.Box(-1.5, 1.5, (n_cities, 6), np.float32)
    return spaces.Dict(items=items, action_mask=spaces.MultiBinary(n_cities), item_mask=spaces.MultiBinary(n_cities))


def new_cities(rng: np.random.Generator, *shape: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Random cities, which of them are open, and their rows of items with each one's offset and distance from home."""
    cities = rng.random((*shape, 2)) @ [1, 1j]
    is_open = np.ones(shape, np.int8)
    is_open[..., 0] = 0
    offsets = cities - cities[..., :1]
    rows = np.zeros((*shape, 6), np.float32)
    rows[..., 3], rows[..., 4], rows[..., 5] = offsets.real, offsets.imag, abs(offsets)
    return cities, is_open, rows


def observe(offsets: np.ndarray, is_open: np.ndarray, rows: np.ndarray) -> Observation:
    """Add each city's offset and distance from here. A visited city is both forbidden and out of the problem."""
    items = rows.copy()
    items[..., 0], items[..., 1], items[..., 2] = offsets.real, offsets.imag, abs(offsets)
    return {"items": items, "action_mask": is_open.copy(), "item_mask": is_open.copy()}


class Tour(gym.Env):
    """One salesman. The action is the next city, and the reward is minus the way there."""

    def __init__(self, n_cities: int = 10) -> None:
        self.n_cities = n_cities
        self.observation_space = observation_space(n_cities)
        self.action_space = spaces.Discrete(n_cities)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self.cities, self.is_open, self.rows = new_cities(self.np_random, self.n_cities)
        self.here, self.steps_left = self.cities[0], self.n_cities - 2
        return observe(self.cities - self.here, self.is_open, self.rows), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict]:
        length = self.go_to(action)
        self.steps_left -= 1
        done = self.steps_left == 0
        if done:
            length += self.go_to(self.is_open.argmax())
            length += abs(self.cities[0] - self.here)
        return observe(self.cities - self.here, self.is_open, self.rows), -float(length), done, False, {}

    def go_to(self, city: int) -> float:
        if not self.is_open[city]:
            raise ValueError(f"City {city} has been visited: choose one that the action mask allows")
        self.is_open[city] = 0
        before, self.here = self.here, self.cities[city]
        return abs(self.here - before)


class Tours(VectorEnv):
    """Many salesmen in one array, each with cities of their own. All finish, and start again, on the same step."""

    def __init__(self, num_envs: int, n_cities: int = 10) -> None:
        self.num_envs, self.n_cities, self.each = num_envs, n_cities, np.arange(num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = observation_space(n_cities)
        self.single_action_space = spaces.Discrete(n_cities)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self.cities, self.is_open, self.rows = new_cities(self.np_random, self.num_envs, self.n_cities)
        self.here, self.steps_left = self.cities[:, 0], self.n_cities - 2
        return observe(self.cities - self.here[:, None], self.is_open, self.rows), {}

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict]:
        lengths = self.go_to(actions)
        self.steps_left -= 1
        done = self.steps_left == 0
        if done:
            lengths += self.go_to(self.is_open.argmax(axis=1))
            lengths += abs(self.cities[:, 0] - self.here)
        observations = observe(self.cities - self.here[:, None], self.is_open, self.rows)
        terminated, info = np.full(self.num_envs, done), dict[str, Any]()
        if done:
            finals = [{key: value[i] for key, value in observations.items()} for i in range(self.num_envs)]
            info = {"final_obs": np.array(finals), "_final_obs": terminated}
            observations, _ = self.reset()
        return observations, -lengths, terminated, np.zeros(self.num_envs, bool), info

    def go_to(self, cities: np.ndarray) -> np.ndarray:
        if not self.is_open[self.each, cities].all():
            raise ValueError("A city has been visited: choose those that the action masks allow")
        self.is_open[self.each, cities] = 0
        before, self.here = self.here, self.cities[self.each, cities]
        return abs(self.here - before)


def draw_tour(cities: np.ndarray, actions: Sequence[int], path: str | Path) -> None:
    """Save a picture of the tour that an episode's actions make through its env's ``cities``."""
    order = [0, *map(int, actions)]
    order += [city for city in range(len(cities)) if city not in order]
    stops = cities[[*order, 0]]
    figure = Figure(figsize=(4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(stops.real, stops.imag, "o-")
    axes.plot(stops[0].real, stops[0].imag, "s", markersize=10)
    axes.set(title=f"{len(cities)} cities, length {abs(np.diff(stops)).sum():.3f}", aspect="equal")
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[], yticks=[])
    figure.savefig(path, dpi=100)


gym.register("Tour-v0", entry_point=Tour, vector_entry_point=Tours)


def build_model(envs: Any, seed: int | None = None) -> NaturalREINFORCE:
    return NaturalREINFORCE("SetPolicy", envs, baseline="leave_one_out", group_size=8, gamma=1, seed=seed)


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn to plan tours, and draw one.")
    parser.add_argument("--cities", type=int, default=20)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--picture", type=Path, default=Path("tour.png"))
    arguments = parser.parse_args()

    model = build_model(Tours(N_ENVS, arguments.cities), seed=0).learn(arguments.steps)
    env = Tour(arguments.cities)
    plan = model.best_of(env, 32, seed=7)
    env.reset(seed=plan.seed)
    draw_tour(env.cities, plan.actions, arguments.picture)
    print(f"A tour of length {-plan.total_reward:.3f} is in {arguments.picture}")


if __name__ == "__main__":
    main()
