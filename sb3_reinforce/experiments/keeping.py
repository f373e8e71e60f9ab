"""Keeps a run's model and TensorBoard log. They travel back with its result, so a cluster needs no shared disk."""

import hashlib
import importlib
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sb3_reinforce.experiments.contenders import Contender
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import Run, run
from sb3_reinforce.support.files import write_whole

Files = dict[str, bytes]


@dataclass(frozen=True)
class Keep:
    """The folders for models and for logs, or None for what is not wanted."""

    models: Path | None
    logs: Path | None

    @staticmethod
    def asked(folder: str | Path, keep_models: bool, tensorboard_log: str | Path | None) -> Keep:
        if tensorboard_log:
            importlib.import_module("tensorboard")  # if it is missing, say so before any work
        return Keep(Path(folder, "models") if keep_models else None, Path(tensorboard_log) if tensorboard_log else None)

    def run(self, protocol: Protocol, contender: Contender, seed: int) -> tuple[Run, Files, Files]:
        """In a worker: the result, the model's files and the log's."""
        with tempfile.TemporaryDirectory() as scratch:
            models, logs = Path(scratch, "models"), Path(scratch, "logs")
            result = run(protocol, contender, seed, models=self.models and models, logs=self.logs and logs)
            return result, _read_all(models), _read_all(logs)

    def store(self, result: Run, model_files: Files, log_files: Files) -> None:
        if self.models:
            _write_all(self.models / _place(result), model_files)
        if self.logs:
            _write_all(self.logs / _folder_name(result.env) / _place(result), log_files)

    def lacks_model_of(self, result: Run) -> bool:
        pattern = f"{result.contender.algo}/{result.env.replace('/', '-')}_*/*.zip"
        return self.models is not None and not any((self.models / _place(result)).glob(pattern))


def _place(result: Run) -> Path:
    return Path(_folder_name(result.contender.label), f"seed_{result.seed}")


def _folder_name(label: str) -> str:
    """The label, or if a file system might refuse it, a plain form of it with a digest that keeps it apart."""
    name = re.sub(r"[^\w.=-]+", "_", label, flags=re.ASCII)[:80]
    return name if name == label else f"{name}-{hashlib.sha256(label.encode()).hexdigest()[:6]}"


def _read_all(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _write_all(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(folder / name, content)
