"""Schedules in settings files: ``lin_0.01`` falls to 0, and ``lin_0.01_from_0.7`` first holds for 70% of the run."""

import re
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import LinearSchedule

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
SPELLING = re.compile(rf"lin_(?P<start>{NUMBER})(?:_from_(?P<hold>{NUMBER}))?")


def schedule_of(value: Any) -> Schedule | None:
    """The schedule that ``value`` spells, if any. It is pickled by name, so it loads without the zoo on any Python."""
    match = SPELLING.fullmatch(value) if isinstance(value, str) else None
    if match is None:
        return None
    start, hold = float(match["start"]), float(match["hold"] or 0)
    if hold >= 1:
        raise ValueError(f"{value} must begin to fall within the run: from a fraction below 1")
    if hold == 0:
        return LinearSchedule(start, 0.0, 1.0)
    return partial(np.interp, xp=[0.0, 1 - hold], fp=[0.0, start])  # of the progress that remains


def with_schedules(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: schedule_of(value) or value for key, value in settings.items()}
