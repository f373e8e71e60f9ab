"""The defaults that adapt: batch size, damping, step size and exploration.

The gradient's signal fades as a policy improves, and its noise does not. So the batch grows with the root of the steps
taken, the natural step gets longer and less damped as the batch grows, and the steps come to rest at the end of a run.
Meanwhile an entropy bonus keeps the policy from settling early. All of it follows from earlier batches, so none of it
turns the gradient.
"""

import math
from dataclasses import dataclass

from gymnasium import spaces

from sb3_reinforce.episodes.batch import Batch, End

# The damping times the steps in a batch: it acts as that many steps' worth of doubt.
DAMPING_STEPS = 100
STEPS_FOR_FULL_KL = 2000
# The share of a run, at its end, over which steps and entropy bonus shrink to nearly nothing.
WIND_DOWN, LEAST_SHARE = 0.3, 0.05
# For discrete actions: the bonus at the start of a run, and after how many fruitless batches it rises to the largest.
DISCRETE_ENT_COEF, PATIENCE = 0.02, 4
# In groups: a bonus that stays, shared among an episode's steps, and the most for one step. At three times this, the
# advantages grow with the randomness that it causes, and the policy does not settle.
GROUP_ENT_COEF, MOST_GROUP_ENT_COEF = 1.5, 0.2
# For continuous actions: how far the log of the std may fall in an update with no bonus, and the largest bonus.
FREE_FALL, MOST_ENT_COEF = 0.01, 0.3


def wind_down(share_of_run_left: float) -> float:
    """1 for most of a run, and then falling."""
    return min(1.0, max(LEAST_SHARE, share_of_run_left / WIND_DOWN))


@dataclass
class Pace:
    #: Over all calls of ``learn``, so that a run in pieces goes on as one would.
    steps_learned_from: int = 0
    last_batch_steps: int = 0
    last_batch_episodes: int = 0
    #: The entropy for each number of a continuous action: the last, and the least that needs no bonus.
    entropy: float | None = None
    entropy_floor: float | None = None
    #: The batches in a row whose episodes all ran out of time with the same return, of 0 or less.
    n_fruitless: int = 0

    def batch_steps(self, first: int, growth: float) -> float:
        return max(first, growth * math.sqrt(self.steps_learned_from))

    def damping(self, n_steps: int) -> float:
        """:param n_steps: this batch's, which only the first batch uses"""
        return DAMPING_STEPS / (self.last_batch_steps or n_steps)

    def step_share(self, n_steps: int) -> float:
        """The share of the full KL that a batch of this size can back."""
        return min(1.0, math.sqrt((self.last_batch_steps or n_steps) / STEPS_FOR_FULL_KL))

    def ent_coef(self, action_space: spaces.Space, share_of_run_left: float, in_groups: bool) -> float:
        if isinstance(action_space, spaces.Box):
            return self._shortfall_of_entropy() * wind_down(share_of_run_left)
        bonus = MOST_ENT_COEF if self.n_fruitless >= PATIENCE else DISCRETE_ENT_COEF * share_of_run_left
        return max(bonus * wind_down(share_of_run_left), self._lasting_bonus() if in_groups else 0.0)

    def _shortfall_of_entropy(self) -> float:
        """A Gaussian's entropy has no top, so a constant bonus could widen it for ever. It gets one only below the floor."""
        if self.entropy is None or self.entropy_floor is None:
            return 0.0
        return min(MOST_ENT_COEF, max(0.0, self.entropy_floor - self.entropy))

    def _lasting_bonus(self) -> float:
        """A group teaches nothing unless its tries differ, and ``best_of`` finds nothing either."""
        if not self.last_batch_episodes:
            return 0.0
        episode_length = self.last_batch_steps / self.last_batch_episodes
        return min(MOST_GROUP_ENT_COEF, GROUP_ENT_COEF / episode_length)

    def note_update(self, batch: Batch, entropy: float, action_space: spaces.Space) -> None:
        self.steps_learned_from += len(batch)
        self.last_batch_steps, self.last_batch_episodes = len(batch), len(batch.lengths)
        totals = batch.total_rewards()
        is_fruitless = End.TERMINATED not in batch.ends and totals.min() == totals.max() <= 0
        self.n_fruitless = self.n_fruitless + 1 if is_fruitless else 0
        self.entropy = entropy / math.prod(action_space.shape or ())
        self.entropy_floor = self.entropy if self.entropy_floor is None else self.entropy_floor - FREE_FALL
