"""Groups: several episodes from one seeded reset. Any env that obeys its seed will do, alone or in a vector."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch as th

from sb3_reinforce.envs.spaces import parts
from sb3_reinforce.episodes.batch import Batch, merged
from sb3_reinforce.episodes.collector import Actor, Collector, OnStep
from sb3_reinforce.episodes.plan import Plan
from sb3_reinforce.support.seeds import draw_seed


def replay(collector: Collector, actors: list[Actor], plan: Plan, seed: int, on_step: OnStep | None = None) -> list[Batch]:
    """A batch for each actor, all from the same start: one episode in each of the first ``plan.n_episodes`` envs."""
    batches, first_start = [], None
    for actor in actors:
        start = collector.reset(seed)
        if first_start is None:
            first_start = {key: np.array(piece) for key, piece in parts(start).items()}
        _check_is_same(first_start, parts(start))
        batches.append(collector.collect(actor, plan, on_step))
    return batches


def _check_is_same(first: dict[Any, np.ndarray], again: dict[Any, np.ndarray]) -> None:
    for key, piece in first.items():
        if not (np.array_equal(piece, again[key]) or np.allclose(piece, again[key], atol=0)):
            raise ValueError(
                "The env ignores its seed: two calls of reset(seed=s) began differently, so its episodes cannot be replayed. "
                "Call super().reset(seed=seed) in reset, and draw everything from self.np_random"
            )


def collect_groups(collector: Collector, actor: Actor, greedy: Actor, plan: Plan, seed: int, on_step: OnStep | None) -> Batch:
    """Play rounds, in which each env plays one group, until the plan is met. Whole groups count or not from their start."""
    n_envs, size = collector.env.num_envs, plan.group_size
    actors = [actor] * size + ([greedy] if plan.with_greedy else [])
    seeds = th.Generator().manual_seed(seed)
    sampled: list[Batch] = []
    greedy_ones: list[Batch] = []
    n_groups = n_steps = 0
    while n_groups * size < plan.n_episodes or n_steps < plan.n_steps * n_envs:
        groups_missing = -(-plan.n_episodes // size) - n_groups
        n_playing = n_envs if n_steps < plan.n_steps * n_envs else min(n_envs, groups_missing)
        one_each = replace(plan, n_episodes=n_playing, n_steps=0, capacity=plan.capacity / len(actors))
        batches = replay(collector, actors, one_each, draw_seed(seeds), on_step)
        for batch in batches:
            batch.groups = n_groups + np.arange(n_playing)
        sampled += batches[:size]
        greedy_ones += batches[size:]
        n_groups += n_playing
        n_steps += sum(map(len, batches[:size]))

    whole = merged(sampled)
    if greedy_ones:
        whole.greedy = merged(greedy_ones)
        whole.n_played += whole.greedy.n_played
    return whole
