"""The baselines b that are subtracted from the returns."""

from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.returns import leave_one_out, leave_one_out_in_groups


class Baseline:
    """b = 0. Subclass it, and pass an instance as ``baseline``. It is saved with the model, with all that it has learned."""

    #: Whether it reads ``batch.groups``. ``group_size`` is refused with one that does not.
    uses_groups: ClassVar[bool] = False
    #: Whether it reads ``batch.greedy``, which is then played.
    uses_greedy_episodes: ClassVar[bool] = False

    def values(self, batch: Batch) -> np.ndarray:
        """b for each step. To leave the gradient unbiased, it must not depend on that step's action or on what followed."""
        return np.zeros(len(batch))

    def update(self, batch: Batch) -> dict[str, float] | None:
        """Learn from a batch that the policy has finished with. It may return figures to log."""
        return None


class BuiltInBaseline(Baseline):
    """One that has a short name. It is saved as plain data, so that a model's file outlives our classes."""

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def forget(self) -> None:
        """The rewards have changed so much that what was learned would mislead."""


class MeanBaseline(BuiltInBaseline):
    """b = the mean G of the last five batches, without the highest and the lowest, which may be freaks."""

    def __init__(self) -> None:
        self.means: list[float] = []

    def values(self, batch: Batch) -> np.ndarray:
        means = sorted(self.means)[1:-1] or self.means or [0.0]
        return np.full(len(batch), fmean(means))

    def update(self, batch: Batch) -> None:
        self.means = [*self.means[-4:], float(batch.returns.mean())]


class LeaveOneOutBaseline(BuiltInBaseline):
    """b = the mean G at the same step of the other episodes: those of its group, or without groups those of the batch."""

    uses_groups = True

    def values(self, batch: Batch) -> np.ndarray:
        if batch.returns_are_totals:
            return batch.for_each_step(self._means(batch, batch.returns[batch.first_steps], np.ones_like(batch.lengths)))
        return self._means(batch, batch.returns, batch.lengths)

    def _means(self, batch: Batch, returns: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        has_groups = np.bincount(batch.groups).max() > 1
        if has_groups:
            return leave_one_out_in_groups(returns, lengths, batch.groups)
        return leave_one_out(returns, lengths, batch.is_certain)


class GreedyBaseline(BuiltInBaseline):
    """b = G at the same step of the greedy policy's episode from the same reset: the self-critical baseline."""

    uses_groups = uses_greedy_episodes = True

    def values(self, batch: Batch) -> np.ndarray:
        greedy = batch.greedy
        assert greedy is not None
        groups = batch.for_each_step(batch.groups)
        times = 0 if batch.returns_are_totals else batch.times
        has_ended = times >= greedy.lengths[groups]
        return np.where(has_ended, 0.0, greedy.returns.take(greedy.first_steps[groups] + times, mode="clip"))
