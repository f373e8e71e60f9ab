"""Reads a policy's network: which parts are SB3's own, and how to run those in NumPy.

The NumPy functions are built from the policy's modules and view their weights. They hold no copy.
"""

import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, MlpExtractor
from torch import nn
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from sb3_reinforce.envs.spaces import parts
from sb3_reinforce.policies.standardizer import Statistics, standardizer_of

Layer: TypeAlias = Callable[[Any], np.ndarray]

# SB3's training calls these, and ``get_distribution`` goes round them.
_TRAINING_METHODS = frozenset({"forward", "evaluate_actions", "extract_features"})
_ACTING_METHODS = frozenset({"get_distribution", "_get_action_dist_from_latent", "_predict", "predict", "obs_to_tensor"})

# By the id of a living tensor: the address of its memory, and the array over it.
_views: dict[int, tuple[int, np.ndarray]] = {}


class _UnrecognizedError(Exception):
    """A part of the policy has no NumPy form."""


def actor_runs_alone(policy: ActorCriticPolicy) -> bool:
    """Whether ``get_distribution``, which skips the critic, gives the distribution that SB3 would train."""
    return (
        _keeps(policy, _TRAINING_METHODS)
        and not (policy._forward_hooks or policy._forward_pre_hooks)
        and _is_plain(policy._modules["mlp_extractor"], MlpExtractor)
    )


def numpy_actor(policy: ActorCriticPolicy) -> list[Layer] | None:
    """The functions that lead from observations to the logits or the mean action, or None for an unrecognised policy."""
    if (
        _global_forward_hooks
        or _global_forward_pre_hooks
        or not (actor_runs_alone(policy) and _keeps(policy, _ACTING_METHODS))
    ):
        return None
    modules: dict[str, Any] = policy._modules  # much quicker than attribute access, and ``predict`` comes here every time
    hidden = modules["mlp_extractor"]._modules["policy_net"]
    if not _is_plain(hidden, nn.Sequential) or "forward_actor" in vars(modules["mlp_extractor"]):
        return None
    try:
        return [_features(policy), *map(_layer, hidden._modules.values()), _layer(modules["action_net"])]
    except _UnrecognizedError:
        return None


@cache
def _overridden(policy_class: type) -> frozenset[str]:
    known = ("stable_baselines3.", "sb3_reinforce.", "torch.nn.modules.module")
    return frozenset(name for base in policy_class.__mro__ if not base.__module__.startswith(known) for name in vars(base))


def _keeps(policy: ActorCriticPolicy, methods: frozenset[str]) -> bool:
    return methods.isdisjoint(_overridden(type(policy))) and vars(policy).keys().isdisjoint(methods)


def _is_plain(module: Any, kind: Any, n_pre_hooks: int = 0) -> bool:
    return (
        type(module) is kind
        and not module._forward_hooks
        and len(module._forward_pre_hooks) == n_pre_hooks
        and "forward" not in module.__dict__
    )


def view(tensor: Any) -> np.ndarray:
    """The tensor's own memory as an array. It is kept, since making one takes longer than a small layer."""
    address, array = _views.get(id(tensor), (None, None))
    if array is None or address != tensor.data_ptr():
        if tensor is None or not tensor.is_cpu or tensor.dtype is not th.float32:
            raise _UnrecognizedError
        if array is None:
            weakref.finalize(tensor, _views.pop, id(tensor), None)
        array = tensor.data.numpy()
        _views[id(tensor)] = tensor.data_ptr(), array
    return array


def _linear(module: Any) -> Layer:
    weight, bias = view(module._parameters["weight"]).T, view(module._parameters["bias"])[None]
    return lambda x: x.dot(weight) + bias


_LAYERS: dict[type, Callable[[Any], Layer]] = {
    nn.Linear: _linear,
    nn.Tanh: lambda _: np.tanh,
    nn.ReLU: lambda _: lambda x: np.maximum(x, 0),
    nn.LeakyReLU: lambda module: lambda x: np.where(x > 0, x, module.negative_slope * x),
    nn.ELU: lambda module: lambda x: np.where(x > 0, x, module.alpha * np.expm1(np.minimum(x, 0))),
}


def _layer(module: Any) -> Layer:
    kind = type(module)
    if kind not in _LAYERS or not _is_plain(module, kind):
        raise _UnrecognizedError
    return _LAYERS[kind](module)


def _features(policy: ActorCriticPolicy) -> Layer:
    """SB3's preprocessing, the standardizer and an extractor that only flattens."""
    extractor: Any = policy._modules["pi_features_extractor"]
    standardizer = standardizer_of(policy)
    n_pre_hooks = int(standardizer is not None)
    if _is_plain(extractor, FlattenExtractor, n_pre_hooks):
        flatteners = {None: extractor._modules["flatten"]}
    elif _is_plain(extractor, CombinedExtractor, n_pre_hooks):
        flatteners = extractor.extractors._modules
    else:
        raise _UnrecognizedError
    statistics = standardizer.by_key if standardizer else {}
    subspaces = parts(policy.observation_space)
    encoders = {key: _encoder(subspaces[key], flatten, statistics.get(key)) for key, flatten in flatteners.items()}
    if None in encoders:
        return encoders[None]
    return lambda observations: np.concatenate([encode(observations[key]) for key, encode in encoders.items()], axis=1)


def _encoder(space: spaces.Space, flatten: nn.Module, statistics: Statistics | None) -> Layer:
    if not _is_plain(flatten, nn.Flatten):
        raise _UnrecognizedError
    if statistics is not None:
        buffers = statistics._buffers
        mean, scale, high = view(buffers["mean"]), view(buffers["scale"]), view(buffers["limit"])
        low = -high
        return lambda x: np.minimum(np.maximum((x - mean) / scale, low), high).reshape(len(x), -1)
    if isinstance(space, spaces.Discrete):
        values = np.arange(space.n, dtype=np.float32)
        return lambda x: (x.reshape(-1, 1) == values).astype(np.float32)
    if isinstance(space, spaces.MultiDiscrete):
        values = np.concatenate([np.arange(size, dtype=np.float32) for size in space.nvec])
        return lambda x: (x.repeat(space.nvec, axis=1) == values).astype(np.float32)
    if is_image_space(space):
        raise _UnrecognizedError
    return lambda x: x.reshape(len(x), -1)
