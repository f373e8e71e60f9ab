"""The value baseline: the policy's critic, fitted by an optimizer of its own."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.utils import explained_variance
from torch import nn

from sb3_reinforce.episodes.batch import Batch, End
from sb3_reinforce.gradient.baselines import BuiltInBaseline
from sb3_reinforce.gradient.horizon import Horizon
from sb3_reinforce.gradient.losses import value_loss
from sb3_reinforce.gradient.scales import Scale
from sb3_reinforce.policies.agent import Agent, ValueFunction

MINIBATCH_SIZE = 256
MAX_MINIBATCHES = 16
# A step whose error is this many times the returns' usual spread is a freak, and is left out of the fit.
FREAK_ERROR = 30.0


def bootstrapped_ends(bootstrap_timeouts: bool | None, gamma: float) -> tuple[End, ...]:
    """The ends after which the value of the last observation is added. At gamma 1 it may be infinite."""
    if gamma == 1:
        return ()
    if bootstrap_timeouts is None:
        return End.PAUSED, End.CUT
    return (End.PAUSED, End.CUT, End.TIME_LIMIT) if bootstrap_timeouts else (End.PAUSED,)


class Critic(BuiltInBaseline):
    """b = V(s) times the share of it that the time limit leaves, read before the critic is fitted to the batch.

    V is in the rewards' own units, and the fit is the same at any scale and offset: the output layer starts at 0, its
    learning rate is multiplied by the spread of the returns, and its bias is set directly.
    """

    learning_rate = 0.0
    n_passes = 0
    gamma = 1.0
    bootstrapped: tuple[End, ...] = ()

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.horizon, self.scale = Horizon(), Scale()
        own = agent.critic_parameters()
        last_layers = [module for module in agent.policy.value_net.modules() if isinstance(module, nn.Linear)][-1:]
        self._output = [parameter for layer in last_layers for parameter in layer.parameters() if parameter in own]
        hidden = [parameter for parameter in agent.policy.parameters() if parameter in own.difference(self._output)]
        self.optimizer = th.optim.Adam([{"params": hidden}, {"params": self._output}], fused=True)
        self._reading: tuple[Batch, ValueFunction, np.ndarray] | None = None

    def forget(self) -> None:
        for parameter in self._output:
            nn.init.zeros_(parameter)
        self.optimizer.state.clear()
        self.scale = Scale()

    def values(self, batch: Batch) -> np.ndarray:
        values = self.step_values(batch)
        return batch.for_each_step(values[batch.first_steps]) if batch.returns_are_totals else values

    def step_values(self, batch: Batch) -> np.ndarray:
        """The reward-to-go that the critic expects at each step."""
        return self._read(batch)[1] * self._shares_left(batch)

    def final_values(self, batch: Batch) -> np.ndarray:
        """What each episode would have earned after its last step, or 0 where nothing is to be added."""
        values = np.zeros(len(batch.lengths))
        episodes = [episode for episode in batch.final_observations if batch.ends[episode] in self.bootstrapped]
        if episodes:
            ages = (batch.earlier_steps + batch.lengths)[episodes]
            values[episodes] = self.agent.final_values(batch, episodes) * self.horizon.shares_left(ages, self.gamma)
        return values

    def _read(self, batch: Batch) -> tuple[ValueFunction, np.ndarray]:
        """V as a function of steps, and at every step. The layers that it shares with the policy run once a batch."""
        if self._reading is None or self._reading[0] is not batch:
            function = self.agent.value_function(batch)
            with th.no_grad():
                values = [function(steps).cpu().numpy() for steps in self.agent.split(np.arange(len(batch)))]
            self._reading = batch, function, np.concatenate(values).astype(np.float64)
        return self._reading[1:]

    def _shares_left(self, batch: Batch) -> np.ndarray:
        return self.horizon.shares_left(batch.times + batch.for_each_step(batch.earlier_steps), self.gamma)

    def update(self, batch: Batch) -> dict[str, float]:
        returns, expected = batch.rewards_to_go, self.step_values(batch)
        function, values = self._read(batch)
        self._reading = None
        limits = [end for end in (End.TIME_LIMIT, End.CUT) if end not in self.bootstrapped]
        self.horizon.update(batch, np.isin(batch.ends, limits))
        if self.learning_rate > 0 and self.n_passes > 0:
            shares = self._shares_left(batch)
            errors = self._after_jump(returns - values * shares, shares)
            spread = returns - _common_part(returns, shares) * shares
            self.scale.add(math.sqrt(np.mean(spread**2) + np.mean(errors**2)))
            ordinary = np.flatnonzero(np.abs(errors) <= FREAK_ERROR * self.scale.usual())
            self._fit(function, returns, shares, ordinary)
        figures = {
            "value_loss": np.mean((returns - expected) ** 2),
            "explained_variance": explained_variance(expected, returns),
        }
        return {name: float(figure) for name, figure in figures.items()}

    def _after_jump(self, errors: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Move the bias by the errors' common part, as far as that explains them: small steps would lag, or never arrive."""
        offset = _common_part(errors, shares)
        biases = [parameter for parameter in self._output if parameter.ndim == 1]
        if not biases or offset == 0:
            return errors
        explained = offset**2 * shares.dot(shares) / errors.dot(errors)
        if explained < 0.9 and abs(offset) > self.scale.largest():  # a freak's trace, not an offset
            return errors
        biases[0].data += explained * offset
        return errors - explained * offset * shares

    def _fit(self, function: ValueFunction, returns: np.ndarray, shares: np.ndarray, steps: np.ndarray) -> None:
        scale = self.scale.usual()
        hidden, output = self.optimizer.param_groups
        parameters = [parameter for parameter in hidden["params"] + output["params"] if parameter.requires_grad]
        if not parameters or not len(steps) or scale < 1e-15:
            return
        hidden.update(lr=self.learning_rate)
        output.update(lr=self.learning_rate * scale, eps=hidden["eps"] / scale)
        n_minibatches = min(math.ceil(len(steps) / MINIBATCH_SIZE), MAX_MINIBATCHES)
        for _ in range(self.n_passes):
            for minibatch in np.array_split(steps[th.randperm(len(steps)).numpy()], n_minibatches):
                for chunk in self.agent.split(minibatch):
                    values = function(chunk)
                    if self.horizon.n_steps:
                        values = values * self.agent.tensor(shares[chunk])
                    value_loss(values, self.agent.tensor(returns[chunk]), scale, len(minibatch)).backward(inputs=parameters)
                self.optimizer.step()
                for parameter in parameters:
                    parameter.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "horizon": asdict(self.horizon), "scale": asdict(self.scale)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        self.horizon, self.scale = Horizon(**state["horizon"]), Scale(**state["scale"])


def _common_part(values: np.ndarray, shares: np.ndarray) -> float:
    """The number c for which c * shares is closest to ``values``."""
    return float(values.dot(shares) / shares.dot(shares))
