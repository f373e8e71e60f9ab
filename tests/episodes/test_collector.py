"""A batch holds exactly the whole episodes that should count, step for step as the envs saw them."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Hook, exact_model, probabilities
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv
from toy_envs import Bandit, Scripted

pytestmark = pytest.mark.filterwarnings("ignore:An episode reached")


def scripted(lengths_by_env, **kwargs):
    return [
        Scripted([list(range(tag, tag + n)) for n in lengths], tag, **kwargs) for tag, lengths in enumerate(lengths_by_env)
    ]


def vectorized(envs, mode=None):
    makers = [lambda env=env: Monitor(env) for env in envs]
    return DummyVecEnv(makers) if mode is None else SyncVectorEnv(makers, autoreset_mode=mode)


def should_count(lengths_by_env, n_episodes, n_steps, limit, delay):
    """The (env, episode) pairs of the first batch, from a timetable of when each episode starts."""
    starts = []
    for tag, lengths in enumerate(lengths_by_env):
        taken = 0
        for episode in range(n_episodes + n_steps):
            starts.append((taken + delay * episode, tag, episode + 1, taken))
            taken += min(lengths[episode % len(lengths)], limit)
    counted = []
    for _, tag, episode, taken in sorted(starts):
        if len(counted) < n_episodes or taken < n_steps:
            counted.append((tag, episode))
    return counted


def episodes_of(batch):
    """For each episode, its (env, episode) name and its steps in the batch."""
    observations = batch.observations
    for steps in np.split(np.arange(len(batch)), np.cumsum(batch.lengths)[:-1]):
        tag, episode, _ = observations[steps[0]].astype(int).tolist()
        yield (tag, episode), [(observations[step], batch.actions[step], batch.rewards[step]) for step in steps]


lengths_by_env = st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), min_size=1, max_size=4)
modes = st.sampled_from([None, *AutoresetMode])


@given(lengths_by_env, st.integers(1, 7), st.integers(0, 12), st.integers(1, 10), modes)
def test_the_right_episodes_count(lengths, n_episodes, n_steps, limit, mode):
    env = vectorized(scripted(lengths, time_limit=limit), mode)
    batch = exact_model(env, 0.0, n_episodes=n_episodes, n_steps=n_steps).learn(1).batch
    names = [name for name, _ in episodes_of(batch)]
    expected = should_count(lengths, n_episodes, n_steps, limit, delay=mode is AutoresetMode.NEXT_STEP)
    if mode is AutoresetMode.NEXT_STEP:  # a reset of all envs may overtake a reset step, and change who is next
        assert names[: batch.is_certain.sum()][: len(lengths)] == expected[: batch.is_certain.sum()][: len(lengths)]
        assert len(names) >= n_episodes
        assert n_steps > 0 or len(names) == n_episodes
    else:
        assert names == expected


@given(lengths_by_env, st.integers(1, 5), st.integers(0, 9), st.integers(1, 10), st.integers(1, 10), modes, st.booleans())
def test_every_batch_holds_whole_fresh_episodes(lengths, n_episodes, n_steps, limit, cut, mode, reuses_array):
    # Gymnasium's same-step mode overwrites a reused array before anyone can read it.
    envs = scripted(lengths, time_limit=limit, reuses_array=reuses_array and mode is not AutoresetMode.SAME_STEP)
    model = exact_model(vectorized(envs, mode), 0.0, n_episodes=n_episodes, n_steps=n_steps, max_episode_steps=cut)
    for _ in range(3):
        begun_before = {(tag, index + 1) for tag, env in enumerate(envs) for index, steps in enumerate(env.log) if steps}
        batch = model.learn(1, reset_num_timesteps=False).batch
        steps_by_env = np.zeros(len(envs))
        assert len(batch.lengths) >= n_episodes
        for index, ((tag, episode), steps) in enumerate(episodes_of(batch)):
            full_length = lengths[tag][(episode - 1) % len(lengths[tag])]
            assert (tag, episode) not in begun_before
            assert len(steps) == min(full_length, limit, cut)
            np.testing.assert_equal(steps, envs[tag].log[episode - 1][: len(steps)])
            final = batch.final_observations.get(index)
            np.testing.assert_equal(final, [[tag, episode, len(steps)]] if len(steps) < full_length else None)
            steps_by_env[tag] += len(steps)
        assert steps_by_env.min() >= n_steps


def test_a_users_dummy_vec_env_keeps_its_last_observation_and_is_left_as_it_was():
    env = vectorized(scripted([[9]], time_limit=2, reuses_array=True))
    assert exact_model(env, n_episodes=1).learn(1).batch.final_observations[0].tolist() == [[0, 1, 2]]
    assert env.step_wait.__func__ is DummyVecEnv.step_wait


def test_two_envs_give_one_episode_each_whatever_their_lengths(algorithm):
    model, logged = algorithm("MlpPolicy", vectorized(scripted([[1], [10]])), n_episodes=2), {}
    model.learn(1, log_interval=None)
    logged |= model.logger.name_to_value
    assert model.batch.lengths.tolist() == [1, 10]
    assert [info["l"] for info in model.ep_info_buffer] == [1, 10]
    assert model.num_timesteps == 20
    assert logged["rollout/unused_fraction"] == pytest.approx(9 / 20)
    assert logged["rollout/episodes_per_batch"] == 2


def test_a_short_window_of_statistics_does_not_lean_toward_long_episodes(algorithm):
    model = algorithm("MlpPolicy", vectorized(scripted([[9], [9], [1], [9], [1]])), n_episodes=5, stats_window_size=2)
    assert [info["l"] for info in model.learn(1).ep_info_buffer] == [9, 1]


def test_idle_envs_take_no_room():
    batch = exact_model(vectorized(scripted([[200]] + [[1]] * 7)), 0.0, n_episodes=8).learn(1).batch
    assert len(batch.recorded_observations) == 207


def test_an_endless_episode_is_cut_with_one_warning_and_still_teaches(algorithm):
    model, hook = (
        algorithm("MlpPolicy", Bandit((0.0, 1.0), length=None), gamma=0.5, max_episode_steps=50, n_episodes=2, seed=0),
        Hook(),
    )
    with pytest.warns(UserWarning, match="max_episode_steps=50") as caught:
        model.learn(3000, hook)
    assert len(caught) == 1
    assert {tuple(batch.lengths) for batch in hook.batches} == {(50, 50)}
    assert model.policy.get_distribution(th.ones(1, 1)).distribution.probs[0, 1] > 0.9
    assert model.ep_info_buffer[-1]["r"] > 40


@pytest.mark.parametrize("how", ["callback", "ctrl-c", "user resets", "user evaluates"])
def test_learning_again_after_an_interruption_starts_clean(algorithm, how):
    def interrupt(hook):
        if hook.n_calls == 7 and how == "ctrl-c":
            raise KeyboardInterrupt
        return hook.n_calls < 7 or how != "callback"

    env = Scripted([[1] * 5], reuses_array=True)
    model = algorithm("MlpPolicy", env, n_episodes=1)
    try:
        model.learn(10, Hook(interrupt))
    except KeyboardInterrupt:
        assert how == "ctrl-c"
    if how.startswith("user"):
        model.get_env().reset()
        for _ in range(2 if how == "user resets" else 5):
            model.get_env().step(np.array([0]))
    [((_, episode), steps)] = episodes_of(model.learn(1, reset_num_timesteps=False).batch)
    assert episode == len(env.log) - 1
    np.testing.assert_equal(steps, env.log[-2])
    assert len(steps) == 5


@pytest.mark.parametrize("through", ["the VecEnv", "the raw env", "a wrapper of its own"])
def test_a_callback_that_evaluates_on_the_training_env_is_refused(algorithm, through):
    env = gym.make("CartPole-v1")
    model = algorithm("MlpPolicy", env)
    shared = {"the VecEnv": model.get_env(), "the raw env": env, "a wrapper of its own": Monitor(env.unwrapped)}[through]
    with pytest.raises(ValueError, match="env of its own"):
        model.learn(100, EvalCallback(shared, eval_freq=5, n_eval_episodes=1, warn=False))


def test_an_evaluation_on_the_raw_env_between_two_calls_splices_nothing():
    env = Scripted([[1] * 5])
    model = exact_model(env, n_episodes=1).learn(1)
    env.reset()
    env.step(0)
    assert model.learn(1, reset_num_timesteps=False).batch.observations[:, 2].tolist() == [0, 1, 2, 3, 4]


@pytest.fixture
def early_pauses(monkeypatch):
    monkeypatch.setattr("sb3_reinforce.episodes.planner.FIRST_PAUSE", 6)
    monkeypatch.setattr("sb3_reinforce.episodes.collector.LATER_PAUSE", 2)


@given(st.lists(st.lists(st.integers(1, 30), min_size=1, max_size=3), min_size=1, max_size=3), st.integers(0, 9), modes)
def test_a_paused_episode_goes_on_in_the_next_batch_and_loses_no_step(early_pauses, lengths, n_steps, mode):
    envs, hook, seen = scripted(lengths), Hook(), {}
    exact_model(vectorized(envs, mode), 0.0, n_episodes=2, n_steps=n_steps).learn(200, hook)
    for batch in hook.batches:
        for earlier, (name, steps) in zip(batch.earlier_steps, episodes_of(batch), strict=True):
            assert earlier == len(seen.setdefault(name, []))
            seen[name] += steps
    unfinished = {name for name, _ in episodes_of(hook.batches[-1])}
    for (tag, episode), steps in seen.items():
        np.testing.assert_equal(steps, envs[tag].log[episode - 1][: len(steps)])
        assert (tag, episode) in unfinished or len(steps) == lengths[tag][(episode - 1) % len(lengths[tag])]


def test_long_episodes_are_whole_once_one_has_ended_or_a_time_limit_vouches(early_pauses):
    assert exact_model(Bandit(length=15), 0.0, n_episodes=1).learn(45).batch.lengths.tolist() == [15]
    limited = gym.wrappers.TimeLimit(Bandit(length=15), 20)
    assert exact_model(limited, 0.0, n_episodes=1).learn(1).batch.lengths.tolist() == [15]


def test_an_endless_env_teaches_in_batches_of_bounded_size(algorithm):
    env, hook = Bandit((0.0, 1.0), length=None), Hook()
    model = algorithm("MlpPolicy", env, gamma=0.5, seed=0).learn(30_000, hook)
    assert max(map(len, hook.batches)) <= 10_000
    assert len(env.actions) == model.num_timesteps  # it was never reset
    assert probabilities(model, [1.0])[0, 1] > 0.8


def test_a_batch_stays_within_the_spare_memory(monkeypatch):
    monkeypatch.setattr("sb3_reinforce.support.resources.spare_bytes", lambda: 100 * 120)
    envs, hook = scripted([[70]] * 4), Hook()
    with pytest.warns(UserWarning, match="do not fit in memory"):
        exact_model(vectorized(envs), 0.0, n_episodes=4).learn(280, hook)
    assert [len(batch) for batch in hook.batches] == [100, 100, 80]
