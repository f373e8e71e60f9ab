"""Tells when somebody else resets our envs, as an evaluation on the training env does. No env reports that itself."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.envs.inspection import layers, single_envs


class _Counted:
    """Stands in for a method, and counts its calls."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.__wrapped__ = method
        self.n_calls = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.n_calls += 1
        return self.__wrapped__(*args, **kwargs)


class ResetCounter:
    """Counts the resets of a ``VecEnv`` and of the single envs in it, whichever wrappers they come through."""

    def __init__(self, env: VecEnv) -> None:
        self._resets: list[_Counted] = []
        targets: list[Any] = [layers(env)[-1], *(single.unwrapped for single in single_envs(env))]
        for target in targets:
            if not isinstance(target.reset, _Counted):
                target.reset = _Counted(target.reset)
            self._resets.append(target.reset)

    def total(self) -> int:
        total = 0
        for reset in self._resets:
            total += reset.n_calls
        return total
