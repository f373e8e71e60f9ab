"""Which episodes a batch holds."""

from collections.abc import Iterable

import numpy as np

IDLE = -1


class Roster:
    """Decides whether an episode counts at the moment it starts, so that its length has no say.

    Taking the first episodes to finish instead would favour the short ones and turn the gradient.
    """

    def __init__(self, n_envs: int, n_episodes: int, n_steps: int) -> None:
        self.n_episodes, self.n_steps = n_episodes, n_steps
        self.episode_by_env = np.full(n_envs, IDLE)
        #: By env, the vector step at which its running episode started.
        self.started_at: dict[int, int] = {}
        self.n_started = 0
        self._steps_taken = [0] * n_envs

    def wants_more(self) -> bool:
        return self.n_started < self.n_episodes or min(self._steps_taken) < self.n_steps

    def offer(self, env_indices: Iterable[int], step: int) -> None:
        """These envs start an episode now: count it if the batch still wants one."""
        for index in env_indices:
            if self.n_started < self.n_episodes or self._steps_taken[index] < self.n_steps:
                self.admit(index, step)

    def admit(self, index: int, step: int) -> None:
        self.episode_by_env[index] = self.n_started
        self.started_at[index] = step
        self.n_started += 1

    def finish(self, index: int, step: int) -> int:
        """Close the episode in this env and return its number."""
        episode = int(self.episode_by_env[index])
        self.episode_by_env[index] = IDLE
        self._steps_taken[index] += step - self.started_at.pop(index)
        return episode
