"""Turns the settings, and what earlier batches showed, into the next batch's plan."""

import math
import warnings
from dataclasses import replace

from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.envs.inspection import time_limit
from sb3_reinforce.episodes.batch import Batch, End
from sb3_reinforce.episodes.plan import FIRST_PAUSE, Plan, bytes_per_step
from sb3_reinforce.support import resources


def batch_size(n_episodes: int | None, n_steps: int | None, default_steps: float, n_envs: int) -> Plan:
    """The least that a batch holds, with the defaults filled in."""
    if n_steps is None:
        n_steps = 0 if n_episodes else math.ceil(default_steps / n_envs)
    return Plan(int(n_episodes or 2), int(n_steps))


class Planner:
    """Bounds a batch in one env, so that every episode is trained on in full and an endless one still gives updates."""

    def __init__(self, env: VecEnv) -> None:
        self._n_envs = env.num_envs
        self._pause_after = max(FIRST_PAUSE, time_limit(env))
        self._capacity = resources.spare_bytes() // bytes_per_step(env.observation_space, env.action_space)
        self._warnings_given: set[str] = set()

    def plan(self, size: Plan, max_episode_steps: int | None) -> Plan:
        return replace(
            size,
            cut_after=max_episode_steps or math.inf,
            pause_after=math.inf if max_episode_steps else max(self._pause_after, size.n_steps),
            capacity=max(self._capacity, size.n_episodes, size.n_steps * self._n_envs),
        )

    def learn_from(self, batch: Batch, plan: Plan, resumes: bool) -> None:
        """:param resumes: whether the paused episodes go on. Groups and workers drop them, by a seeded reset"""
        ages = (batch.earlier_steps + batch.lengths)[batch.ends != End.PAUSED]
        self._pause_after = max(self._pause_after, 2 * int(ages.max(initial=0)))
        if End.PAUSED in batch.ends and not resumes:
            self._pause_after *= 2
        if End.CUT in batch.ends:
            self._warn_once(f"An episode reached max_episode_steps={plan.cut_after}: it is cut and treated as timed out")
        if End.PAUSED in batch.ends and len(batch) >= plan.capacity:
            self._warn_once("Whole episodes do not fit in memory, so they go on from batch to batch: fewer envs would help")

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings_given:
            self._warnings_given.add(message)
            warnings.warn(message, stacklevel=2)
