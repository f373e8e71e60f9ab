"""Running statistics of the observations, kept inside the policy so that saving and exporting include them."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.running_mean_std import RunningMeanStd
from torch import nn

from sb3_reinforce.envs.spaces import Observations, joined, parts

# In standard deviations. It keeps a feature that is almost always zero from swamping the others when it is not.
CLIP = 5.0


class Statistics(nn.Module):
    """The mean and spread of one Box. Until the first update it leaves observations as they are."""

    count: th.Tensor
    mean: th.Tensor
    variance: th.Tensor
    scale: th.Tensor
    limit: th.Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("count", th.tensor(0))
        for name, value in {"mean": 0.0, "variance": 1.0, "scale": 1.0, "limit": th.finfo(th.float32).max}.items():
            self.register_buffer(name, th.full((1, *shape), value))

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return ((observations - self.mean) / self.scale).clamp(-self.limit, self.limit)

    def update(self, observations: np.ndarray) -> None:
        moments = RunningMeanStd(epsilon=int(self.count))
        moments.mean, moments.var = self.mean.cpu().double().numpy(), self.variance.cpu().double().numpy()
        moments.update_from_moments(
            observations.mean(axis=0, dtype=np.float64), observations.var(axis=0, dtype=np.float64), len(observations)
        )
        deviation = np.sqrt(moments.var)
        is_constant = deviation <= 1e-7 * np.abs(moments.mean) + 1e-12  # nothing but rounding
        self.count.fill_(moments.count)
        self.mean.copy_(th.from_numpy(moments.mean))
        self.variance.copy_(th.from_numpy(moments.var))
        self.scale.copy_(th.from_numpy(np.where(is_constant, 1.0, deviation)))
        self.limit.fill_(CLIP)


class Standardizer(nn.Module):
    """Standardises the vector parts of an observation. Images and discrete parts pass unchanged."""

    def __init__(self, space: spaces.Space) -> None:
        super().__init__()
        vectors = {key: part for key, part in parts(space).items() if isinstance(part, spaces.Box) and len(part.shape) < 3}
        self.by_key = {key: Statistics(part.shape) for key, part in vectors.items()}
        self.statistics = nn.ModuleList(self.by_key.values())

    def before_extractor(self, _extractor: nn.Module, inputs: tuple[Any, ...]) -> Any:
        pieces = parts(inputs[0])
        return joined({key: self.by_key[key](piece) if key in self.by_key else piece for key, piece in pieces.items()})

    def update(self, observations: Observations) -> None:
        for key, statistics in self.by_key.items():
            rows = parts(observations)[key]
            for chunk in np.array_split(rows, min(len(rows), 1 + rows.size // 2**20)):  # bounds the float64 copies
                statistics.update(chunk)


def add_standardizer(policy: ActorCriticPolicy) -> None:
    """Put a :class:`Standardizer` in front of the features extractors of any policy, a user's class included."""
    policy.standardizer = standardizer = Standardizer(policy.observation_space)
    for extractor in {policy.pi_features_extractor, policy.vf_features_extractor}:
        extractor.register_forward_pre_hook(standardizer.before_extractor)


def standardizer_of(policy: ActorCriticPolicy) -> Standardizer | None:
    return policy._modules.get("standardizer")  # type: ignore[return-value]
