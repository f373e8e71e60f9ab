"""The best of several tries at one problem."""

from dataclasses import dataclass

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.episodes.batch import End
from sb3_reinforce.episodes.collector import Actor, Collector
from sb3_reinforce.episodes.groups import replay
from sb3_reinforce.episodes.plan import Plan, bytes_per_step
from sb3_reinforce.support import resources


@dataclass(frozen=True)
class Episode:
    """Playing ``actions`` after the env's ``reset(seed=seed)`` earns ``total_reward``."""

    actions: np.ndarray
    total_reward: float
    seed: int


def best_episodes(env: VecEnv, actors: list[Actor], seed: int) -> list[Episode]:
    """For each env, the best of one episode by each actor. Of equals, the first is taken."""
    capacity = resources.spare_bytes() / bytes_per_step(env.observation_space, env.action_space) / len(actors)
    batches = replay(Collector(env), actors, Plan(env.num_envs, capacity=capacity), seed)
    if any(End.PAUSED in batch.ends for batch in batches):
        raise ValueError("These episodes do not end before memory does: give the env a TimeLimit, or use fewer envs")
    totals = np.array([batch.total_rewards() for batch in batches])
    episodes = []
    for index, best in enumerate(totals.argmax(axis=0)):
        first, length = batches[best].first_steps[index], batches[best].lengths[index]
        actions = actors[best].to_env(batches[best].actions[first : first + length])
        episodes.append(Episode(actions.astype(env.action_space.dtype), float(totals[best, index]), seed))
    return episodes
