"""How the algorithm uses a policy with memory: its chunks are whole episodes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch as th

from sb3_reinforce.envs.spaces import concatenated, parts
from sb3_reinforce.episodes.batch import Batch, time_steps
from sb3_reinforce.policies.acting import as_tensors
from sb3_reinforce.policies.agent import Agent
from sb3_reinforce.policies.recurrent import CHANGES
from sb3_reinforce.policies.statistics import Feed, Reader


class Episodes(NamedTuple):
    observations: Any
    lengths: np.ndarray | None


class RecurrentAgent(Agent):
    def chunks(self, batch: Batch, steps: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The steps of the episodes that start among ``steps``.

        Episodes of like length go together, and a chunk's padded size is bounded, so a long one pads no short ones.
        """
        episodes = np.arange(len(batch.lengths)) if steps is None else np.flatnonzero(np.isin(batch.first_steps, steps))
        waiting = episodes[np.argsort(-batch.lengths[episodes], kind="stable")]
        while len(waiting):
            how_many = max(1, 2 * self.chunk_size // batch.lengths[waiting[0]])
            yield _steps_of(batch, waiting[:how_many])
            waiting = waiting[how_many:]

    def sample_of(self, batch: Batch, n_steps: int) -> np.ndarray:
        episodes = th.randperm(len(batch.lengths)).numpy()
        how_many = 1 + np.searchsorted(np.cumsum(batch.lengths[episodes]), n_steps)
        return _steps_of(batch, episodes[:how_many])

    def _inputs(self, batch: Batch, chunk: np.ndarray) -> Episodes:
        starts = np.flatnonzero(batch.times[chunk] == 0)
        return Episodes(super()._inputs(batch, chunk), np.diff(starts, append=len(chunk)))

    def _skips_critic(self) -> bool:
        return True

    def _distribution(self, inputs: Any) -> Any:
        return self.policy.get_distribution(*inputs) if isinstance(inputs, Episodes) else self.policy.get_distribution(inputs)

    def _keeps_critic_inputs(self, batch: Batch) -> bool:
        return True

    def _critic_inputs(self, inputs: Episodes) -> th.Tensor:
        return self.policy.unrolled(*inputs)

    def _value_of(self, critic_inputs: th.Tensor) -> th.Tensor:
        return self.policy.value_of(critic_inputs).flatten()

    @th.no_grad()
    def final_values(self, batch: Batch, episodes: list[int]) -> np.ndarray:
        values = []
        for episode in episodes:
            before = batch.observations_at(_steps_of(batch, np.array([episode])))
            observations = concatenated([before, batch.final_observations[episode]])
            values.append(self.policy.predict_values(as_tensors(observations, self.device))[-1].item())
        return np.array(values)

    def _feed(self, batch: Batch, key: Any) -> Feed | None:
        if key != CHANGES:
            return super()._feed(batch, key)
        later = np.flatnonzero(batch.times > 0)
        if not len(later):
            return None
        observations, columns = parts(batch.recorded_observations), []
        for part in (observations[name] for name in self.policy.changing_keys):
            changes = np.subtract(part[batch.rows[later]], part[batch.rows[later - 1]], dtype=np.float64)
            columns.append(changes.reshape(len(later), -1))
        return Feed(self.policy.standardizer.by_key[CHANGES], np.concatenate(columns, axis=1), self._readers(CHANGES))

    def _columns(self, key: Any) -> slice | None:
        policy = self.policy
        return slice(policy.features_dim, policy.features_dim + policy.n_changes) if key == CHANGES else super()._columns(key)

    def _first_layers(self) -> list[Reader]:
        lstm = self.policy.lstms[0]
        return [*super()._first_layers(), Reader(lstm.weight_ih_l0.data, lstm.bias_ih_l0.data)]


def _steps_of(batch: Batch, episodes: np.ndarray) -> np.ndarray:
    lengths = batch.lengths[episodes]
    return np.repeat(batch.first_steps[episodes], lengths) + time_steps(lengths)
