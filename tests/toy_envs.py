"""Small envs whose right answers are known. Importing this module registers some of them."""

import itertools
import os
import signal
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Scripted(gym.Env):
    """Plays episodes with the given rewards, in a cycle, and keeps a log. It shows (tag, episode, t)."""

    observation_space = spaces.Box(-1e4, 1e4, (3,))
    action_space = spaces.Discrete(3)

    def __init__(self, episodes, tag=0, time_limit=None, reuses_array=False):
        self.script, self.tag, self.time_limit = itertools.cycle(episodes), tag, time_limit
        self.array = np.zeros(3, np.float32) if reuses_array else None
        self.log = []

    def observe(self):
        observation = np.empty(3, np.float32) if self.array is None else self.array
        observation[:] = self.tag, len(self.log), len(self.log[-1])
        return observation

    def reset(self, *, seed=None, options=None):
        if not self.log or self.log[-1]:  # a second reset skips no episode
            self.rewards = next(self.script)
            self.log.append([])
        return self.observe(), {}

    def step(self, action):
        steps = self.log[-1]
        steps.append((self.observe().copy(), int(action), self.rewards[len(steps)]))
        return self.observe(), steps[-1][2], len(steps) == len(self.rewards), len(steps) == self.time_limit, {}


class Chain(gym.Env):
    """At each state, stop (0) or go on (1). Episodes have 1 to 4 steps, and long ones differ in return."""

    REWARDS = np.array([[3.0, -1.0], [-1.0, 1.0], [0.0, 3.0], [-2.0, 6.0]])
    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        reward, done = self.REWARDS[self.state, action], action == 0 or self.state == 3
        self.state += not done
        return self.state, reward, bool(done), False, {}


class AnySpaces(gym.Env):
    """Random observations, and a check that each action is inside the space."""

    def __init__(self, observation_space=None, action_space=None, length=4):
        self.observation_space = spaces.Box(-1, 1, (3,)) if observation_space is None else observation_space
        self.action_space = spaces.Discrete(2) if action_space is None else action_space
        self.length, self.actions = length, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.actions.append(np.copy(action))
        self.t += 1
        return (
            self.observation_space.sample(),
            float(np.sum(action)) + self.np_random.normal(),
            False,
            self.t == self.length,
            {},
        )


class Strict(AnySpaces):
    """Has a random mask, which allows nothing at an episode's end, and fails on a forbidden action."""

    def __init__(self, observation_space=None, action_space=None, length=4):
        super().__init__(observation_space, spaces.Discrete(5) if action_space is None else action_space, length)
        space = self.action_space
        if isinstance(space, spaces.MultiBinary):
            self.sizes = [2] * space.n
        else:
            self.sizes = space.nvec if space.shape else [space.n]
        self.offsets = np.cumsum([0, *self.sizes[:-1]])

    def draw_mask(self):
        self.mask = self.np_random.random(sum(self.sizes)) < 0.3
        self.mask[self.offsets + self.np_random.integers(self.sizes)] = True
        self.mask &= self.t < self.length

    def action_masks(self):
        return self.mask

    def reset(self, **kwargs):
        result = super().reset(**kwargs)
        self.draw_mask()
        return result

    def step(self, action):
        options = np.ravel(action - getattr(self.action_space, "start", 0)).astype(int)
        assert self.mask[self.offsets + options].all(), "a forbidden action"
        result = super().step(action)
        self.draw_mask()
        return result


class Recall(gym.Env):
    """Shows a cue, then nothing, and pays 1 if the last action is the cue."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.t += 1
        done = self.t == self.length
        return 2, float(done and action == self.cue), done, False, {}


class Bandit(gym.Env):
    """The first action decides the score, which comes at the end. ``length=None`` never ends, and pays each step."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, scores=(1.0, 2.0), length=3):
        self.scores, self.length = scores, length

    def reset(self, *, seed=None, options=None):
        self.actions = []
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.actions.append(action)
        if self.length is None:
            return np.ones(1, np.float32), self.scores[action], False, False, {}
        done = len(self.actions) == self.length
        return np.zeros(1, np.float32), self.scores[self.actions[0]] * done, done, False, {}


class Fragile(gym.Wrapper):
    """CartPole, which raises, dies or presses Ctrl-C on a seed, for as long as the file ``switch`` exists."""

    def __init__(self, trouble="raise", on_seed=None, switch="switch", render_mode=None):
        super().__init__(gym.make("CartPole-v1").unwrapped)
        self.trouble, self.on_seed, self.switch, self.steps_left = trouble, on_seed, Path(switch), None

    def reset(self, *, seed=None, options=None):
        if seed is not None and self.on_seed in (None, seed) and self.switch.exists():
            self.steps_left = 300
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.steps_left is not None:
            self.steps_left -= 1
        if self.steps_left != 0:
            return observation, reward, *rest
        if self.trouble == "raise":
            raise RuntimeError("the simulator broke")
        if self.trouble == "interrupt":
            raise KeyboardInterrupt
        if self.trouble == "die":
            with suppress(FileNotFoundError):  # of two workers on this seed, only the first dies
                self.switch.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
        if self.trouble == "ctrl-c":
            os.killpg(0, signal.SIGINT)
        return observation, np.nan if self.trouble == "nan" else reward, *rest


gym.register("Fragile-v0", lambda **kwargs: Fragile(**kwargs), max_episode_steps=50, disable_env_checker=True)
gym.register("Bandit-v0", Bandit, reward_threshold=2)
