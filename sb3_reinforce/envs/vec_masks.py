"""Moves the masks of envs that were written for MaskablePPO into their observations."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from sb3_reinforce.envs.masks import MASK, as_mask, choice_sizes, has_mask, masked_space, with_mask
from sb3_reinforce.envs.vector import resets_a_step_late


class VecMaskInObservation(VecEnvWrapper):
    """Asks the envs for ``action_masks()`` after each step, as MaskablePPO does."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv, masked_space(venv.observation_space, venv.action_space))
        self._shape = (venv.num_envs, sum(choice_sizes(venv.action_space)))
        self._resets_a_step_late = resets_a_step_late(venv)

    def reset(self) -> VecEnvObs:
        return with_mask(self.venv.reset(), self._masks())

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        observations = with_mask(observations, self._masks())
        for index in np.flatnonzero(dones):
            if "terminal_observation" in infos[index]:
                last = infos[index]["terminal_observation"]
                infos[index]["terminal_observation"] = with_mask(last, np.ones(self._shape[1], np.int8))
            if self._resets_a_step_late:
                observations[MASK][index] = 1  # the next action is ignored
        return observations, rewards, dones, infos

    def _masks(self) -> np.ndarray:
        return as_mask(self.venv.env_method("action_masks"), self._shape)


def with_masks(env: VecEnv) -> VecEnv:
    """``env`` with its masks in the observation if it has ``action_masks()``, and otherwise as it is."""
    if not choice_sizes(env.action_space) or has_mask(env.observation_space, env.action_space):
        return env
    return VecMaskInObservation(env) if _has_method(env) else env


def _has_method(env: Any) -> bool:
    try:
        if not env.has_attr("action_masks"):
            return False
        # By default ``has_attr`` believes any ``get_attr`` that does not raise, and some are stubs.
        return type(env.unwrapped).has_attr is not VecEnv.has_attr or callable(env.get_attr("action_masks")[0])
    except Exception:  # PPO never asks a VecEnv this, so many cannot answer
        return False
