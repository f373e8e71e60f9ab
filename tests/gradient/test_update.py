"""Single updates, against gradients worked out by hand."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from helpers import actor_weights, assert_step_is, exact_model, weights
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor
from torch import nn
from toy_envs import AnySpaces, Bandit, Scripted

from sb3_reinforce import REINFORCE, Baseline
from sb3_reinforce.gradient.losses import policy_loss, value_loss
from sb3_reinforce.gradient.returns import reward_to_go


def all_steps(env, first_episode=0):
    return lambda: [step for episode in env.log[first_episode:] for step in episode]


def with_constant_critic(model, value):
    nn.init.zeros_(model.policy.value_net.weight)
    nn.init.constant_(model.policy.value_net.bias, value)
    return model


@pytest.mark.parametrize(
    ("episodes", "settings", "expected"),
    [
        ([[5, 0, -2]], {}, [3, -2, -2]),
        ([[5, 0, -2]], {"returns": "total"}, [3, 3, 3]),
        ([[1, 3, -5]], {"gamma": 0.9}, [1 + 3 * 0.9 - 5 * 0.81, 3 - 5 * 0.9, -5]),
        ([[1, 3, -5]], {"gamma": 0.5, "returns": "total"}, [1.25] * 3),
        ([[1, 3, -5]], {"gamma": 0.5, "discount_weights": True}, [1.25, 0.25, -1.25]),
        ([[7], [1, 2, 3]], {}, [7, 6, 5, 3]),
        ([[7], [1, 2, 3]], {"baseline": "leave_one_out"}, [1, -1, 5, 3]),
        ([[7], [1, 2, 3]], {"baseline": "leave_one_out", "returns": "total"}, [1, -1, -1, -1]),
        ([[4], [1, 2], [0, 8]], {"baseline": "leave_one_out"}, [-1.5, -3, -2, 4.5, 7]),
    ],
)
def test_worked_examples(episodes, settings, expected):
    env = Scripted(episodes)
    assert_step_is(exact_model(env, 0.1, n_episodes=len(episodes), **settings), expected, len(episodes), all_steps(env))


def test_mean_baseline_comes_from_earlier_batches():
    env = Scripted([[2, 2], [10]])
    model = exact_model(env, 0.01, n_episodes=1, baseline="mean")
    assert_step_is(model, [4, 2], 1, all_steps(env))
    assert_step_is(model, [10 - 3], 1, all_steps(env, 1))


def test_advantage_scale_comes_from_earlier_batches_and_does_not_centre():
    env = Scripted([[-2], [10]])
    model = exact_model(env, 0.01, n_episodes=1, normalize_advantage=True)
    assert_step_is(model, [-1], 1, all_steps(env))
    assert_step_is(model, [5], 1, all_steps(env, 1))


def test_observation_statistics_change_after_the_step():
    env = Scripted([[1, 2, 3]], tag=4)
    model = exact_model(env, 0.01, n_episodes=1, normalize_observations=True)
    assert_step_is(model, [6, 5, 3], 1, all_steps(env))
    np.testing.assert_allclose(model.policy.standardizer.statistics[0].mean, [[4, 1, 1]])
    assert_step_is(model, [6, 5, 3], 1, all_steps(env, 1))


@pytest.mark.parametrize(
    ("settings", "time_limit", "expected"),
    [
        ({"baseline": "value"}, 2, [2 - 100, 2 - 100]),
        ({"baseline": "value", "bootstrap_timeouts": True}, 2, [2 + 25 - 100, 2 + 50 - 100]),
        ({"baseline": "value", "max_episode_steps": 2}, None, [2 + 25 - 100, 2 + 50 - 100]),
        ({"baseline": "value", "bootstrap_timeouts": False, "max_episode_steps": 2}, None, [2 - 100, 2 - 100]),
        ({"baseline": "value", "gamma": 1.0, "bootstrap_timeouts": True}, 2, [3 - 100, 2 - 100]),
        (
            {"baseline": "value", "bootstrap_timeouts": True},
            3,
            [3 - 100, 4 - 100, 4 - 100],
        ),  # it ends at the limit, so nothing follows
        ({"baseline": None, "bootstrap_timeouts": True}, 2, [2, 2]),
        ({"baseline": "mean"}, 2, [2, 2]),
    ],
)
@pytest.mark.filterwarnings("ignore:An episode reached")
def test_a_value_enters_a_return_only_at_a_cut_or_on_request(settings, time_limit, expected):
    env = Scripted([[1, 2, 4]], time_limit=time_limit)
    model = with_constant_critic(exact_model(env, 0.01, n_episodes=1, **{"gamma": 0.5} | settings), 100)
    assert_step_is(model, expected, 1, all_steps(env))


@pytest.mark.parametrize(("kind", "expected"), [("reward_to_go", [7 - 0, 12 - 10]), ("total", [7, 7])])
def test_the_critic_is_read_at_the_right_states(kind, expected):
    env = Scripted([[1, 2, 4]], time_limit=2, reuses_array=True)
    model = exact_model(env, 0.01, n_episodes=1, gamma=0.5, baseline="value", returns=kind, bootstrap_timeouts=True)
    model.policy.value_net.weight.data[0, 2] = 10  # V = 10 t
    assert_step_is(model, expected, 1, all_steps(env))


def test_a_gradient_in_chunks_is_the_same():
    env = Scripted([[7], [1, 2, 3, 4]])
    model = exact_model(env, 0.1, n_episodes=2, baseline="value")
    model.learner.agent.chunk_size = 2
    assert_step_is(model, [7, 10, 9, 7, 4], 2, all_steps(env))


def test_batch_size_steps_from_the_last_step_to_the_first():
    env = Scripted([[5, 0, -2]])
    model = exact_model(env, 0.1, n_episodes=1, batch_size=1)
    by_hand = deepcopy(model.policy)
    model.learn(1)
    for (observation, action, _), weight in zip(env.log[0][::-1], [-2, -2, 3], strict=True):
        by_hand.zero_grad()
        (-weight * by_hand.evaluate_actions(th.tensor(observation[None]), th.tensor([action]))[1]).backward()
        by_hand.optimizer.step()
    np.testing.assert_allclose(weights(model), by_hand.parameters_to_vector(), atol=1e-6)


def test_max_grad_norm_bounds_the_step():
    model = exact_model(Scripted([[50, 50]]), n_episodes=1, max_grad_norm=0.25)
    before = weights(model)
    assert np.linalg.norm(weights(model.learn(1)) - before) == pytest.approx(0.25, rel=1e-4)


def test_ent_coef_adds_the_entropy_of_each_step():
    model = exact_model(
        gym.wrappers.TransformReward(AnySpaces(action_space=spaces.Box(-1, 1, (2,))), lambda _: 0), ent_coef=0.1, n_episodes=3
    )
    np.testing.assert_allclose(model.learn(1).policy.log_std.detach(), np.log(0.5) + np.array([0.4, 0.4]), rtol=1e-5)


@given(
    st.lists(st.lists(st.floats(-100, 100), min_size=1, max_size=12), min_size=1, max_size=6),
    st.floats(0, 1),
    st.floats(-9, 9),
)
def test_reward_to_go_is_the_direct_sum(episodes, gamma, final):
    finals = final * np.arange(len(episodes))
    expected = [
        sum(gamma**k * reward for k, reward in enumerate([*rewards[t:], last]))
        for rewards, last in zip(episodes, finals, strict=True)
        for t in range(len(rewards))
    ]
    actual = reward_to_go(np.concatenate(episodes), np.array([len(each) for each in episodes]), gamma, finals)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


class Learned(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))

    def forward(self, observations):
        return self.net(observations)


class SharedTrunk(MlpExtractor):
    def forward_critic(self, features):
        return self.value_net(features) + self.policy_net(features)


class SharedTrunkPolicy(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = SharedTrunk(self.features_dim, [8], nn.Tanh, "cpu")


@pytest.mark.parametrize("policy", ["MlpPolicy", SharedTrunkPolicy])
@pytest.mark.parametrize("shared", [True, False])
def test_fitting_the_critic_never_moves_the_policy(policy, shared):
    policy_kwargs = {"features_extractor_class": Learned, "share_features_extractor": shared}
    model = REINFORCE(policy, AnySpaces(), learning_rate=0.0, n_steps=20, policy_kwargs=policy_kwargs)
    before = deepcopy(model.policy)
    model.learn(60)
    th.testing.assert_close(actor_weights(model.policy), actor_weights(before), rtol=0, atol=0)
    assert not th.equal(model.policy.mlp_extractor.value_net[0].weight, before.mlp_extractor.value_net[0].weight)
    assert shared == th.equal(model.policy.vf_features_extractor.net[0].weight, before.vf_features_extractor.net[0].weight)


@pytest.mark.parametrize("baseline", [None, "mean", "leave_one_out"])
def test_without_a_critic_the_value_head_never_runs(algorithm, baseline):
    model, calls = algorithm("MlpPolicy", AnySpaces(), baseline=baseline, n_steps=20), []
    model.policy.value_net.register_forward_hook(lambda *_: calls.append(1))
    assert model.learn(40)._n_updates == 2
    assert not calls


def test_the_critic_learns_reward_to_go_under_total_returns_too():
    model = REINFORCE("MlpPolicy", Scripted([[300, 200, 100]]), gamma=1, returns="total", n_episodes=8, seed=0).learn(2400)
    values = model.policy.predict_values(th.tensor(model.batch.observations[:3])).detach().flatten()
    np.testing.assert_allclose(values, [600, 300, 100], atol=30)


@pytest.mark.parametrize("baseline", [None, "mean", "value"])
@pytest.mark.parametrize("episodes", [[[1]], [[0]], [[2, 0], [2, 0]]])
def test_degenerate_batches_leave_finite_weights(algorithm, baseline, episodes):
    model = algorithm("MlpPolicy", Scripted(episodes), baseline=baseline, n_episodes=len(episodes)).learn(12)
    assert np.isfinite(weights(model)).all()


@pytest.mark.parametrize("seed", range(3))
def test_one_episode_a_batch_tells_a_score_of_2_from_1(algorithm, seed):
    model = algorithm("MlpPolicy", Bandit(), gamma=1, baseline=None, n_episodes=1, seed=seed).learn(1200)
    assert model.policy.get_distribution(th.ones(1, 1)).distribution.probs[0, 1] > 0.8


@pytest.mark.parametrize("factor", [1024, 1 / 1024])
def test_the_scale_of_rewards_changes_nothing(algorithm, factor):
    plain, scaled = (
        algorithm("MlpPolicy", gym.wrappers.TransformReward(gym.make("CartPole-v1"), transform), seed=0).learn(1500)
        for transform in (float, lambda reward: reward * factor)
    )
    th.testing.assert_close(actor_weights(scaled.policy), actor_weights(plain.policy))
    th.testing.assert_close(scaled.policy.value_net.weight / factor, plain.policy.value_net.weight)


def test_a_student_can_look_inside_an_update():
    model = with_constant_critic(exact_model(Scripted([[1, 2], [7]]), 0.0, n_episodes=2, baseline="value"), 2)
    batch = model.learn(1).batch
    assert (batch.returns.tolist(), batch.baselines.tolist(), batch.advantages.tolist()) == ([3, 2, 7], [2, 2, 2], [1, 0, 5])
    log_probs = model.policy.evaluate_actions(th.tensor(batch.observations), th.tensor(batch.actions))[1].detach().numpy()
    assert model.logger.name_to_value["train/policy_loss"] == pytest.approx(-log_probs.dot([1, 0, 5]) / 2)


def test_the_losses_against_values_by_hand():
    assert policy_loss(th.tensor([-1.0, -2.0]), th.tensor([3.0, -1.0]), n_episodes=2) == 0.5
    assert value_loss(th.tensor([1.0, 5.0]), th.tensor([3.0, 1.0]), scale=2, n_steps=2) == 1.25


def test_a_users_baseline_is_used_and_saved_with_what_it_has_learned(algorithm, tmp_path):
    class LastMean(Baseline):
        mean = 0.0

        def values(self, batch):
            return np.full(len(batch), self.mean)

        def update(self, batch):
            self.mean = batch.returns.mean()
            return {"last_mean": self.mean}

    model = algorithm("MlpPolicy", Scripted([[4, 2]]), gamma=1, n_episodes=1, baseline=LastMean()).learn(1)
    assert model.logger.name_to_value["train/last_mean"] == 4
    model.save(tmp_path / "model")
    assert algorithm.load(tmp_path / "model", Scripted([[9]])).learn(1).batch.advantages.tolist() == [5]


def test_a_baseline_of_the_wrong_shape_is_named():
    class PerEpisode(Baseline):
        def values(self, batch):
            return np.zeros(len(batch.lengths))

    with pytest.raises(ValueError, match=r"PerEpisode\.values must give a number for each of the 2 steps"):
        exact_model(Scripted([[1, 2]]), n_episodes=1, baseline=PerEpisode()).learn(1)


@pytest.mark.parametrize("gamma", [0.9, 1.0])
@pytest.mark.parametrize("rewards", [[5] * 8, [0] * 7 + [5]], ids=["evenly", "at the limit"])
def test_the_critic_knows_the_time_that_no_observation_shows(rewards, gamma):
    env = gym.wrappers.TransformObservation(Scripted([[*rewards, 0]], time_limit=8), lambda seen: 0 * seen, None)
    batch = REINFORCE("MlpPolicy", env, gamma=gamma, n_episodes=2, seed=0).learn(160).batch
    np.testing.assert_allclose(batch.baselines, batch.returns, rtol=0.05)


@pytest.mark.parametrize(
    ("gae_lambda", "time_limit", "returns"),
    [
        # V = 0, 10, 20 and gamma = 0.5, so G1 = 2 + 0.5 * (0.25 * 20 + 0.75 * 4) and G0 = 1 + 0.5 * (0.25 * 10 + 0.75 * G1).
        (0.75, None, [4.5, 6, 4]),
        (0.0, None, [6, 12, 4]),
        (0.75, 2, [6.75, 12]),
    ],
)
def test_lambda_returns_against_values_by_hand(gae_lambda, time_limit, returns):
    env = Scripted([[1, 2, 4]], time_limit=time_limit)
    model = exact_model(env, 0.01, n_episodes=2, gamma=0.5, baseline="value", gae_lambda=gae_lambda, bootstrap_timeouts=True)
    model.policy.value_net.weight.data[0, 2] = 10  # V = 10 t
    assert_step_is(model, [value - 10 * t for t, value in enumerate(returns)] * 2, 2, all_steps(env))
    assert model.batch.returns.tolist() == returns * 2
