"""What SB3's callbacks see of a batch while it is played."""

from typing import Any, NoReturn

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EvalCallback, EventCallback

from sb3_reinforce.envs.vec_masks import with_masks
from sb3_reinforce.episodes.collector import OnStep


class StoppedByCallbackError(Exception):
    """A callback returned False."""


class NoRolloutBuffer:
    """Stands where a callback that was written for PPO looks for its data."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"There is no rollout_buffer, so no {name!r}: the episodes are in model.batch once a rollout has ended"
        )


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
