"""The self-contained page that ``compare`` writes."""

import base64
from importlib.resources import files

import jinja2
import yaml

from sb3_reinforce.experiments.runs import Protocol, Run


def report_page(
    protocol: Protocol,
    runs_by_label: dict[str, list[Run]],
    rows: list[list[str]],
    curves: tuple[bytes, bytes],
    failures: list[str],
    command: str,
) -> str:
    """:param curves: the picture for a wide screen and the one for a narrow screen"""
    contenders = [runs[0].contender for runs in runs_by_label.values()]
    versions = {", ".join(map(" ".join, run.versions.items())) for runs in runs_by_label.values() for run in runs}
    wide_curves, narrow_curves = (base64.b64encode(picture).decode() for picture in curves)
    template = jinja2.Template(files(__package__).joinpath("report.html").read_text("utf-8"), autoescape=True)
    return template.render(
        protocol=protocol,
        rows=rows,
        wide_curves=wide_curves,
        narrow_curves=narrow_curves,
        contenders=[(each, yaml.safe_dump(each.settings, allow_unicode=True, width=200)) for each in contenders],
        versions=sorted(versions),
        failures=failures,
        command=command,
    )
