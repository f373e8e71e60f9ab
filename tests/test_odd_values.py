"""The defaults learn whatever the scale, the offset and the freaks of rewards and observations."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from helpers import OwnPolicy, probabilities
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from toy_envs import AnySpaces

from sb3_reinforce import REINFORCE, NaturalREINFORCE

algorithms = st.sampled_from([REINFORCE, NaturalREINFORCE])
powers_of_ten = st.integers(-6, 6).map(lambda power: 10.0**power)
few_examples = settings(max_examples=10)


class Cue(gym.Env):
    """One step, in which the action must match ."""

    action_space = spaces.Discrete(2)

    def __init__(self, see=lambda x: x, pay=lambda r: r, shape=(2,), freaks=None):
        self.see, self.pay, self.freaks, self.t = see, pay, freaks or {}, 0
        self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float64)

    def shown(self, cue):
        return self.see(cue + 0.1 * self.np_random.normal(size=self.observation_space.shape))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        return np.asarray(self.shown(self.cue) + self.freaks.get(("seen", self.t), 0)), {}

    def step(self, action):
        reward = self.pay(float(action == self.cue)) + self.freaks.get(("paid", self.t), 0)
        self.t += 1
        return np.asarray(self.shown(0)), reward, True, False, {}


def assert_learns(algorithm, env, model=None, n_batches=30, **kwargs):
    model = model or algorithm("MlpPolicy", env, n_episodes=40, seed=0, **kwargs)
    model.learn(40 * n_batches)
    cues = np.arange(20) % 2
    chances = probabilities(model, np.array([env.shown(cue) for cue in cues]))
    assert chances[np.arange(20), cues].mean() > 0.8
    np.testing.assert_array_equal(model.predict(np.array([env.shown(0), env.shown(1)]), deterministic=True)[0], [0, 1])
    return model


@few_examples
@given(algorithms, powers_of_ten, st.sampled_from([0, 30, -1e4]), st.sampled_from(["value", "mean", "leave_one_out"]))
def test_any_scale_and_offset_of_rewards(algorithm, scale, offset, baseline):
    assert_learns(algorithm, Cue(pay=lambda reward: scale * (reward + offset)), baseline=baseline)


@few_examples
@given(algorithms, powers_of_ten, st.sampled_from([0, -50, 1e8]), st.sampled_from([(), (2,), (2, 2), (2, 1, 2), (1, 2, 1, 2)]))
def test_any_scale_offset_and_rank_of_observations(algorithm, scale, offset, shape):
    assert_learns(algorithm, Cue(see=lambda seen: scale * (seen + offset), shape=shape))


@settings(max_examples=16)
@given(
    algorithms,
    st.sampled_from(["seen", "paid"]),
    st.integers(0, 1000),
    st.sampled_from([1e4, -1e5, 1e12]),
    st.sampled_from([nn.Tanh, nn.ReLU]),
)
def test_one_freak_value_early_or_late(algorithm, where, when, size, activation):
    assert_learns(algorithm, Cue(freaks={(where, when): size}), policy_kwargs={"activation_fn": activation})


@pytest.mark.parametrize("change", [lambda x: 1000 * x, lambda x: x / 1000, lambda x: x + 1e4], ids=["up", "down", "offset"])
@pytest.mark.parametrize("what", ["see", "pay"])
def test_a_lasting_change_is_followed(algorithm, what, change):
    env = Cue(pay=lambda _: np.random.random())
    model = algorithm("MlpPolicy", env, n_episodes=40, seed=0).learn(600)
    env.pay = float
    setattr(env, what, change)
    assert_learns(algorithm, env, model, n_batches=60)


def test_a_rare_loss_that_keeps_coming_is_avoided(algorithm):
    class Gamble(Cue):
        def step(self, action):
            loss = 1000 * (self.np_random.random() < 0.01)
            return self.shown(0), action * (1.0 - loss), True, False, {}

    model = algorithm("MlpPolicy", Gamble(), seed=0).learn(20_000)
    assert model.predict(np.zeros(2), deterministic=True)[0] == 0


def test_rare_values_stay_apart_and_of_a_size_that_the_network_can_use(algorithm):
    env = Cue(see=lambda _: np.random.choice([0, 1000, 2000], size=2, p=[0.99, 0.005, 0.005]))
    model = algorithm("MlpPolicy", env, n_episodes=40, seed=0).learn(1200)
    usual, low, high = model.policy.extract_features(th.tensor([[0.0, 0], [1000, 0], [2000, 0]]))[:, 0]
    assert usual + 0.5 < low < high - 0.5 < 10


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_ids_reach_a_users_extractor_unchanged(algorithm, dtype):
    class Lookup(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 8)
            self.table = nn.Embedding(50_000, 4)

        def forward(self, ids):
            self.seen = ids
            return self.table(ids.long()).flatten(1)

    env = gym.wrappers.DtypeObservation(AnySpaces(spaces.Box(0, 49_999, (2,), int)), dtype)
    model = algorithm("MlpPolicy", env, n_episodes=3, policy_kwargs={"features_extractor_class": Lookup}).learn(48)
    model.predict(np.array([7, 49_999], dtype))
    assert model.policy.features_extractor.seen.tolist() == [[7, 49_999]]


def tiny_steps(algorithm):
    return {"learning_rate": 1e-8} if algorithm is REINFORCE else {"target_kl": 1e-12}


@pytest.mark.parametrize("policy", ["MlpPolicy", OwnPolicy])
@pytest.mark.parametrize("how", ["set_parameters", "a file", "load_state_dict", "cloning"])
def test_only_a_step_changes_what_given_weights_do(algorithm, policy, how, tmp_path):
    teacher = PPO("MlpPolicy", "Pendulum-v1", policy_kwargs={"ortho_init": False}, seed=0)
    model = algorithm(policy, "Pendulum-v1", n_episodes=1, seed=0, **tiny_steps(algorithm))
    states = np.random.default_rng(0).uniform([-1, -1, -8], [1, 1, 8], (50, 3))
    if how == "set_parameters":
        model.learn(400).set_parameters({"policy": teacher.policy.state_dict()}, exact_match=False)
    elif how == "a file":
        teacher.save(tmp_path / "ppo")
        model.set_parameters(tmp_path / "ppo")
    elif how == "load_state_dict":
        model.policy.load_state_dict(teacher.policy.state_dict())
    else:
        model.policy.load_from_vector(teacher.policy.parameters_to_vector())
        teacher = model
    expected = teacher.predict(states, deterministic=True)[0]
    np.testing.assert_allclose(model.learn(1000).predict(states, deterministic=True)[0], expected, atol=2e-3)


def test_statistics_follow_a_drift_and_do_not_jolt_a_trained_policy(algorithm):
    space = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(-1, 1, (2,)), c=spaces.Box(0, 9, (2, 2)))
    drift = {"by": 0.0}
    env = gym.wrappers.TransformObservation(AnySpaces(space), lambda seen: seen | {"c": seen["c"] * 2 + drift["by"]}, None)
    model = algorithm("MultiInputPolicy", env, n_episodes=10, seed=0).learn(2000)
    vars(model).update(tiny_steps(algorithm), vf_learning_rate=0.0)
    seen = model.batch.observations
    before, drift["by"] = probabilities(model, seen), 25.0
    np.testing.assert_allclose(probabilities(model.learn(400), seen), before, atol=1e-3)
    assert model.policy.extract_features(model.policy.obs_to_tensor(model.batch.observations)[0])[:, -4:].mean().abs() < 0.5


def test_actions_start_at_the_middle_and_the_scale_of_their_bounds(algorithm):
    class Dial(Cue):
        action_space = spaces.Box(0, 100, (1,))

        def step(self, action):
            return self.shown(0), -abs(action[0] - 70), True, False, {}

    model = algorithm("MlpPolicy", Dial(), seed=0)
    assert model.predict(np.zeros(2), deterministic=True)[0] == pytest.approx(50, abs=1)
    assert model.predict(np.zeros((500, 2)))[0].std() > 15
    assert model.learn(20_000).predict(np.zeros(2), deterministic=True)[0] == pytest.approx(70, abs=4)


def test_the_natural_step_on_one_hot_observations_of_many_states():
    model = NaturalREINFORCE("MlpPolicy", gym.make("Taxi-v4"), seed=0).learn(5000)
    assert model.logger.name_to_value["train/kl"] > 0
