"""Workers that play whole episodes. The policy is fixed for a batch, so each gets the weights once and plays alone."""

import multiprocessing
import os
import pickle
import sys
import uuid
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import cloudpickle
import numpy as np
from gymnasium.utils import EzPickle
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor
from torch.distributions import Distribution

from sb3_reinforce.envs.copies import all_parts, log_episodes, pickled
from sb3_reinforce.envs.spaces import parts
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.episodes.collector import Collector
from sb3_reinforce.episodes.groups import replay
from sb3_reinforce.episodes.plan import Plan
from sb3_reinforce.episodes.shares import Share, joined_shares, play_share, split
from sb3_reinforce.support.executors_private import n_workers_of
from sb3_reinforce.support.processes import new_pool
from sb3_reinforce.support.seeds import draw_seed

MOST_DEATHS = 3


class Workers:
    """Plays batches in copies of ``env``. Processes of our own end with the ``with`` block; a user's executor is left open.

    :param agent: has the ``policy``, and makes its ``actor``
    """

    def __init__(self, workers: int | Executor, env: VecEnv, agent: Any) -> None:
        self._env, self._agent = env, agent
        self._run, self._originals = uuid.uuid4().hex, (pickled(env), _on_the_cpu(agent))
        _check_copy_is_faithful(env, self._originals[0], agent)
        self._owns_pools = not isinstance(workers, Executor)
        # Each process is a pool of its own, so that one that dies takes no other share with it.
        self._pools: list[Any] = (
            [workers] * n_workers_of(workers) if isinstance(workers, Executor) else [_new_pool() for _ in range(workers)]
        )
        self._running: dict[Future, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._owns_pools:
            for pool in self._pools:
                pool.shutdown(kill_workers=True)
        else:
            for future in self._running:
                future.cancel()

    def follow_changes(self) -> None:
        """If a callback has changed the env, as a curriculum does, the workers make new copies."""
        now = pickled(self._env)
        if now != self._originals[0]:
            self._run, self._originals = uuid.uuid4().hex, (now, self._originals[1])

    def play(self, plan: Plan, sde_sample_freq: int) -> Batch:
        weights = {name: tensor.cpu().numpy() for name, tensor in self._agent.policy.state_dict().items()}
        shares = [
            Share(each, draw_seed(), weights, sde_sample_freq, self._run, None, os.getpid())
            for each in split(plan, len(self._pools))
        ]
        for worker, share in enumerate(shares):
            self._submit(worker, share)
        batches: dict[int, Batch] = {}
        n_deaths = [0] * len(shares)
        while self._running:
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                worker = self._running.pop(future)
                if isinstance(future.exception(), BrokenExecutor) and self._owns_pools and n_deaths[worker] < MOST_DEATHS:
                    n_deaths[worker] += 1
                elif (batch := future.result()) is not None:
                    batches[worker] = batch
                    continue
                self._submit(worker, replace(shares[worker], originals=self._originals))
        whole = joined_shares([batches[worker] for worker in range(len(shares))])
        log_episodes(self._env, whole.infos)
        return whole

    def _submit(self, worker: int, share: Share) -> None:
        try:
            future = self._pools[worker].submit(play_share, share)
        except BrokenExecutor:
            if not self._owns_pools:
                raise
            self._pools[worker] = _new_pool()
            future = self._pools[worker].submit(play_share, share)
        self._running[future] = worker


def _new_pool() -> Executor:
    """Workers never touch a GPU, so on Linux a fork is safe, and it skips seconds of imports. A user's choice comes first."""
    if multiprocessing.parent_process():  # as in a job of ``compare``: loky refuses to fork inside one of its workers
        return new_pool("spawn")
    return new_pool(multiprocessing.get_start_method(allow_none=True) or ("fork" if sys.platform == "linux" else "spawn"))


def _on_the_cpu(agent: Any) -> bytes:
    """Without the optimizer, and without what SB3 keeps of the last forward pass, which ``deepcopy`` refuses."""
    kept = vars(agent.policy.action_dist)
    left_out = [value for name, value in kept.items() if name == "distribution" or isinstance(value, Tensor | Distribution)]
    policy = deepcopy(agent.policy, memo={id(value): None for value in [agent.policy.optimizer, *left_out]})
    if policy.use_sde:
        policy.cpu().reset_noise()
    return cloudpickle.dumps(type(agent)(policy.cpu()))


def _check_copy_is_faithful(env: VecEnv, copied: bytes, agent: Any) -> None:
    """``EzPickle`` builds a copy from the env's arguments, and so loses whatever was changed in it since."""

    def first_steps(one: VecEnv) -> np.ndarray:
        [batch] = replay(Collector(one), [agent.actor(seed=0)], Plan(one.num_envs, cut_after=5), seed=0)
        return np.concatenate([batch.rewards, *(piece.ravel() for piece in parts(batch.observations).values())])

    if not any(isinstance(part, EzPickle) for part in all_parts(env)):
        return
    twin, own = pickle.loads(copied), first_steps(env)
    is_repeatable = np.array_equal(own, first_steps(env))
    is_faithful = np.array_equal(own, first_steps(twin))
    twin.close()
    if is_repeatable and not is_faithful:
        raise ValueError(
            "workers would play in another env than this one, whose copies lack what was changed after it was made: "
            "make the change in its constructor, or in a wrapper's reset"
        )
