"""How far to go along a natural direction. A size is a KL divergence plus the damping's share."""

import math
from dataclasses import dataclass

# What each new episode leaves of the size of earlier directions.
FADING = 0.95
# A far larger direction is remembered for longer: each batch leaves this much of it, and it counts for this share.
SLOW_FADING, SLOW_SHARE = 0.9, 0.1


@dataclass
class StepSizes:
    """The rate gives the target size to the largest direction of recent episodes.

    If each batch were sized by itself, an episode that scores 1 would count as much as one that scores 2, and a rare
    disaster no more than a common small gain.
    """

    recent: float = 0.0
    remembered: float = 0.0
    #: How many times the last direction's size exceeded its estimate, which leaves out how the layers interact.
    estimate_error: float = 1.0

    def rate(self, target: float, estimated_size: float, n_episodes: float) -> float:
        """What to multiply this batch's direction by."""
        self.recent *= FADING**n_episodes
        self.remembered *= SLOW_FADING
        return math.sqrt(target / max(estimated_size * self.estimate_error, self.recent, SLOW_SHARE * self.remembered))

    def note(self, size: float, estimated_size: float) -> None:
        """Both are of the direction itself, at rate 1."""
        self.recent, self.remembered = max(self.recent, size), max(self.remembered, size)
        self.estimate_error = max(1.0, size / estimated_size)
