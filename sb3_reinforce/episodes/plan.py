"""What the next batch is to hold. It is settled before the batch is played, from the settings and earlier batches."""

import math
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_action_dim

from sb3_reinforce.envs.spaces import parts, stored_type

# An episode may be endless. Unless a time limit or an earlier episode says otherwise, it is paused after this many steps,
FIRST_PAUSE = 10_000
# and from then on after this many.
LATER_PAUSE = 1000
# Returns, weights and indices: the least that an update needs.
BOOKKEEPING_BYTES_PER_STEP = 100


@dataclass(frozen=True)
class Plan:
    #: New episodes start until this many have started ...
    n_episodes: int
    #: ... and each env has taken this many steps.
    n_steps: int = 0
    #: An episode ends for good after this many steps.
    cut_after: float = math.inf
    #: When an episode has taken this many steps, the batch ends, and its running episodes go on in the next.
    pause_after: float = math.inf
    #: The same, when the batch holds this many steps: more would not fit in memory.
    capacity: float = math.inf
    #: Episodes from each reset.
    group_size: int = 1
    #: Whether the greedy policy also plays from each reset.
    with_greedy: bool = False

    @property
    def replays_resets(self) -> bool:
        return self.group_size > 1 or self.with_greedy

    def n_certain(self, n_envs: int) -> int:
        """How many episodes are sure to be in the batch, whatever their lengths."""
        return max(self.n_episodes, self.group_size, n_envs if self.n_steps else 0)


def bytes_per_step(observation_space: spaces.Space, action_space: spaces.Space) -> int:
    total = 8 * get_action_dim(action_space) + BOOKKEEPING_BYTES_PER_STEP
    for part in parts(observation_space).values():
        total += math.prod(part.shape) * np.dtype(stored_type(part)).itemsize
    return total
