"""Gymnasium's vector envs and EnvPool. The collector's property tests and the true gradient cover them too."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Hook, exact_model, weights
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from toy_envs import AnySpaces, Scripted

from sb3_reinforce import VectorEnvAdapter


def native_cartpole(n_envs):
    return gym.make_vec("CartPole-v1", n_envs, vectorization_mode="vector_entry_point")


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_each_autoreset_mode_gives_the_same_batch(mode):
    env = SyncVectorEnv([lambda tag=tag: Scripted([[1, 2, 3, 4]], tag, time_limit=3) for tag in range(2)], autoreset_mode=mode)
    model = exact_model(env, n_steps=5).learn(1)
    names = [(0, 1), (1, 1), (0, 2), (1, 2)]
    assert model.batch.observations.tolist() == [[*name, t] for name in names for t in range(3)]
    assert model.batch.rewards.tolist() == [1, 2, 3] * 4
    assert [final.tolist() for final in model.batch.final_observations.values()] == [[[*name, 3]] for name in names]
    assert [(info["r"], info["l"]) for info in model.ep_info_buffer] == [(6, 3)] * 4


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_dict_observations_and_infos(algorithm, mode):
    class Reporting(gym.Wrapper):
        def step(self, action):
            *result, _ = super().step(action)
            return *result, {"is_success": True, "nested": {"t": self.env.t}}

    space, seen = gym.spaces.Dict(a=gym.spaces.Discrete(3), b=gym.spaces.Box(0, 1, (2,))), []
    env = SyncVectorEnv([lambda: Reporting(AnySpaces(space))] * 2, autoreset_mode=mode)
    model = algorithm("MultiInputPolicy", env, n_episodes=2)
    model.learn(1, Hook(lambda hook: seen.append([info["nested"]["t"] for info in hook.locals["infos"]])))
    assert seen == [[1, 1], [2, 2], [3, 3], [4, 4]]
    assert list(model.ep_success_buffer) == [True, True]


def test_native_cartpole_learns_and_repeats_its_seed(algorithm):
    first, second = (algorithm("MlpPolicy", native_cartpole(16), seed=0).learn(20_000) for _ in range(2))
    np.testing.assert_array_equal(weights(first), weights(second))
    assert (first.batch.rewards == 1).all()
    assert all(info["r"] == info["l"] for info in first.ep_info_buffer)
    assert evaluate_policy(first, VectorEnvAdapter(native_cartpole(4)), 4)[0] > 100


def test_a_saved_model_loads_onto_a_vector_env(algorithm, tmp_path):
    algorithm("MlpPolicy", "CartPole-v1").save(tmp_path / "model")
    assert algorithm.load(tmp_path / "model", native_cartpole(8)).learn(1).n_envs == 8


def test_sb3s_wrappers_over_late_resets(algorithm):
    model = algorithm("MlpPolicy", VecNormalize(VectorEnvAdapter(native_cartpole(4)), norm_reward=False), n_steps=60)
    assert (model.learn(1).batch.rewards == 1).all()
    with pytest.raises(ValueError, match="VecFrameStack"):
        algorithm("MlpPolicy", VecFrameStack(VectorEnvAdapter(native_cartpole(4)), 2))


@pytest.mark.parametrize(("env_id", "length"), [("CartPole-v1", 3), ("Pendulum-v1", 3), ("Hopper-v5", 3)])
@pytest.mark.filterwarnings("error:EnvPool seeds")
def test_envpool(algorithm, env_id, length):
    envpool = pytest.importorskip("envpool")
    first, second = (
        algorithm(
            "MlpPolicy", envpool.make_gymnasium(env_id, num_envs=2, seed=3, max_episode_steps=length), n_steps=5, seed=0
        ).learn(30)
        for _ in range(2)
    )
    assert first.batch.lengths.tolist() == [length] * 4
    assert len(first.batch.final_observations) == 4
    assert first.batch.rewards.all()
    np.testing.assert_array_equal(weights(first), weights(second))
