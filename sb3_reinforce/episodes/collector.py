"""The one collector: it plays whole episodes under a fixed policy, in any number of envs."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_reinforce.envs.lean import lean_steps
from sb3_reinforce.envs.resets import ResetCounter
from sb3_reinforce.envs.spaces import Observations, joined, observation_reader, parts, take
from sb3_reinforce.envs.vector import resets_a_step_late
from sb3_reinforce.episodes.batch import Batch, End
from sb3_reinforce.episodes.plan import LATER_PAUSE, Plan
from sb3_reinforce.episodes.recorder import Recorder
from sb3_reinforce.episodes.roster import Roster
from sb3_reinforce.episodes.scores import ScoreKeeper

#: Is shown each vector step, under the names of SB3's callbacks. It may raise to stop the batch.
type OnStep = Callable[[dict[str, Any]], None]


class Actor(Protocol):
    """A fixed policy, ready to play."""

    #: Gives the chosen actions as the env takes them.
    to_env: Callable[[np.ndarray], np.ndarray]

    def choose(self, observations: Observations) -> np.ndarray: ...

    def restart(self, env_indices: Any) -> None:
        """These envs start an episode, so their past is to be forgotten."""


class Collector:
    """Plays batches in ``env``. Between them it remembers where the envs stand, which spares a reset."""

    def __init__(self, env: VecEnv) -> None:
        self.env = env
        self._read = observation_reader(env.observation_space)
        self._resets_a_step_late = resets_a_step_late(env)
        self._resets = ResetCounter(env)
        self._scores = ScoreKeeper(env)
        self._observations: Any = None
        #: The count of resets when we left the envs ready to go on, or None if they are not.
        self._ready_at: int | None = None
        #: By env, the steps that its paused episode has taken.
        self._paused: dict[int, int] = {}
        #: The envs that will spend their next step on a reset.
        self._resetting: list[int] = []

    def start_from(self, observations: Any) -> None:
        """The envs have just been reset, and showed these observations."""
        self._observations = observations
        self._paused, self._resetting = {}, []
        self._ready_at = self._resets.total()

    def reset(self, seed: int) -> Any:
        """Start every env from a seed, and return what they show, before any running normalisation."""
        self.env.seed(seed)
        self.start_from(self.env.reset())
        normalizer = unwrap_vec_normalize(self.env)
        return normalizer.get_original_obs() if normalizer else self._observations

    def collect(self, actor: Actor, plan: Plan, on_step: OnStep | None = None) -> Batch:
        self._plan, self._step = plan, 0
        self._roster = Roster(self.env.num_envs, plan.n_episodes, plan.n_steps)
        self._recorder = Recorder(list(parts(self.env.observation_space)))
        self._scores.clear()
        self._earlier_steps: list[int] = []
        with lean_steps(self.env):
            while True:
                self._start_episodes()
                actor.restart(slice(None))
                self._play_counted_episodes(actor, on_step)
                if self._paused or not self._roster.wants_more():
                    break
        n_envs = self.env.num_envs
        batch = self._recorder.batch(self._earlier_steps, plan.n_certain(n_envs), self._step * n_envs)
        batch.infos = self._scores.infos(batch)
        return batch

    def _start_episodes(self) -> None:
        # A VecEnv resets all its envs or none, so that has to wait until no counted episode is running.
        if self._ready_at != self._resets.total():
            self.start_from(self.env.reset())
        self._ready_at = None  # an interruption from here on leaves the envs in mid-episode
        if self._paused:
            for index, n_steps in self._paused.items():
                self._roster.admit(index, self._step)
                self._earlier_steps.append(n_steps)
            self._paused = {}
        else:
            self._roster.offer(range(self.env.num_envs), self._step)
        self._recorder.follow(self._roster.episode_by_env)

    def _play_counted_episodes(self, actor: Actor, on_step: OnStep | None) -> None:
        roster, recorder, capacity = self._roster, self._recorder, self._plan.capacity
        next_check: float = self._step + 1
        while roster.started_at:
            observations = self._read(self._observations)
            actions = actor.choose(observations)
            recorder.add_choice(observations, actions)
            clipped_actions = actor.to_env(actions)
            self._observations, rewards, dones, infos = self.env.step(clipped_actions)
            recorder.add_rewards(rewards)
            self._step += 1

            if on_step:
                n_resets = self._resets.total()
                on_step(
                    {
                        "new_obs": self._observations,
                        "actions": actions,
                        "clipped_actions": clipped_actions,
                        "rewards": rewards,
                        "dones": dones,
                        "infos": infos,
                        "n_steps": self._step - 1,
                    }
                )
                if self._resets.total() != n_resets:
                    raise ValueError("A callback reset the training env in mid-episode: give the callback an env of its own")

            if np.count_nonzero(dones) or self._resetting:
                actor.restart(self._end_episodes(np.flatnonzero(dones).tolist(), infos))
            if self._step >= next_check or recorder.n_steps >= capacity:
                next_check = self._step + self._stop_long_episodes()
        if self._paused or (np.all(dones) and not self._resets_a_step_late):
            self._ready_at = self._resets.total()

    def _end_episodes(self, done_envs: list[int], infos: list[dict[str, Any]]) -> list[int]:
        """Returns the envs whose next step is an episode's first."""
        for index in done_envs:
            info = infos[index]
            if index not in self._roster.started_at:
                self._scores.note_end(None, info)
                continue
            episode = self._roster.finish(index, self._step)
            self._scores.note_end(episode, info)
            if info.get("TimeLimit.truncated"):
                self._recorder.add_end(episode, End.TIME_LIMIT, self._final_observation(info))
            else:
                self._recorder.add_end(episode, End.TERMINATED, None)

        starting = done_envs
        if self._resets_a_step_late:
            self._scores.note_reset_step(self._resetting)
            starting, self._resetting = self._resetting, done_envs
        self._roster.offer(starting, self._step)
        self._recorder.follow(self._roster.episode_by_env)
        return starting

    def _final_observation(self, info: dict[str, Any]) -> Observations | None:
        if "terminal_observation" not in info:
            return None
        return self._read(joined({key: np.array([piece]) for key, piece in parts(info["terminal_observation"]).items()}))

    def _stop_long_episodes(self) -> float:
        """Cut or pause the episodes that are due, and return for how many steps no other can be."""
        plan, roster = self._plan, self._roster
        until_cut, until_pause = plan.cut_after, plan.pause_after
        ages = {}
        for index, start in list(roster.started_at.items()):
            episode, n_steps = roster.episode_by_env[index], self._step - start
            was_paused = episode < len(self._earlier_steps)
            age = n_steps + (self._earlier_steps[episode] if was_paused else 0)
            if age >= plan.cut_after:
                self._stop(index, End.CUT)
                continue
            ages[index] = age
            until_cut = min(until_cut, plan.cut_after - age)
            patience = max(plan.pause_after - (age - n_steps), LATER_PAUSE, plan.n_steps) if was_paused else plan.pause_after
            until_pause = min(until_pause, patience - n_steps)

        if until_pause <= 0 or self._recorder.n_steps >= plan.capacity:
            if 0 in ages.values():  # an episode has just started, and a batch holds none without a step
                return 1
            self._paused = ages
            for index in ages:
                self._stop(index, End.PAUSED)
        self._recorder.follow(roster.episode_by_env)
        return min(until_cut, until_pause)

    def _stop(self, index: int, end: End) -> None:
        final_observation = self._read(take(self._observations, np.array([index])))
        self._recorder.add_end(self._roster.finish(index, self._step), end, final_observation)
