"""What ``compare`` returns."""

from dataclasses import dataclass

from sb3_reinforce.experiments.aggregate import Overall
from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.experiments.statistics import Summary
from sb3_reinforce.experiments.tables import aligned, overall_rows, summary_rows

NORMALISATION = "On each env, the worst final return of any run counts as 0 and the best as 1."


@dataclass(frozen=True)
class Comparison:
    """What ``compare`` found on one env, by label. ``print`` shows its table. A label whose runs all failed is left out."""

    runs: dict[str, list[Run]]
    summaries: dict[str, Summary]
    reference: str
    target: float | None
    #: A line for each run that failed.
    failures: list[str]
    #: A line for each label with evaluation episodes that were cut.
    cuts: list[str]

    def rows(self) -> list[list[str]]:
        return summary_rows(self.summaries, self.reference, self.target)

    def __str__(self) -> str:
        sources = (f"{label}: {runs[0].contender.source}" for label, runs in self.runs.items())
        return "\n".join([aligned(self.rows()), "", *sources, *self.cuts])


@dataclass(frozen=True)
class Comparisons:
    """What ``compare`` found on a list of envs. ``print`` shows a table for each, and the summary over all."""

    by_env: dict[str, Comparison]
    #: By label; empty for a single env.
    overall: dict[str, Overall]
    reference: str

    @property
    def failures(self) -> list[str]:
        return [failure for comparison in self.by_env.values() for failure in comparison.failures]

    @property
    def heading(self) -> str:
        """Of the summary, which leaves out an env on which every run failed."""
        n_finished = sum(bool(comparison.runs) for comparison in self.by_env.values())
        return f"All {n_finished} envs" if n_finished == len(self.by_env) else f"The {n_finished} envs with results"

    def rows(self) -> list[list[str]]:
        return overall_rows(self.overall, self.reference)

    def __str__(self) -> str:
        parts = [f"{env_id}\n{comparison}" for env_id, comparison in self.by_env.items()]
        if self.overall:
            parts.append(f"{self.heading}\n{aligned(self.rows())}\n\n{NORMALISATION}")
        return "\n\n".join(parts)


def cut_notes(runs_by_label: dict[str, list[Run]], max_eval_steps: int) -> list[str]:
    notes = []
    for label, runs in runs_by_label.items():
        if n_cut := sum(run.n_cut for run in runs):
            notes.append(f"{label}: {n_cut} evaluation episode(s) were cut at {max_eval_steps:,} steps (--max-eval-steps)")
    return notes
