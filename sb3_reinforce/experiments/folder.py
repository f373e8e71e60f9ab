"""An experiment's folder: what it was started with, and one file for each finished run."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sb3_reinforce.experiments.contenders import Contender
from sb3_reinforce.experiments.runs import Protocol, Run
from sb3_reinforce.support.files import write_whole

FORMAT_VERSION = 1


def refuse_changes(place: str, stored: dict[str, Any], asked: dict[str, Any]) -> None:
    """Raise a ``ValueError`` that names what differs, since results of different settings must not be mixed."""
    asked = json.loads(json.dumps(asked))
    for key in sorted(stored.keys() | asked.keys()):
        if (key in stored, stored.get(key)) != (key in asked, asked.get(key)):
            old, new = (repr(side[key]) if key in side else "unset" for side in (stored, asked))
            raise ValueError(f"{place} holds results with {key} {old}, not {new}: use the same settings, or another place")


def identity(protocol: Protocol) -> dict[str, Any]:
    """The parts of the protocol that decide the results."""
    return {key: value for key, value in asdict(protocol).items() if key != "gym_packages"}


class Folder:
    """The finished runs in ``path``, by label and seed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        stored = (_read_run(file) for file in (path / "runs").glob("*.json"))
        self.runs = {(run.contender.label, run.seed): run for run in stored}

    def runs_of(self, label: str) -> list[Run]:
        return [self.runs[key] for key in sorted(self.runs) if key[0] == label]

    def as_started(self, contender: Contender) -> Contender:
        stored = [run.contender for run in self.runs_of(contender.label) if run.contender.is_shipped]
        return contender.as_started(stored[0].settings) if stored else contender

    def check_settings(self, contenders: Iterable[Contender]) -> None:
        for contender in contenders:
            for run in self.runs_of(contender.label):
                refuse_changes(f"{self.path} ({contender.label})", run.contender.settings, contender.settings)

    def add(self, run: Run) -> None:
        digest = hashlib.sha256(run.contender.label.encode()).hexdigest()[:12]  # a label may hold any character
        write_whole(self.path / "runs" / f"{run.contender.algo}-{digest}-{run.seed}.json", json.dumps(asdict(run)))
        self.runs[run.contender.label, run.seed] = run


@contextmanager
def open_folder(path: Path, description: dict[str, Any], outputs: list[str]) -> Iterator[Folder]:
    """Hold the folder for this experiment alone, or refuse one that belongs to another.

    :param outputs: the files that the experiment writes, which a stranger's folder must not have
    """
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise ValueError(f"Another command is working in {path}") from error
    with lock:
        manifest = path / "experiment.json"
        if manifest.exists():
            stored = _read_json(manifest)
            if stored.pop("format") > FORMAT_VERSION:
                raise ValueError(f"{path} was written by a later sb3_reinforce: upgrade to open it")
            refuse_changes(str(path), {"command": stored["command"]}, {"command": description["command"]})
            refuse_changes(str(path), stored, description)
        elif taken := [name for name in [*outputs, "runs"] if (path / name).exists()]:
            raise ValueError(f"{path} already has {taken[0]}, which is not from this experiment: use another folder")
        else:
            write_whole(manifest, json.dumps({"format": FORMAT_VERSION} | description, indent=2))
        (path / "runs").mkdir(exist_ok=True)
        yield Folder(path)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}): restore it, or remove it to do its work again") from error


def _read_run(path: Path) -> Run:
    fields = _read_json(path)
    return Run(**fields | {"contender": Contender(**fields["contender"])})
