"""The one collector: it plays whole episodes under a fixed policy, in any number of envs."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.envs.spaces import action_writer, joined, observation_reader, parts
from sb3_reinforce.envs.vector import resets_a_step_late
from sb3_reinforce.episodes.batch import Recorder
from sb3_reinforce.policies.acting import sampler

if TYPE_CHECKING:
    from sb3_reinforce.base import EpisodicAlgorithm

NONE = -1


class Roster:
    """Decides whether an episode counts at the moment it starts, so that its length has no say.

    Taking the first episodes to finish instead would favour the short ones and turn the gradient.
    """

    def __init__(self, n_envs: int, n_episodes: int, n_steps: int) -> None:
        self.n_episodes, self.n_steps = n_episodes, n_steps
        self.episode_by_env = np.full(n_envs, NONE)
        #: The vector step at which each running episode started, by env, oldest first.
        self.started_at: dict[int, int] = {}
        #: Each counted episode's last ``info``, in the order of starting.
        self.last_infos: list[dict[str, Any]] = []
        self._steps_taken = [0] * n_envs

    def wants_more(self) -> bool:
        return len(self.last_infos) < self.n_episodes or min(self._steps_taken) < self.n_steps

    def offer(self, env_indices: Iterable[int], step: int) -> None:
        """These envs start an episode now: count it if the batch still wants one."""
        for index in env_indices:
            if len(self.last_infos) < self.n_episodes or self._steps_taken[index] < self.n_steps:
                self.episode_by_env[index] = len(self.last_infos)
                self.started_at[index] = step
                self.last_infos.append({})

    def finish(self, index: int, step: int, info: dict[str, Any]) -> int:
        """Close the episode in this env and return its number."""
        episode = int(self.episode_by_env[index])
        self.episode_by_env[index] = NONE
        self._steps_taken[index] += step - self.started_at.pop(index)
        self.last_infos[episode] = {key: info[key] for key in ("episode", "is_success", "cut") if key in info}
        return episode

    def oldest_start(self) -> int:
        return next(iter(self.started_at.values()), 0)


class Collector:
    """Plays one batch for ``model``."""

    def __init__(self, model: "EpisodicAlgorithm", env: VecEnv, roster: Roster) -> None:
        self.model, self.env, self.roster = model, env, roster
        self.recorder = Recorder(list(parts(env.observation_space)))
        self.step = 0
        self._read = observation_reader(env.observation_space)
        self._resets_a_step_late = resets_a_step_late(env)
        self._resetting: list[int] = []

    def run(self, callback: BaseCallback) -> bool:
        """Play until the roster is satisfied. False means that a callback stopped the run."""
        model = self.model
        while self.roster.wants_more():
            # A VecEnv resets all its envs or none, so it has to wait until no counted episode is running.
            if not model._envs_are_fresh():
                model._last_obs = self.env.reset()  # type: ignore[assignment]
            model._last_episode_starts = None  # an interruption from here on leaves the envs in mid-episode
            self._resetting = []
            self.roster.offer(range(self.env.num_envs), self.step)
            self.recorder.follow(self.roster.episode_by_env)
            if not self._play_counted_episodes(callback):
                return False
        return True

    def _play_counted_episodes(self, callback: BaseCallback) -> bool:
        model, env, roster, recorder = self.model, self.env, self.roster, self.recorder
        sample, to_env = sampler(model.policy), action_writer(model.policy)
        base_env, next_cut = env.unwrapped, self.step + model.max_episode_steps
        while roster.started_at:
            if model.use_sde and (self.step == 0 or (model.sde_sample_freq > 0 and self.step % model.sde_sample_freq == 0)):
                model.policy.reset_noise(env.num_envs)
            observations = self._read(model._last_obs)
            actions = sample(observations)
            recorder.add_choice(observations, actions)
            clipped_actions = to_env(actions)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.step += 1
            model.num_timesteps += env.num_envs

            last_reset = base_env.reset_infos[0]
            callback.update_locals(
                {"new_obs": new_obs, "actions": actions, "clipped_actions": clipped_actions, "rewards": rewards}
                | {"dones": dones, "infos": infos, "n_steps": self.step - 1, "env": env}
            )
            if not callback.on_step():
                return False
            if base_env.reset_infos[0] is not last_reset:
                raise ValueError("A callback reset the training env in mid-episode: give the callback an env of its own")

            recorder.add_rewards(rewards)
            model._last_obs = new_obs  # type: ignore[assignment]
            if np.count_nonzero(dones) or self._resetting or self.step >= next_cut:
                self._end_episodes(np.flatnonzero(dones).tolist(), infos)
                next_cut = roster.oldest_start() + model.max_episode_steps
        if not self._resets_a_step_late:
            model._note_episode_starts(dones)
        return True

    def _end_episodes(self, done_envs: list[int], infos: list[dict[str, Any]]) -> None:
        roster = self.roster
        # An env that is idle stays so until the next reset.
        ended = [index for index in done_envs if index in roster.started_at]
        for index in ended:
            info = infos[index]
            episode = roster.finish(index, self.step, info)
            if info.get("TimeLimit.truncated") and "terminal_observation" in info:
                self._keep_final_observation(episode, parts(info["terminal_observation"]))

        limit = self.model.max_episode_steps
        while roster.started_at and self.step - roster.oldest_start() >= limit:
            index = next(iter(roster.started_at))
            episode = roster.finish(index, self.step, {"cut": True})
            self._keep_final_observation(episode, {key: piece[index] for key, piece in parts(self.model._last_obs).items()})
            if not self.model._has_warned_of_cut:
                self.model._has_warned_of_cut = True
                warnings.warn(
                    f"An episode reached max_episode_steps={limit}: it is cut and treated as timed out", stacklevel=2
                )

        if self._resets_a_step_late:
            ended, self._resetting = self._resetting, ended
        roster.offer(ended, self.step)
        self.recorder.follow(roster.episode_by_env)

    def _keep_final_observation(self, episode: int, pieces: dict[Any, Any]) -> None:
        self.recorder.final_observations[episode] = self._read(joined({key: np.array(piece) for key, piece in pieces.items()}))
