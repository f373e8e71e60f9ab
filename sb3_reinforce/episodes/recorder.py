"""Builds a batch step by step."""

from typing import Any

import numpy as np

from sb3_reinforce.envs.spaces import Observations, joined, parts, require_finite
from sb3_reinforce.episodes.batch import Batch, End
from sb3_reinforce.episodes.roster import IDLE


class Column:
    """An array that grows by rows. It copies what it is given, so an env may reuse its arrays."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def append(self, rows: np.ndarray) -> None:
        if not self._bytes:
            self._dtype, self._row_shape = rows.dtype, rows.shape[1:]
        self._bytes += rows.astype(self._dtype, copy=False).tobytes()

    def array(self) -> np.ndarray:
        return np.frombuffer(self._bytes, self._dtype).reshape(-1, *self._row_shape)


class Recorder:
    """Keeps the steps of the episodes that count, and no others."""

    def __init__(self, observation_keys: list[Any]) -> None:
        self._observations = {key: Column() for key in observation_keys}
        self._episodes, self._actions, self._rewards = Column(), Column(), Column()
        self._ends: dict[int, End] = {}
        self._final_observations: dict[int, Observations] = {}
        self.n_steps = 0

    def follow(self, episode_by_env: np.ndarray) -> None:
        """From now on, record each env's steps under this episode number, and leave out the idle envs."""
        counted = (episode_by_env != IDLE).nonzero()[0]
        self._current = episode_by_env[counted]
        self._envs = None if len(counted) == len(episode_by_env) else counted

    def add_choice(self, observations: Observations, actions: np.ndarray) -> None:
        envs, pieces = self._envs, parts(observations)
        for key, column in self._observations.items():
            column.append(pieces[key] if envs is None else pieces[key].take(envs, axis=0))
        self._actions.append(actions if envs is None else actions.take(envs, axis=0))
        self._episodes.append(self._current)
        self.n_steps += len(self._current)

    def add_rewards(self, rewards: np.ndarray) -> None:
        self._rewards.append(rewards if self._envs is None else rewards[self._envs])

    def add_end(self, episode: int, end: End, final_observation: Observations | None) -> None:
        self._ends[episode] = end
        if final_observation is not None:
            self._final_observations[episode] = final_observation

    def batch(self, earlier_steps: list[int], n_certain: int, n_played: int) -> Batch:
        """:param earlier_steps: of the first episodes, if those go on from the last batch"""
        episodes = self._episodes.array()
        rows = np.argsort(episodes, kind="stable")
        rewards = self._rewards.array()[rows].astype(np.float64)
        require_finite(rewards, "a reward")
        n_episodes = len(self._ends)
        return Batch(
            actions=self._actions.array()[rows],
            rewards=rewards,
            rows=rows,
            lengths=np.bincount(episodes),
            ends=np.array([self._ends[episode] for episode in range(n_episodes)]),
            earlier_steps=np.array(earlier_steps + [0] * (n_episodes - len(earlier_steps))),
            is_certain=np.arange(n_episodes) < n_certain,
            groups=np.arange(n_episodes),
            recorded_observations=joined({key: column.array() for key, column in self._observations.items()}),
            final_observations=self._final_observations,
            infos=[],
            n_played=n_played,
        )
