"""SB3's three policies, with observation statistics, actions at the scale of their bounds, and a quick ``predict``."""

from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, BasePolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor, MlpExtractor
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import nn

from sb3_reinforce.envs.masks import MASK, OBSERVATION, choice_sizes, is_only_masked, mask_checker
from sb3_reinforce.envs.spaces import joined, parts
from sb3_reinforce.policies.acting import Network
from sb3_reinforce.policies.bounds import Bounds
from sb3_reinforce.policies.masking import logits_of, masked_logits
from sb3_reinforce.policies.numpy_layers import features, head
from sb3_reinforce.policies.prediction import predict
from sb3_reinforce.policies.standardizer import Standardizer, box_shapes, fill_in_missing_buffers
from sb3_reinforce.support.torch_private import unchecked_distributions

# A continuous action's first std, as a share of half its range.
FIRST_STD = 0.5
# The spread of a unit of the first layer, on standardised observations.
FIRST_LAYER_STD = 0.28


class _Preprocessing(BasePolicy):
    """Takes the place of the step that all of SB3's methods go through, which would round to float32 before we see it."""

    standardizer: Standardizer | None
    #: The part of the observation space that the features extractor is built on.
    extractor_space: spaces.Space

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        return self.features_extractor_class(self.extractor_space, **self.features_extractor_kwargs)

    def extractor_keys(self) -> dict[Any, Any]:
        """For each part of ``extractor_space``, its key in an observation."""
        if isinstance(self.extractor_space, spaces.Dict):
            return {key: key for key in self.extractor_space}
        return {None: OBSERVATION if isinstance(self.observation_space, spaces.Dict) else None}

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor) -> th.Tensor:
        statistics = {} if self.standardizer is None else self.standardizer.by_key
        pieces = {}
        for own_key, key in self.extractor_keys().items():
            piece: Any = parts(obs)[key]
            if key in statistics:
                piece = statistics[key](piece)
            piece = preprocess_obs(piece, parts(self.extractor_space)[own_key], self.normalize_images)
            pieces[own_key] = piece[:, None] if piece.ndim == 1 else piece  # SB3 cannot flatten a Box of shape ()
        return features_extractor(joined(pieces))


class MlpPolicy(ActorCriticPolicy, _Preprocessing):  # type: ignore[misc]
    """SB3's ``ActorCriticPolicy``, for vector and discrete observations. The arguments are SB3's."""

    #: A class that says this itself, not by inheritance, vouches that ``numpy_network`` and ``get_distribution`` agree
    #: with its other methods. Only then are those shortcuts taken.
    is_stock: ClassVar[bool] = True
    has_memory: ClassVar[bool] = False

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *args: Any,
        _standardized: bool = False,
        _masked: bool = False,
        **kwargs: Any,
    ) -> None:
        self.extractor_space = self._extractor_space(observation_space)
        super().__init__(observation_space, action_space, lr_schedule, *args, **kwargs)
        self.standardizer, self.is_masked = None, False
        self.bounds = None if self.squash_output else Bounds.of(action_space)
        if isinstance(action_space, spaces.Box) and not self.use_sde and "log_std_init" not in kwargs:
            half_range = 1.0 if self.bounds is None else self.bounds.half_range
            self.log_std.data += th.as_tensor(FIRST_STD * half_range).log()
        self.switch_on(_standardized, _masked)
        self.register_load_state_dict_pre_hook(fill_in_missing_buffers)

    def _extractor_space(self, observation_space: Any) -> spaces.Space:
        """A mask that was added to a plain observation restricts the actions, and is no input."""
        return observation_space[OBSERVATION] if is_only_masked(observation_space) else observation_space

    def switch_on(self, standardized: bool, masked: bool) -> None:
        """The model decides these, so that a subclass need not pass them on."""
        self.is_masked = masked
        if standardized:
            self.standardizer = Standardizer(self._standardized_shapes())
            if self.ortho_init and isinstance(self.action_space, spaces.Box):
                self._start_nearly_linear()

    def _start_nearly_linear(self) -> None:
        """SB3's first weights saturate tanh once a robot's states spread, and sooner the more inputs there are."""
        if type(self.features_extractor) is not FlattenExtractor or type(self.mlp_extractor) is not MlpExtractor:
            return
        layers = [layer for layer in self.mlp_extractor.policy_net if isinstance(layer, nn.Linear)]
        for index, layer in enumerate(layers):
            length_of_rows = layer.weight.data.square().sum(dim=1).mean().sqrt()
            layer.weight.data *= (1.0 if index else FIRST_LAYER_STD) / length_of_rows

    def _standardized_shapes(self) -> dict[Any, tuple[int, ...]]:
        keys = set(self.extractor_keys().values()) - ({MASK} if self.is_masked else set())
        return {key: shape for key, shape in box_shapes(self.observation_space).items() if key in keys}

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {
            "share_features_extractor": self.share_features_extractor,
            "_standardized": self.standardizer is not None,
            "_masked": self.is_masked,
        }

    def shapes_for(self, observation: Any) -> dict[Any, tuple[int, ...]]:
        """The shape that each part of this observation should have, if it is a single one."""
        return {key: part.shape for key, part in parts(self.observation_space).items()}

    def allowed(self, observations: Any) -> np.ndarray | None:
        """A batch's masks as booleans, if there are any. It refuses those that allow nothing."""
        return mask_checker(choice_sizes(self.action_space))(observations[MASK]) if self.is_masked else None

    def numpy_network(self) -> Network:
        read, finish = features(self), head(self)
        return lambda observations, _memory: finish(read(observations), observations)

    def actor_features(self, obs: PyTorchObs) -> th.Tensor:
        return _Preprocessing.extract_features(self, obs, self.pi_features_extractor)

    def get_distribution(self, obs: PyTorchObs) -> Distribution:
        with unchecked_distributions():
            return self.distribution_from(self.mlp_extractor.forward_actor(self.actor_features(obs)), obs)

    def distribution_from(self, latent_pi: th.Tensor, obs: Any) -> Distribution:
        if not self.is_masked:
            return self._get_action_dist_from_latent(latent_pi)
        if type(self)._get_action_dist_from_latent is MlpPolicy._get_action_dist_from_latent:
            logits = self.action_net(latent_pi)
        else:
            logits = logits_of(self._get_action_dist_from_latent(latent_pi))
        return self.action_dist.proba_distribution(masked_logits(logits, obs[MASK].flatten(1) != 0, self.action_space))

    def _get_action_dist_from_latent(self, latent_pi: th.Tensor) -> Distribution:
        if self.bounds is None:
            return super()._get_action_dist_from_latent(latent_pi)
        means = self.bounds(self.action_net(latent_pi))
        if self.use_sde:
            return self.action_dist.proba_distribution(means, self.log_std, latent_pi)
        return self.action_dist.proba_distribution(means, self.log_std)

    def _both_heads(self, obs: PyTorchObs) -> tuple[Distribution, th.Tensor]:
        """The distribution and the values, by the way that SB3's training takes."""
        own_features: Any = self.extract_features(obs)
        if self.share_features_extractor:
            latent_pi, latent_vf = self.mlp_extractor(own_features)
        else:
            latent_pi = self.mlp_extractor.forward_actor(own_features[0])
            latent_vf = self.mlp_extractor.forward_critic(own_features[1])
        return self.distribution_from(latent_pi, obs), self.value_net(latent_vf)

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        with unchecked_distributions():
            distribution, values = self._both_heads(obs)
            actions = distribution.get_actions(deterministic)
            return actions.reshape(-1, *self.action_space.shape or ()), values, distribution.log_prob(actions)

    def evaluate_actions(self, obs: PyTorchObs, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor | None]:
        distribution, values = self._both_heads(obs)
        return values, distribution.log_prob(actions), distribution.entropy()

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

    def _extractor_space(self, observation_space: Any) -> spaces.Space:
        return observation_space
