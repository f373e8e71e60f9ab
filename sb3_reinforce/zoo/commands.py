"""Runs the zoo's own scripts, with our manager and our reading of their flags."""

import argparse
import importlib
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from sb3_reinforce.support.files import replacing
from sb3_reinforce.support.passwords import without_password
from sb3_reinforce.zoo.flags import StoreSettings, once_for_each_env
from sb3_reinforce.zoo.optimize import SearchingManager
from sb3_reinforce.zoo.replay import replay
from sb3_reinforce.zoo.zoo_private import run_script


def run_zoo_command(command: str, arguments: list[str]) -> None:
    """Hand ``arguments`` to the zoo's script of that name."""
    if command == "train":
        for each in once_for_each_env(arguments):
            _train(each)
    elif command in ("enjoy", "record_video"):
        for each in once_for_each_env(arguments):
            replay(command, each)
    else:
        _plot(command, arguments)


def _train(arguments: list[str]) -> None:
    """The script prints, stores and uploads its flags, so only the manager learns the storage's password."""
    words = ["sb3-reinforce", "train", *map(without_password, arguments)]
    storage = None

    def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
        nonlocal storage
        args = parser.parse_args(arguments)
        storage = args.storage
        args.storage = storage and without_password(storage)
        if args.seed >= 2**32:
            raise ValueError(f"--seed must be below 2**32, not {args.seed}")
        return args

    def create_manager(*args: Any, **kwargs: Any) -> SearchingManager:
        manager = SearchingManager(*args, **kwargs)
        manager.storage, manager.command = storage, shlex.join(words)
        return manager

    script = importlib.import_module("rl_zoo3.train").train
    run_script(
        script, "train", parse, StoreDict=StoreSettings, ExperimentManager=create_manager, sys=SimpleNamespace(orig_argv=words)
    )


def _plot(command: str, arguments: list[str]) -> None:
    try:
        importlib.import_module("rliable.library")
    except Exception:  # it fails beside pandas 3, and the zoo's plots go on without it only if it is absent
        sys.modules["rliable"] = None  # type: ignore[assignment]
    script = getattr(importlib.import_module("rl_zoo3.plots"), command)
    try:
        run_script(script, command, lambda parser: parser.parse_args(arguments), open=_open_whole)
    except ValueError as error:
        if command == "plot_from_file" and "min()" in str(error):
            raise ValueError("The zoo's plot needs two or more evaluated runs of each algorithm") from error
        raise


@contextmanager
def _open_whole(name: str, mode: str = "r") -> Iterator[IO]:
    """``open`` for a ``with`` block, where what is written replaces the old file only once it is whole."""
    place = replacing(Path(name)) if "w" in mode else nullcontext(Path(name))
    with place as path, path.open(mode) as file:
        yield file
