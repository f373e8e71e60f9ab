"""Hands runs to the workers, stores each as it ends, and shows the progress."""

import sys
from collections.abc import Iterable
from functools import partial

from tqdm import tqdm

from sb3_reinforce.arguments import count
from sb3_reinforce.experiments.contenders import Contender
from sb3_reinforce.experiments.folder import Folder
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import run
from sb3_reinforce.support.jobs import DaskWorkers, LocalWorkers, Workers


class ProgressBar(tqdm):
    monitor_interval = 0  # no thread, since the workers are forked

    def __init__(self, description: str, total: int) -> None:
        super().__init__(desc=description, total=total, unit="run", smoothing=0, mininterval=0, disable=total == 0)

    def report_failure(self, name: str, error: BaseException) -> str:
        failure = f"{name} failed: {type(error).__name__}: {' '.join(str(error).split())}"
        self.write(failure, file=sys.stderr)
        return failure


def open_workers(n_workers: int, scheduler: str | None) -> Workers:
    count(1).check("workers", n_workers)
    return DaskWorkers(scheduler) if scheduler else LocalWorkers(n_workers)


def run_missing(
    fields: list[tuple[Protocol, list[Contender]]], seeds: Iterable[int], folder: Folder, workers: Workers, description: str
) -> dict[str, list[str]]:
    """Do the runs that ``folder`` lacks, seed by seed, and return for each env a line for each run that failed.

    :param fields: each env's protocol, with its contenders
    """
    wanted = [(protocol, each, seed) for seed in seeds for protocol, contenders in fields for each in contenders]
    missing = [
        (protocol, each, seed) for protocol, each, seed in wanted if (protocol.env, each.label, seed) not in folder.runs
    ]
    failures: dict[str, list[str]] = {protocol.env: [] for protocol, _ in fields}
    with ProgressBar(description, len(missing)) as progress:
        for (protocol, each, seed), outcome in workers.run((job, partial(run, *job)) for job in missing):
            if error := outcome.exception():
                failures[protocol.env].append(progress.report_failure(f"{each.label} on {protocol.env}, seed {seed},", error))
            else:
                folder.add(outcome.result())
            progress.update()
    return failures
