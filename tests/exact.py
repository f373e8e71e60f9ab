"""A small MDP with a random start and masks, whose gradient is worked out from all its episodes, for any policy."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from helpers import exact_model


class Forks(gym.Env):
    """Action 0 stops, and the others go on, for up to 3 steps. What pays depends on the start, which may be hidden later."""

    observation_space = spaces.Discrete(7)
    action_space = spaces.Discrete(3)
    REWARDS = np.array([[[1, -2, 9], [0, 3, -1], [-2, 9, 4]], [[-3, 1, 2], [9, -2, 3], [4, 0, -3]]], float)
    MASKS = REWARDS != 9  # the best actions are the forbidden ones

    def __init__(self, hides_start=False):
        self.hides_start = hides_start

    def observe(self):
        return 6 if self.hides_start and self.t else 3 * self.start + min(self.t, 2)

    def action_masks(self):
        return self.MASKS[self.start, min(self.t, 2)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start, self.t = int(self.np_random.integers(2)), 0
        return self.observe(), {}

    def step(self, action):
        reward = self.REWARDS[self.start, self.t, action]
        self.t += 1
        return self.observe(), reward, bool(action == 0 or self.t == 3), False, {}


def expected_return(policy, env, seen=(), masks=()):
    """From the state of ``env``, after these observations."""
    seen, masks = [*seen, env.observe()], [*masks, env.action_masks()]
    observations = {"observation": th.tensor(seen), "action_mask": th.tensor(np.array(masks))}
    chances, total = policy.get_distribution(observations).distribution.probs[-1], 0
    for action in np.flatnonzero(masks[-1]):
        following = deepcopy(env)
        _, reward, done, _, _ = following.step(action)
        total = total + chances[action] * (reward + (0 if done else expected_return(policy, following, seen, masks)))
    return total


def flat(gradients):
    return th.cat([gradient.flatten() for gradient in gradients]).numpy()


def assert_unbiased_on_forks(envs, policy="MlpPolicy", n_batches=300, **kwargs):
    class Spy(th.optim.SGD):
        def step(self):
            updates.append(-flat(parameter.grad for parameter in trained))

    updates, has_memory = [], "Lstm" in policy
    policy_kwargs = {"optimizer_class": Spy} | ({"lstm_hidden_size": 2} if has_memory else {})
    model = exact_model(envs, policy=policy, policy_kwargs=policy_kwargs, n_critic_updates=1, **kwargs)
    trained = [each for name, each in model.policy.named_parameters() if each.requires_grad and "value_net" not in name]
    for parameter in trained:
        th.nn.init.normal_(parameter, std=0.4)
    model.policy.action_net.bias.data[0] = -1  # most episodes go on
    model.learn(10**9, lambda *_: len(updates) < n_batches, log_interval=None)

    mean_return = 0
    for start in (0, 1):
        env = Forks(hides_start=has_memory)
        env.start, env.t = start, 0
        mean_return = mean_return + expected_return(model.policy, env) / 2
    expected, error = flat(th.autograd.grad(mean_return, trained)), np.std(updates, axis=0) / np.sqrt(n_batches)
    if np.linalg.norm(error) > 0.15 * np.linalg.norm(expected):
        raise RuntimeError("Too few batches to tell")
    assert np.all(np.abs(np.mean(updates, axis=0) - expected) <= 4 * error + 1e-6), "the mean update is off the true gradient"
