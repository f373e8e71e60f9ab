"""Hands runs to the workers, stores each as it ends, and shows the progress."""

import sys
from collections.abc import Iterable
from functools import partial

from tqdm import tqdm

from sb3_reinforce.arguments import count
from sb3_reinforce.experiments.contenders import Field
from sb3_reinforce.experiments.folder import Folder
from sb3_reinforce.experiments.keeping import Keep
from sb3_reinforce.support.jobs import DaskWorkers, LocalWorkers, Workers
from sb3_reinforce.zoo.machine import check_device


class ProgressBar(tqdm):
    monitor_interval = 0  # no thread, since the workers are forked

    def __init__(self, description: str, total: int) -> None:
        super().__init__(desc=description, total=total, unit="run", smoothing=0, mininterval=0, disable=total == 0)

    def report_failure(self, name: str, error: BaseException) -> str:
        failure = f"{name} failed: {type(error).__name__}: {' '.join(str(error).split())}"
        self.write(failure, file=sys.stderr)
        return failure


def open_workers(n_workers: int, scheduler: str | None, device: str) -> Workers:
    count(1).check("workers", n_workers)
    if scheduler:
        return DaskWorkers(scheduler)
    check_device(device)
    return LocalWorkers(n_workers)


def run_missing(
    fields: list[Field], seeds: Iterable[int], folder: Folder, workers: Workers, keep: Keep, description: str
) -> dict[str, list[str]]:
    """Do the runs that ``folder`` lacks, seed by seed, and return for each env a line for each run that failed."""
    missing, n_without_model = [], 0
    for seed in seeds:
        for protocol, contenders in fields:
            for contender in contenders:
                if stored := folder.runs.get((protocol.env, contender.label, seed)):
                    n_without_model += keep.lacks_model_of(stored)
                else:
                    missing.append((protocol, contender, seed))
    if n_without_model:
        print(f"{n_without_model} finished run(s) kept no model. To get one, remove its file from runs", file=sys.stderr)

    failures: dict[str, list[str]] = {protocol.env: [] for protocol, _ in fields}
    with ProgressBar(description, len(missing)) as progress:
        for (protocol, each, seed), outcome in workers.run((job, partial(keep.run, *job)) for job in missing):
            if error := outcome.exception():
                failures[protocol.env].append(progress.report_failure(f"{each.label} on {protocol.env}, seed {seed},", error))
            else:
                keep.store(*outcome.result())
                folder.add(outcome.result()[0])
            progress.update()
    return failures
