"""What SB3's callbacks see of a batch while it is played."""

from typing import Any, NoReturn

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback, EvalCallback, EventCallback

from sb3_reinforce.envs.vec_masks import with_masks
from sb3_reinforce.episodes.batch import Batch, End
from sb3_reinforce.episodes.collector import OnStep


class StoppedByCallbackError(Exception):
    """A callback returned False."""


class NoRolloutBuffer:
    """Stands where a callback that was written for PPO looks for its data."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"There is no rollout_buffer, so no {name!r}: the episodes are in model.batch once a rollout has ended"
        )


def is_idle(callback: BaseCallback) -> bool:
    """Whether it is what SB3 makes of ``callback=None``."""
    return type(callback) is ConvertCallback and callback.callback is None


def report_afterwards(batch: Batch, n_envs: int, on_step: OnStep) -> None:
    """Show a batch that workers played as vector steps: its steps end to end, ``n_envs`` at a time, and then the idle ones."""
    rewards, dones = np.zeros(batch.n_played, np.float32), np.zeros(batch.n_played, bool)
    rewards[: len(batch)] = batch.rewards
    last_steps = (batch.first_steps + batch.lengths - 1)[batch.ends != End.PAUSED]
    dones[last_steps] = True
    infos = dict(zip(last_steps.tolist(), batch.infos, strict=False))
    for start in range(0, batch.n_played, n_envs):
        end = start + n_envs
        step_infos = [infos.get(step, {}) for step in range(start, end)]
        on_step({"rewards": rewards[start:end], "dones": dones[start:end], "infos": step_infos, "n_steps": start // n_envs})


def step_reporter(model: BaseAlgorithm, callback: BaseCallback) -> OnStep:
    """Counts each vector step, and shows it to the callback as SB3 does."""
    n_envs = model.n_envs

    def report(step: dict[str, Any]) -> None:
        model.num_timesteps += n_envs
        callback.update_locals(step)
        if not callback.on_step():
            raise StoppedByCallbackError

    return report


def give_masks_to_evaluations(callback: Any) -> None:
    """Wrap the env of each ``EvalCallback`` as the training env was: SB3 needs the two alike."""
    if isinstance(callback, EvalCallback):
        callback.eval_env = with_masks(callback.eval_env)
    if isinstance(callback, CallbackList):
        callback = callback.callbacks
    elif isinstance(callback, EventCallback):
        callback = [callback.callback]
    for child in callback if isinstance(callback, list) else ():
        give_masks_to_evaluations(child)
