"""The pictures of ``compare`` and ``tune``, as PNG bytes. They need no display."""

import io
import textwrap
from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread, imsave
from matplotlib.ticker import EngFormatter, MaxNLocator
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.trial import TrialState

from sb3_reinforce.experiments.aggregate import Overall
from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.experiments.statistics import interquartile_mean, interval

# Users' labels are text, not formulas.
STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}


def colours(labels: Iterable[str]) -> dict[str, str]:
    """A label has the same colour in every picture."""
    return {label: f"C{index}" for index, label in enumerate(dict.fromkeys(labels))}


@matplotlib.rc_context(STYLE)
def curves(
    env_id: str, runs_by_label: dict[str, list[Run]], target: float | None, colours: dict[str, str], narrow: bool
) -> bytes:
    """Return against steps and against seconds, side by side or stacked for a ``narrow`` screen."""
    figure = Figure(figsize=(5, 7.5) if narrow else (11, 4.5), layout="constrained")
    by_steps, by_seconds = figure.subplots(*((2, 1) if narrow else (1, 2)), sharey=True)
    for label, runs in runs_by_label.items():
        draw_curve(by_steps, np.median([run.timesteps for run in runs], axis=0), runs, colours[label])
        draw_curve(by_seconds, np.median([run.seconds for run in runs], axis=0), runs, colours[label])
    _add_legend(figure, by_steps, runs_by_label, narrow)
    by_steps.set(xlabel="Steps (median over seeds)", ylabel="Return")
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_seconds.set(xlabel="Seconds of training (median over seeds)", ylabel="Return" if narrow else "")
    for axes in (by_steps, by_seconds):
        axes.set_xlim(left=0)
        if target is not None:
            axes.axhline(target, color="grey", linestyle=":")
    figure.suptitle(env_id)
    return png(figure)


@matplotlib.rc_context(STYLE)
def profile(overall: dict[str, Overall], colours: dict[str, str], narrow: bool) -> bytes:
    """The performance profile. A curve that lies above another is the better at every level."""
    figure = Figure(figsize=(5, 4.5) if narrow else (11, 4.5), layout="constrained")
    axes = figure.subplots()
    for label, each in overall.items():
        thresholds = np.unique([0, *each.scores.flat, 1])
        axes.step(thresholds, each.profile(thresholds), where="post", color=colours[label])
    _add_legend(figure, axes, overall, narrow)
    axes.set(title="Performance profile", xlabel="Normalised score", ylabel="Share of runs above it", ylim=(-0.02, 1.02))
    return png(figure)


def _add_legend(figure: Figure, axes: Axes, labels: Iterable[str], narrow: bool) -> None:
    line_width = 45 if narrow else 110  # in characters
    wrapped = [textwrap.fill(label, line_width) for label in labels]
    n_columns = max(1, line_width // (max(map(len, wrapped)) + 8))
    figure.legend(axes.lines, wrapped, loc="outside lower center", ncols=n_columns, frameon=False)


def draw_curve(axes: Axes, positions: list[int] | np.ndarray, runs: list[Run], colour: str | None = None) -> None:
    """The interquartile mean over seeds, with its interval as a band."""
    returns = np.array([run.returns for run in runs])
    (line,) = axes.plot(positions, interquartile_mean(returns), marker=".", color=colour)
    if bounds := interval(returns):
        axes.fill_between(positions, *bounds, color=line.get_color(), alpha=0.2, linewidth=0)


@matplotlib.rc_context(STYLE)
def search(studies: dict[str, optuna.Study]) -> bytes:
    """For each study, the history of its trials and which parameters mattered."""
    figure = Figure(figsize=(11, 3.6 * len(studies)), layout="constrained")
    for (name, study), (history, importance) in zip(
        studies.items(), figure.subplots(len(studies), 2, squeeze=False), strict=True
    ):
        complete = study.get_trials(states=[TrialState.COMPLETE])
        pruned = [trial for trial in study.get_trials(states=[TrialState.PRUNED]) if trial.value is not None]
        numbers, values = [trial.number for trial in complete], [trial.value for trial in complete]
        history.scatter(numbers, values, label="finished")
        history.scatter(
            [trial.number for trial in pruned], [trial.value for trial in pruned], marker="x", c="grey", label="pruned"
        )
        history.step(numbers, np.maximum.accumulate(np.array(values)), where="post", color="C1", label="best so far")
        history.set(title=f"{name}: history", xlabel="Trial", ylabel="Last return")
        history.xaxis.set_major_locator(MaxNLocator(integer=True))
        history.legend()
        importance.set(title=f"{name}: which parameters mattered", xlabel="Share of importance (PED-ANOVA)")
        if len(set(values)) > 1:
            shares = get_param_importances(study, evaluator=PedAnovaImportanceEvaluator())
            importance.barh(list(shares)[::-1], list(shares.values())[::-1])
        else:
            importance.text(0.5, 0.5, "Needs finished trials with different returns", ha="center")
    return png(figure)


def one_below_another(pictures: list[bytes]) -> bytes:
    image = io.BytesIO()
    imsave(image, np.concatenate([imread(io.BytesIO(picture)) for picture in pictures]), format="png")
    return image.getvalue()


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=120)
    return image.getvalue()
