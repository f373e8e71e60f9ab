"""Training time, and schedules that run over it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from stable_baselines3.common.base_class import BaseAlgorithm


class Clock:
    """A stopwatch."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._start = time.perf_counter()

    def read(self) -> float:
        return time.perf_counter() - self._start

    @contextmanager
    def stopped(self) -> Iterator[None]:
        reading = self.read()
        yield
        self._start = time.perf_counter() - reading


def schedule_by_clock(model: BaseAlgorithm, clock: Clock, seconds: float) -> None:
    """Make the model's progress follow the clock.

    SB3 has no public way to do so, but all its algorithms set their progress through this one protected method.
    """

    def update_progress(num_timesteps: int, total_timesteps: int) -> None:
        model._current_progress_remaining = max(0.0, 1 - clock.read() / seconds)

    not_saved = [*model._excluded_save_params(), "_update_current_progress_remaining", "_excluded_save_params"]
    vars(model).update(_update_current_progress_remaining=update_progress, _excluded_save_params=lambda: not_saved)
