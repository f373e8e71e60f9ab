"""A model's file: SB3's zip, with one more entry for what training has measured so far."""

import io
import pathlib
import zipfile
from collections.abc import Callable
from typing import Any

import torch as th

from sb3_reinforce.support.files import replacing

type Location = str | pathlib.Path | io.BufferedIOBase

FORMAT_VERSION = 2
TRAINING_STATE = "training_state"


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
