"""Where batches come from during ``learn``: this process or workers, with or without groups."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.envs.inspection import early_resets_allowed
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.episodes.callbacks import report_afterwards
from sb3_reinforce.episodes.collector import Collector, OnStep
from sb3_reinforce.episodes.groups import collect_groups
from sb3_reinforce.episodes.plan import Plan
from sb3_reinforce.episodes.planner import Planner
from sb3_reinforce.episodes.workers import Workers
from sb3_reinforce.support.seeds import draw_seed


class Source:
    """Serves one env, over any number of calls of ``learn``. An ``agent`` has the policy, and makes its actors."""

    def __init__(self, env: VecEnv) -> None:
        self.collector, self._planner = Collector(env), Planner(env)
        self._workers: Workers | None = None

    @contextmanager
    def opened(self, agent: Any, workers: int | Executor | None) -> Iterator[None]:
        with early_resets_allowed(self.collector.env):
            if workers is None:
                yield
                return
            try:
                with Workers(workers, self.collector.env, agent) as self._workers:
                    yield
            finally:
                self._workers = None

    def next_batch(
        self, agent: Any, size: Plan, max_episode_steps: int | None, sde_sample_freq: int, on_step: OnStep | None
    ) -> Batch:
        plan = self._planner.plan(size, max_episode_steps)
        if self._workers:
            if on_step:
                self._workers.follow_changes()
            batch = self._workers.play(plan, sde_sample_freq)
            if on_step:
                report_afterwards(batch, self.collector.env.num_envs, on_step)
        elif plan.replays_resets:
            actor, greedy = agent.actor(sde_sample_freq=sde_sample_freq), agent.actor(deterministic=True)
            batch = collect_groups(self.collector, actor, greedy, plan, draw_seed(), on_step)
        else:
            batch = self.collector.collect(agent.actor(sde_sample_freq=sde_sample_freq), plan, on_step)
        self._planner.learn_from(batch, plan, resumes=not (self._workers or plan.replays_resets))
        return batch
