"""The baselines b that are subtracted from the returns. None of them sees the actions that it is a baseline for."""

from typing import Any

import numpy as np

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.returns import first_steps, leave_one_out, running_mean


class Baseline:
    """b = 0, and the interface of the others."""

    def values(self, batch: Batch, returns: np.ndarray, is_total: bool) -> np.ndarray:
        """b at each step of ``batch``. ``is_total`` says whether ``returns`` are totals or rewards-to-go."""
        return np.zeros(len(batch))

    def final_values(self, batch: Batch) -> np.ndarray:
        """What each episode would have earned after its last step, had no time limit stopped it."""
        return np.zeros(len(batch.lengths))

    def fit(self, batch: Batch, returns: np.ndarray, rewards_to_go: np.ndarray) -> dict[str, float]:
        """Learn from a batch after the policy has used it, and return figures to log."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any], strict: bool = True) -> None:
        """Take what is this baseline's own from ``state``, which another kind of baseline may have saved."""


class MeanBaseline(Baseline):
    """b = a running mean of G over earlier batches."""

    mean: float | None = None

    def values(self, batch: Batch, returns: np.ndarray, is_total: bool) -> np.ndarray:
        return np.full(len(batch), self.mean or 0.0)

    def fit(self, batch: Batch, returns: np.ndarray, rewards_to_go: np.ndarray) -> dict[str, float]:
        self.mean = running_mean(self.mean, returns.mean(), rate=0.3)
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"mean_return": self.mean}

    def load_state_dict(self, state: dict[str, Any], strict: bool = True) -> None:
        self.mean = state.get("mean_return")


class LeaveOneOutBaseline(Baseline):
    """b = the mean G at the same step of the batch's other episodes."""

    def values(self, batch: Batch, returns: np.ndarray, is_total: bool) -> np.ndarray:
        if not is_total:
            return leave_one_out(returns, batch.lengths, batch.n_certain)
        totals = returns[first_steps(batch.lengths)]
        return np.repeat(leave_one_out(totals, np.ones_like(batch.lengths), batch.n_certain), batch.lengths)
