"""Whatever PPO trains on, we train on, and the logs give the true scores."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecEnvWrapper, VecMonitor
from toy_envs import AnySpaces, Scripted

from sb3_reinforce import REINFORCE, VectorEnvAdapter


class Bridge(VecEnv):
    """Offers only what SB3's algorithms use, and gives its dones as integers."""

    num_envs, observation_space, action_space, render_mode = 2, spaces.Box(0, 1, (3,)), spaces.Discrete(2), None

    def __init__(self):
        self.t = 0

    def reset(self):
        return np.zeros((2, 3))

    def step_async(self, actions):
        self.t, self.actions = self.t + 1, actions

    def step_wait(self):
        return np.zeros((2, 3)), self.actions * 1.0, np.full(2, self.t % 5 == 0, np.uint8), [{}, {}]

    def refuse(self, *args, **kwargs):
        raise NotImplementedError

    close = get_attr = set_attr = env_method = env_is_wrapped = refuse


class OverAnything(VecEnvWrapper):
    def __init__(self, venv):
        self.venv, self.num_envs = venv, venv.num_envs
        self.observation_space, self.action_space, self.class_attributes = venv.observation_space, venv.action_space, {}

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()


@pytest.mark.parametrize("wrap", [lambda env: env, OverAnything])
def test_a_vec_env_with_nothing_but_reset_and_step(algorithm, wrap):
    assert algorithm("MlpPolicy", wrap(Bridge()), n_episodes=4).learn(40).batch.lengths.tolist() == [5] * 4


@pytest.mark.parametrize("vector", [DummyVecEnv, gym.vector.SyncVectorEnv, lambda makers: SubprocVecEnv(makers, "fork")])
def test_a_monitor_that_allows_no_early_resets(vector):
    env = vector([lambda: Monitor(gym.make("CartPole-v1"), allow_early_resets=False)] * 3)
    model = REINFORCE("MlpPolicy", env, n_episodes=4, seed=0).learn(300).learn(1)
    assert [info["l"] for info in model.ep_info_buffer] == model.batch.lengths.tolist()
    assert list(env.get_attr("allow_early_resets")) == [False] * 3
    env.close()


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(
    "wrap", [gym.wrappers.vector.RecordEpisodeStatistics, lambda env: VecMonitor(VectorEnvAdapter(env))], ids=["gym", "sb3"]
)
@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
def test_statistics_wrappers_log_true_scores_in_every_mode(wrap, mode):
    env = wrap(gym.make_vec("CartPole-v1", 3, "sync", vector_kwargs={"autoreset_mode": mode}))
    model = REINFORCE("MlpPolicy", env, n_episodes=9, seed=0).learn(1)
    assert [(info["r"], info["l"]) for info in model.ep_info_buffer] == [(length, length) for length in model.batch.lengths]


class Lives(gym.Wrapper):
    """Ends an episode every few steps of a game, as Atari's wrapper does at each life."""

    def __init__(self, env, life):
        super().__init__(env)
        self.life, self.game_is_over, self.t = life, True, 0

    def reset(self, **kwargs):
        return self.env.reset(**kwargs) if self.game_is_over else (self.unwrapped.observe(), {})

    def step(self, action):
        observation, reward, self.game_is_over, truncated, info = self.env.step(action)
        self.t += 1
        return observation, reward, self.game_is_over or self.t % self.life == 0, truncated, info


def test_every_game_is_logged_when_episodes_are_lives():
    monitors = [Monitor(Scripted([[1] * 11])) for _ in range(2)]
    env = DummyVecEnv([lambda: Lives(monitors[0], 2), lambda: Lives(monitors[1], 7)])
    model = REINFORCE("MlpPolicy", env, n_episodes=2).learn(200)
    assert [info["r"] for info in model.ep_info_buffer] == [11] * sum(len(each.get_episode_rewards()) for each in monitors)


def test_the_advice_for_other_observations_works():
    space = spaces.Dict(grid=spaces.Box(0, 1, (2,)), mission=spaces.Text(5))
    with pytest.raises(ValueError, match=r"FilterObservation\(env, \['grid'\]\)"):
        REINFORCE("MultiInputPolicy", AnySpaces(space))
    assert REINFORCE("MultiInputPolicy", gym.wrappers.FilterObservation(AnySpaces(space), ["grid"])).learn(1).batch
    tiny_image = spaces.Dict(image=spaces.Box(0, 255, (7, 7, 3), np.uint8), mission=spaces.Text(5))
    with pytest.raises(ValueError, match=r"FlattenObservation\(FilterObservation\(env, \['image'\]\)\)"):
        REINFORCE("MultiInputPolicy", AnySpaces(tiny_image))
    with pytest.raises(ValueError, match="fixed shape") as caught:
        REINFORCE("MlpPolicy", AnySpaces(spaces.Graph(spaces.Box(0, 1, (2,)), None)))
    assert "Flatten" not in str(caught.value)


def test_envpool_gives_frames():
    envpool = pytest.importorskip("envpool")
    env = VectorEnvAdapter(envpool.make_gymnasium("CartPole-v1", num_envs=2, num_threads=1, render_mode="rgb_array"))
    env.reset()
    assert env.render().shape[-1] == 3
