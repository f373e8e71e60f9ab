"""On an MDP whose gradient is known exactly, the mean update equals it. Each planted fault must break that."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import exact_model
from stable_baselines3.common.vec_env import DummyVecEnv
from toy_envs import Chain

from sb3_reinforce import REINFORCE, reinforce
from sb3_reinforce.gradient import baselines, returns
from sb3_reinforce.gradient.weigher import Weigher

LOGITS = th.tensor([[0.0, 0.0, 0.0, 0.0], [0.2, 0.9, 0.6, -0.3]])
BY_EPISODES, BY_STEPS = {"n_episodes": 4}, {"n_episodes": 2, "n_steps": 4}
ONE_OR_MORE = {"n_episodes": 1, "n_steps": 3, "n_batches": 2000}


class Spy(th.optim.SGD):
    """Notes each update in place of making it, so that all are samples at one policy."""

    def step(self):
        weight = next(parameter for parameter in self.param_groups[0]["params"] if parameter.shape == LOGITS.shape)
        self.updates.append(-weight.grad[1].numpy())


def true_gradient(gamma, time_limit):
    """Of the expected discounted return, with respect to each state's logit of going on."""
    logits = LOGITS.clone().requires_grad_()
    stop, go = logits.softmax(dim=0)
    value = 0
    for state in reversed(range(time_limit)):
        value = stop[state] * Chain.REWARDS[state, 0] + go[state] * (Chain.REWARDS[state, 1] + gamma * value)
    return th.autograd.grad(value, logits)[0][1].numpy()


def assert_unbiased(env, n_batches=700, gamma=1.0, time_limit=4, **kwargs):
    model = exact_model(env, gamma=gamma, policy_kwargs={"optimizer_class": Spy}, n_critic_updates=1, **kwargs)
    model.policy.action_net.weight.data.copy_(LOGITS)
    updates = model.policy.optimizer.updates = []
    model.learn(10**9, lambda *_: len(updates) < n_batches, log_interval=None)
    expected, error = true_gradient(gamma, time_limit), np.std(updates, axis=0) / np.sqrt(n_batches)
    if np.linalg.norm(error) > 0.12 * np.linalg.norm(expected):
        raise RuntimeError("Too few batches to tell")
    assert np.all(np.abs(np.mean(updates, axis=0) - expected) <= 4 * error), "the mean update is off the true gradient"


def chains(n_envs):
    return DummyVecEnv([Chain] * n_envs)


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize("size", [BY_EPISODES, BY_STEPS], ids=["by_episodes", "by_steps"])
@pytest.mark.parametrize("baseline", [None, "mean", "leave_one_out", "value"])
@pytest.mark.parametrize("kind", ["reward_to_go", "total"])
def test_mean_update_is_the_true_gradient(kind, baseline, size, n_envs):
    assert_unbiased(chains(n_envs), returns=kind, baseline=baseline, **size)


@pytest.mark.parametrize(
    ("n_envs", "size", "baseline"),
    [(1, BY_EPISODES, None), (3, BY_STEPS, "value"), (1, BY_STEPS, "leave_one_out"), (3, BY_EPISODES, "mean")],
)
@pytest.mark.parametrize("choice", [{"returns": "total"}, {"discount_weights": True}], ids=str)
def test_the_two_exact_choices_below_gamma_1(choice, n_envs, size, baseline):
    assert_unbiased(chains(n_envs), 1000, gamma=0.6, baseline=baseline, **choice, **size)


@pytest.mark.parametrize("choice", [{"returns": "total"}, {"discount_weights": True}, {"gamma": 1.0}], ids=str)
def test_a_task_that_a_time_limit_ends(choice):
    env = DummyVecEnv([lambda: gym.wrappers.TimeLimit(Chain(), 3)] * 3)
    assert_unbiased(env, 1000, time_limit=3, baseline="value", **{"gamma": 0.9} | choice, **BY_STEPS)


def test_one_episode_or_more_by_steps():
    assert_unbiased(chains(1), **ONE_OR_MORE)


@pytest.mark.parametrize("size", [BY_EPISODES, BY_STEPS], ids=["by_episodes", "by_steps"])
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_on_gymnasium_vector_envs(mode, size):
    env = SyncVectorEnv([lambda: gym.Wrapper(Chain())] * 3, autoreset_mode=mode)
    assert_unbiased(env, baseline="leave_one_out", **size)


def test_leave_one_out_has_no_bias_at_all_when_lengths_decide_the_count():
    """Over every batch of 2 episodes and 3 steps, where the action is the length, E[score * b] is exactly 0."""
    bias = 0.0
    for draw in itertools.product([1, 2], repeat=3):
        lengths = np.array(draw if sum(draw[:2]) < 3 else draw[:2])
        baseline = returns.leave_one_out(lengths.astype(float), np.ones_like(lengths), is_certain=np.arange(len(lengths)) < 2)
        bias += np.where(lengths == 1, 1, -1) @ baseline
    assert bias == 0


def lean_toward_short_episodes(monkeypatch):
    """The first two of four to finish."""

    def only_the_shortest(self, batch, weights, n_episodes):
        kept = np.isin(np.arange(4), np.argsort(batch.lengths, kind="stable")[:2])
        return step(self, batch, weights * np.repeat(kept, batch.lengths), 2)

    step = REINFORCE._step_policy
    monkeypatch.setattr(REINFORCE, "_step_policy", only_the_shortest)
    return chains(4), BY_EPISODES


def off_by_one_return(monkeypatch):
    monkeypatch.setattr(reinforce, "reward_to_go", lambda rewards, *rest: returns.reward_to_go(rewards, *rest) - rewards)
    return chains(1), BY_EPISODES


def baseline_sees_its_own_episode(monkeypatch):
    def mean_of_all(values, lengths, is_certain):
        return (returns.leave_one_out(values, lengths, is_certain) * 3 + values) / 4

    monkeypatch.setattr(baselines, "leave_one_out", mean_of_all)
    return chains(1), BY_EPISODES | {"baseline": "leave_one_out"}


def divided_by_its_own_count(monkeypatch):
    monkeypatch.setattr(Weigher, "episode_count", lambda self, batch, plan: len(batch.lengths))
    return chains(1), ONE_OR_MORE


@pytest.mark.parametrize(
    "plant", [lean_toward_short_episodes, off_by_one_return, baseline_sees_its_own_episode, divided_by_its_own_count]
)
def test_a_planted_fault_is_caught(plant, monkeypatch):
    env, settings = plant(monkeypatch)
    with pytest.raises(AssertionError, match="off the true gradient"):
        assert_unbiased(env, **settings)
