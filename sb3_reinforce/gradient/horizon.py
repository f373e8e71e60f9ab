"""Lets the critic know the time, where a time limit is the end of the task."""

from dataclasses import dataclass

import numpy as np

from sb3_reinforce.episodes.batch import Batch


@dataclass
class Horizon:
    """The time limit, as earlier batches showed it, and the share of a state's value that is left at each step."""

    #: 0 until an episode has reached it.
    n_steps: int = 0
    #: The share of the reward that is paid at the limit, as a final score is, and not evenly on the way.
    final_share: float = 0.0

    def shares_left(self, times: np.ndarray, gamma: float) -> np.ndarray:
        """1 at the start. For rewards that are paid evenly it falls as 1 - gamma^(steps left)."""
        if not self.n_steps:
            return np.ones(len(times))
        steps_left = np.maximum(self.n_steps - times, 1)
        evenly = steps_left / self.n_steps if gamma == 1 else (1 - gamma**steps_left) / (1 - gamma**self.n_steps)
        finally_ = gamma ** (steps_left - 1.0)
        return (1 - self.final_share) * evenly + self.final_share * finally_

    def update(self, batch: Batch, ran_out: np.ndarray) -> None:
        """:param ran_out: for each episode, whether a limit ended it with no value added"""
        ages = batch.earlier_steps + batch.lengths
        if not ran_out.any():
            if ages.max() > self.n_steps:  # the limit is gone
                self.n_steps = 0
            return
        # Some envs truncate at other times too, so a lower limit is believed only if several episodes share it.
        is_shared = np.count_nonzero(ran_out & (ages == ages.max())) > 1
        self.n_steps = int(ages.max() if is_shared else max(ages.max(), self.n_steps))
        sizes, lengths = np.abs(batch.rewards), batch.lengths[ran_out]
        totals = np.add.reduceat(sizes, batch.first_steps)[ran_out]
        last = sizes[batch.first_steps + batch.lengths - 1][ran_out]
        usual = (totals - last) / np.maximum(lengths - 1, 1)
        if totals.any():
            self.final_share = max(0.0, float((last - usual).sum() / totals.sum()))
