"""Standardises observations inside the policy, so that saving and exporting include it."""

from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from sb3_reinforce.envs.spaces import joined, parts
from sb3_reinforce.policies.bounds import Bounds

# In standard deviations. Only a broken sensor gets this far, and would overflow the network.
LIMIT = 1e4
NO_LIMIT = th.finfo(th.float32).max
UNCHANGED = {"mean": 0.0, "mean_rest": 0.0, "scale": 1.0, "limit": NO_LIMIT}


class Statistics(nn.Module):
    """z = (x - mean) / scale, for one Box. At first it leaves observations as they are."""

    mean: th.Tensor
    #: What float32 rounds off the mean. It matters for float64 observations with a large offset.
    mean_rest: th.Tensor
    scale: th.Tensor
    limit: th.Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        for name, value in UNCHANGED.items():
            self.register_buffer(name, th.full((1, *shape), value))

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return ((observations - self.mean - self.mean_rest) / self.scale).clamp(-self.limit, self.limit).float()


class Standardizer(nn.Module):
    """Standardises the parts of an observation that ``shapes`` names. The others pass unchanged."""

    def __init__(self, shapes: dict[Any, tuple[int, ...]]) -> None:
        super().__init__()
        self.by_key = {key: Statistics(shape) for key, shape in shapes.items()}
        self.statistics = nn.ModuleList(self.by_key.values())
        self.register_load_state_dict_pre_hook(_read_format_1)

    def doing_nothing(self) -> dict[str, th.Tensor]:
        """The state that leaves observations as they are."""
        return {key: th.full_like(buffer, UNCHANGED[key.rpartition(".")[2]]) for key, buffer in self.named_buffers()}

    def before_extractor(self, _extractor: nn.Module, inputs: tuple[Any, ...]) -> Any:
        pieces = parts(inputs[0])
        return joined({key: self.by_key[key](piece) if key in self.by_key else piece for key, piece in pieces.items()})


def _read_format_1(standardizer: Standardizer, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Format 1 kept a count and a variance, and had fewer buffers."""
    outdated = [key for key in state if key.startswith(prefix) and key.endswith((".count", ".variance"))]
    for key in outdated:
        del state[key]
    if outdated:
        for key, values in standardizer.doing_nothing().items():
            state.setdefault(prefix + key, values)


def box_shapes(space: spaces.Space) -> dict[Any, tuple[int, ...]]:
    """The shape of each Box that is no image. Those with three axes or more come last, since format 1 had none."""
    boxes = {key: part for key, part in parts(space).items() if isinstance(part, spaces.Box) and not is_image_space(part)}
    return {key: boxes[key].shape for key in sorted(boxes, key=lambda key: len(boxes[key].shape) >= 3)}


def fill_in_missing_buffers(policy: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Weights that come without statistics or bounds, as PPO's do, were made for raw observations and actions."""
    if any(prefix + name not in state for name, _ in policy.named_parameters()):
        return
    for name, module in policy.named_children():
        if isinstance(module, Standardizer | Bounds) and not any(key.startswith(f"{prefix}{name}.") for key in state):
            state.update({f"{prefix}{name}.{key}": values for key, values in module.doing_nothing().items()})


def attach_standardizer(policy: ActorCriticPolicy) -> None:
    """Put a :class:`Standardizer` in front of the features extractors of a policy whose class is not ours."""
    policy.standardizer = standardizer = Standardizer(box_shapes(policy.observation_space))
    for extractor in {policy.pi_features_extractor, policy.vf_features_extractor}:
        extractor.register_forward_pre_hook(standardizer.before_extractor)
    policy.register_load_state_dict_pre_hook(fill_in_missing_buffers)
