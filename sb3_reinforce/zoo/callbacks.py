"""Checkpoints and evaluations, with the zoo's files.

SB3's own callbacks write in place, keep no statistics for the best model, and cannot play with masks.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.support.files import replacing
from sb3_reinforce.zoo.evaluation import Scores
from sb3_reinforce.zoo.saving import own_statistics_file, save_model


class Checkpoints(BaseCallback):
    def __init__(self, every: int, folder: Path) -> None:
        super().__init__()
        self.every, self.folder = every, folder

    def _on_step(self) -> bool:
        if self.n_calls % self.every == 0:
            path = self.folder / f"rl_model_{self.num_timesteps}_steps.zip"
            save_model(self.model, path, own_statistics_file(path))
        return True


class Evaluations(BaseCallback):
    """Scores the model every so many calls, and keeps ``evaluations.npz`` and ``best_model.zip`` in ``folder``, if given.

    :param score: plays the model in ``env``
    """

    def __init__(self, every: int, env: VecEnv, score: Callable[[BaseAlgorithm, VecEnv], Scores], folder: Path | None) -> None:
        super().__init__()
        self.every, self.env, self.score, self.folder = every, env, score, folder
        #: Gets the scores so far after each evaluation, and may stop the run.
        self.goes_on: Callable[[list[Scores]], bool] = lambda _: True
        self.timesteps: list[int] = []
        self.history: list[Scores] = []
        self.best_mean = -np.inf

    def _on_step(self) -> bool:
        if self.n_calls % self.every:
            return True
        scores = self.score(self.model, self.env)
        self.timesteps.append(self.num_timesteps)
        self.history.append(scores)
        self._log(scores)
        if self.folder:
            self._save_history(self.folder)
            if scores.mean > self.best_mean:
                self.best_mean = scores.mean
                print("New best mean reward!")
                save_model(self.model, self.folder / "best_model.zip", own_statistics_file(self.folder / "best_model.zip"))
        return self.goes_on(self.history)

    def _log(self, scores: Scores) -> None:
        print(f"Eval num_timesteps={self.num_timesteps}, episode_reward={scores.mean:.2f} +/- {np.std(scores.returns):.2f}")
        print(f"Episode length: {np.mean(scores.lengths):.2f} +/- {np.std(scores.lengths):.2f}")
        if scores.n_cut:
            remedy = "--eval-env-kwargs max_episode_steps:N sets another limit"
            print(f"{scores.n_cut} evaluation episode(s) were cut at {max(scores.lengths):,} steps; {remedy}")
        self.logger.record("eval/mean_reward", scores.mean)
        self.logger.record("eval/mean_ep_length", np.mean(scores.lengths))
        if scores.successes:
            print(f"Success rate: {np.mean(scores.successes):.2%}")
            self.logger.record("eval/success_rate", np.mean(scores.successes))
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)

    def _save_history(self, folder: Path) -> None:
        arrays: dict[str, Any] = {
            "timesteps": self.timesteps,
            "results": [scores.returns for scores in self.history],
            "ep_lengths": [scores.lengths for scores in self.history],
        }
        if all(len(scores.successes) == len(scores.returns) for scores in self.history):
            arrays["successes"] = [scores.successes for scores in self.history]
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / "evaluations.npz") as partial, partial.open("wb") as file:
            np.savez(file, **arrays)
