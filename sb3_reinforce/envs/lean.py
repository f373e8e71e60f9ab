"""SB3's ``DummyVecEnv`` without its deep copies, which cost more than a step of a small env."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from sb3_reinforce.envs.inspection import layers


class LeanVecEnv(DummyVecEnv):
    """Copies an ``info`` one level deep, and in full only at an episode's end.

    That copy is made before the reset, so the last observation is right even if the env reuses its array.
    """

    def step_wait(self) -> VecEnvStepReturn:
        rewards, dones, infos = np.empty(self.num_envs, np.float32), np.zeros(self.num_envs, bool), []
        for index, env in enumerate(self.envs):
            observation, rewards[index], terminated, truncated, info = env.step(self.actions[index])
            info = {**info, "TimeLimit.truncated": truncated and not terminated}
            if terminated or truncated:
                dones[index] = True
                info = deepcopy(info | {"terminal_observation": observation})
                observation, self.reset_infos[index] = env.reset()
            self._save_obs(index, observation)
            infos.append(info)
        self.buf_rews, self.buf_dones, self.buf_infos = rewards, dones, infos
        return self._obs_from_buf(), rewards, dones, infos

    def _obs_from_buf(self) -> VecEnvObs:
        if None in self.buf_obs:
            return self.buf_obs[None].copy()  # type: ignore[index]
        return {key: piece.copy() for key, piece in self.buf_obs.items()}


@contextmanager
def lean_steps(env: VecEnv) -> Iterator[None]:
    """Inside the block, a plain ``DummyVecEnv`` at the bottom of ``env`` steps as a ``LeanVecEnv`` does."""
    base = layers(env)[-1]
    if type(base) is not DummyVecEnv or "step_wait" in vars(base):
        yield
        return
    vars(base)["step_wait"] = partial(LeanVecEnv.step_wait, base)  # type: ignore[arg-type]
    try:
        yield
    finally:
        del vars(base)["step_wait"]
