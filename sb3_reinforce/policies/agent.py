"""A policy as the algorithm uses it: it acts, scores actions and gives values, a chunk of steps at a time."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import get_action_dim, get_flattened_obs_dim
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.utils import check_for_correct_spaces
from stable_baselines3.common.vec_env import VecEnv
from torch import nn
from torch.distributions import Distribution

from sb3_reinforce.envs.masks import choice_sizes
from sb3_reinforce.envs.spaces import concatenated, joined, parts
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.episodes.collector import Actor
from sb3_reinforce.policies.acting import TorchActor, as_tensors, numpy_actor, skips_critic
from sb3_reinforce.policies.statistics import Feed, Reader
from sb3_reinforce.support.resources import is_small

#: V at some steps of a batch, shape ``(steps,)``.
type ValueFunction = Callable[[np.ndarray], th.Tensor]

# The most numbers to keep from one pass over a batch for the next.
MOST_KEPT_NUMBERS = 2**24


class Scores(NamedTuple):
    """The policy at some steps. The tensors have shape ``(steps,)``."""

    log_probs: th.Tensor
    entropies: th.Tensor
    #: One for each independent part of an action.
    distributions: list[Distribution]


class Agent:
    """Serves any ``ActorCriticPolicy`` that looks at one step at a time. Other kinds of policy have a subclass."""

    def __init__(self, policy: ActorCriticPolicy) -> None:
        self.policy: Any = policy
        n_inputs = sum(get_flattened_obs_dim(part) for part in parts(policy.observation_space).values())
        #: The most steps to put through the network at once, so that its activations take a fixed amount of memory.
        self.chunk_size = int(np.clip(2**21 // n_inputs, 16, 2048))
        self.is_small = is_small(policy)
        self._any_parameter = next(policy.parameters())

    @property
    def device(self) -> th.device:
        return self._any_parameter.device

    def tensor(self, values: np.ndarray) -> th.Tensor:
        return th.as_tensor(values, dtype=self._any_parameter.dtype, device=self.device)

    # Acting

    def check_spaces(self, env: VecEnv) -> None:
        """Refuse an env that the policy cannot act in."""
        check_for_correct_spaces(env, self.policy.observation_space, self.policy.action_space)

    def actor(self, deterministic: bool = False, sde_sample_freq: int = -1, seed: int | None = None) -> Actor:
        """For one batch: the weights must not change while it plays. With a seed, its noise is its own."""
        generator = None if seed is None else th.Generator().manual_seed(seed)
        fast = numpy_actor(self.policy, deterministic, 64, generator)
        return fast or TorchActor(self.policy, deterministic, sde_sample_freq, generator)

    # Scoring

    def split(self, steps: np.ndarray) -> Iterator[np.ndarray]:
        return (steps[start : start + self.chunk_size] for start in range(0, len(steps), self.chunk_size))

    def chunks(self, batch: Batch, steps: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """``steps`` (by default all of them), in pieces that ``score`` takes."""
        return self.split(np.arange(len(batch)) if steps is None else steps)

    def sample_of(self, batch: Batch, n_steps: int) -> np.ndarray:
        """About this many random steps, which ``chunks`` takes."""
        return th.randperm(len(batch))[:n_steps].numpy()

    def can_keep_distributions(self, n_steps: int) -> bool:
        """Not for images either: small tensors between large freed ones stop memory from being reused."""
        n_outputs = sum(choice_sizes(self.policy.action_space)) or get_action_dim(self.policy.action_space)
        return self.is_small and n_steps * n_outputs < MOST_KEPT_NUMBERS

    def score(self, batch: Batch, chunk: np.ndarray) -> Scores:
        actions = th.as_tensor(batch.actions[chunk], device=self.device)
        if not isinstance(self.policy.action_space, spaces.Discrete):
            actions = actions.reshape(len(chunk), -1)
        return self._scores(self._inputs(batch, chunk), actions)

    def distributions(self, batch: Batch, chunk: np.ndarray) -> list[Distribution]:
        """Those of ``score``, without its other work."""
        if self._skips_critic():
            return self._parts_of(self._distribution(self._inputs(batch, chunk)))
        return self.score(batch, chunk).distributions

    def _inputs(self, batch: Batch, chunk: np.ndarray) -> Any:
        return as_tensors(batch.observations_at(chunk), self.device)

    def _scores(self, inputs: Any, actions: th.Tensor) -> Scores:
        policy = self.policy
        kept = vars(policy.action_dist)
        if self._skips_critic():
            distribution = self._distribution(inputs)
            log_probs, entropies = distribution.log_prob(actions), distribution.entropy()
        else:
            kept.pop("distribution", None)
            _, log_probs, entropies = policy.evaluate_actions(inputs, actions)
            distribution = policy.action_dist if "distribution" in kept else policy.get_distribution(inputs)
        log_probs = log_probs.reshape(len(actions))
        entropies = -log_probs if entropies is None else entropies.reshape(len(actions))
        return Scores(log_probs, entropies, self._parts_of(distribution))

    def _parts_of(self, distribution: Any) -> list[Distribution]:
        own = distribution.distribution
        # SB3 keeps the last distribution on the policy, with its graph, which would make ``deepcopy`` fail.
        vars(self.policy.action_dist).pop("distribution", None)
        return own if isinstance(own, list) else [own]

    def _skips_critic(self) -> bool:
        return skips_critic(self.policy)

    def _distribution(self, inputs: Any) -> Any:
        return self.policy.get_distribution(inputs)

    # Values

    def value_function(self, batch: Batch) -> ValueFunction:
        if not self._keeps_critic_inputs(batch):
            return lambda steps: self.policy.predict_values(self._inputs(batch, steps)).flatten()
        kept = None
        with th.no_grad():
            for chunk in self.chunks(batch):
                features = self._critic_inputs(self._inputs(batch, chunk))
                kept = features.new_empty(len(batch), features.shape[1]) if kept is None else kept
                kept[chunk] = features
        assert kept is not None
        return lambda steps: self._value_of(kept[steps])

    def _keeps_critic_inputs(self, batch: Batch) -> bool:
        """Whether fitting the critic leaves its inputs as they are, and they are small enough to keep."""
        policy = self.policy
        return (
            self._skips_critic() and policy.share_features_extractor and len(batch) * policy.features_dim < MOST_KEPT_NUMBERS
        )

    def _critic_inputs(self, inputs: Any) -> th.Tensor:
        return self.policy.extract_features(inputs)

    def _value_of(self, critic_inputs: th.Tensor) -> th.Tensor:
        return self.policy.value_net(self.policy.mlp_extractor.forward_critic(critic_inputs)).flatten()

    @th.no_grad()
    def final_values(self, batch: Batch, episodes: list[int]) -> np.ndarray:
        """V after the last step of these episodes."""
        values = []
        for chunk in self.split(np.array(episodes)):
            observations = concatenated([batch.final_observations[episode] for episode in chunk.tolist()])
            values.append(self.policy.predict_values(as_tensors(observations, self.device)).flatten().cpu().numpy())
        return np.concatenate(values)

    def critic_parameters(self) -> set[nn.Parameter]:
        """The parameters that V depends on and the actions do not, in any architecture: autograd is asked."""
        policy, device = self.policy, self.device
        parameters = [parameter for parameter in policy.parameters() if parameter.requires_grad]
        subspaces = parts(policy.observation_space)
        observation = joined({key: th.zeros(1, *part.shape, device=device) for key, part in subspaces.items()})
        is_index = isinstance(policy.action_space, spaces.Discrete)
        action = th.zeros((1,) if is_index else (1, get_action_dim(policy.action_space)), device=device)

        def used_by(output: th.Tensor) -> set[nn.Parameter]:
            gradients = th.autograd.grad(output.sum(), parameters, allow_unused=True)
            return {parameter for parameter, gradient in zip(parameters, gradients, strict=True) if gradient is not None}

        return used_by(policy.predict_values(observation)) - used_by(self._scores(observation, action).log_probs)

    # Observation statistics

    def feeds(self, batch: Batch) -> dict[str, Feed]:
        """Each standardised Box, by a name of its own."""
        standardizer = getattr(self.policy, "standardizer", None)
        feeds = {str(key): self._feed(batch, key) for key in standardizer.by_key} if standardizer else {}
        return {name: feed for name, feed in feeds.items() if feed is not None}

    def _feed(self, batch: Batch, key: Any) -> Feed | None:
        rows, readers = parts(batch.recorded_observations)[key], self._readers(key)
        if readers is None and rows.ndim > 3:  # a user's own network may convolve a grid, whose cells must stay alike
            return None
        return Feed(self.policy.standardizer.by_key[key], rows.reshape(len(rows), -1), readers)

    def _readers(self, key: Any) -> list[Reader] | None:
        columns = self._columns(key) if skips_critic(self.policy) else None
        if columns is None:
            return None
        return [Reader(weight[:, columns], bias) for weight, bias in self._first_layers()]

    def _columns(self, key: Any) -> slice | None:
        """Where this part lies among the features, if the extractor only flattens it."""
        extractor = self.policy.features_extractor
        if type(extractor) is FlattenExtractor:
            return slice(0, extractor.features_dim)
        if type(extractor) is not CombinedExtractor or type(extractor.extractors[key]) is not nn.Flatten:
            return None
        start = 0
        for name, part in extractor.extractors.items():
            size = getattr(part, "features_dim", None) or get_flattened_obs_dim(self.policy.observation_space[name])
            if name == key:
                break
            start += size
        return slice(start, start + size)

    def _first_layers(self) -> list[Reader]:
        """The linear layers that read the features."""
        policy, hidden = self.policy, self.policy.mlp_extractor
        layers = [[*hidden.policy_net, policy.action_net][0], [*hidden.value_net, policy.value_net][0]]
        return [Reader(layer.weight.data, layer.bias.data) for layer in layers]
