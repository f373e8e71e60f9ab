"""One summary over several envs, after Agarwal et al., "Deep RL at the Edge of the Statistical Precipice" (2021)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.experiments.statistics import FEWEST_SEEDS, interquartile_mean

Interval = tuple[float, float] | None


@dataclass(frozen=True)
class Overall:
    """One algorithm's line in the summary over all envs."""

    #: Normalised final returns, with a row for each seed and a column for each env.
    scores: np.ndarray
    iqm: float
    interval: Interval
    #: The probability of improvement on the reference. None for the reference itself, and if it has no scores.
    improvement: float | None
    improvement_interval: Interval

    def profile(self, thresholds: np.ndarray) -> np.ndarray:
        """The share of the runs that score above each threshold."""
        return (self.scores.reshape(-1, 1) > thresholds).mean(axis=0)


def score_range(runs_by_label: dict[str, list[Run]]) -> tuple[float, float]:
    """The final returns that count as 0 and as 1 on an env: the worst and the best of any run."""
    finals = [run.returns[-1] for runs in runs_by_label.values() for run in runs]
    return min(finals), max(finals)


def normalised_scores(runs_by_env: dict[str, dict[str, list[Run]]], label: str) -> np.ndarray:
    """The label's (seeds, envs) scores. Only seeds that finished on every env count, so that all envs weigh the same."""
    finals = [{run.seed: run.returns[-1] for run in runs.get(label, [])} for runs in runs_by_env.values()]
    seeds = sorted(set.intersection(*map(set, finals)))
    scores = np.full((len(seeds), len(finals)), 0.5)  # stays on an env where all runs tie
    if seeds:
        for column, runs in enumerate(runs_by_env.values()):
            worst, best = score_range(runs)
            if best > worst:
                scores[:, column] = [(finals[column][seed] - worst) / (best - worst) for seed in seeds]
    return scores


def aggregate(runs_by_env: dict[str, dict[str, list[Run]]], labels: list[str], reference: str) -> dict[str, Overall]:
    """A label with no seed that finished on every env is left out."""
    rivals = normalised_scores(runs_by_env, reference)
    overall = {}
    for label in labels:
        scores = normalised_scores(runs_by_env, label)
        if len(scores) == 0:
            continue
        iqm, interval = _estimate(_pooled_iqm, list(scores.T))
        if label == reference or len(rivals) == 0:
            overall[label] = Overall(scores, iqm, interval, None, None)
        else:
            overall[label] = Overall(scores, iqm, interval, *_estimate(_improvement, [*scores.T, *rivals.T]))
    return overall


def _pooled_iqm(*by_env: np.ndarray, axis: int = -1) -> np.ndarray:
    return interquartile_mean(np.concatenate(by_env, axis=axis), axis=axis)


def _improvement(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean over envs of P(a run beats a rival's run), with ties as half. The rival's envs are the second half."""
    n_envs = len(samples) // 2
    chances = []
    for own, rival in zip(samples[:n_envs], samples[n_envs:], strict=True):
        leads = own[..., :, None] - rival[..., None, :]
        signs = np.sign(leads)
        chances.append((signs.mean(axis=(-2, -1)) + 1) / 2)
    return np.mean(chances, axis=0)


def _estimate(statistic: Callable[..., np.ndarray], samples: list[np.ndarray]) -> tuple[float, Interval]:
    """The statistic and its 95% interval. SciPy resamples each sample by itself, which is the stratified bootstrap."""
    value = float(statistic(*samples))
    if min(map(len, samples)) < FEWEST_SEEDS:
        return value, None
    low, high = stats.bootstrap(
        samples, statistic, n_resamples=2000, batch=200, method="percentile", rng=0
    ).confidence_interval
    return value, (float(low), float(high))
