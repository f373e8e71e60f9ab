"""Workers play the batch that was settled beforehand, whoever is slow or dies."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import psutil
import pytest
from exact import Forks, assert_unbiased_on_forks
from helpers import Hook, weights
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from torch import nn
from toy_envs import Bandit, Fragile, Strict

from sb3_reinforce import REINFORCE
from sb3_reinforce.episodes.plan import Plan
from sb3_reinforce.episodes.shares import split


def children():
    return {child.pid for child in psutil.Process().children(recursive=True) if "resource_tracker" not in str(child.cmdline())}


@given(st.integers(1, 40), st.integers(0, 99), st.integers(1, 4), st.integers(1, 9))
def test_the_shares_add_up_to_the_plan(n_episodes, n_steps, group_size, n_workers):
    plans = split(Plan(n_episodes, n_steps, group_size=group_size), n_workers)
    assert n_episodes <= sum(plan.n_episodes for plan in plans) < n_episodes + group_size
    assert n_steps <= sum(plan.n_steps for plan in plans) < n_steps + n_workers
    assert all(plan.n_episodes % group_size == 0 and plan.n_episodes + plan.n_steps > 0 for plan in plans)


class Uneven(Forks):
    """A long episode takes a long time, and more so in some workers."""

    def step(self, action):
        if self.t == 2:
            time.sleep(2e-4 * (1 + os.getpid() % 3))
        return super().step(action)


@pytest.mark.parametrize(
    "settings",
    [{"baseline": "leave_one_out", "n_steps": 24}, {"baseline": "greedy", "group_size": 2, "n_episodes": 12}],
    ids=str,
)
def test_the_mean_update_is_the_true_gradient_with_workers_of_unequal_speed(settings):
    assert_unbiased_on_forks(Uneven(), workers=3, **settings)


@pytest.mark.parametrize(
    ("policy", "settings"),
    [
        ("MlpPolicy", {}),
        ("MlpPolicy", {"policy_kwargs": {"activation_fn": nn.GELU}}),
        ("MlpLstmPolicy", {"baseline": "leave_one_out", "group_size": 2}),
    ],
    ids=["fast", "slow", "memory and groups"],
)
def test_the_same_seed_and_number_of_workers_give_the_same_weights(algorithm, policy, settings):
    def trained(workers, seed=0):
        env = gym.wrappers.TransformReward(Strict(), float)
        return weights(algorithm(policy, env, n_steps=24, workers=workers, seed=seed, **settings).learn(72))

    with ThreadPoolExecutor(2) as threads:
        np.testing.assert_array_equal(trained(2), trained(threads))
        assert not np.array_equal(trained(threads, seed=1), trained(threads))


def test_on_dask(tmp_path):
    distributed = pytest.importorskip("distributed")
    local = REINFORCE("MlpPolicy", "CartPole-v1", workers=2, seed=0).learn(600)
    with distributed.Client(n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None) as client:
        model = REINFORCE("MlpPolicy", "CartPole-v1", workers=client.get_executor(), seed=0).learn(600)
        model.save(tmp_path / "model")
    np.testing.assert_array_equal(weights(model), weights(local))
    assert REINFORCE.load(tmp_path / "model", "CartPole-v1").learn(1).workers is None


def test_spawned_workers_in_a_script(tmp_path):
    script = """
import multiprocessing, gymnasium as gym
from sb3_reinforce import REINFORCE
class Own(gym.Wrapper): ...
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    model = REINFORCE("MlpPolicy", Own(gym.make("CartPole-v1")), workers=1, seed=0).learn(400)
    print(model.policy.parameters_to_vector().sum())
"""
    (tmp_path / "script.py").write_text(script)
    spawned = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=True).stdout
    assert np.float32(spawned) == weights(REINFORCE("MlpPolicy", "CartPole-v1", workers=1, seed=0).learn(400)).sum()


def test_statistics_monitor_files_and_callbacks(tmp_path):
    env, hook = VecFrameStack(make_vec_env("CartPole-v1", 2, monitor_dir=tmp_path), 2), Hook()
    evaluation = EvalCallback(VecFrameStack(make_vec_env("CartPole-v1"), 2), eval_freq=100, n_eval_episodes=1, verbose=0)
    model = REINFORCE("MlpPolicy", env, n_episodes=7, workers=2, seed=0)
    model.learn(500, [hook, evaluation, CheckpointCallback(150, tmp_path)], progress_bar=True)
    lengths = [length for batch in hook.batches for length in batch.lengths]
    assert {len(batch.lengths) for batch in hook.batches} == {7}
    assert [info["l"] for info in model.ep_info_buffer] == lengths == env.get_attr("episode_lengths")[0]
    assert sorted(load_results(tmp_path)["l"]) == sorted(lengths)
    assert 2 * hook.n_calls == model.num_timesteps
    assert evaluation.best_mean_reward > 0
    assert REINFORCE.load(tmp_path / "rl_model_300_steps").num_timesteps == 300
    model.learn(10**6, stop := StopTrainingOnMaxEpisodes(5))
    assert stop.n_episodes in (10, 11)


def test_a_change_that_a_callback_makes_to_the_env_reaches_the_workers():
    hook = Hook(lambda hook: hook.training_env.env_method("set_wrapper_attr", "length", 5))
    REINFORCE("MlpPolicy", Bandit(length=3), n_episodes=2, workers=2).learn(10, hook)
    assert [batch.lengths.tolist() for batch in hook.batches] == [[3, 3], [5, 5]]


class DiesOnce(gym.Wrapper):
    def __init__(self, switch):
        super().__init__(gym.make("CartPole-v1"))
        self.switch, self.n_steps = switch, 0

    def step(self, action):
        self.n_steps += 1
        if self.n_steps == 150 and self.switch.exists():
            self.switch.unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


def test_the_share_of_a_worker_that_dies_is_played_again(tmp_path):
    (switch := tmp_path / "switch").touch()
    hurt, unhurt = (REINFORCE("MlpPolicy", DiesOnce(switch), workers=2, seed=0).learn(800) for _ in range(2))
    assert not switch.exists()
    np.testing.assert_array_equal(weights(hurt), weights(unhurt))


def test_an_error_in_the_env_arrives_with_its_traceback(tmp_path):
    (tmp_path / "switch").touch()
    before = children()
    with pytest.raises(RuntimeError, match="the simulator broke") as caught:
        REINFORCE("MlpPolicy", Fragile("raise", switch=tmp_path / "switch"), n_steps=900, workers=2).learn(1)
    assert "toy_envs.py" in str(caught.value.__cause__)
    assert children() <= before


def test_ctrl_c_leaves_the_last_whole_update_and_no_process():
    class Interrupting(gym.Wrapper):
        n_resets = 0

        def reset(self, **kwargs):
            self.n_resets += 1
            if self.n_resets == 5 and multiprocessing.parent_process().pid == learner:
                os.kill(learner, signal.SIGINT)
                time.sleep(60)
            return super().reset(**kwargs)

    learner, before = os.getpid(), children()
    settings = {"n_episodes": 1, "learning_rate": 0.01, "ent_coef": 0, "workers": 1, "seed": 0}
    model = REINFORCE("MlpPolicy", Interrupting(gym.make("CartPole-v1")), **settings)
    with pytest.raises(KeyboardInterrupt):
        model.learn(10**6)
    assert children() <= before
    np.testing.assert_array_equal(
        weights(model), weights(REINFORCE("MlpPolicy", "CartPole-v1", **settings).learn(model.num_timesteps))
    )


def with_lock():
    env = gym.make("CartPole-v1")
    env.unwrapped.lock = threading.Lock()
    return env


def with_other_gravity():
    pytest.importorskip("mujoco")
    env = Monitor(gym.make("InvertedPendulum-v5"))
    env.unwrapped.model.opt.gravity[2] = -1
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (with_lock, "EzPickle"),
        (lambda: VecNormalize(make_vec_env("CartPole-v1")), "leave it out"),
        (lambda: gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")), "leave it out"),
        (with_other_gravity, "in its constructor"),
    ],
)
def test_what_cannot_be_copied_is_refused_before_training(make, message):
    model = REINFORCE("MlpPolicy", make(), workers=2)
    with pytest.raises(ValueError, match=message):
        model.learn(1)
    assert model.num_timesteps == 0
