"""Odd spaces, wrappers and values."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from helpers import Hook, OwnPolicy, weights
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize
from torch import nn
from toy_envs import AnySpaces, Scripted

IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)
SPACES = [
    spaces.Box(-1, 1, (2, 2)),
    spaces.Box(-1, 2, (3,), np.float64),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 3], start=[5, -2]),
    spaces.MultiBinary(3),
]


def assert_trains(model, steps=16):
    before = model.policy.action_net.weight.clone()
    model.learn(steps)
    assert np.isfinite(weights(model)).all()
    assert not th.equal(model.policy.action_net.weight, before)


@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize(
    ("policy", "activation"),
    [("MlpPolicy", nn.Tanh), ("MlpPolicy", nn.GELU), (OwnPolicy, nn.GELU)],
    ids=["fast", "slow", "own"],
)
def test_each_space_trains_and_predicts(algorithm, space, policy, activation):
    model = algorithm(policy, AnySpaces(space, space), n_steps=8, policy_kwargs={"activation_fn": activation}, seed=0)
    assert_trains(model)
    actions = [model.predict(space.sample())[0] for _ in range(30)]
    assert all(space.contains(action) for action in actions)
    if isinstance(space, spaces.Discrete):
        assert {int(action) for action in actions} == {-1, 0, 1}


@pytest.mark.parametrize(
    ("policy", "space"),
    [
        ("CnnPolicy", IMAGE),
        ("MlpPolicy", spaces.Box(0, 255, (5,), np.uint8)),
        ("MultiInputPolicy", spaces.Dict(image=IMAGE, vector=SPACES[1], index=SPACES[2])),
        ("MultiInputPolicy", spaces.Dict(grid=SPACES[0], indices=SPACES[3], bits=SPACES[4])),
    ],
)
def test_images_and_dicts_train(algorithm, policy, space):
    model = algorithm(policy, AnySpaces(space), n_steps=8, seed=0)
    assert_trains(model)
    assert model.action_space.contains(model.predict(space.sample())[0])
    stored = model.batch.recorded_observations
    if policy == "CnnPolicy" or (isinstance(stored, dict) and "image" in stored):
        assert (stored["image"] if isinstance(stored, dict) else stored).dtype == np.uint8


def test_tuple_observations_name_the_wrapper_that_helps(algorithm):
    with pytest.raises(ValueError, match="FlattenObservation"):
        algorithm("MlpPolicy", "Blackjack-v1")
    assert_trains(algorithm("MlpPolicy", gym.wrappers.FlattenObservation(gym.make("Blackjack-v1"))))


@pytest.mark.parametrize("wrap", [VecNormalize, partial(VecFrameStack, n_stack=3)], ids=["normalize", "stack"])
def test_observations_are_stored_as_the_policy_saw_them(algorithm, wrap):
    env, seen = wrap(make_vec_env("CartPole-v1", 1, seed=0)), []
    model = algorithm("MlpPolicy", env, n_steps=60, policy_kwargs={"activation_fn": nn.GELU})
    model.policy.features_extractor.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone()), prepend=True)
    batch = model.learn(1).batch
    th.testing.assert_close(th.tensor(batch.observations), th.cat(seen[: len(batch)]))


def test_subprocess_envs_give_the_same_run(algorithm):
    plain = algorithm("MlpPolicy", make_vec_env("CartPole-v1", 2), n_steps=30, seed=0).learn(300)
    env = make_vec_env("CartPole-v1", 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    np.testing.assert_array_equal(weights(algorithm("MlpPolicy", env, n_steps=30, seed=0).learn(300)), weights(plain))
    env.close()


def test_atari_wrappers(algorithm):
    gym.register_envs(pytest.importorskip("ale_py"))
    env = VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4", 2, seed=0), 4)
    model = algorithm("CnnPolicy", env, n_episodes=2, ent_coef=0.01, seed=0)
    assert_trains(model, 1)
    assert model.batch.recorded_observations.shape[1:] == (4, 84, 84)


def test_gsde_with_squashing_spans_the_action_space(algorithm):
    actions = []
    model = algorithm(
        "MlpPolicy",
        "Pendulum-v1",
        use_sde=True,
        sde_sample_freq=4,
        policy_kwargs={"squash_output": True},
        n_episodes=1,
        seed=0,
    )
    model.learn(400, Hook(lambda hook: actions.append(hook.locals["clipped_actions"])))
    assert -2 <= np.min(actions) < -1.9
    assert 1.9 < np.max(actions) <= 2
    assert np.isfinite(weights(model)).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", ["reward", "observation", "last observation", "gradient"])
def test_nan_and_infinity_are_named_and_change_no_weight(algorithm, where, bad):
    env = Scripted([[1, bad if where == "reward" else 2, 3, 4]], time_limit=3)
    if where.endswith("observation"):
        t = 3 if where.startswith("last") else 1
        env = gym.wrappers.TransformObservation(env, lambda seen: seen + (bad if seen[2] == t else 0), None)
    model = algorithm("MlpPolicy", env, n_episodes=2, bootstrap_timeouts=True)
    if where == "gradient":
        model.policy.action_net.bias.register_hook(lambda gradient: gradient * bad)
    before = {name: value.clone() for name, value in model.policy.state_dict().items()}
    with pytest.raises(ValueError, match=f"NaN or infinity in (a|an|the) {where.split()[-1]}"):
        model.learn(10)
    th.testing.assert_close(dict(model.policy.state_dict()), before, rtol=0, atol=0)


def test_an_index_outside_its_space_is_named(algorithm):
    env = gym.wrappers.TransformObservation(AnySpaces(spaces.Discrete(3)), lambda _: 3, None)
    with pytest.raises(ValueError, match=r"outside Discrete\(3\)"):
        algorithm("MlpPolicy", env).learn(10)
