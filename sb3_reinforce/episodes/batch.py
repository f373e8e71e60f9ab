"""A batch of whole episodes, and the recorder that builds one step by step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.utils import obs_as_tensor

from sb3_reinforce.envs.spaces import Observations, joined, parts, require_finite


@dataclass
class Batch:
    """Whole episodes, end to end in the order in which they started."""

    #: Observations in the order of recording. They are not sorted, since that would copy every image.
    recorded_observations: Observations
    #: For each step, its row in ``recorded_observations``.
    rows: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray
    #: The observation after the last step, for each episode that was stopped by a time limit or a cut.
    final_observations: dict[int, Observations]
    #: How many of the episodes were sure to be there, whatever their lengths.
    n_certain: int
    #: The most steps to put through the network at once.
    chunk_size: int
    device: th.device

    def __len__(self) -> int:
        return len(self.rewards)

    def chunks(self, steps: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Split ``steps`` (by default all of them) into pieces that bound the memory of a pass through the network."""
        steps = np.arange(len(self)) if steps is None else steps
        return (steps[start : start + self.chunk_size] for start in range(0, len(steps), self.chunk_size))

    def observations_at(self, steps: np.ndarray) -> PyTorchObs:
        rows = self.rows[steps]
        pieces = {key: piece.take(rows, axis=0) for key, piece in parts(self.recorded_observations).items()}
        return obs_as_tensor(joined(pieces), self.device)

    def actions_at(self, steps: np.ndarray) -> th.Tensor:
        actions = self.actions[steps]
        return th.as_tensor(actions.reshape(len(steps), -1) if actions.ndim > 2 else actions, device=self.device)

    def final_observations_of(self, episodes: np.ndarray) -> PyTorchObs:
        finals = [parts(self.final_observations[episode]) for episode in episodes.tolist()]
        return obs_as_tensor(joined({key: np.stack([final[key] for final in finals]) for key in finals[0]}), self.device)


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
        self.final_observations: dict[int, Observations] = {}

    def follow(self, episode_by_env: np.ndarray) -> None:
        """From now on, record each env's steps under this episode number, and leave out the envs that have -1."""
        counted = (episode_by_env >= 0).nonzero()[0]
        self._current = episode_by_env[counted]
        self._envs = None if len(counted) == len(episode_by_env) else counted

    def add_choice(self, observations: Observations, actions: np.ndarray) -> None:
        envs, pieces = self._envs, parts(observations)
        for key, column in self._observations.items():
            column.append(pieces[key] if envs is None else pieces[key].take(envs, axis=0))
        self._actions.append(actions if envs is None else actions.take(envs, axis=0))
        self._episodes.append(self._current)

    def add_rewards(self, rewards: np.ndarray) -> None:
        self._rewards.append(rewards if self._envs is None else rewards[self._envs])

    def batch(self, n_certain: int, chunk_size: int, device: th.device) -> Batch:
        episodes = self._episodes.array()
        rows = np.argsort(episodes, kind="stable")
        rewards = self._rewards.array()[rows].astype(np.float64)
        require_finite(rewards, "a reward")
        return Batch(
            recorded_observations=joined({key: column.array() for key, column in self._observations.items()}),
            rows=rows,
            actions=self._actions.array()[rows],
            rewards=rewards,
            lengths=np.bincount(episodes),
            final_observations=self.final_observations,
            n_certain=n_certain,
            chunk_size=chunk_size,
            device=device,
        )
