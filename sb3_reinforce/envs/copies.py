"""Copies of an env, for workers to play in."""

import inspect
import io
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.vector import SyncVectorEnv
from stable_baselines3.common.monitor import Monitor, ResultsWriter
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecEnvWrapper, VecMonitor, VecNormalize

from sb3_reinforce.envs.inspection import layers, single_envs
from sb3_reinforce.envs.vector import VectorEnvAdapter

# Each copy of these would gather statistics of its own, and show the policy another world.
SHARED_STATE = (
    VecNormalize,
    gym.wrappers.NormalizeObservation,
    gym.wrappers.NormalizeReward,
    gym.wrappers.vector.NormalizeObservation,
    gym.wrappers.vector.NormalizeReward,
)


def all_parts(env: VecEnv) -> list[Any]:
    """Every wrapper and env that ``env`` holds in this process."""
    found = layers(env)
    waiting: list[Any] = [found[-1].env] if isinstance(found[-1], VectorEnvAdapter) else list(single_envs(env))
    while waiting:
        found.append(part := waiting.pop(0))
        if isinstance(part, gym.Wrapper | gym.vector.VectorWrapper):
            waiting.append(part.env)
        elif isinstance(part, SyncVectorEnv):
            waiting += part.envs
    return found


def pickled(env: VecEnv) -> bytes:
    """The env without its logs, or a ``ValueError`` that says why workers cannot use it."""
    for part in all_parts(env):
        if isinstance(part, SHARED_STATE):
            raise ValueError(
                f"workers cannot share {type(part).__name__}'s statistics: leave it out, as the model has its own"
            )
        if isinstance(part, SubprocVecEnv | gym.vector.AsyncVectorEnv):
            raise ValueError(f"workers take the place of {type(part).__name__}: pass a plain env, or a DummyVecEnv")
    file = io.BytesIO()
    try:
        _Pickler(file).dump(env)
    except Exception as error:
        raise ValueError(
            f"workers need a copy of the env, which cannot be pickled ({error}): derive it from gymnasium.utils.EzPickle, "
            "so that each copy is built from its arguments, or leave workers out"
        ) from error
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ResultsWriter):
            return _nothing, ()
        if isinstance(obj, Monitor):
            no_logs = {"episode_returns": [], "episode_lengths": [], "episode_times": [], "total_steps": 0}
            return _rebuilt, (type(obj), vars(obj) | no_logs | {"allow_early_resets": True})
        if isinstance(obj, VecEnvWrapper):  # its list of its class's members cannot be pickled
            return _rebuilt, (type(obj), vars(obj) | {"class_attributes": None})
        return super().reducer_override(obj)


def _nothing() -> None:
    return None


def _rebuilt(kind: type, attributes: dict[str, Any]) -> Any:
    wrapper: Any = object.__new__(kind)
    vars(wrapper).update(attributes)
    if isinstance(wrapper, VecEnvWrapper):
        wrapper.class_attributes = dict(inspect.getmembers(kind))
    return wrapper


def log_episodes(env: VecEnv, infos: list[dict[str, Any]]) -> None:
    """Give the first monitor of each kind in ``env`` the episodes that its copies saw."""
    episodes = [info["episode"] for info in infos if "t" in info.get("episode", ())]
    for kind in (Monitor, VecMonitor, VectorEnvAdapter):
        monitor: Any = next((part for part in all_parts(env) if isinstance(part, kind)), None)
        for episode in episodes if monitor else ():
            if writer := monitor.results_writer:
                writer.write_row({key: episode[key] for key in writer.logger.fieldnames if key in episode})
            if isinstance(monitor, Monitor):
                monitor.episode_returns.append(episode["r"])
                monitor.episode_lengths.append(episode["l"])
                monitor.episode_times.append(episode["t"])
                monitor.total_steps += episode["l"]
