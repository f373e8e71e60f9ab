"""A model's file: SB3's zip, with one more entry for what training has measured so far."""

import base64
import io
import json
import pathlib
import sys
import zipfile
from collections.abc import Callable, Collection
from typing import Any

import torch as th
from stable_baselines3.common.save_util import open_path

from sb3_reinforce.support.files import replacing

type Location = str | pathlib.Path | io.BufferedIOBase

FORMAT_VERSION = 2
TRAINING_STATE = "training_state"
SCHEDULES = {"learning_rate", "lr_schedule", "vf_learning_rate", "ent_coef", "target_kl"}


class LostSchedule:
    """Stands in for a function that another version of Python compiled. The model acts, but ``learn`` refuses."""

    def __call__(self, progress_remaining: float) -> float:
        return 0.0


def write_model(location: Location, write_zip: Callable[[io.BytesIO], None], training_state: dict[str, Any]) -> None:
    """The old file is replaced only once the new one is whole."""
    content = io.BytesIO()
    write_zip(content)
    with zipfile.ZipFile(content, "a") as archive, archive.open(f"{TRAINING_STATE}.pth", "w", force_zip64=True) as entry:
        th.save(training_state, entry)
    if not isinstance(location, str | pathlib.Path):
        location.write(content.getbuffer())
        return
    path = pathlib.Path(location)
    if not path.suffix:  # as in SB3
        path = path.with_suffix(".zip")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(content.getbuffer())


def stand_ins(location: Location, given: Collection[str]) -> dict[str, LostSchedule]:
    """What to load in place of another Python's code, which would crash this one. The caller replaces those ``given``."""
    names = _holders_of_foreign_code(location)
    if needed := sorted(names.difference(SCHEDULES, given)):
        raise ValueError(
            f"This model's {needed[0]} holds code from another version of Python: "
            f"pass it again, as in load(..., custom_objects={{{needed[0]!r}: ...}})"
        )
    return {name: LostSchedule() for name in names}


def _holders_of_foreign_code(location: Location) -> set[str]:
    """SB3 stores a lambda, or a script's own function or class, as bytecode."""
    file = open_path(location, "r", suffix="zip")
    try:
        archive = zipfile.ZipFile(file)
        system, attributes = archive.read("system_info.txt").decode(), json.loads(archive.read("data"))
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{location} is not a model's zip file") from error
    finally:
        if file is not location:
            file.close()
    if f"Python: {sys.version_info.major}.{sys.version_info.minor}." in system:
        return set()
    pickles = {name: value.get(":serialized:", "") for name, value in attributes.items() if isinstance(value, dict)}
    return {name for name, text in pickles.items() if b"_make_function" in base64.b64decode(text)}


def check_can_load(format_version: int, saved_by: str, algorithm_name: str) -> None:
    if format_version > FORMAT_VERSION:
        raise ValueError(f"This model was saved in format {format_version}: upgrade sb3_reinforce to load it")
    if saved_by != algorithm_name:
        raise ValueError(f"This model is not a {algorithm_name}: use {saved_by}.load")


def training_state_of_format_1(attributes: dict[str, Any], baseline: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept mean squares among the model's ``attributes``, which are taken out, and the baseline by itself."""

    def as_scale(mean_square: float | None) -> dict[str, Any]:
        return {"sizes": [mean_square**0.5] * 3 if mean_square else []}

    attributes.pop("_mean_episode_counts", None)
    state: dict[str, Any] = {"weigher": {"advantages": as_scale(attributes.pop("_mean_square_advantage", None))}}
    state["step_sizes"] = {"recent": attributes.pop("_largest_recent_size", 0.0)}
    if "critic_optimizer" in baseline:
        critic = {"optimizer": baseline["critic_optimizer"], "horizon": {}, "scale": as_scale(baseline["mean_square_return"])}
        state["baseline"] = {"value": critic}
    elif baseline.get("mean_return") is not None:
        state["baseline"] = {"mean": {"means": [baseline["mean_return"]]}}
    return state
