"""Chooses actions: in NumPy where the policy offers that, and through torch where it does not."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.distributions import (
    BernoulliDistribution,
    CategoricalDistribution,
    DiagGaussianDistribution,
    MultiCategoricalDistribution,
)
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor

from sb3_reinforce.envs.spaces import Observations, action_writer, joined, parts
from sb3_reinforce.policies.numpy_layers import NoNumpyFormError, view
from sb3_reinforce.support.seeds import draw_seed
from sb3_reinforce.support.torch_private import has_global_hooks, is_plain, parameters

_METHODS = frozenset(
    {"evaluate_actions", "extract_features", "get_distribution", "_get_action_dist_from_latent", "_predict", "obs_to_tensor"}
)
_NUMPY_DISTRIBUTIONS = (CategoricalDistribution, MultiCategoricalDistribution, BernoulliDistribution, DiagGaussianDistribution)
# Noise is drawn for several steps at once, but for no more than this many numbers.
MOST_NOISE = 4096
_GLOBAL_GENERATOR = threading.Lock()


class Memory:
    """The state that a policy carries from step to step, if it has one. Envs lie along the second axis of each part."""

    state: tuple[np.ndarray, ...] | None = None

    def restart(self, env_indices: Any) -> None:
        for part in self.state or ():
            part[:, env_indices] = 0


#: From observations to the logits or the mean action, in NumPy.
type Network = Callable[[Observations, Memory], np.ndarray]


def is_stock(policy: Any) -> bool:
    """Whether the policy is exactly of a class that vouches for its methods, with none replaced and no hook.

    Then ``get_distribution``, which skips the critic, gives the distribution that SB3 would train.
    """
    kind = type(policy)
    try:
        is_untouched = is_plain(policy, kind) and _METHODS.isdisjoint(vars(policy)) and not has_global_hooks()
    except AttributeError:
        return False
    return is_untouched and vars(kind).get("is_stock", False)


def skips_critic(policy: ActorCriticPolicy) -> bool:
    hidden_layers = getattr(policy, "mlp_extractor", None)
    return is_stock(policy) and (hidden_layers is None or is_plain(hidden_layers, MlpExtractor))


def as_tensors(observations: Observations, device: th.device) -> Any:
    tensors = {}
    for key, piece in parts(observations).items():
        if device.type == "mps" and piece.dtype == np.float64:  # it has no float64
            piece = piece.astype(np.float32)
        tensors[key] = th.as_tensor(piece, device=device)
    return joined(tensors)


class TorchActor:
    """Samples from the distribution that the update differentiates, for any policy.

    :param sde_sample_freq: steps between draws of gSDE's noise; -1 draws once
    """

    def __init__(
        self, policy: ActorCriticPolicy, deterministic: bool, sde_sample_freq: int, generator: th.Generator | None
    ) -> None:
        self.policy: Any = policy
        self.deterministic, self.sde_sample_freq = deterministic, sde_sample_freq
        self.to_env, self.memory = action_writer(policy), Memory()
        self._device, self._skips_critic, self._n_steps = policy.device, skips_critic(policy), 0
        self._generator = generator

    def restart(self, env_indices: Any) -> None:
        self.memory.restart(env_indices)

    def choose(self, observations: Observations) -> np.ndarray:
        if hasattr(self.policy, "allowed"):
            self.policy.allowed(observations)  # torch would take a forbidden action rather than none
        if self._generator is None:
            return self._choose(observations)
        # SB3's distributions draw from torch's global generator, which we borrow and put back.
        with _GLOBAL_GENERATOR, th.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            seed = draw_seed(self._generator)
            th.default_generator.manual_seed(seed)
            if self._device.type == "cuda":
                th.cuda.manual_seed(seed)
            return self._choose(observations)

    @th.no_grad()
    def _choose(self, observations: Observations) -> np.ndarray:
        policy, tensors = self.policy, as_tensors(observations, self._device)
        n_envs = len(next(iter(parts(observations).values())))
        noise_is_due = self._n_steps == 0 or (self.sde_sample_freq > 0 and self._n_steps % self.sde_sample_freq == 0)
        if policy.use_sde and noise_is_due and not self.deterministic:
            policy.reset_noise(n_envs)
        self._n_steps += 1
        return self._actions(tensors, n_envs).cpu().numpy().reshape(n_envs, *policy.action_space.shape or ())

    def _actions(self, observations: Any, n_envs: int) -> th.Tensor:
        if getattr(self.policy, "has_memory", False):
            state = [as_tensors(part, self._device) for part in self.memory.state or self.policy.initial_state(n_envs)]
            actions, _, _, state = self.policy(observations, state, None, self.deterministic)
            self.memory.state = tuple(part.cpu().numpy() for part in state)
            return actions
        if self._skips_critic:
            return self.policy.get_distribution(observations).get_actions(self.deterministic)
        return self.policy(observations, deterministic=True)[0] if self.deterministic else self.policy(observations)[0]


class NumpyActor:
    """Samples from the same distribution as :class:`TorchActor`: an action is the best of the outputs plus noise.

    :param steps_ahead: for how many steps to draw noise at once.
    :param generator: where the noise comes from; None is torch's global one, as in SB3
    """

    def __init__(
        self,
        policy: ActorCriticPolicy,
        network: Network,
        deterministic: bool,
        steps_ahead: int,
        generator: th.Generator | None,
    ) -> None:
        self.policy, self.network, self.deterministic, self.steps_ahead = policy, network, deterministic, steps_ahead
        self.to_env, self.memory = action_writer(policy), Memory()
        self._kind, self._generator = type(policy.action_dist), generator
        self._noise: Iterator[np.ndarray] = iter(())

    def restart(self, env_indices: Any) -> None:
        self.memory.restart(env_indices)

    def choose(self, observations: Observations) -> np.ndarray:
        outputs = self.network(observations, self.memory)
        if not self.deterministic:
            noise = next(self._noise, None)
            if noise is None:
                self._noise = iter(self._draw_noise(outputs))
                noise = next(self._noise)
            outputs = outputs + noise
        return self._best(outputs)

    def _draw_noise(self, outputs: np.ndarray) -> np.ndarray:
        empty = th.empty(min(self.steps_ahead, 1 + MOST_NOISE // outputs.size), *outputs.shape)
        if self._kind is DiagGaussianDistribution:
            return empty.normal_(generator=self._generator).numpy() * np.exp(view(parameters(self.policy)["log_std"]))
        if self._kind is BernoulliDistribution:
            return empty.uniform_(generator=self._generator).logit_(1e-7).numpy()
        return -np.log(empty.exponential_(generator=self._generator).numpy() + 1e-30)  # Gumbel's, and never infinite

    def _best(self, outputs: np.ndarray) -> np.ndarray:
        if self._kind is CategoricalDistribution:
            return outputs.argmax(axis=1)
        if self._kind is DiagGaussianDistribution:
            return outputs.reshape(-1, *self.policy.action_space.shape or ())
        if self._kind is BernoulliDistribution:
            return (outputs > 0).astype(np.float32)
        choices, start = [], 0
        for size in self.policy.action_dist.action_dims:  # type: ignore[attr-defined]
            choices.append(outputs[:, start : start + size].argmax(axis=1))
            start += size
        return np.array(choices).T


def numpy_actor(
    policy: Any, deterministic: bool, steps_ahead: int, generator: th.Generator | None = None
) -> NumpyActor | None:
    """None if any part of the policy has no NumPy form."""
    if not is_stock(policy) or type(policy.action_dist) not in _NUMPY_DISTRIBUTIONS:
        return None
    try:
        return NumpyActor(policy, policy.numpy_network(), deterministic, steps_ahead, generator)
    except NoNumpyFormError, AttributeError:
        return None
