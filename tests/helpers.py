from copy import deepcopy
from unittest.mock import patch

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy

from sb3_reinforce import REINFORCE


class OwnPolicy(ActorCriticPolicy):
    """A user's class, which we know nothing about."""


def exact_model(env, learning_rate=1.0, policy="MlpPolicy", policy_kwargs=None, **kwargs):
    """A model whose update is ``learning_rate * g`` and nothing else."""
    defaults = {"gamma": 1.0, "baseline": None, "normalize_advantage": False, "normalize_observations": False, "seed": 0}
    policy_kwargs = {"optimizer_class": th.optim.SGD, "net_arch": []} | (policy_kwargs or {})
    return REINFORCE(policy, env, learning_rate, policy_kwargs=policy_kwargs, **defaults | kwargs)


def weights(model):
    return model.policy.parameters_to_vector()


def actor_weights(policy):
    """The weights that the actions depend on, in a stock policy."""
    return {name: value.clone() for name, value in policy.named_parameters() if "value_net" not in name and "vf_" not in name}


def assert_step_is(model, step_weights, n_episodes, steps):
    """Do one update, and compare it with the gradient of the sum of weight * log-probability over ``steps()``."""
    before = deepcopy(model.policy)
    model.learn(1, reset_num_timesteps=False)
    observations, actions, _ = zip(*steps(), strict=True)
    before.zero_grad()
    _, log_prob, _ = before.evaluate_actions(th.tensor(np.array(observations)), th.tensor(actions))
    (log_prob @ th.tensor(step_weights, dtype=th.float32) / n_episodes).backward()
    for name, after in actor_weights(model.policy).items():
        old = before.get_parameter(name)
        th.testing.assert_close(after - old, model.learning_rate * old.grad, rtol=1e-4, atol=1e-6)


class Hook(BaseCallback):
    """Calls ``on_step(self)`` at each step, stops if it returns False, and keeps each batch."""

    def __init__(self, on_step=lambda _: True):
        super().__init__()
        self.function, self.batches = on_step, []

    def _on_step(self):
        return self.function(self) is not False

    def _on_rollout_end(self):
        self.batches.append(self.model.batch)


def acts_without_torch(model, observation, **kwargs):
    with patch.object(th.nn.Module, "__call__", autospec=True, side_effect=th.nn.Module.__call__) as call:
        model.predict(observation, **kwargs)
    return not call.called


def probabilities(model, observations):
    with th.no_grad():
        return model.policy.get_distribution(model.policy.obs_to_tensor(observations)[0]).distribution.probs.cpu().numpy()


class Greedy(th.nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, observation):
        return self.policy(observation, deterministic=True)


def exported(model, example, folder):
    """The greedy policy for Dict observations, as ONNX runs it."""
    runtime, path = pytest.importorskip("onnxruntime"), folder / "policy.onnx"
    tensors = {key: th.as_tensor(piece) for key, piece in example.items()}
    th.onnx.export(Greedy(model.policy).eval(), (), path, kwargs={"observation": tensors}, input_names=list(example))
    session = runtime.InferenceSession(path)
    return lambda observation: session.run(None, observation)[0]
