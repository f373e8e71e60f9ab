"""A policy that picks one item of a set. It treats all items alike, so their order and their number are free."""

from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.torch_layers import CombinedExtractor, create_mlp
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from sb3_reinforce.envs.masks import MASK, mask_checker
from sb3_reinforce.policies import numpy_layers
from sb3_reinforce.policies.acting import Network
from sb3_reinforce.policies.feed_forward import MlpPolicy
from sb3_reinforce.policies.masking import NEVER
from sb3_reinforce.policies.prediction import predict_by_actor
from sb3_reinforce.policies.set_network import SetNetwork, numpy_set_network
from sb3_reinforce.support.torch_private import unchecked_distributions

# No logit falls further behind the best, so that no item's chance sinks beyond recovery.
LOGIT_BOUND = 20.0
ITEMS, ITEM_MASK = "items", "item_mask"
#: The parts of an observation that have an entry for each item.
PER_ITEM = (ITEMS, ITEM_MASK, MASK)


class SetPolicy(MlpPolicy):
    """For a Dict with ``"items"``, a Box of shape (n, features), and the action ``Discrete(n)``.

    The optional ``"item_mask"`` says which rows exist, and ``"action_mask"`` which may be picked. Other keys are context.

    :param width: the size of each item's hidden vector
    :param n_blocks: how many times the items see a summary of each other
    :param net_arch: the hidden layers of the critic
    """

    is_stock: ClassVar[bool] = True

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        width: int = 32,
        n_blocks: int = 3,
        **kwargs: Any,
    ) -> None:
        check_set_spaces(observation_space, action_space)
        self.width, self.n_blocks = width, n_blocks
        kwargs.setdefault("features_extractor_class", CombinedExtractor)
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    def _extractor_space(self, observation_space: Any) -> spaces.Space:
        return spaces.Dict({key: part for key, part in observation_space.items() if key not in PER_ITEM})

    def _standardized_shapes(self) -> dict[Any, tuple[int, ...]]:
        return {ITEMS: self.observation_space[ITEMS].shape[1:]} | super()._standardized_shapes()  # type: ignore[index]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"width": self.width, "n_blocks": self.n_blocks}

    def _build(self, lr_schedule: Schedule) -> None:
        n_features = self.observation_space[ITEMS].shape[1]  # type: ignore[index]
        self.network = SetNetwork(n_features, self.features_dim, self.width, self.n_blocks)
        hidden = self.net_arch["vf"] if isinstance(self.net_arch, dict) else self.net_arch
        self.value_net = nn.Sequential(*create_mlp(self.network.summary_size, 1, hidden, self.activation_fn))  # type: ignore[assignment]
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    def logits_and_summary(self, obs: Any) -> tuple[th.Tensor, th.Tensor]:
        """A logit for each item, and what the critic reads of the whole set."""
        items = obs[ITEMS].float() if self.standardizer is None else self.standardizer.by_key[ITEMS](obs[ITEMS])
        context = self.actor_features(obs) if self.features_dim else items[:, 0, :0]
        exists = obs[ITEM_MASK] != 0 if ITEM_MASK in obs else th.ones_like(items[..., 0], dtype=th.bool)
        logits, summary = self.network(items, exists, context)
        allowed = exists & (obs[MASK] != 0) if self.is_masked else exists
        return _bounded(logits, allowed, th), summary.detach()

    def get_distribution(self, obs: Any) -> Distribution:
        with unchecked_distributions():
            return self.action_dist.proba_distribution(self.logits_and_summary(obs)[0])

    def predict_values(self, obs: Any) -> th.Tensor:
        return self.value_net(self.logits_and_summary(obs)[1])

    def _both_heads(self, obs: Any) -> tuple[Distribution, th.Tensor]:
        logits, summary = self.logits_and_summary(obs)
        return self.action_dist.proba_distribution(logits), self.value_net(summary)

    def allowed(self, observations: Any) -> np.ndarray:
        """Which items may be picked, for a batch of observations. It refuses a set with none."""
        allowed = np.ones(observations[ITEMS].shape[:2], bool)
        checked = mask_checker(allowed.shape[1:])
        for key in (ITEM_MASK, MASK) if self.is_masked else (ITEM_MASK,):
            if key in observations:
                allowed = checked(observations[key] * allowed)
        return allowed

    def numpy_network(self) -> Network:
        network = numpy_set_network(self.network)
        read_context = numpy_layers.features(self) if self.features_dim else None
        standardize = None if self.standardizer is None else numpy_layers.standardized(self.standardizer.by_key[ITEMS])

        def logits(observations: Any, _memory: Any) -> np.ndarray:
            allowed, items = self.allowed(observations), observations[ITEMS]
            exists = observations[ITEM_MASK] != 0 if ITEM_MASK in observations else np.ones_like(allowed)
            items = standardize(items) if standardize else items.astype(np.float32)
            context = read_context(observations) if read_context else items[:, 0, :0]
            return _bounded(network(items, exists, context), allowed, np)

        return logits

    def shapes_for(self, observation: Any) -> dict[Any, tuple[int, ...]]:
        shapes = super().shapes_for(observation)
        if isinstance(observation, dict) and np.ndim(observation.get(ITEMS, ())) >= 2:
            n_items = np.shape(observation[ITEMS])[-2]
            shapes |= {key: (n_items, *shapes[key][1:]) for key in PER_ITEM if key in shapes}
        return shapes

    def predict(self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False) -> Any:
        return predict_by_actor(self, observation, state, episode_start, deterministic)


def _bounded(logits: Any, allowed: Any, library: Any) -> Any:
    """Measured from the best allowed item, since a level that all items share would drift into the bound unseen."""
    best = library.amax(library.where(allowed, logits, NEVER), 1)[:, None]
    return library.where(allowed, LOGIT_BOUND * library.tanh((logits - best) / LOGIT_BOUND), NEVER)


def check_set_spaces(observation_space: Any, action_space: spaces.Space) -> None:
    items = observation_space.get(ITEMS) if isinstance(observation_space, spaces.Dict) else None
    if not isinstance(items, spaces.Box) or len(items.shape) != 2:
        raise ValueError(f"SetPolicy needs a Dict with {ITEMS!r}, a Box of shape (n, features), not {observation_space}")
    n_items = items.shape[0]
    if not isinstance(action_space, spaces.Discrete) or action_space.n != n_items:
        raise ValueError(f"SetPolicy picks one of the {n_items} items, so it needs Discrete({n_items}), not {action_space}")
    for key in (ITEM_MASK, MASK):
        if key in observation_space.spaces and observation_space[key].shape != (n_items,):
            raise ValueError(f"{key!r} must have an entry for each of the {n_items} items, not be {observation_space[key]}")
