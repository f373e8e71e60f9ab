"""Tables, as rows of text with the headings first."""

import csv
import io
import math
from collections.abc import Callable, Iterable

from sb3_reinforce.experiments.aggregate import Interval, Overall
from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.experiments.statistics import FEWEST_SEEDS, Summary

LONGEST_NAME_IN_HEADING = 24


def score_text(score: float) -> str:
    return f"{score:,.1f}" if abs(score) >= 10 else f"{score:.3g}"


def summary_rows(summaries: dict[str, Summary], reference: str, target: float | None) -> list[list[str]]:
    rows = [["Algorithm", "Seeds", "Final return (IQM)", "95% interval", _beats_heading(reference)]]
    if target is not None:
        rows[0] += [f"Reached {target:g}", "Steps to target", "Seconds to target"]
    for label, summary in summaries.items():
        bounds = _interval_text(summary.interval, score_text)
        beats = "-" if summary.beats_reference is None else f"{summary.beats_reference:.2f}"
        rows.append([label, str(summary.n_seeds), score_text(summary.final_return), bounds, beats])
        if target is not None:
            medians = [f"{summary.steps_to_target:,.0f}", f"{summary.seconds_to_target:,.2f}"]
            rows[-1] += [f"{summary.n_reached} of {summary.n_seeds}"]
            rows[-1] += medians if math.isfinite(summary.steps_to_target) else ["not reached"] * 2
    return rows


def overall_rows(overall: dict[str, Overall], reference: str) -> list[list[str]]:
    two_places = "{:.2f}".format
    rows = [["Algorithm", "Seeds", "Normalised score (IQM)", "95% interval", _beats_heading(reference), "95% interval of P"]]
    for label, each in overall.items():
        rows.append([label, str(len(each.scores)), two_places(each.iqm), _interval_text(each.interval, two_places)])
        if each.improvement is None:
            rows[-1] += ["-", "-"]
        else:
            rows[-1] += [two_places(each.improvement), _interval_text(each.improvement_interval, two_places)]
    return rows


def _beats_heading(reference: str) -> str:
    return f"P(beats {reference if len(reference) <= LONGEST_NAME_IN_HEADING else 'the last'})"


def _interval_text(interval: Interval, as_text: Callable[[float], str]) -> str:
    return " to ".join(map(as_text, interval)) if interval else f"too few seeds (needs {FEWEST_SEEDS})"


def aligned(rows: list[list[str]]) -> str:
    """The rows in columns, for a terminal. No label is wrapped or cut."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def results_csv(runs: Iterable[Run]) -> str:
    """A row for each evaluation."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["env", "algo", "seed", "timesteps", "seconds", "mean_return", "simulator"])
    for run in runs:
        simulator = run.contender.settings.get("vec_env") or "gymnasium"
        for steps, seconds, score in zip(run.timesteps, run.seconds, run.returns, strict=True):
            writer.writerow(
                [_as_text(run.env), _as_text(run.contender.label), run.seed, steps, round(seconds, 4), score, simulator]
            )
    return text.getvalue()


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking the cell for a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
