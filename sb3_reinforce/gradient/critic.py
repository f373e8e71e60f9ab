"""The value baseline: the policy's critic, fitted by an optimizer of its own."""

import math
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.utils import explained_variance
from torch import nn

from sb3_reinforce.envs.spaces import joined, parts
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.baselines import Baseline
from sb3_reinforce.gradient.returns import from_first_step, running_mean
from sb3_reinforce.policies.acting import forget_distribution, score

MINIBATCH_SIZE = 256
MAX_MINIBATCHES = 16


class ValueBaseline(Baseline):
    """b = V(s), read before the critic is fitted to the batch.

    V is in the rewards' own units, and the fit is the same at any scale: the output layer starts at 0, and its
    learning rate is multiplied by the root mean square of the returns.
    """

    def __init__(self, policy: ActorCriticPolicy) -> None:
        self.policy = policy
        self.learning_rate, self.n_passes = 0.0, 0
        self.mean_square_return: float | None = None
        own = _critic_only_parameters(policy)
        last_layer = [module for module in policy.value_net.modules() if isinstance(module, nn.Linear)][-1:]
        output = [parameter for layer in last_layer for parameter in layer.parameters() if parameter in own]
        for parameter in output:
            nn.init.zeros_(parameter)
        hidden = [parameter for parameter in policy.parameters() if parameter in own.difference(output)]
        self.optimizer = th.optim.Adam([{"params": hidden}, {"params": output}], fused=True)

    @th.no_grad()
    def values(self, batch: Batch, returns: np.ndarray, is_total: bool) -> np.ndarray:
        self._values = np.concatenate([self._predict(batch.observations_at(steps)) for steps in batch.chunks()])
        return from_first_step(self._values, batch.lengths) if is_total else self._values

    @th.no_grad()
    def final_values(self, batch: Batch) -> np.ndarray:
        values = super().final_values(batch)
        for episodes in batch.chunks(np.array(list(batch.final_observations), dtype=int)):
            values[episodes] = self._predict(batch.final_observations_of(episodes))
        return values

    def _predict(self, observations: Any) -> np.ndarray:
        return self.policy.predict_values(observations).flatten().cpu().numpy()

    def fit(self, batch: Batch, returns: np.ndarray, rewards_to_go: np.ndarray) -> dict[str, float]:
        errors = rewards_to_go - self._values
        self.mean_square_return = running_mean(self.mean_square_return, np.mean(rewards_to_go**2), rate=0.1)
        scale = math.sqrt(self.mean_square_return)
        hidden, output = self.optimizer.param_groups
        parameters = [parameter for parameter in hidden["params"] + output["params"] if parameter.requires_grad]
        if parameters and scale > 1e-15:
            hidden.update(lr=self.learning_rate)
            output.update(lr=self.learning_rate * scale, eps=hidden["eps"] / scale)
            targets = th.as_tensor(rewards_to_go, dtype=th.float32, device=batch.device)
            n_minibatches = min(math.ceil(len(batch) / MINIBATCH_SIZE), MAX_MINIBATCHES)
            for _ in range(self.n_passes):
                for minibatch in np.array_split(th.randperm(len(batch)).numpy(), n_minibatches):
                    for steps in batch.chunks(minibatch):
                        values = self.policy.predict_values(batch.observations_at(steps)).flatten()
                        # The gradient of half the mean of ((V - G) / scale)^2, which spares autograd the loss.
                        values.backward((values.detach() - targets[steps]) / (scale**2 * len(minibatch)), inputs=parameters)
                    self.optimizer.step()
                    for parameter in parameters:
                        parameter.grad = None
        return {"value_loss": float(np.mean(errors**2)), "explained_variance": explained_variance(self._values, rewards_to_go)}

    def state_dict(self) -> dict[str, Any]:
        return {"critic_optimizer": self.optimizer.state_dict(), "mean_square_return": self.mean_square_return}

    def load_state_dict(self, state: dict[str, Any], strict: bool = True) -> None:
        if "critic_optimizer" in state:
            self.optimizer.load_state_dict(state["critic_optimizer"])
            self.mean_square_return = state["mean_square_return"]


def _critic_only_parameters(policy: ActorCriticPolicy) -> set[nn.Parameter]:
    """The parameters that V depends on and the actions do not, in any architecture: autograd is asked."""
    device, parameters = policy.device, [parameter for parameter in policy.parameters() if parameter.requires_grad]
    observation = joined(
        {key: th.zeros(1, *part.shape, device=device) for key, part in parts(policy.observation_space).items()}
    )
    action = th.zeros((1, get_action_dim(policy.action_space)) if policy.action_space.shape else (1,), device=device)

    def used_by(output: th.Tensor) -> set[nn.Parameter]:
        gradients = th.autograd.grad(output.sum(), parameters, allow_unused=True)
        return {parameter for parameter, gradient in zip(parameters, gradients, strict=True) if gradient is not None}

    own = used_by(policy.predict_values(observation)) - used_by(score(policy, observation, action)[0])
    forget_distribution(policy)
    return own
