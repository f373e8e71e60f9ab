"""How the algorithm uses a ``SetPolicy``."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.envs.spaces import parts
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.policies.agent import Agent
from sb3_reinforce.policies.sets import ITEM_MASK, ITEMS, PER_ITEM, SetPolicy, check_set_spaces
from sb3_reinforce.policies.statistics import Feed, Reader

# The numbers in one layer's activations, for a chunk. This many stay in the processor's cache.
CHUNK_NUMBERS = 2**18


class SetAgent(Agent):
    def __init__(self, policy: SetPolicy) -> None:
        super().__init__(policy)
        self.chunk_size = max(16, CHUNK_NUMBERS // (policy.width * parts(policy.observation_space)[ITEMS].shape[0]))

    def check_spaces(self, env: VecEnv) -> None:
        """Any number of items will do."""
        check_set_spaces(env.observation_space, env.action_space)
        own, other = _without_size(self.policy.observation_space), _without_size(env.observation_space)
        if own != other or env.action_space.start != self.policy.action_space.start:  # type: ignore[attr-defined]
            raise ValueError(f"Only the number of items may differ, but the env has {other} and the policy {own}")

    def chunks(self, batch: Batch, steps: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Sets of like size go together, so that the rows that do not exist cost nothing."""
        steps = np.arange(len(batch)) if steps is None else steps
        masks = parts(batch.recorded_observations).get(ITEM_MASK)
        if masks is not None:
            steps = steps[np.argsort(np.count_nonzero(masks[batch.rows[steps]], axis=1), kind="stable")]
        return self.split(steps)

    def _keeps_critic_inputs(self, batch: Batch) -> bool:
        return self._skips_critic()

    def _critic_inputs(self, inputs: Any) -> th.Tensor:
        return self.policy.logits_and_summary(inputs)[1]

    def _value_of(self, critic_inputs: th.Tensor) -> th.Tensor:
        return self.policy.value_net(critic_inputs).flatten()

    def _feed(self, batch: Batch, key: Any) -> Feed | None:
        if key != ITEMS:
            return super()._feed(batch, key)
        observations, network = parts(batch.recorded_observations), self.policy.network
        items = observations[ITEMS]
        rows = items[observations[ITEM_MASK] != 0] if ITEM_MASK in observations else items.reshape(-1, items.shape[-1])
        readers = [Reader(network.embed.weight.data, network.context.bias.data)] if self._skips_critic() else None
        return Feed(self.policy.standardizer.by_key[ITEMS], rows, readers)

    def _first_layers(self) -> list[Reader]:
        context = self.policy.network.context
        return [Reader(context.weight.data, context.bias.data)]


def _without_size(space: spaces.Space) -> dict[str, tuple[int, ...] | None]:
    """The shapes, without the number of items. Bounds may well grow with it."""
    shapes = {}
    for key, part in parts(space).items():
        shapes[key] = part.shape[1:] if key in PER_ITEM else (*part.shape, spaces.flatdim(part))
    return shapes
