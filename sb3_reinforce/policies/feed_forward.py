"""SB3's three policies, with observation statistics, actions at the scale of their bounds, and a quick ``predict``."""

from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, BasePolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule

from sb3_reinforce.envs.spaces import joined, parts
from sb3_reinforce.policies.bounds import Bounds
from sb3_reinforce.policies.numpy_layers import Layer, features, head
from sb3_reinforce.policies.prediction import predict
from sb3_reinforce.policies.standardizer import Standardizer, box_shapes, fill_in_missing_buffers
from sb3_reinforce.support.torch_private import unchecked_distributions


class _Preprocessing(BasePolicy):
    """Takes the place of the step that all of SB3's methods go through, which would round to float32 before we see it."""

    standardizer: Standardizer | None

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor) -> th.Tensor:
        if self.standardizer is not None:
            obs = self.standardizer(obs)
        pieces = parts(preprocess_obs(obs, self.observation_space, self.normalize_images))
        # SB3's extractors need an axis beside the batch's, which a Box of shape () lacks.
        return features_extractor(joined({key: piece[:, None] if piece.ndim == 1 else piece for key, piece in pieces.items()}))


class MlpPolicy(ActorCriticPolicy, _Preprocessing):  # type: ignore[misc]
    """SB3's ``ActorCriticPolicy``, for vector and discrete observations. The arguments are SB3's."""

    #: A class that says this itself, not by inheritance, vouches that ``numpy_layers`` and ``get_distribution`` agree
    #: with its other methods. Only then are those shortcuts taken.
    is_stock: ClassVar[bool] = True

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *args: Any,
        _standardized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, lr_schedule, *args, **kwargs)
        self.standardizer = None
        if _standardized:
            self.add_standardizer()
        self.bounds = None if self.squash_output else Bounds.of(action_space)
        if self.bounds is not None and not self.use_sde and "log_std_init" not in kwargs:
            self.log_std.data += self.bounds.half_range.log()
        self.register_load_state_dict_pre_hook(fill_in_missing_buffers)

    def add_standardizer(self) -> None:
        self.standardizer = Standardizer(box_shapes(self.observation_space))

    def numpy_layers(self) -> list[Layer]:
        """The functions that lead from observations to the logits or the mean action."""
        return [features(self), *head(self)]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"_standardized": self.standardizer is not None, "share_features_extractor": self.share_features_extractor}
        return super()._get_constructor_parameters() | own

    def _get_action_dist_from_latent(self, latent_pi: th.Tensor) -> Distribution:
        if self.bounds is None:
            return super()._get_action_dist_from_latent(latent_pi)
        means = self.bounds(self.action_net(latent_pi))
        if self.use_sde:
            return self.action_dist.proba_distribution(means, self.log_std, latent_pi)
        return self.action_dist.proba_distribution(means, self.log_std)

    def forward(self, obs: th.Tensor, deterministic: bool = False) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        with unchecked_distributions():
            return super().forward(obs, deterministic)

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        return predict(self, super().predict, observation, state, episode_start, deterministic)


class CnnPolicy(MlpPolicy, ActorCriticCnnPolicy):  # type: ignore[misc]
    """SB3's ``ActorCriticCnnPolicy``, for images."""

    is_stock: ClassVar[bool] = True


class MultiInputPolicy(MlpPolicy, MultiInputActorCriticPolicy):  # type: ignore[misc]
    """SB3's ``MultiInputActorCriticPolicy``, for Dict observations."""

    is_stock: ClassVar[bool] = True
