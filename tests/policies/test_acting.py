"""Fast acting gives SB3's distribution, and whatever it does not recognise takes SB3's path."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from helpers import Hook, acts_without_torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from toy_envs import AnySpaces

from sb3_reinforce import REINFORCE
from sb3_reinforce.policies import MlpPolicy

sizes = st.lists(st.integers(2, 4), min_size=1, max_size=3)
simple_spaces = st.one_of(
    st.builds(
        lambda shape, dtype: spaces.Box(-2, 3, shape, dtype),
        st.sampled_from([(1,), (3,), (2, 2)]),
        st.sampled_from([np.float32, np.float64]),
    ),
    st.builds(spaces.Discrete, st.integers(1, 5)),
    st.builds(spaces.MultiDiscrete, sizes),
    st.builds(spaces.MultiBinary, st.integers(1, 4)),
)
observation_spaces = simple_spaces | st.builds(lambda a, b: spaces.Dict(a=a, b=b), simple_spaces, simple_spaces)
architectures = st.fixed_dictionaries(
    {
        "net_arch": st.lists(st.integers(1, 16), max_size=3),
        "activation_fn": st.sampled_from([nn.Tanh, nn.ReLU, nn.ELU, nn.LeakyReLU]),
        "share_features_extractor": st.booleans(),
    }
)


def randomized(observation_space, action_space, **kwargs):
    name = "MultiInputPolicy" if isinstance(observation_space, spaces.Dict) else "MlpPolicy"
    model = REINFORCE(name, AnySpaces(observation_space, action_space), n_steps=8, seed=0, **kwargs).learn(1)
    for parameter in model.policy.parameters():
        nn.init.normal_(parameter, std=0.4)
    return model


def repeated(observation, n):
    if isinstance(observation, dict):
        return {key: repeated(piece, n) for key, piece in observation.items()}
    return np.repeat(np.asarray(observation)[None], n, axis=0)


@given(observation_spaces, simple_spaces, architectures, st.booleans())
def test_fast_acting_gives_sb3s_distribution(observation_space, action_space, policy_kwargs, normalize):
    model = randomized(observation_space, action_space, policy_kwargs=policy_kwargs, normalize_observations=normalize)
    assert acts_without_torch(model, observation_space.sample())
    observation = observation_space.sample()
    for given_as in (observation, repeated(observation, 2)):
        ours, sb3s = (
            model.predict(given_as, deterministic=True)[0],
            BasePolicy.predict(model.policy, given_as, deterministic=True)[0],
        )
        assert (type(ours), ours.shape, ours.dtype) == (type(sb3s), sb3s.shape, sb3s.dtype)
        np.testing.assert_allclose(ours, sb3s, atol=1e-5)

    many = repeated(observation, 4000)
    ours, sb3s = (actions.reshape(4000, -1) for actions, _ in (model.predict(many), BasePolicy.predict(model.policy, many)))
    mix = np.linspace(1, 2, ours.shape[1])  # tells apart samples whose parts depend on each other
    for first, second in [*zip(ours.T, sb3s.T, strict=True), (ours @ mix, sb3s @ mix)]:
        assert stats.ks_2samp(first.round(4), second.round(4), method="asymp").statistic < 0.055


def test_the_fast_path_runs_no_torch_module(algorithm, monkeypatch):
    model = algorithm("MlpPolicy", "CartPole-v1")
    monkeypatch.setattr(nn.Module, "__call__", None)
    model.learn(100, Hook(lambda hook: hook.n_calls < 50))
    assert model.predict(np.zeros(4))[0] in (0, 1)


def test_predict_uses_the_present_weights(algorithm):
    model, other = (algorithm("MlpPolicy", "Pendulum-v1", seed=seed) for seed in (0, 1))
    observation = np.array([0.3, -0.2, 0.9], np.float32)

    def action(of):
        return of.predict(observation, deterministic=True)[0]

    assert action(model) != action(other)
    model.set_parameters(other.get_parameters())
    assert action(model) == action(other)
    model.policy.action_net.bias.data += 1
    assert action(model) == pytest.approx(np.minimum(action(other) + 2, 2))  # half of the range
    model.policy.load_from_vector(other.policy.parameters_to_vector())
    assert action(model) == action(other)
    model.policy.action_net = nn.Linear(64, 1)
    assert action(model) == pytest.approx(BasePolicy.predict(model.policy, observation, deterministic=True)[0], abs=1e-6)


class Tilted(ActorCriticPolicy):
    def _get_action_dist_from_latent(self, latent_pi):
        return self.action_dist.proba_distribution(self.action_net(latent_pi) + th.tensor([2.0, 0.0]))


class TiltedOurs(MlpPolicy):
    """Inherits from our class, and claims to live in our package: neither earns it the fast path."""

    __module__ = "sb3_reinforce.policies.feed_forward"
    _get_action_dist_from_latent = Tilted._get_action_dist_from_latent


class OwnForward(ActorCriticPolicy):
    """Changes the two methods that PPO trains through, and leaves ``get_distribution`` behind."""

    def _tilted(self, obs):
        return self.action_dist.proba_distribution(self.get_distribution(obs).distribution.logits + th.tensor([2.0, 0.0]))

    def forward(self, obs, deterministic=False):
        return self._tilted(obs).get_actions(deterministic), None, None

    def evaluate_actions(self, obs, actions):
        distribution = self._tilted(obs)
        return None, distribution.log_prob(actions), distribution.entropy()


class Noisy(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16)
        self.net = nn.Sequential(nn.Linear(3, 16), nn.BatchNorm1d(16), nn.Dropout(0.8), nn.LayerNorm(16))

    def forward(self, observations):
        return self.net(observations)


class Shifted(nn.Tanh):
    def forward(self, x):
        return super().forward(x) + 1


def plus_one(_module, _inputs, output):
    return (output[0] + 1, output[1]) if isinstance(output, tuple) else output + 1


CUSTOM = {
    "distribution": (Tilted, {}, None),
    "subclass of ours": (TiltedOurs, {}, None),
    "forward": (OwnForward, {}, None),
    "dropout and batch norm": ("MlpPolicy", {"features_extractor_class": Noisy}, None),
    "activation": ("MlpPolicy", {"activation_fn": Shifted}, None),
    **{
        f"hook on {name}": ("MlpPolicy", {}, name)
        for name in [
            "action_net",
            "features_extractor",
            "features_extractor.flatten",
            "mlp_extractor",
            "mlp_extractor.policy_net.1",
        ]
    },
}


@pytest.mark.parametrize("case", CUSTOM)
def test_a_custom_policy_acts_as_the_update_scores(algorithm, case):
    policy, policy_kwargs, hooked = CUSTOM[case]
    env = AnySpaces(spaces.Box(0.5, 0.5, (3,)), length=50)
    model = algorithm(policy, env, n_steps=600, policy_kwargs=policy_kwargs, seed=1)
    nn.init.normal_(model.policy.action_net.weight, std=0.15)
    if hooked:
        model.policy.get_submodule(hooked).register_forward_hook(plus_one)
    with th.no_grad():
        _, log_prob, entropy = model.policy.evaluate_actions(th.full((1, 3), 0.5), th.tensor([1]))
    before = model.policy.action_net.bias.clone()
    model.policy.train()
    model.learn(1)
    assert stats.binomtest(int(sum(env.actions)), 600, log_prob.exp().item()).pvalue > 1e-3
    assert model.logger.name_to_value["train/entropy"] == pytest.approx(entropy.item(), rel=1e-4)
    assert not th.equal(model.policy.action_net.bias, before)


def test_a_users_own_predict_is_used(algorithm):
    class Stubborn(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return th.full((len(observation),), 7)

    assert algorithm(Stubborn, AnySpaces(action_space=spaces.Discrete(9))).predict(np.zeros(3))[0] == 7


@pytest.mark.parametrize(
    ("observation", "message"), [(np.zeros(5), "shape"), ((np.zeros(4), {}), "tuple"), ([np.nan] * 4, "observation")]
)
def test_predict_refuses_a_bad_observation(observation, message):
    with pytest.raises(ValueError, match=message):
        REINFORCE("MlpPolicy", "CartPole-v1").predict(observation)


def test_without_torchs_private_names_acting_takes_the_slow_path(monkeypatch):
    model, observation = REINFORCE("MlpPolicy", "Pendulum-v1"), np.float32([0.6, 0.8, 1])
    expected = model.predict(observation, deterministic=True)[0]
    monkeypatch.setattr("sb3_reinforce.support.torch_private.torch_module", object())
    assert not acts_without_torch(model, observation)
    assert model.predict(observation, deterministic=True)[0] == pytest.approx(expected, abs=1e-6)
