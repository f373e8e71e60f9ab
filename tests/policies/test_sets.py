"""``SetPolicy`` treats all items alike, whatever their order and number."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from helpers import acts_without_torch, exported, probabilities
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from torch import nn
from toy_envs import AnySpaces

from sb3_reinforce import REINFORCE, NaturalREINFORCE

ALL_KEYS = ("item_mask", "action_mask", "sign")


class Pick(gym.Env):
    """Pick the item with the highest number, or the lowest if ``sign`` says so. A row that does not exist holds junk."""

    def __init__(self, n_items=6, keys=ALL_KEYS):
        self.n_items, self.action_space = n_items, spaces.Discrete(n_items)
        optional = {
            "item_mask": spaces.MultiBinary(n_items),
            "action_mask": spaces.MultiBinary(n_items),
            "sign": spaces.Discrete(2),
        }
        self.observation_space = spaces.Dict(
            {"items": spaces.Box(0, 1e4, (n_items, 2))} | {key: optional[key] for key in keys}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng, keys = self.np_random, self.observation_space.keys()
        exists, may = (rng.random(self.n_items) < 0.7 if key in keys else np.ones(self.n_items, bool) for key in ALL_KEYS[:2])
        sure = rng.integers(self.n_items)
        exists[sure] = may[sure] = True
        items = np.where(exists[:, None], rng.uniform(100, 110, (self.n_items, 2)), 1e4).astype(np.float32)
        sign = rng.integers(2) if "sign" in keys else 1
        self.merits = np.where(exists & may, items[:, 0] * (2 * sign - 1), -np.inf)
        whole = {"items": items, "item_mask": exists.astype(np.int8), "action_mask": may.astype(np.int8), "sign": sign}
        self.observation = {key: whole[key] for key in keys}
        return self.observation, {}

    def step(self, action):
        assert self.merits[action] > -np.inf, "a forbidden item"
        return self.observation, float(self.merits[action] - self.merits.max()), True, False, {}


def randomized(env, **kwargs):
    model = REINFORCE("SetPolicy", env, n_episodes=20, seed=0, **kwargs).learn(40)
    for parameter in model.policy.parameters():
        nn.init.normal_(parameter, std=0.2)
    return model


@given(st.integers(1, 9), st.sets(st.sampled_from(ALL_KEYS)), st.integers(0, 99), st.booleans())
def test_reordering_or_padding_the_items_does_the_same_to_the_chances(n_items, keys, seed, normalize):
    env = Pick(n_items, sorted(keys))
    model, (observation, _) = randomized(env, normalize_observations=normalize), env.reset(seed=seed)
    chances, order = probabilities(model, observation)[0], np.random.default_rng(seed).permutation(n_items)
    shuffled = {key: piece if key == "sign" else piece[order] for key, piece in observation.items()}
    np.testing.assert_allclose(probabilities(model, shuffled)[0], chances[order], atol=2e-3)
    assert not chances[env.merits == -np.inf].any()
    if "item_mask" in keys:
        padded = {key: piece if key == "sign" else np.concatenate([piece, 0 * piece]) for key, piece in observation.items()}
        tensors = {key: th.tensor(np.array([piece])) for key, piece in padded.items()}
        longer = model.policy.get_distribution(tensors).distribution.probs[0].detach()
        np.testing.assert_allclose(longer, [*chances, *[0] * n_items], atol=2e-3)


@given(st.integers(2, 9), st.sets(st.sampled_from(ALL_KEYS)))
def test_the_numpy_form_gives_the_networks_logits(n_items, keys):
    model = randomized(Pick(n_items, sorted(keys)))
    observations = model.batch.observations
    logits = th.tensor(model.policy.numpy_network()(observations, None))
    np.testing.assert_allclose(logits.softmax(dim=1), probabilities(model, observations), atol=1e-4)
    assert acts_without_torch(model, observations)


@pytest.mark.parametrize("settings", [{}, {"baseline": "leave_one_out", "group_size": 4}], ids=["critic", "groups"])
def test_it_learns_on_few_items_and_runs_on_many(algorithm, settings, tmp_path):
    model = algorithm("SetPolicy", make_vec_env(Pick, 16), seed=0, **settings).learn(12_000)
    np.testing.assert_allclose(model.policy.standardizer.by_key["items"].mean, [[105, 105]], atol=0.5)
    model.save(tmp_path / "model")
    many = make_vec_env(lambda: Pick(15), 4, seed=0)
    assert evaluate_policy(algorithm.load(tmp_path / "model"), many, 100)[0] > -0.7  # a random pick loses 4
    assert algorithm.load(tmp_path / "model", many).learn(1).batch.observations["items"].shape[1] == 15
    assert model.best_of(Pick(15), 30, seed=0).total_reward == 0


def test_a_hook_sends_acting_through_torch_with_the_same_choices():
    model, (observation, _) = randomized(Pick()), Pick(11).reset(seed=0)
    expected = model.predict(observation, deterministic=True)[0]
    model.policy.network.embed.register_forward_hook(lambda *_: None)
    assert not acts_without_torch(model, observation)
    assert model.learn(0).predict(observation, deterministic=True)[0] == expected
    assert model.learn(1).batch


def test_it_exports_to_onnx(tmp_path):
    model, env = randomized(Pick()), make_vec_env(Pick, 1, seed=0)
    observations = [dict(env.reset()) for _ in range(10)]
    run = exported(model, observations[0], tmp_path)
    assert [run(each).item() for each in observations] == [
        model.predict(each, deterministic=True)[0].item() for each in observations
    ]


@pytest.mark.parametrize(
    ("space", "n_actions", "message"),
    [
        (spaces.Box(0, 1, (3, 2)), 3, "needs a Dict with 'items'"),
        (spaces.Dict(items=spaces.Box(0, 1, (3, 2))), 4, r"needs Discrete\(3\)"),
        (spaces.Dict(items=spaces.Box(0, 1, (3, 2)), item_mask=spaces.MultiBinary(2)), 3, "each of the 3 items"),
    ],
)
def test_a_space_that_is_no_set_is_named(space, n_actions, message):
    with pytest.raises(ValueError, match=message):
        NaturalREINFORCE("SetPolicy", AnySpaces(space, spaces.Discrete(n_actions)))


def test_an_empty_set_and_other_keys_are_named():
    model, (observation, _) = REINFORCE("SetPolicy", Pick()), Pick().reset(seed=0)
    with pytest.raises(ValueError, match="allows nothing"):
        model.predict(observation | {"item_mask": 1 - observation["action_mask"]})
    with pytest.raises(ValueError, match="Only the number of items may differ"):
        model.set_env(Pick(keys=["action_mask"]))
