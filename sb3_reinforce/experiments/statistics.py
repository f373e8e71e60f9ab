"""What a set of runs says about an algorithm, and how sure one can be."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from sb3_reinforce.experiments.runs import Run

FEWEST_SEEDS = 3


def interquartile_mean(scores: np.ndarray | list[float], axis: int = 0) -> np.ndarray:
    """The mean of the middle half of the scores."""
    return stats.trim_mean(scores, 0.25, axis=axis)


def interval(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The 95% percentile bootstrap interval of the interquartile mean over seeds (axis 0), or None for too few."""
    if len(scores) < FEWEST_SEEDS:
        return None
    result = stats.bootstrap((scores,), interquartile_mean, n_resamples=2000, batch=200, method="percentile", rng=0)
    return result.confidence_interval


def probability_of_beating(scores: np.ndarray, others: np.ndarray) -> float:
    """The chance that a random run scores above a random one of the others. A tie counts as half."""
    return float(stats.mannwhitneyu(scores, others).statistic / (len(scores) * len(others)))


def first_reach(run: Run, target: float) -> tuple[float, float]:
    """Steps and seconds until the first evaluation at or above ``target``; infinite if there was none."""
    points = zip(run.timesteps, run.seconds, run.returns, strict=True)
    return next(((steps, seconds) for steps, seconds, score in points if score >= target), (math.inf, math.inf))


@dataclass(frozen=True)
class Summary:
    """One algorithm's line in the table."""

    n_seeds: int
    final_return: float
    interval: tuple[float, float] | None
    #: None for the reference itself, and if the reference has no runs.
    beats_reference: float | None
    n_reached: int
    #: Medians over all runs, where one that never reached the target counts as infinite.
    steps_to_target: float
    seconds_to_target: float


def summarize(runs: list[Run], reference_runs: list[Run], target: float | None) -> Summary:
    finals, reference_finals = (np.array([run.returns[-1] for run in each]) for each in (runs, reference_runs))
    reaches = np.array([first_reach(run, math.inf if target is None else target) for run in runs])
    steps, seconds = np.median(reaches, axis=0).tolist()
    bounds = interval(finals)
    return Summary(
        n_seeds=len(runs),
        final_return=float(interquartile_mean(finals)),
        interval=bounds and (float(bounds[0]), float(bounds[1])),
        beats_reference=probability_of_beating(finals, reference_finals) if reference_runs else None,
        n_reached=int(np.isfinite(reaches[:, 0]).sum()),
        steps_to_target=steps,
        seconds_to_target=seconds,
    )
