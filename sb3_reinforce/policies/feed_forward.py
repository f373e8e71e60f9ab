"""SB3's three policies, with a quick ``predict`` and with observation statistics that survive ``save`` and ``load``."""

from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy
from torch.distributions import Distribution

from sb3_reinforce.policies import acting
from sb3_reinforce.policies.standardizer import add_standardizer, standardizer_of


class MlpPolicy(ActorCriticPolicy):
    """SB3's ``ActorCriticPolicy``, for vector and discrete observations."""

    def __init__(self, *args: Any, _standardized: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if _standardized:
            add_standardizer(self)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"_standardized": standardizer_of(self) is not None}

    def forward(self, obs: th.Tensor, deterministic: bool = False) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        if not (Distribution._validate_args and th.compiler.is_exporting()):
            return super().forward(obs, deterministic)
        Distribution.set_default_validate_args(False)  # torch cannot export its own checks of a distribution's values
        try:
            return super().forward(obs, deterministic)
        finally:
            Distribution.set_default_validate_args(True)

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        return acting.predict(self, super().predict, observation, state, episode_start, deterministic)


class CnnPolicy(MlpPolicy, ActorCriticCnnPolicy):
    """SB3's ``ActorCriticCnnPolicy``, for images."""


class MultiInputPolicy(MlpPolicy, MultiInputActorCriticPolicy):
    """SB3's ``MultiInputActorCriticPolicy``, for Dict observations."""
