"""Groups share a reset, the greedy baseline replays it, and ``best_of`` keeps the best."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Hook, exact_model
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from sb3_reinforce import REINFORCE, Baseline


def cartpoles(n_envs, mode=None):
    if mode is None:
        return make_vec_env("CartPole-v1", n_envs)
    return SyncVectorEnv([lambda: gym.make("CartPole-v1")] * n_envs, autoreset_mode=mode)


def by_episode(batch, column):
    return np.split(column, batch.first_steps[1:])


def at(values, t):
    return values[t] if t < len(values) else 0


@given(st.integers(1, 3), st.integers(2, 4), st.integers(1, 9), st.sampled_from([None, *AutoresetMode]), st.booleans())
def test_a_group_shares_its_start_and_is_its_own_baseline(n_envs, size, n_episodes, mode, totals):
    returns = "total" if totals else "reward_to_go"
    model = exact_model(
        cartpoles(n_envs, mode), 0.0, baseline="leave_one_out", group_size=size, n_episodes=n_episodes, returns=returns
    )
    batch = model.learn(1).batch
    assert np.bincount(batch.groups).tolist() == [size] * -(-n_episodes // size)
    starts, all_returns = batch.observations[batch.first_steps], by_episode(batch, batch.returns)
    for episode, baselines in enumerate(by_episode(batch, batch.baselines)):
        in_group = batch.groups == batch.groups[episode]
        np.testing.assert_array_equal((starts == starts[episode]).all(axis=1), in_group)
        others = [all_returns[other] for other in np.flatnonzero(in_group) if other != episode]
        expected = [np.mean([at(other, 0 if totals else t) for other in others]) for t in range(len(baselines))]
        np.testing.assert_allclose(baselines, expected)


@pytest.mark.parametrize(("n_envs", "size"), [(1, None), (3, None), (2, 3)])
@pytest.mark.parametrize("returns", ["total", "reward_to_go"])
def test_the_greedy_baseline_is_the_greedy_policys_return_from_the_same_start(n_envs, size, returns):
    model, hook = exact_model(cartpoles(n_envs), 0.0, baseline="greedy", group_size=size, n_steps=40, returns=returns), Hook()
    nn.init.normal_(model.policy.action_net.weight)
    batch, env = model.learn(1, hook).batch, gym.make("CartPole-v1")
    assert model.num_timesteps == n_envs * hook.n_calls >= len(batch) + len(batch.greedy)
    assert [info["l"] for info in model.ep_info_buffer] == batch.lengths.tolist()
    for start, baselines in zip(batch.observations[batch.first_steps], by_episode(batch, batch.baselines), strict=True):
        env.reset()
        env.unwrapped.state = observation = start
        length, done = 0, False
        while not done:
            observation, _, terminated, truncated, _ = env.step(model.predict(observation, deterministic=True)[0])
            length, done = length + 1, terminated or truncated
        steps_gone = 0 if returns == "total" else np.arange(len(baselines))
        np.testing.assert_allclose(baselines, np.maximum(length - steps_gone, 0))


def test_groups_under_running_normalisation_and_with_new_resets_each_batch(algorithm):
    model, hook = (
        algorithm("MlpPolicy", VecNormalize(cartpoles(2)), baseline="leave_one_out", group_size=2, n_episodes=4),
        Hook(),
    )
    model.learn(300, hook)
    assert len({batch.lengths.tobytes() for batch in hook.batches}) > 1


@pytest.mark.parametrize("settings", [{"baseline": "greedy"}, {"baseline": "leave_one_out", "group_size": 2}], ids=str)
def test_an_env_that_ignores_its_seed_is_named(algorithm, settings):
    class Unseeded(gym.Wrapper):
        def reset(self, **_):
            return self.env.reset()

    with pytest.raises(ValueError, match="ignores its seed"):
        algorithm("MlpPolicy", Unseeded(gym.make("CartPole-v1")), **settings).learn(1)


@pytest.mark.parametrize("baseline", ["value", "mean", None, Baseline()])
def test_a_baseline_that_would_ignore_the_groups_is_refused(baseline):
    with pytest.raises(ValueError, match="would ignore the groups"):
        REINFORCE("MlpPolicy", "CartPole-v1", baseline=baseline, group_size=4)


@pytest.mark.parametrize("activation", [nn.Tanh, nn.GELU], ids=["fast", "slow"])
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_best_of_can_be_replayed_and_repeated_and_never_gets_worse(env_id, activation):
    model, env = (
        REINFORCE("MlpPolicy", env_id, policy_kwargs={"activation_fn": activation}, seed=0),
        gym.make(env_id, max_episode_steps=30),
    )
    greedy, some, more = (model.best_of(env, k, seed=7) for k in (0, 2, 6))
    assert greedy.total_reward <= some.total_reward <= more.total_reward
    assert env_id == "CartPole-v1" or more.total_reward > greedy.total_reward
    np.testing.assert_array_equal(model.best_of(env, 6, seed=7).actions, more.actions)
    unseeded = model.best_of(env, 1)
    for episode in (more, unseeded):
        env.reset(seed=episode.seed)
        assert sum(env.step(action)[1] for action in episode.actions) == pytest.approx(episode.total_reward)
    assert model.num_timesteps == 0


def test_best_of_gives_a_vector_the_best_of_each_env():
    model = REINFORCE("MlpPolicy", "CartPole-v1", seed=0)
    each = [model.best_of(gym.make("CartPole-v1"), 0, seed).total_reward for seed in (5, 6, 7)]
    assert [episode.total_reward for episode in model.best_of(cartpoles(3), 0, seed=5)] == each
    with pytest.raises(ValueError, match="k must be"):
        model.best_of(cartpoles(1), -1)
