"""Runs the zoo's own scripts, with our manager and our reading of their flags put in place."""

import argparse
import importlib
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from rl_zoo3 import utils
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from sb3_reinforce.zoo.manager import statistics_file
from sb3_reinforce.zoo.registration import register
from sb3_reinforce.zoo.search import SearchingManager
from sb3_reinforce.zoo.typed_text import parse_value


class StoreSettings(utils.StoreDict):
    """The zoo's ``key:expression`` pairs, where a bare word such as ``mean`` or ``lin_0.001`` is text."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        settings = dict(getattr(namespace, self.dest) or {})
        for pair in values:
            key, colon, text = pair.partition(":")
            if not colon:
                raise ValueError(f"{option_string} takes key:value pairs, not {pair!r}")
            evaluated = argparse.Namespace()
            try:
                super().__call__(parser, evaluated, [pair])
                settings |= getattr(evaluated, self.dest)
            except (NameError, SyntaxError):
                settings[key] = parse_value(text)
        setattr(namespace, self.dest, settings)


def run_zoo_command(command: str, arguments: list[str]) -> None:
    """Hand ``arguments`` to the zoo's script of that name."""
    register()
    if command in ("enjoy", "record_video"):
        arguments = ["--folder", "logs", *arguments]  # where ``train`` writes; the user's own flag comes later and wins
    with (
        patch.object(sys, "argv", [f"sb3-reinforce {command}", *arguments]),
        patch.object(utils, "StoreDict", StoreSettings),
        patch("rl_zoo3.exp_manager.ExperimentManager", SearchingManager),
        _statistics_of_the_loaded_model(),
    ):
        if command in ("train", "enjoy", "record_video"):
            runpy.run_module(f"rl_zoo3.{command}", run_name="__main__")
        else:
            _plot(command)


@contextmanager
def _statistics_of_the_loaded_model() -> Iterator[None]:
    """Give a best model or a checkpoint the ``VecNormalize`` statistics that were saved with it."""
    find_model, load, set_up = utils.get_model_path, VecNormalize.load, SearchingManager.setup_experiment
    model_file = ""

    def find_and_note_model(*args: Any) -> tuple[str, str, str]:
        nonlocal model_file
        _, model_file, _ = found = find_model(*args)
        return found

    def note_model_and_set_up(manager: SearchingManager) -> Any:
        nonlocal model_file
        model_file = manager.trained_agent
        return set_up(manager)

    def load_own(path: str, venv: VecEnv) -> VecNormalize:
        has_own = model_file and statistics_file(model_file).is_file()
        return load(str(statistics_file(model_file)) if has_own else path, venv)

    with (
        patch.object(utils, "get_model_path", find_and_note_model),
        patch.object(SearchingManager, "setup_experiment", note_model_and_set_up),
        patch.object(VecNormalize, "load", staticmethod(load_own)),
    ):
        yield


def _plot(command: str) -> None:
    try:
        importlib.import_module("rliable.library")
    except Exception:  # it fails beside pandas 3, and the zoo's plots go on without it only if it is absent
        sys.modules["rliable"] = None  # type: ignore[assignment]
    try:
        getattr(importlib.import_module("rl_zoo3.plots"), command)()
    except ValueError as error:
        if command == "plot_from_file" and "min()" in str(error):
            raise ValueError("The zoo's plot needs two or more evaluated runs of each algorithm") from error
        raise
