"""The defaults adapt, from earlier batches alone, and what a user sets is obeyed."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import Hook, probabilities
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from toy_envs import AnySpaces, Bandit

from sb3_reinforce import REINFORCE, NaturalREINFORCE


def logged(model, *pieces, reset_num_timesteps=True):
    """The figures of each update, by name."""
    rows, train = [], model.train

    def train_and_note():
        train()
        rows.append(model.logger.name_to_value | {"steps": len(model.batch)})

    model.train = train_and_note
    for steps in pieces:
        model.learn(steps, reset_num_timesteps=reset_num_timesteps)
    return {name.removeprefix("train/"): np.array([row[name] for row in rows]) for name in rows[0]}


def test_the_batch_grows_and_the_natural_step_follows_it():
    log = logged(NaturalREINFORCE("MlpPolicy", make_vec_env(AnySpaces, 5), seed=0), 30_000)
    before = np.cumsum(log["steps"]) - log["steps"]
    np.testing.assert_allclose(log["steps"], np.maximum(500, 6 * np.sqrt(before)), atol=20)
    np.testing.assert_allclose(log["damping"][1:], 100 / log["steps"][:-1])
    assert log["target_kl"][0] == 0.02 < log["target_kl"].max()
    assert log["target_kl"][-1] < 0.2 * log["target_kl"].max()


@pytest.mark.parametrize("reset_num_timesteps", [True, False])
def test_a_run_in_pieces_keeps_its_batch_size_and_most_of_its_steps_are_whole(reset_num_timesteps):
    model = REINFORCE("MlpPolicy", make_vec_env(AnySpaces, 5), seed=0)
    log = logged(model, *[4000] * 5, reset_num_timesteps=reset_num_timesteps)
    assert np.all(np.diff(log["steps"]) >= 0)
    assert log["steps"][-1] > 260
    assert np.median(log["learning_rate"][-14:]) == 0.004


def test_what_a_user_sets_is_obeyed(algorithm):
    own = {"learning_rate": 0.01} if algorithm is REINFORCE else {"target_kl": 0.01, "damping": 0.3}
    log = logged(algorithm("MlpPolicy", AnySpaces(), n_steps=8, ent_coef=lambda left: left / 10, **own), 80)
    assert {name: set(log[name]) for name in [*own, "steps"]} == {
        name: {value} for name, value in (own | {"steps": 8}).items()
    }
    np.testing.assert_allclose(log["ent_coef"], np.arange(9, -1, -1) / 100, atol=1e-9)


def test_a_cost_on_actions_does_not_end_the_exploration_at_once():
    class Costly(gym.Wrapper):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, -float(action[0] ** 2), *rest

    def std_after(**settings):
        env = Costly(AnySpaces(action_space=gym.spaces.Box(-1, 1, (1,)), length=50))
        return logged(NaturalREINFORCE("MlpPolicy", env, n_steps=500, seed=0, **settings), 7500)["std"][9]

    assert std_after() > 1.5 * std_after(ent_coef=0)


def test_a_policy_that_finds_nothing_is_sent_exploring_again(algorithm):
    model = algorithm("MlpPolicy", gym.wrappers.TimeLimit(Bandit((-1.0, -1.0), length=None), 5), n_episodes=20, seed=0)
    model.policy.action_net.bias.data[0] = 2
    assert logged(model, 4000)["ent_coef"][4] == 0.3
    assert probabilities(model, [1.0])[0, 0] < 0.65


@pytest.mark.parametrize(("length", "bonus"), [(2, 0.2), (15, 0.1), (30, 0.05)])
def test_groups_keep_a_bonus_that_an_episodes_steps_share(algorithm, length, bonus):
    model = algorithm("MlpPolicy", AnySpaces(length=length), baseline="leave_one_out", group_size=2, n_episodes=2, seed=0)
    np.testing.assert_allclose(logged(model, 8 * length)["ent_coef"][1:], [bonus] * 3)


def test_a_plain_learn_on_many_envs_makes_many_updates():
    envs, hook = gym.make_vec("CartPole-v1", 300, vectorization_mode="vector_entry_point"), Hook()
    model = REINFORCE("MlpPolicy", envs, seed=0).learn(callback=hook)
    assert len(hook.batches) >= 8
    assert evaluate_policy(model, make_vec_env("CartPole-v1", 5, seed=0), 5)[0] > 300
