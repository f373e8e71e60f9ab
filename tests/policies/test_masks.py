"""A forbidden action is never taken and changes nothing, whichever way the mask comes."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import OwnPolicy, acts_without_torch, exported, probabilities
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_with_masks
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.maskable.utils import get_action_masks
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize
from torch import nn
from toy_envs import AnySpaces, Strict

from sb3_reinforce import REINFORCE, MaskInObservation, NaturalREINFORCE

ACTION_SPACES = [spaces.Discrete(5, start=-2), spaces.MultiDiscrete([3, 2, 4]), spaces.MultiBinary(3)]
VECTOR, IMAGE = spaces.Box(-1, 1, (3,)), spaces.Box(0, 255, (36, 36, 1), np.uint8)
POLICIES = [
    ("MlpPolicy", VECTOR),
    ("MlpPolicy", spaces.Discrete(3)),
    ("CnnPolicy", IMAGE),
    ("MultiInputPolicy", spaces.Dict(a=VECTOR, b=spaces.Discrete(2))),
]


@given(
    st.sampled_from([REINFORCE, NaturalREINFORCE]),
    st.sampled_from(ACTION_SPACES),
    st.sampled_from(POLICIES),
    st.sampled_from([nn.Tanh, nn.GELU]),
    st.booleans(),
)
def test_no_forbidden_action_in_learning_or_evaluation(algorithm, action_space, case, activation, wrapped):
    def make():
        return Monitor(MaskInObservation(Strict(case[1], action_space)) if wrapped else Strict(case[1], action_space))

    model = algorithm(case[0], make(), n_episodes=3, policy_kwargs={"activation_fn": activation}, bootstrap_timeouts=True)
    nn.init.normal_(model.policy.action_net.bias, std=5)
    model.learn(24, EvalCallback(make(), eval_freq=12, n_eval_episodes=1, verbose=0))
    evaluate = evaluate_policy if wrapped else evaluate_with_masks
    for deterministic in (True, False):
        assert evaluate(model, make(), 3, deterministic, return_episode_rewards=True)[1] == [4] * 3


@pytest.mark.parametrize("kind", ["subprocess", *AutoresetMode])
@pytest.mark.parametrize("wrap", [lambda env: env, MaskInObservation], ids=["method", "key"])
def test_every_kind_of_vector_env(kind, wrap):
    def make():
        return wrap(Strict(length=int(np.random.randint(2, 6))))

    envs = SubprocVecEnv([make] * 2, "fork") if kind == "subprocess" else SyncVectorEnv([make] * 3, autoreset_mode=kind)
    model = REINFORCE("MlpPolicy", envs, n_episodes=9).learn(60)
    batch = model.batch
    assert batch.observations["action_mask"][np.arange(len(batch)), batch.actions].all()
    assert len(evaluate_policy(model, model.get_env(), 4, warn=False, return_episode_rewards=True)[0]) == 4
    envs.close()


def test_a_program_for_maskable_ppo(algorithm, tmp_path):
    def make():
        inner = Strict()
        return ActionMasker(gym.wrappers.TransformReward(inner, float), lambda _: inner.mask.tolist())

    env, evaluation_env = (VecNormalize(make_vec_env(make, 2)) for _ in range(2))
    model = algorithm(MaskableActorCriticPolicy, env, n_episodes=4)
    model.learn(32, MaskableEvalCallback(evaluation_env, eval_freq=8, verbose=0), use_masking=True).save(tmp_path / "model")
    model, single = algorithm.load(tmp_path / "model", env).learn(1), make()
    observation, _ = single.reset()
    action, _ = model.predict(observation, action_masks=get_action_masks(single))
    assert single.action_masks()[action]
    assert model.predict(env.reset(), action_masks=get_action_masks(env))[0].shape == (2,)
    with pytest.raises(ValueError, match=r"action_masks=.*MaskInObservation"):
        model.predict(observation)


def test_a_forbidden_action_adds_nothing_to_the_entropy_the_kl_or_the_step(algorithm):
    env = AnySpaces(action_space=spaces.Discrete(5))
    env.action_masks = lambda: np.arange(5) < 3
    models = [algorithm("MlpPolicy", env, n_episodes=50, ent_coef=0.1, seed=0) for _ in range(2)]
    for model, forbidden_logit in zip(models, (0, 40), strict=True):
        model.policy.action_net.bias.data[3:] = forbidden_logit
        before = model.policy.action_net.weight.clone()
        model.set_random_seed(0)
        after = model.learn(1).policy.action_net.weight
        assert model.logger.name_to_value["train/entropy"] == pytest.approx(np.log(3), abs=1e-3)
        th.testing.assert_close(after[3:], before[3:], rtol=0, atol=1e-7)
        assert not th.equal(after[:3], before[:3])
    plain, tempted = (probabilities(model, models[0].batch.observations) for model in models)
    np.testing.assert_array_equal(plain, tempted)
    assert not tempted[:, 3:].any()
    assert models[0].logger.name_to_value["train/kl"] == models[1].logger.name_to_value["train/kl"]


def test_thousands_of_actions_on_the_fast_path(algorithm):
    model = algorithm("MlpPolicy", Strict(action_space=spaces.Discrete(5000)), n_episodes=5).learn(40)
    mask = np.arange(5000) == 4321
    assert acts_without_torch(model, np.zeros(3), action_masks=mask)
    assert model.predict(np.zeros(3), action_masks=mask)[0] == 4321


def test_a_mask_in_info_is_used_only_through_the_wrapper():
    assert not REINFORCE("MlpPolicy", gym.make("Taxi-v4")).uses_env_masks
    batch = REINFORCE("MlpPolicy", MaskInObservation(gym.make("Taxi-v4"))).learn(1).batch
    assert batch.rewards.min() == -1  # a wrong pick-up or drop-off costs 10
    with pytest.raises(ValueError, match="needs a method action_masks"):
        MaskInObservation(gym.make("CartPole-v1")).reset()


@pytest.mark.parametrize("activation", [nn.Tanh, nn.GELU], ids=["fast", "slow"])
@pytest.mark.parametrize(
    ("action_space", "mask", "message"),
    [
        (spaces.Discrete(3), [1, 1], "with 3 entries"),
        (spaces.MultiBinary(2), [1, 1], "with 4 entries"),
        (spaces.Discrete(3), [0, 0, 0], "allows nothing"),
        (spaces.MultiDiscrete([2, 2]), [1, 1, 0, 0], "allows nothing"),
    ],
)
def test_a_bad_mask_is_named(action_space, mask, message, activation):
    env = AnySpaces(action_space=action_space)
    env.action_masks = lambda: mask
    model = REINFORCE("MlpPolicy", env, policy_kwargs={"activation_fn": activation})
    for use in (lambda: model.learn(1), lambda: model.predict(np.zeros(3), action_masks=mask)):
        with pytest.raises(ValueError, match=message):
            use()


def test_what_would_ignore_or_spoil_a_mask_is_refused():
    with pytest.raises(ValueError, match="use_masks=False"):
        REINFORCE(OwnPolicy, Strict())
    assert not REINFORCE(OwnPolicy, Strict(), use_masks=False).uses_env_masks
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        REINFORCE("MultiInputPolicy", AnySpaces(spaces.Dict(action_mask=spaces.MultiBinary(3), a=VECTOR)))
    with pytest.raises(ValueError, match="only 0 and 1"):
        REINFORCE("MultiInputPolicy", AnySpaces(spaces.Dict(action_mask=spaces.Box(0, 1, (2,)), a=VECTOR))).learn(1)


def test_an_exported_policy_obeys_the_mask(tmp_path):
    model = REINFORCE("MlpPolicy", Strict(), n_episodes=2).learn(1)
    observations = [{"action_mask": np.int8([mask]), "observation": np.zeros((1, 3), np.float32)} for mask in np.eye(5)]
    run = exported(model, observations[0], tmp_path)
    assert [run(observation).item() for observation in observations] == [0, 1, 2, 3, 4]
