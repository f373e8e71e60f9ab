"""Scales the gradient by figures of earlier batches. A batch that was scaled by its own would turn it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.episodes.plan import Plan
from sb3_reinforce.gradient.scales import FREAK, Scale


@dataclass
class Weigher:
    """Each method gives its figure from earlier batches, and then notes this batch's. Only the first uses its own."""

    advantages: Scale = field(default_factory=Scale)
    gradients: Scale = field(default_factory=Scale)
    #: The running mean of a batch's episodes for each step that was asked for.
    episodes_per_step: float = 0.0

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Weigher:
        advantages, gradients = Scale(**state["advantages"]), Scale(**state.get("gradients", {}))
        return cls(advantages, gradients, state.get("episodes_per_step", 0.0))

    def advantage_scale(self, advantages: np.ndarray) -> float:
        """The root mean square of the advantages."""
        own = math.sqrt(np.mean(advantages**2))
        earlier = self.advantages.usual() or own
        self.advantages.add(own)
        return earlier or 1.0

    def episode_count(self, batch: Batch, plan: Plan) -> float:
        """N. Where ``n_steps`` makes it depend on the episodes' lengths, the count that earlier batches lead us to expect."""
        if not plan.n_steps:
            return len(batch.lengths)
        own = len(batch.lengths) / plan.n_steps
        earlier = self.episodes_per_step or own
        self.episodes_per_step = earlier + 0.1 * (own - earlier)
        return max(earlier * plan.n_steps, plan.n_episodes)

    def guard(self, gradient_norm: float) -> float:
        """What to multiply a gradient by: 1, unless it is a freak, which would wreck the policy and stall the optimizer."""
        bound = FREAK * self.gradients.largest()
        self.gradients.add(gradient_norm)
        return bound / gradient_norm if gradient_norm > bound else 1.0
