"""Any gymnasium ``VectorEnv``, EnvPool included, as an SB3 ``VecEnv``."""

import time
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from stable_baselines3.common.monitor import Monitor, ResultsWriter
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from sb3_reinforce.envs.inspection import layers
from sb3_reinforce.envs.masks import MASK
from sb3_reinforce.envs.spaces import joined, parts


class Infos(Sequence):
    """SB3's list of one dict per env. A dict is built when it is first read, so a step needs no loop over envs."""

    def __init__(self, n_envs: int, vector_info: dict[str, Any]) -> None:
        self._n_envs, self._vector_info = n_envs, vector_info
        self._built: dict[int, dict[str, Any]] = {}

    def __len__(self) -> int:
        return self._n_envs

    def __getitem__(self, index: Any) -> Any:
        index = range(self._n_envs)[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        if index not in self._built:
            self._built[index] = _info_of(index, self._vector_info) | {"TimeLimit.truncated": False}
        return self._built[index]


def _info_of(index: int, vector_info: dict[str, Any]) -> dict[str, Any]:
    """One env's share of an info, in which ``_key`` marks the envs that have ``key``."""
    info = {}
    for key, values in vector_info.items():
        mask = vector_info.get(f"_{key}")
        if not str(key).startswith("_") and (mask is None or mask[index]):
            info[key] = _entry_of(index, values)
    return info


def _entry_of(index: int, values: Any) -> Any:
    if isinstance(values, dict):
        return _info_of(index, values)
    is_sequence = isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim > 0)
    if is_sequence and index < len(values):
        return values[index]
    return values  # one value for all the envs


class VectorEnvAdapter(VecEnv):
    """A ``VectorEnv`` in any autoreset mode as a ``VecEnv``, with the episode statistics of SB3's ``Monitor``.

    In next-step mode an env answers an episode's last step with its last observation, and ignores the next action to
    reset. Our collector leaves that step out; any other algorithm sees it as a step with reward 0.

    :param monitor_file: where to write the episodes, in ``Monitor``'s format
    """

    def __init__(self, env: VectorEnv, monitor_file: str | None = None) -> None:
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        # Gymnasium's own vector envs may share their metadata with others, so their attribute comes first.
        stated = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", stated))
        self._is_envpool = type(env.unwrapped).__name__.endswith("EnvPool")
        if self._is_envpool and env.unwrapped.config["batch_size"] != env.num_envs:  # type: ignore[attr-defined]
            raise ValueError("An EnvPool must be synchronous: leave its batch_size equal to num_envs")
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        self._resetting = np.zeros(self.num_envs, bool)
        self._start_time = time.time()
        self.results_writer = ResultsWriter(monitor_file, header={"t_start": self._start_time}) if monitor_file else None

    def reset(self) -> VecEnvObs:
        seed = None if self._is_envpool else self._seeds[0]  # EnvPool takes its seed only in ``make``
        observations, info = self.env.reset(seed=seed, options=self._options[0] or None)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = Infos(self.num_envs, info)  # type: ignore[assignment]
        self._returns[:], self._lengths[:], self._resetting[:] = 0, 0, False
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.asarray(actions, self.action_space.dtype)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, vector_info = self.env.step(self._actions)
        dones = np.logical_or(terminated, truncated)
        infos: Any = Infos(self.num_envs, vector_info)
        if self.mode is AutoresetMode.NEXT_STEP:
            rewards = np.where(self._resetting, 0, rewards)
            self._lengths -= self._resetting
            self._resetting = dones.copy()
        self._returns += rewards
        self._lengths += 1
        for index in dones.nonzero()[0].tolist():
            self._end_episode(index, infos[index], observations, timed_out=not terminated[index])
        if self.mode is AutoresetMode.NEXT_STEP and MASK in parts(observations) and dones.any():
            masks = observations[MASK].copy()
            masks[dones] = 1  # the next action is ignored, so a last observation need allow none
            observations = observations | {MASK: masks}
        if self.mode is AutoresetMode.DISABLED and dones.any():
            observations, _ = self.env.reset(options={"reset_mask": dones.copy()})
        return observations, np.array(rewards, np.float32), dones, infos

    def _end_episode(self, index: int, info: dict[str, Any], observations: Any, timed_out: bool) -> None:
        if self.mode is AutoresetMode.SAME_STEP:
            info |= info.pop("final_info", {})
            last = deepcopy(info.pop("final_obs"))
        else:
            last = joined({key: piece[index].copy() for key, piece in parts(observations).items()})
        episode = {"r": float(self._returns[index]), "l": int(self._lengths[index]), "t": time.time() - self._start_time}
        info |= {"terminal_observation": last, "TimeLimit.truncated": timed_out}
        # A statistics wrapper further in saw the rewards before any shaping. It is believed unless it has missed steps.
        if info.get("episode", {}).get("l", 0) < episode["l"]:
            info["episode"] = episode
        self._returns[index] = self._lengths[index] = 0
        if self.results_writer:
            self.results_writer.write_row(episode)

    def close(self) -> None:
        if self.results_writer:
            self.results_writer.close()
        self.env.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        frames: Any = self.env.render()
        return [] if frames is None else list(frames)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """The vector env's own attribute, once for each env."""
        return [getattr(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("A VectorEnv has no single envs to reach: use the adapter's `env`")

    def has_attr(self, attr_name: str) -> bool:
        base = self.env.unwrapped
        if isinstance(base, SyncVectorEnv | AsyncVectorEnv) and all(base.call("has_wrapper_attr", attr_name)):
            return True
        return hasattr(self.env, attr_name) or hasattr(base, attr_name)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        """Calls the single envs' method, or else the vector env's own, which must give a result for each env."""
        base = self.env.unwrapped
        if indices is not None:
            raise NotImplementedError("A VectorEnv calls all its envs or none: leave out `indices`")
        if isinstance(base, SyncVectorEnv | AsyncVectorEnv) and not hasattr(self.env, method_name):
            return list(base.call(method_name, *method_args, **method_kwargs))
        owner = self.env if hasattr(self.env, method_name) else base
        return list(getattr(owner, method_name)(*method_args, **method_kwargs))

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def resets_a_step_late(env: VecEnv) -> bool:
    """Whether the step after an episode's last is spent on the reset, and so is not data."""
    base = layers(env)[-1]
    return isinstance(base, VectorEnvAdapter) and base.mode is AutoresetMode.NEXT_STEP


def make_vector_env(
    env_id: str, n_envs: int, kind: str, seed: int, env_kwargs: dict[str, Any], monitor_file: str | None
) -> VectorEnvAdapter:
    """The env's "native" vector form from gymnasium's registry, or its "envpool" form."""
    env: Any
    if kind == "envpool":
        import envpool

        env = envpool.make_gymnasium(env_id, num_envs=n_envs, seed=seed % 2**30, num_threads=1, **env_kwargs)
    else:
        env = gym.make_vec(env_id, n_envs, vectorization_mode="vector_entry_point", **env_kwargs)
    adapter = VectorEnvAdapter(env, monitor_file)
    adapter.seed(seed)
    return adapter
