"""The files that ``compare`` writes, among them a self-contained page."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import yaml

from sb3_reinforce.experiments import plots
from sb3_reinforce.experiments.aggregate import score_range
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.results import NORMALISATION, Comparison, Comparisons
from sb3_reinforce.experiments.tables import results_csv, score_text
from sb3_reinforce.support.files import write_whole

OUTPUTS = ["results.csv", "curves.png", "profile.png", "report.html"]


def write_outputs(path: Path, protocol: Protocol, found: Comparisons, command: str) -> None:
    """:param command: the one that repeats the comparison"""
    finished = {env_id: comparison for env_id, comparison in found.by_env.items() if comparison.runs}
    runs = [run for comparison in finished.values() for own in comparison.runs.values() for run in own]
    write_whole(path / "results.csv", results_csv(runs))

    colours = plots.colours(run.contender.label for run in runs)
    curves = {
        env_id: [plots.curves(env_id, comparison.runs, comparison.target, colours, narrow) for narrow in (False, True)]
        for env_id, comparison in finished.items()
    }
    write_whole(path / "curves.png", plots.one_below_another([wide for wide, _ in curves.values()]))
    profiles = [plots.profile(found.overall, colours, narrow) for narrow in (False, True)] if found.overall else []
    if profiles:
        write_whole(path / "profile.png", profiles[0])

    template = jinja2.Template(files(__package__).joinpath("report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        protocol=protocol,
        found=found,
        profiles=_as_text(profiles),
        normalisation=NORMALISATION,
        parts={env_id: _part(comparison, curves[env_id]) for env_id, comparison in finished.items()},
        versions=sorted({", ".join(map(" ".join, run.versions.items())) for run in runs}),
        command=command,
        score_text=score_text,
    )
    write_whole(path / "report.html", page)


def _part(comparison: Comparison, curves: list[bytes]) -> dict[str, Any]:
    contenders = [runs[0].contender for runs in comparison.runs.values()]
    worst, best = score_range(comparison.runs)
    return {
        "rows": comparison.rows(),
        "cuts": comparison.cuts,
        "worst": worst,
        "best": best,
        "curves": _as_text(curves),
        "contenders": [(each, yaml.safe_dump(each.settings, allow_unicode=True, width=200)) for each in contenders],
    }


def _as_text(pictures: list[bytes]) -> list[str]:
    return [base64.b64encode(picture).decode() for picture in pictures]
