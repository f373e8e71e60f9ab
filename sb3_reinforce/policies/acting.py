"""Chooses actions and scores them, in NumPy where the policy is recognised and through SB3 where it is not."""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.distributions import (
    BernoulliDistribution,
    CategoricalDistribution,
    DiagGaussianDistribution,
    Distribution,
    MultiCategoricalDistribution,
)
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.utils import obs_as_tensor

from sb3_reinforce.envs.spaces import INDEXED_SPACES, Observations, action_writer, joined, observation_reader, parts
from sb3_reinforce.policies.networks import actor_runs_alone, numpy_actor, view


def _gumbel(_policy: Any, empty: th.Tensor) -> np.ndarray:
    return -np.log(empty.exponential_().numpy())


def _argmax_of_each(policy: Any, logits: np.ndarray) -> np.ndarray:
    bounds = pairwise(accumulate(policy.action_dist.action_dims, initial=0))
    return np.array([logits[:, start:end].argmax(axis=1) for start, end in bounds]).T


# Each of SB3's distributions as (noise, mode): a sample is the mode of the network's output plus noise.
_DISTRIBUTIONS: dict[type, tuple[Callable[[Any, th.Tensor], np.ndarray], Callable[[Any, np.ndarray], np.ndarray]]] = {
    CategoricalDistribution: (_gumbel, lambda _, logits: logits.argmax(axis=1)),
    MultiCategoricalDistribution: (_gumbel, _argmax_of_each),
    BernoulliDistribution: (
        lambda _, empty: empty.uniform_().logit_().numpy(),
        lambda _, logits: (logits > 0).astype(np.float32),
    ),
    DiagGaussianDistribution: (
        lambda policy, empty: empty.normal_().numpy() * np.exp(view(policy.log_std)),
        lambda policy, means: means.reshape(-1, *policy.action_space.shape),
    ),
}


def numpy_sampler(
    policy: ActorCriticPolicy, deterministic: bool, steps_ahead: int
) -> Callable[[Observations], np.ndarray] | None:
    """A function from observations to the policy's actions, or None if the policy is not recognised.

    :param steps_ahead: for how many calls to draw noise at once. It comes from torch's generator, as in SB3.
    """
    layers = numpy_actor(policy)
    if layers is None or type(policy.action_dist) not in _DISTRIBUTIONS:
        return None
    draw, mode = _DISTRIBUTIONS[type(policy.action_dist)]
    noise: Iterator[np.ndarray] = iter(())

    def sample(x: Any) -> np.ndarray:
        nonlocal noise
        for layer in layers:
            x = layer(x)
        if deterministic:
            return mode(policy, x)
        if (offset := next(noise, None)) is None:
            noise = iter(draw(policy, th.empty(steps_ahead, *x.shape)))
            offset = next(noise)
        return mode(policy, x + offset)

    return sample


def sampler(policy: ActorCriticPolicy) -> Callable[[Observations], np.ndarray]:
    """A function that samples one batch's actions from the distribution that :func:`score` differentiates."""
    if fast := numpy_sampler(policy, deterministic=False, steps_ahead=64):
        return fast
    device, alone, shape = policy.device, actor_runs_alone(policy), policy.action_space.shape or ()

    @th.no_grad()
    def sample(observations: Observations) -> np.ndarray:
        tensors = obs_as_tensor(observations, device)
        actions = policy.get_distribution(tensors).sample() if alone else policy(tensors)[0]
        return actions.cpu().numpy().reshape(-1, *shape)

    return sample


def score(
    policy: ActorCriticPolicy, observations: PyTorchObs, actions: th.Tensor
) -> tuple[th.Tensor, th.Tensor, Distribution]:
    """The log-probability of each action and the entropy at each step, shape ``(steps,)``, and their distribution."""
    if actor_runs_alone(policy):
        distribution = policy.get_distribution(observations)
        log_prob, entropy = distribution.log_prob(actions), distribution.entropy()
    else:
        forget_distribution(policy)
        _, log_prob, entropy = policy.evaluate_actions(observations, actions)
        is_fresh = hasattr(policy.action_dist, "distribution")
        distribution = policy.action_dist if is_fresh else policy.get_distribution(observations)
    log_prob = log_prob.reshape(len(actions))
    return log_prob, -log_prob if entropy is None else entropy.reshape(len(actions)), distribution


def forget_distribution(policy: ActorCriticPolicy) -> None:
    """Drop the last distribution, which SB3 keeps on the policy with its graph, and which makes ``deepcopy`` fail."""
    vars(policy.action_dist).pop("distribution", None)


def predict(
    policy: ActorCriticPolicy,
    sb3_predict: Callable[..., Any],
    observation: Any,
    state: Any,
    episode_start: Any,
    deterministic: bool,
) -> tuple[np.ndarray, Any]:
    """SB3's ``predict``, but quick, and right for a discrete space that does not start at 0."""
    space, action_space = policy.observation_space, policy.action_space
    sample = numpy_sampler(policy, deterministic, steps_ahead=1)
    if sample and (batched := _as_batch(observation, parts(space))):
        observations, is_single = batched
        actions = action_writer(policy)(sample(observation_reader(space)(observations)))
        return actions.squeeze(axis=0) if is_single else actions, state

    starts = {key: part.start for key, part in parts(space).items() if isinstance(part, INDEXED_SPACES) and np.any(part.start)}
    if starts:
        observation = joined(
            {key: piece - starts[key] if key in starts else piece for key, piece in parts(observation).items()}
        )
    actions, state = sb3_predict(observation, state, episode_start, deterministic)
    return np.asarray(actions + action_space.start) if isinstance(action_space, INDEXED_SPACES) else actions, state


def _as_batch(observation: Any, subspaces: dict[Any, Any]) -> tuple[Observations, bool] | None:
    """The observation as a batch, and whether it was a single one. None leaves an ill-formed one to SB3's errors."""
    pieces = parts(observation)
    if isinstance(observation, tuple) or pieces.keys() != subspaces.keys():
        return None
    batch, is_single = {}, True
    for key, space in subspaces.items():
        piece = np.asarray(pieces[key])
        if piece.shape == space.shape:
            batch[key] = piece[None]
        elif piece.shape[1:] == space.shape:
            batch[key], is_single = piece, False
        else:
            return None
    return joined(batch), is_single
