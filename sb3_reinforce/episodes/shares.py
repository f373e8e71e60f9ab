"""A worker's share of a batch: how it is settled, and how it is played."""

import math
import os
import pickle
import random
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch as th
from threadpoolctl import threadpool_limits

from sb3_reinforce.episodes.batch import Batch, merged
from sb3_reinforce.episodes.collector import Collector
from sb3_reinforce.episodes.groups import collect_groups
from sb3_reinforce.episodes.plan import Plan

# A process may serve several runs, and several threads of one: by run, the copies that no thread is playing in.
_idle_copies: OrderedDict[str, list[tuple[Collector, Any]]] = OrderedDict()
MOST_RUNS = 4


@dataclass(frozen=True)
class Share:
    """All that decides what a worker plays. Playing it again, anywhere, gives the same episodes."""

    plan: Plan
    seed: int
    weights: dict[str, np.ndarray]
    sde_sample_freq: int
    #: Names the env and the policy, which a worker keeps between batches.
    run: str
    #: The two, pickled, for a worker that does not have them yet.
    originals: tuple[bytes, bytes] | None
    learner_process: int


def split(plan: Plan, n_workers: int) -> list[Plan]:
    """Plans that add up to ``plan``, in whole groups. With fewer episodes than workers, there are fewer plans."""
    groups_each, n_extra = divmod(math.ceil(plan.n_episodes / plan.group_size), n_workers)
    plans = []
    for worker in range(n_workers):
        n_episodes = (groups_each + (worker < n_extra)) * plan.group_size
        n_steps = math.ceil(plan.n_steps / n_workers)
        if n_episodes or n_steps:
            plans.append(replace(plan, n_episodes=n_episodes, n_steps=n_steps, capacity=plan.capacity / n_workers))
    return plans


def joined_shares(batches: list[Batch]) -> Batch:
    """In the order of the plans, whichever was finished first."""
    n_groups = 0
    for batch in batches:
        batch.groups = batch.groups + n_groups
        n_groups = batch.groups.max() + 1
    whole = merged(batches)
    if greedy_ones := [batch.greedy for batch in batches if batch.greedy]:
        whole.greedy = merged(greedy_ones)
    return whole


def play_share(share: Share) -> Batch | None:
    """Runs in a worker. None asks for the share again, with its ``originals``."""
    is_elsewhere = os.getpid() != share.learner_process
    copies = _idle_copies.setdefault(share.run, [])
    try:
        collector, agent = copies.pop()
    except IndexError:
        if share.originals is None:
            return None
        env, agent = map(pickle.loads, share.originals)
        collector = Collector(env)
        _close_old_runs()
        if is_elsewhere:
            th.set_num_threads(1)
            threadpool_limits(1)

    for name, tensor in agent.policy.state_dict().items():
        tensor.numpy()[...] = share.weights[name]
    if is_elsewhere:  # for envs that draw from the global generators, which forked workers would otherwise have alike
        random.seed(share.seed)
        np.random.seed(share.seed)
    actor = agent.actor(sde_sample_freq=share.sde_sample_freq, seed=share.seed + 1)
    if share.plan.replays_resets:
        batch = collect_groups(collector, actor, agent.actor(deterministic=True), share.plan, share.seed, None)
    else:
        collector.reset(share.seed)
        batch = collector.collect(actor, share.plan)
    copies.append((collector, agent))
    return batch


def _close_old_runs() -> None:
    while len(_idle_copies) > MOST_RUNS:
        for collector, _ in _idle_copies.popitem(last=False)[1]:
            collector.env.close()
