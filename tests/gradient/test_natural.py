"""The natural step, against a Fisher matrix that is written out."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from helpers import actor_weights, weights
from stable_baselines3.common.distributions import kl_divergence
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from toy_envs import AnySpaces

from sb3_reinforce import NaturalREINFORCE
from sb3_reinforce.gradient import factors, fisher
from sb3_reinforce.gradient.returns import reward_to_go

PLAIN = {"baseline": None, "normalize_observations": False, "gamma": 1.0, "ent_coef": 0, "n_steps": 24, "seed": 0}


def flat(tensors):
    return th.cat([tensor.flatten() for tensor in tensors]).detach().double()


def scores(policy, observations, actions):
    """grad log pi for each pair, one row each."""
    parameters = [policy.get_parameter(name) for name in actor_weights(policy)]
    log_probs = policy.get_distribution(observations).log_prob(actions)
    rows = th.autograd.grad(log_probs, parameters, th.eye(len(actions)), is_grads_batched=True)
    return th.cat([row.flatten(1) for row in rows], dim=1).double()


def explicit_fisher(policy, observations):
    """The mean over states of E[score score^T]: a sum over the actions, or Gauss-Hermite quadrature, which is exact."""
    with th.no_grad():
        distribution = policy.get_distribution(observations).distribution
    if isinstance(policy.action_space, spaces.Discrete):
        cases = [(th.full((len(observations),), action), distribution.probs[:, action]) for action in range(3)]
    else:
        nodes, shares = np.polynomial.hermite_e.hermegauss(3)
        cases = [
            (distribution.mean + node * distribution.stddev, th.full((len(observations),), share / shares.sum()))
            for node, share in zip(nodes, shares, strict=True)
        ]
    rows = th.cat([scores(policy, observations, actions) * chance.sqrt()[:, None] for actions, chance in cases])
    return rows.T @ rows / len(observations)


class Convolving(BaseFeaturesExtractor):
    """One patch, so that the Kronecker product is exact, and an activation that works in place."""

    def __init__(self, space):
        super().__init__(space, 2)
        self.layers = nn.Sequential(nn.Conv2d(1, 2, (1, 3)), nn.LeakyReLU(0.3, inplace=True), nn.Flatten())
        self.layers[0].bias.data.fill_(-30)

    def forward(self, observations):
        return self.layers(observations[:, None, None])


@pytest.mark.parametrize("layer", ["linear", "convolution"])
@pytest.mark.parametrize("action_space", [spaces.Discrete(3), spaces.Box(-1e7, 1e7, (1,))], ids=["categorical", "gaussian"])
def test_the_step_is_the_inverse_fisher_matrix_times_the_gradient(action_space, layer):
    """With one trained layer, F is a Kronecker product, and only the sampling of its factors is left as an error."""
    env = AnySpaces(spaces.Box(np.float32([0, -3, 1]), np.float32([0.5, 3, 2])), action_space)
    policy_kwargs = {"net_arch": [], "ortho_init": False, "log_std_init": 0}
    if layer == "convolution":
        policy_kwargs["features_extractor_class"] = Convolving
    settings = PLAIN | {"n_steps": 2000, "policy_kwargs": policy_kwargs}
    model = NaturalREINFORCE("MlpPolicy", env, target_kl=1e-3, damping=1e-3, **settings)
    head = model.policy.action_net
    if layer == "convolution":
        head.requires_grad_(False).bias.copy_(head.weight.sum(dim=1) * 9)  # centres the output
        model.policy.features_extractor.layers[0].weight.data *= 0.1
    else:
        head.weight.data *= 0.1
    before = deepcopy(model.policy).requires_grad_()
    batch = model.learn(1).batch
    observations, actions = th.tensor(batch.observations), th.tensor(batch.actions)

    trained = (
        flat(
            th.full(value.shape, model.policy.get_parameter(name).requires_grad)
            for name, value in actor_weights(before).items()
        )
        > 0
    )
    returns = reward_to_go(batch.rewards, batch.lengths, 1.0, np.zeros(500))
    gradient = (th.tensor(returns) @ scores(before, observations, actions))[trained]
    matrix = explicit_fisher(before, observations)[trained][:, trained] + 1e-3 * th.eye(len(gradient))
    direction = th.linalg.solve(matrix, gradient)
    expected = direction * (2e-3 / direction.dot(gradient)).sqrt()
    step = (flat(actor_weights(model.policy).values()) - flat(actor_weights(before).values()))[trained]
    assert (step - expected).norm() < 0.1 * expected.norm()
    assert th.cosine_similarity(direction, gradient, dim=0) < 0.9


def test_a_factor_that_is_too_wide_keeps_its_diagonal(monkeypatch):
    monkeypatch.setattr(factors, "WIDEST_FACTOR", 3)
    inputs, scores, gradient = th.randn(9, 4), th.randn(9, 2), th.randn(2, 4)
    matrix = th.kron(scores.T @ scores, (inputs.T @ inputs).diag().diag()) + 0.1 * th.eye(8)
    solution = fisher.solve(factors.outer_sum(inputs), factors.outer_sum(scores), gradient, 0.1)
    th.testing.assert_close(solution.flatten(), th.linalg.solve(matrix, gradient.flatten()))


def test_momentum_adds_its_share_of_the_last_direction_after_loading_too(tmp_path):
    model = NaturalREINFORCE("MlpPolicy", AnySpaces(), **PLAIN)
    start = weights(model)
    model.learn(1).save(tmp_path / "model")
    plain, carried = (
        weights(NaturalREINFORCE.load(tmp_path / "model", AnySpaces(), momentum=share, seed=1).learn(1)) - weights(model)
        for share in (0, 0.5)
    )
    (_, share_of_last), rest, *_ = np.linalg.lstsq(np.stack([plain, weights(model) - start], axis=1), carried)
    assert share_of_last > 0.1
    assert rest < 1e-6 * carried.dot(carried)


@pytest.mark.parametrize("target_kl", [0.003, 0.5])
@pytest.mark.parametrize(
    "action_space", [spaces.Discrete(3), spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]
)
def test_the_logged_kl_is_the_true_one_and_within_bounds(action_space, target_kl, monkeypatch):
    monkeypatch.setattr(fisher, "FISHER_STEPS", 4)  # so poor an estimate that steps must be shrunk
    model = NaturalREINFORCE("MlpPolicy", AnySpaces(action_space=action_space), target_kl=target_kl, damping=1e-3, **PLAIN)
    for _ in range(4):
        before = deepcopy(model.policy)
        observations = th.tensor(model.learn(1).batch.observations)
        with th.no_grad():
            kl = kl_divergence(before.get_distribution(observations), model.policy.get_distribution(observations)).sum() / 24
        assert model.logger.name_to_value["train/kl"] == pytest.approx(kl.item(), rel=1e-3, abs=1e-6)
        assert 0 < kl <= 1.5 * target_kl


@pytest.mark.parametrize("damping", [0.0, 0.1])
@pytest.mark.parametrize("case", ["zero gradient", "one action", "certain policy", "flat fisher"])
def test_no_step_and_no_nan(case, damping, monkeypatch):
    env = AnySpaces(action_space=spaces.Discrete(1 if case == "one action" else 2))
    if case == "zero gradient":
        env = gym.wrappers.TransformReward(env, lambda _: 0.0)
    if case == "flat fisher":
        monkeypatch.setattr(factors, "outer_sum", lambda rows: 0 * rows.T @ rows)
    model = NaturalREINFORCE("MlpPolicy", env, damping=damping, **PLAIN)
    if case == "certain policy":
        model.policy.action_net.bias.data[0] = 30
    before = weights(model)
    np.testing.assert_array_equal(weights(model.learn(48)), before)
    assert model.logger.name_to_value["train/kl"] == 0


def test_ctrl_c_during_a_trial_step_leaves_the_old_weights():
    def interrupt_once_moved(*_):
        if (weights(model) != before).any():
            raise KeyboardInterrupt

    model = NaturalREINFORCE("MlpPolicy", AnySpaces(), **PLAIN)
    model.policy.action_net.register_forward_hook(interrupt_once_moved)
    before = weights(model)
    with pytest.raises(KeyboardInterrupt):
        model.learn(1)
    np.testing.assert_array_equal(weights(model), before)


def test_a_network_with_attention_and_a_frozen_layer():
    class Attending(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 12)
            self.embed = nn.Linear(1, 4).requires_grad_(False)
            self.attend = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

        def forward(self, observations):
            return self.attend(self.embed(observations[..., None])).flatten(1)

    model = NaturalREINFORCE(
        "MlpPolicy", AnySpaces(), n_steps=24, policy_kwargs={"features_extractor_class": Attending}, seed=0
    )
    assert model.learn(48).logger.name_to_value["train/kl"] > 1e-4
