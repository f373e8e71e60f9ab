"""The example envs keep their rules, and the benchmark's solvers agree with brute force."""

import importlib
import itertools
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

from sb3_reinforce import VectorEnvAdapter

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("examples", "benchmarks")]
tours, knapsack, optima = map(importlib.import_module, ["tours", "knapsack", "optima"])

SEEDS = st.integers(0, 2**31)
both_problems = pytest.mark.parametrize(
    ("env_id", "settings"), [("Tour-v0", {"n_cities": 6}), ("Knapsack-v0", {"n_items": 8, "capacity": 2})]
)


def any_allowed(observation, rng):
    mask = observation["action_mask"]
    return np.where(mask, rng.random(mask.shape), -1).argmax(axis=-1)


def play(env, seed):
    """A random episode's observations, the last one included, with its actions and its return."""
    rng = np.random.default_rng(seed)
    observations, actions, total, done = [env.reset(seed=seed)[0]], [], 0, False
    while not done:
        actions.append(int(any_allowed(observations[-1], rng)))
        observation, reward, done, truncated, _ = env.step(actions[-1])
        assert observation in env.observation_space and not truncated
        observations.append(observation)
        total += reward
    return observations, actions, total


def length(cities, order):
    return sum(abs(cities[start] - cities[end]) for start, end in itertools.pairwise([0, *order, 0]))


def row(observations, index):
    return {key: value[index] for key, value in observations.items()}


@given(SEEDS, st.integers(3, 12))
def test_a_tours_rewards_add_up_to_its_length(seed, n):
    env = tours.Tour(n)
    _, actions, total = play(env, seed)
    (last,) = set(range(1, n)) - set(actions)
    assert total == pytest.approx(-length(env.cities, [*actions, last]))


@given(SEEDS, st.integers(3, 12))
def test_a_tour_shows_the_open_cities_from_here_and_from_home(seed, n):
    env = tours.Tour(n)
    observations, actions, _ = play(env, seed)
    points, route = np.c_[env.cities.real, env.cities.imag], [0, *actions]
    for step, observation in enumerate(observations[:-1]):
        is_open = [city not in route[: step + 1] for city in range(n)]
        assert observation["action_mask"].tolist() == observation["item_mask"].tolist() == is_open
        here, home = points - points[route[step]], points - points[0]
        np.testing.assert_allclose(observation["items"], np.c_[here, np.hypot(*here.T), home, np.hypot(*home.T)], atol=1e-6)
    assert not observations[-1]["action_mask"].any()


@given(SEEDS, st.integers(1, 20), st.floats(1, 6))
def test_a_knapsack_allows_what_fits_and_pays_its_value(seed, n, capacity):
    env = knapsack.Knapsack(n, capacity)
    observations, actions, total = play(env, seed)
    weights, values = env.items.T
    assert total == pytest.approx(values[actions].sum())
    for step, observation in enumerate(observations):
        left = capacity - weights[actions[:step]].sum()
        fits = [item not in actions[:step] and weights[item] <= left for item in range(n)]
        assert observation["action_mask"].tolist() == observation["item_mask"].tolist() == fits
        assert any(fits) == (step < len(actions))
        assert observation["capacity_left"][0] == pytest.approx(left, abs=1e-6)
        np.testing.assert_allclose(observation["items"], env.items, atol=1e-6)


@both_problems
@pytest.mark.parametrize("make", [gym.make, partial(gym.make_vec, num_envs=3)], ids=["plain", "vector"])
def test_a_seed_replays_its_instances(env_id, settings, make):
    env = make(env_id, **settings)
    first, _ = env.reset(seed=1)
    env.step(any_allowed(first, np.random.default_rng(0)))
    np.testing.assert_equal(env.reset(seed=1)[0], first)
    assert not np.array_equal(env.reset()[0]["items"], first["items"])
    assert not np.array_equal(env.reset(seed=2)[0]["items"], first["items"])


@both_problems
@given(seed=SEEDS)
def test_each_env_of_a_vector_plays_as_a_plain_one(env_id, settings, seed):
    rng = np.random.default_rng(seed)
    vector, envs = gym.make_vec(env_id, 3, **settings), [gym.make(env_id, **settings).unwrapped for _ in range(3)]
    assert not isinstance(vector, gym.vector.SyncVectorEnv)
    observations, _ = vector.reset(seed=seed)
    shared = np.random.default_rng(seed)  # the plain envs draw their instances in turn from one stream
    for index, env in enumerate(envs):
        env.np_random = shared
        np.testing.assert_equal(row(observations, index), env.reset()[0])
    for _ in range(20):
        actions = any_allowed(observations, rng)
        observations, rewards, terminated, truncated, info = vector.step(actions)
        assert observations in vector.observation_space and not truncated.any()
        for index, env in enumerate(envs):
            observation, reward, done, _, _ = env.step(actions[index])
            assert (rewards[index], terminated[index]) == (pytest.approx(reward), done)
            if done:
                np.testing.assert_equal(info["final_obs"][index], observation)
                observation, _ = env.reset()
            np.testing.assert_equal(row(observations, index), observation)


@both_problems
def test_the_adapter_sees_episodes_end(env_id, settings):
    envs, rng = VectorEnvAdapter(gym.make_vec(env_id, 3, **settings)), np.random.default_rng(0)
    envs.seed(0)
    observations, totals, dones = envs.reset(), 0, [False]
    while not dones[0]:
        observations, rewards, dones, infos = envs.step(any_allowed(observations, rng))
        totals += rewards
    assert infos[0]["episode"]["r"] == pytest.approx(totals[0], abs=1e-5)
    assert not infos[0]["terminal_observation"]["action_mask"].any() and observations["action_mask"][0].any()


@both_problems
@pytest.mark.parametrize("make", [gym.make, partial(gym.make_vec, num_envs=3)], ids=["plain", "vector"])
def test_a_forbidden_action_is_refused(env_id, settings, make):
    env = make(env_id, **settings)
    action = any_allowed(env.reset(seed=0)[0], np.random.default_rng(0))
    env.step(action)
    with pytest.raises(ValueError, match="action mask"):
        env.step(action)


def test_a_problem_with_no_first_choice_is_refused():
    with pytest.raises(ValueError, match="at least 3 cities"):
        tours.Tour(2)
    with pytest.raises(ValueError, match="capacity must be at least 1"):
        knapsack.Knapsack(capacity=0.5)


def test_a_picture_shows_the_route(tmp_path):
    env = tours.Tour(5)
    env.reset(seed=0)
    for name, actions in {"episode": [1, 2, 3], "whole": [1, 2, 3, 4], "other": [2, 1, 3]}.items():
        tours.draw_tour(env.cities, actions, tmp_path / f"{name}.png")
    assert np.array_equal(imread(tmp_path / "episode.png"), imread(tmp_path / "whole.png"))
    assert not np.array_equal(imread(tmp_path / "episode.png"), imread(tmp_path / "other.png"))


@pytest.mark.parametrize("seed", range(10))
def test_the_shortest_tour_is_that_of_brute_force(seed):
    env = tours.Tour(7)
    env.reset(seed=seed)
    env.cities[:3] += 3 * (seed % 2)  # two far clusters, so that the first answer is two loops
    shortest = min(length(env.cities, order) for order in itertools.permutations(range(1, 7)))
    assert optima.shortest_tour(env.cities) == pytest.approx(shortest)


@pytest.mark.parametrize("seed", range(10))
def test_the_best_load_is_that_of_brute_force(seed):
    env = knapsack.Knapsack(10, 2.5)
    best = optima.best_return(env, seed)
    weights, values = (np.array(list(itertools.product([0, 1], repeat=10))) @ env.items).T
    assert best == pytest.approx(values[weights <= 2.5].max())


def test_the_rules_choose_among_the_allowed():
    mask = np.array([0, 1, 1, 1], np.int8)
    cities = np.array([[0, 0, 0.1], [0, 0, 0.5], [0, 0, 0.2], [0, 0, 0.9]])
    assert optima.nearest_neighbour({"items": cities, "action_mask": mask}) == 2
    items = np.array([[0.1, 0.9], [0.9, 0.9], [0.1, 0.1], [0.2, 0.4]])
    assert optima.greedy_by_ratio({"items": items, "action_mask": mask}) == 3


def test_a_gap_is_positive_for_a_longer_tour_and_for_a_poorer_load():
    assert optima.mean_gap(np.array([-11.0, 14.0]), np.array([-10.0, 20.0])) == pytest.approx((10 + 30) / 2)
