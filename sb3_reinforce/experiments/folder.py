"""An experiment's folder: what it was started with, and one file for each finished run."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sb3_reinforce.experiments import format_1
from sb3_reinforce.experiments.contenders import Contender
from sb3_reinforce.experiments.fingerprint import refuse_changed_env
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.support.files import write_whole
from sb3_reinforce.zoo.evaluation import MAX_EVAL_STEPS

FORMAT_VERSION = 2


def refuse_changes(place: str, stored: dict[str, Any], asked: dict[str, Any]) -> None:
    """Raise a ``ValueError`` that names what differs, since results of different settings must not be mixed."""
    asked = json.loads(json.dumps(asked))
    for key in sorted(stored.keys() | asked.keys()):
        if (key in stored, stored.get(key)) != (key in asked, asked.get(key)):
            old, new = (repr(side[key]) if key in side else "unset" for side in (stored, asked))
            raise ValueError(f"{place} holds results with {key} {old}, not {new}: use the same settings, or another place")


class Folder:
    """The finished runs in ``path``, by env, label and seed."""

    def __init__(self, path: Path, runs: Iterable[Run]) -> None:
        self.path = path
        self.runs = {(run.env, run.contender.label, run.seed): run for run in runs}

    def runs_of(self, env_id: str, label: str) -> list[Run]:
        return [self.runs[key] for key in sorted(self.runs) if key[:2] == (env_id, label)]

    def as_started(self, env_id: str, contender: Contender) -> Contender:
        stored = [run.contender for run in self.runs_of(env_id, contender.label) if run.contender.is_shipped]
        return contender.as_started(stored[0].settings) if stored else contender

    def check_settings(self, env_id: str, contenders: Iterable[Contender]) -> None:
        for contender in contenders:
            for run in self.runs_of(env_id, contender.label):
                refuse_changes(f"{self.path} ({contender.label})", run.contender.settings, contender.settings)

    def add(self, run: Run) -> None:
        digest = hashlib.sha256(f"{run.env} {run.contender.label}".encode()).hexdigest()[:12]  # they may hold any character
        write_whole(self.path / "runs" / f"{run.contender.algo}-{digest}-{run.seed}.json", json.dumps(asdict(run)))
        self.runs[run.env, run.contender.label, run.seed] = run


def max_eval_steps_of(path: Path) -> int:
    """Where the folder's evaluation episodes are cut: as when it was begun."""
    stored = _read_manifest(path)
    return stored["max_eval_steps"] if stored else MAX_EVAL_STEPS


@contextmanager
def open_folder(path: Path, description: dict[str, Any], protocols: list[Protocol], outputs: list[str]) -> Iterator[Folder]:
    """Hold the folder for this experiment alone, or refuse one that belongs to another.

    :param outputs: the files that the experiment writes, which a stranger's folder must not have
    """
    envs = {protocol.env: protocol.fingerprint() for protocol in protocols}
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise ValueError(f"Another command is working in {path}") from error
    with lock:
        runs = []
        if stored := _read_manifest(path):
            stored_envs = stored.pop("envs")
            refuse_changes(str(path), {"command": stored["command"]}, {"command": description["command"]})
            refuse_changes(str(path), stored, description)
            runs = [_read_run(file, next(iter(stored_envs))) for file in (path / "runs").glob("*.json")]
            for env_id in sorted({run.env for run in runs}):
                if env_id not in envs:
                    raise ValueError(f"{path} holds results on the env {env_id} too: name it, or use another folder")
                refuse_changed_env(str(path), env_id, stored_envs[env_id], envs[env_id])
            envs = stored_envs | envs
        elif taken := [name for name in [*outputs, "runs"] if (path / name).exists()]:
            raise ValueError(f"{path} already has {taken[0]}, which is not from this experiment: use another folder")
        manifest = {"format": FORMAT_VERSION} | description | {"envs": envs}
        write_whole(path / "experiment.json", json.dumps(manifest, indent=2))
        (path / "runs").mkdir(exist_ok=True)
        yield Folder(path, runs)


def _read_manifest(path: Path) -> dict[str, Any] | None:
    if not (path / "experiment.json").exists():
        return None
    stored = _read_json(path / "experiment.json")
    version = stored.pop("format")
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a later sb3_reinforce: upgrade to open it")
    return format_1.manifest(stored) if version == 1 else stored


def _read_run(path: Path, first_env: str) -> Run:
    fields = _read_json(path)
    if "env" not in fields:
        fields = format_1.run(fields, first_env)
    return Run(**fields | {"contender": Contender(**fields["contender"])})


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}): restore it, or remove it to do its work again") from error
