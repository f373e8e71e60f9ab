"""The scores of episodes, for SB3's ``rollout/ep_rew_mean`` and ``rollout/success_rate``."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize

from sb3_reinforce.envs.inspection import layers
from sb3_reinforce.episodes.batch import Batch, End

KEYS = ("episode", "is_success")


class ScoreKeeper:
    """Passes on what ``Monitor`` says of the episodes that count, in the order of starting.

    The order of finishing depends on length, and so does whether an idle env finishes at all.
    """

    def __init__(self, env: VecEnv) -> None:
        self._vec_monitors = [layer for layer in layers(env) if isinstance(layer, VecMonitor)]
        self._rewards_are_scaled = any(isinstance(layer, VecNormalize) and layer.norm_reward for layer in layers(env))
        # With Atari's lives, a game spans episodes. It outlasts our resets, so it counts wherever it ends.
        self._games_span_episodes = False
        self.clear()

    def clear(self) -> None:
        self._by_episode: dict[int, dict[str, Any]] = {}
        self._games: list[dict[str, Any]] = []

    def note_end(self, episode: int | None, info: dict[str, Any]) -> None:
        """:param episode: None if the env is idle"""
        kept = {key: info[key] for key in KEYS if key in info}
        if episode is not None:
            self._by_episode[episode] = kept
        elif self._games_span_episodes and "episode" in kept:
            self._games.append(kept)
        if "episode" not in kept:
            self._games_span_episodes = True

    def note_reset_step(self, env_indices: list[int]) -> None:
        """These envs spent the last step on a reset, which ``VecMonitor`` has taken for a step of the next episode."""
        for monitor in self._vec_monitors:
            monitor.episode_lengths[env_indices] = 0

    def infos(self, batch: Batch) -> list[dict[str, Any]]:
        # No Monitor sees the end of a cut episode, so its rewards are added up here, if they are the env's own.
        if not self._rewards_are_scaled:
            for episode in np.flatnonzero(batch.ends == End.CUT).tolist():
                first, length = batch.first_steps[episode], batch.lengths[episode]
                score = {"r": float(batch.rewards[first : first + length].sum()), "l": int(length)}
                self._by_episode[episode] = {"episode": score}
        return [self._by_episode[episode] for episode in sorted(self._by_episode)] + self._games
