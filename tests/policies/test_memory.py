"""Policies with memory: acting step by step and scoring whole episodes are the same policy."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import acts_without_torch, probabilities
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib.ppo_recurrent import MlpLstmPolicy as ContribPolicy
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn
from toy_envs import AnySpaces, Recall, Scripted, Strict

from sb3_reinforce import REINFORCE, NaturalREINFORCE
from sb3_reinforce.gradient.factors import kronecker_factors

VECTOR = spaces.Box(-1, 1, (3,))
POLICIES = [
    ("MlpLstmPolicy", VECTOR),
    ("MlpLstmPolicy", spaces.Box(0, 9, (2, 2), np.float64)),
    ("MlpLstmPolicy", spaces.Discrete(3, start=2)),
    ("CnnLstmPolicy", spaces.Box(0, 255, (36, 36, 1), np.uint8)),
    ("MultiInputLstmPolicy", spaces.Dict(a=VECTOR, b=spaces.Discrete(2))),
]


def randomize(model):
    for parameter in (*model.policy.lstms.parameters(), *model.policy.action_net.parameters()):
        nn.init.normal_(parameter, std=0.5)
    return model


@given(
    st.sampled_from(POLICIES),
    st.sampled_from([None, *AutoresetMode]),
    st.sampled_from([nn.Tanh, nn.GELU]),
    st.integers(1, 2),
    st.sampled_from([AnySpaces, Strict]),
)
def test_acting_step_by_step_gives_what_scoring_whole_episodes_does(case, mode, activation, n_layers, kind):
    makers = [lambda length=length: kind(case[1], spaces.Discrete(5), length) for length in (1, 3, 7)]
    env = DummyVecEnv(makers) if mode is None else SyncVectorEnv(makers, autoreset_mode=mode)
    policy_kwargs = {"activation_fn": activation, "n_lstm_layers": n_layers, "lstm_hidden_size": 8}
    model = randomize(REINFORCE(case[0], env, n_steps=6, policy_kwargs=policy_kwargs, seed=0).learn(1))
    model.learning_rate = 0.0
    model.policy.action_net.weight.data *= 1e4  # so that sampling takes the likeliest action
    batch, agent = model.learn(1).batch, model.learner.agent
    assert len(batch.lengths) > 3
    for chunk in agent.chunks(batch):
        assert agent.score(batch, chunk).log_probs.min() > -8


@pytest.mark.parametrize("activation", [nn.Tanh, nn.GELU], ids=["fast", "slow"])
def test_predict_carries_the_state_and_gives_the_episodes_means(activation):
    env = AnySpaces(action_space=spaces.Box(-1e7, 1e7, (2,)), length=6)
    model = randomize(REINFORCE("MlpLstmPolicy", env, n_episodes=2, policy_kwargs={"activation_fn": activation}).learn(1))
    episodes = model.batch.observations.reshape(2, 6, 3)
    means = [model.policy.get_distribution(th.tensor(episode)).mode().detach() for episode in episodes]
    assert acts_without_torch(model, episodes[0, 0]) == (activation is nn.Tanh)
    state = None
    for t in range(9):  # the second env starts its episode again at step 3
        times = [t % 6, t if t < 3 else t - 3]
        before = deepcopy(state)
        actions, next_state = model.predict(episodes[[0, 1], times], state, np.equal(times, 0), deterministic=True)
        np.testing.assert_allclose(actions, [means[0][times[0]], means[1][times[1]]], atol=1e-4)
        np.testing.assert_equal(state, before)
        state = next_state


@pytest.mark.parametrize("settings", [{}, {"baseline": "leave_one_out", "group_size": 4}], ids=["critic", "groups"])
def test_it_learns_to_recall_and_keeps_that_through_a_file(algorithm, settings, tmp_path):
    policy_kwargs = {"lstm_hidden_size": 16, "enable_critic_lstm": False, "shared_lstm": True}
    model = algorithm(ContribPolicy, make_vec_env(Recall, 8), policy_kwargs=policy_kwargs, seed=0, **settings)
    model.learn(15_000).save(tmp_path / "model")
    model = algorithm.load(tmp_path / "model")
    assert evaluate_policy(model, make_vec_env(Recall, 3, seed=0), 20)[0] == 1
    assert [model.best_of(Recall(), 0, seed).total_reward for seed in range(6)] == [1] * 6


def test_fitting_the_critic_never_moves_the_policy():
    model = REINFORCE("MlpLstmPolicy", AnySpaces(), learning_rate=0.0, n_episodes=4, bootstrap_timeouts=True)
    before = deepcopy(model.policy.state_dict())
    moved = {name for name, value in model.learn(48).policy.state_dict().items() if not th.equal(value, before[name])}
    assert moved == {name for name in before if "value_net" in name}


def test_one_long_episode_pads_no_short_ones():
    model, sizes = REINFORCE("MlpLstmPolicy", Scripted([[1] * 3000] + [[1, 2]] * 299), n_episodes=300), []
    model.policy.lstms[0].register_forward_pre_hook(lambda _, inputs: sizes.append(tuple(inputs[0].shape[:2])))
    model.learn(1)
    assert {size for size in sizes if size[0] > 1} == {(3000, 1), (2, 299)}


def test_the_lstms_block_of_the_fisher_matrix():
    """In one step, with a Gaussian action, the block is a Kronecker product but for sampling."""
    env = AnySpaces(spaces.Box(0.5, 0.5, (1,)), spaces.Box(-1, 1, (1,)), length=1)
    settings = {"normalize_observations": False, "policy_kwargs": {"lstm_hidden_size": 2, "net_arch": []}, "seed": 0}
    model = NaturalREINFORCE("MlpLstmPolicy", env, n_episodes=3000, **settings).learn(1)
    policy, lstm = randomize(model).policy, model.policy.lstms[0]
    trained = {each for each in policy.parameters() if each.requires_grad}
    blocks = kronecker_factors(model.learner.agent, model.batch, np.arange(3000), trained)
    [(parameters, (inputs, scores))] = [block for block in blocks if block[0][0] is lstm.weight_ih_l0]
    mean = policy.get_distribution(th.full((1, 1), 0.5)).mode().sum()
    slopes = th.cat([each.reshape(8, -1) for each in th.autograd.grad(mean, parameters)], dim=1).flatten()
    expected = slopes.outer(slopes) / policy.log_std.detach().exp() ** 2
    th.testing.assert_close(th.kron(scores, inputs), expected, rtol=0.1, atol=1e-7)


def test_the_natural_steps_kl_is_that_of_whole_episodes():
    model = NaturalREINFORCE("MlpLstmPolicy", AnySpaces(length=30), n_episodes=1, normalize_observations=False, seed=0)
    before = deepcopy(randomize(model).policy)
    observations = model.learn(1).batch.observations
    assert not th.equal(before.lstms[0].weight_hh_l0, model.policy.lstms[0].weight_hh_l0)
    old, new = (
        before.get_distribution(th.tensor(observations)).distribution.probs.detach().numpy(),
        probabilities(model, observations),
    )
    assert model.logger.name_to_value["train/kl"] == pytest.approx((old * np.log(old / new)).sum() / 30, rel=1e-2)


def test_one_step_exports_to_onnx(tmp_path):
    class OneStep(nn.Module):
        def __init__(self, policy):
            super().__init__()
            self.policy = policy

        def forward(self, observation, h, c, last):
            actions, _, _, state = self.policy(observation, (h, c, last), deterministic=True)
            return actions, *state

    runtime = pytest.importorskip("onnxruntime")
    model = randomize(REINFORCE("MlpLstmPolicy", gym.make("Pendulum-v1"), n_episodes=1, seed=0).learn(1))
    names, state, own_state = ["observation", "h", "c", "last"], model.policy.initial_state(), None
    example = tuple(map(th.tensor, (model.batch.observations[:1], *state)))
    th.onnx.export(OneStep(model.policy).eval(), example, tmp_path / "step.onnx", input_names=names)
    session = runtime.InferenceSession(tmp_path / "step.onnx")
    for observation in model.batch.observations[:5, None]:
        action, *state = session.run(None, dict(zip(names, [observation, *state], strict=True)))
        expected, own_state = model.predict(observation, own_state, deterministic=True)
        np.testing.assert_allclose(action.clip(-2, 2), expected, atol=1e-4)
        np.testing.assert_allclose(state[1], own_state[1], atol=1e-4)


def test_what_cannot_work_is_named():
    with pytest.raises(ValueError, match="batch_size must be None"):
        REINFORCE("MlpLstmPolicy", AnySpaces(), batch_size=2)
    with pytest.raises(ValueError, match="lstm_kwargs"):
        REINFORCE("MlpLstmPolicy", AnySpaces(), policy_kwargs={"lstm_kwargs": {"bidirectional": True}})
    with pytest.raises(ValueError, match="shape"):
        REINFORCE("MlpLstmPolicy", AnySpaces()).predict(np.zeros(5))
