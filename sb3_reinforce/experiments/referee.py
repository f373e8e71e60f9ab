"""The callbacks that have a run scored at fixed points, off the clock, and stop it at its budget."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from sb3_reinforce.experiments.clock import Clock, schedule_by_clock

#: Scores the model after so many steps and seconds, and says whether the run goes on.
Score = Callable[[int, float], bool]


class RunOver(Exception):
    """Stops an algorithm that ignores a callback's False, as ARS does."""


class Referee(BaseCallback):
    def __init__(self, points: list[float], score: Score, steps_per_action: int) -> None:
        super().__init__()
        self.steps_per_action = steps_per_action
        self.points, self.score, self.clock = list(points), score, Clock()
        self._has_said_stop = False

    @property
    def env_steps(self) -> int:
        """A repeated action costs each of its steps, or repeating would buy a larger budget."""
        return self.num_timesteps * self.steps_per_action

    def _on_training_start(self) -> None:
        self.clock.restart()

    def _on_step(self) -> bool:
        if self._has_said_stop:
            raise RunOver
        self._score_due_points()
        self._has_said_stop = not self.points
        return bool(self.points)

    def _on_training_end(self) -> None:
        while self.points:
            self._score_next_point()

    def _score_due_points(self) -> None:
        while self.points and self._is_past(self.points[0]):
            self._score_next_point()

    def _score_next_point(self) -> None:
        steps, seconds = self._position(self.points.pop(0))
        with self.clock.stopped():
            if not self.score(steps, seconds):
                self.points.clear()

    def _is_past(self, point: float) -> bool:
        raise NotImplementedError

    def _position(self, point: float) -> tuple[int, float]:
        """The steps and seconds to record for a point."""
        raise NotImplementedError


class StepReferee(Referee):
    """Looks one vector step after each point, so that an update that is due exactly there counts."""

    def _is_past(self, point: float) -> bool:
        return self.env_steps > point

    def _position(self, point: float) -> tuple[int, float]:
        return int(point), self.clock.read()


class TimeReferee(Referee):
    """An update that is still running at a point does not count there, or long updates would get time for free."""

    def __init__(self, points: list[float], score: Score, steps_per_action: int) -> None:
        super().__init__(points, score, steps_per_action)
        self._update_start: float | None = None
        self._longest_update = 0.0
        self._weights_before: dict[str, Any] | None = None

    def _init_callback(self) -> None:
        schedule_by_clock(self.model, self.clock, self.points[-1])

    def _is_past(self, point: float) -> bool:
        return self.clock.read() >= point

    def _position(self, point: float) -> tuple[int, float]:
        return self.env_steps, point

    def _on_rollout_end(self) -> None:
        """An update begins. Keep the weights if it may last beyond the next point."""
        self._update_start = self.clock.read()
        may_take = 3 * self._longest_update or math.inf
        if self.points and self._update_start + may_take > self.points[0]:
            with self.clock.stopped():
                self._weights_before = deepcopy(self.model.policy.state_dict())

    def _on_rollout_start(self) -> None:
        """The update has ended."""
        if self._update_start is not None:
            self._longest_update = max(self._longest_update, self.clock.read() - self._update_start)
        before, self._weights_before = self._weights_before, None
        if before is not None and self._is_past(self.points[0]):
            after = self._swap_weights(before)
            self._score_due_points()
            if self.points:
                self._swap_weights(after)

    def _swap_weights(self, weights: dict[str, Any]) -> dict[str, Any]:
        with self.clock.stopped():
            old = deepcopy(self.model.policy.state_dict())
            self.model.policy.load_state_dict(weights)
        return old
