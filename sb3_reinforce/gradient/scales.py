"""Running figures of earlier batches, which shrug off a freak value and follow a lasting change."""

import math
from dataclasses import dataclass, field
from statistics import median_low

import numpy as np

# How many batches a size is remembered for, and what each new batch leaves of the weight of earlier ones.
MEMORY, FADING = 400, 0.99
# A size is believed once this many batches have reached it. So a rare loss that keeps coming counts in full.
TIMES_TO_BE_REAL = 3
# A freak is this many times the largest size that is believed.
FREAK = 10.0
# Rewards that stay this many times larger or smaller belong to another task.
LASTING_CHANGE = 30.0


@dataclass
class Scale:
    """The usual size of something that is measured once a batch."""

    sizes: list[float] = field(default_factory=list)

    def add(self, size: float) -> None:
        if size > 0:  # a batch without rewards says nothing about their size
            self.sizes = [*self.sizes[1 - MEMORY :], size]

    def largest(self) -> float:
        """The largest size that is believed, or infinity before the first."""
        return min(sorted(self.sizes)[-TIMES_TO_BE_REAL:], default=math.inf)

    def usual(self) -> float:
        """The root mean square, with recent batches weighing most and none above ``largest``; 0 before the first."""
        if not self.sizes:
            return 0.0
        weights = FADING ** np.arange(len(self.sizes))[::-1]
        return math.sqrt(weights.dot(np.minimum(self.sizes, self.largest()) ** 2) / weights.sum())


@dataclass
class RewardLevel:
    """Tells when the rewards have moved to another order of magnitude, so that every scale must be measured anew."""

    level: float = 0.0
    recent: list[float] = field(default_factory=list)

    def has_changed(self, rewards: np.ndarray) -> bool:
        size = float(np.abs(rewards).mean())
        if size == 0:
            return False
        self.recent = [*self.recent[-4:], size]
        before, now = self.level, median_low(self.recent)
        if before / LASTING_CHANGE < now < before * LASTING_CHANGE:
            return False
        self.level = now
        return before > 0
