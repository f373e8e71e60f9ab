"""A batch of whole episodes, as named columns."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from sb3_reinforce.envs.spaces import Observations, concatenated, take


class End(IntEnum):
    """Why an episode's steps stop."""

    TERMINATED = 0
    #: The env's own time limit.
    TIME_LIMIT = 1
    #: ``max_episode_steps``.
    CUT = 2
    #: It is too long for one batch, and goes on in the next.
    PAUSED = 3


def first_steps(lengths: np.ndarray) -> np.ndarray:
    """Where each episode begins, if they lie end to end."""
    return np.cumsum(lengths) - lengths


def time_steps(lengths: np.ndarray) -> np.ndarray:
    """Each step's t, counted from 0 within its episode."""
    return np.arange(lengths.sum()) - np.repeat(first_steps(lengths), lengths)


def _not_yet() -> np.ndarray:
    return np.empty(0)


@dataclass(eq=False)
class Batch:
    """Whole episodes, end to end in the order in which they started. Nothing is padded."""

    # One entry for each step.
    actions: np.ndarray
    rewards: np.ndarray
    #: The step's row in ``recorded_observations``.
    rows: np.ndarray

    # One entry for each episode.
    lengths: np.ndarray
    ends: np.ndarray
    #: The steps that it had taken in earlier batches: 0, unless it was paused.
    earlier_steps: np.ndarray
    #: Whether it was sure to be in the batch, whatever the lengths of the others.
    is_certain: np.ndarray
    #: Episodes with the same number began with the same reset.
    groups: np.ndarray

    #: Observations in the order of recording. They are not sorted, since that would copy every image.
    recorded_observations: Observations
    #: By episode, the observation after the last step of each that did not terminate, as a batch of one.
    final_observations: dict[int, Observations]
    #: What ``Monitor`` and the env said at the ends of episodes.
    infos: list[dict[str, Any]]
    #: The steps that the envs took, idle ones included.
    n_played: int
    #: For a baseline that asks for it, the greedy policy's episode from the reset of each group, in their order.
    greedy: Batch | None = None

    # The update fills these in, for each step.
    #: G
    returns: np.ndarray = field(default_factory=_not_yet)
    #: b
    baselines: np.ndarray = field(default_factory=_not_yet)
    #: G - b
    advantages: np.ndarray = field(default_factory=_not_yet)
    #: The same as ``returns``, unless those are totals.
    rewards_to_go: np.ndarray = field(default_factory=_not_yet)
    returns_are_totals: bool = False

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def observations(self) -> Observations:
        """Each step's observation."""
        return self.observations_at(np.arange(len(self)))

    def observations_at(self, steps: np.ndarray) -> Observations:
        return take(self.recorded_observations, self.rows[steps])

    @cached_property
    def first_steps(self) -> np.ndarray:
        """Where each episode begins."""
        return first_steps(self.lengths)

    @cached_property
    def times(self) -> np.ndarray:
        """Each step's t, counted from its episode's first step in this batch."""
        return time_steps(self.lengths)

    def for_each_step(self, by_episode: np.ndarray) -> np.ndarray:
        """Repeat each episode's value for its steps."""
        return np.repeat(by_episode, self.lengths)

    def total_rewards(self) -> np.ndarray:
        """Each episode's plain sum of rewards."""
        return np.add.reduceat(self.rewards, self.first_steps)


def merged(batches: list[Batch]) -> Batch:
    """The episodes of these batches, one batch after another. Their groups keep their numbers."""
    final_observations: dict[int, Observations] = {}
    rows, n_steps, n_episodes = [], 0, 0
    for batch in batches:
        rows.append(n_steps + batch.rows)
        final_observations |= {n_episodes + episode: last for episode, last in batch.final_observations.items()}
        n_steps += len(batch)
        n_episodes += len(batch.lengths)
    columns: dict[str, Any] = {}
    for name in ("actions", "rewards", "lengths", "ends", "earlier_steps", "is_certain", "groups"):
        columns[name] = np.concatenate([getattr(batch, name) for batch in batches])
    return Batch(
        **columns,
        rows=np.concatenate(rows),
        recorded_observations=concatenated([batch.recorded_observations for batch in batches]),
        final_observations=final_observations,
        infos=[info for batch in batches for info in batch.infos],
        n_played=sum(batch.n_played for batch in batches),
    )
