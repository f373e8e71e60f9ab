"""The NumPy forms of layers, for acting: on one small observation, torch spends most of its time on overhead.

They are built from a policy's own modules and view their weights. They hold no copy.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, MlpExtractor
from torch import nn

from sb3_reinforce.envs.spaces import parts
from sb3_reinforce.policies.masking import masked_logits
from sb3_reinforce.policies.standardizer import Statistics
from sb3_reinforce.support.torch_private import buffers, children, is_plain, parameters

type Layer = Callable[[Any], np.ndarray]

# By the id of a living tensor: the address of its memory, and the array over it.
_views: dict[int, tuple[int, np.ndarray]] = {}


class NoNumpyFormError(Exception):
    """A part of the policy has no NumPy form."""


def view(tensor: Any) -> np.ndarray:
    """The tensor's own memory as an array. It is kept, since making one takes longer than a small layer."""
    address, array = _views.get(id(tensor), (None, None))
    if array is None or address != tensor.data_ptr():
        if tensor is None or not tensor.is_cpu or tensor.dtype is not th.float32:
            raise NoNumpyFormError
        if array is None:
            weakref.finalize(tensor, _views.pop, id(tensor), None)
        array = tensor.data.numpy()
        _views[id(tensor)] = tensor.data_ptr(), array
    return array


def plain(module: Any, kind: type) -> Any:
    """The module, if it does just what its class does."""
    if not is_plain(module, kind):
        raise NoNumpyFormError
    return module


def _linear(module: Any) -> Layer:
    own = parameters(module)
    weight = view(own["weight"]).T
    if own["bias"] is None:
        return lambda x: x.dot(weight)
    bias = view(own["bias"])[None]
    return lambda x: x.dot(weight) + bias


def _relu(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0)


def _leaky_relu(module: Any) -> Layer:
    return lambda x: np.where(x > 0, x, module.negative_slope * x)


def _elu(module: Any) -> Layer:
    return lambda x: np.where(x > 0, x, module.alpha * np.expm1(np.minimum(x, 0)))


_LAYERS: dict[type, Callable[[Any], Layer]] = {
    nn.Linear: _linear,
    nn.Tanh: lambda _: np.tanh,
    nn.ReLU: lambda _: _relu,
    nn.LeakyReLU: _leaky_relu,
    nn.ELU: _elu,
}


def layer(module: Any) -> Layer:
    kind = type(module)
    if kind not in _LAYERS:
        raise NoNumpyFormError
    return _LAYERS[kind](plain(module, kind))


def lstm_cell(module: Any) -> Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """One step of a one-layer LSTM, from its input, h and c to the next h and c."""
    of_input, of_h, bias, other_bias = (view(each) for each in parameters(plain(module, nn.LSTM)).values())
    of_input, of_h, bias, size = of_input.T, of_h.T, (bias + other_bias)[None], module.hidden_size

    def step(x: np.ndarray, h: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = x.dot(of_input) + h.dot(of_h) + bias
        gates = np.tanh(0.5 * sums) * 0.5 + 0.5  # the sigmoid, which this way cannot overflow
        keep_new, keep_old, show = gates[:, :size], gates[:, size : 2 * size], gates[:, 3 * size :]
        c = keep_old * c + keep_new * np.tanh(sums[:, 2 * size : 3 * size])
        return show * np.tanh(c), c

    return step


def head(policy: Any) -> Callable[[np.ndarray, Any], np.ndarray]:
    """The function from the features, and the observations with their masks, to the logits or the mean action."""
    modules = children(policy)
    extractor = plain(modules["mlp_extractor"], MlpExtractor)
    if "forward_actor" in vars(extractor):
        raise NoNumpyFormError
    hidden = plain(children(extractor)["policy_net"], nn.Sequential)
    layers = [layer(module) for module in (*children(hidden).values(), modules["action_net"])]
    if "bounds" in modules:
        own = buffers(modules["bounds"])
        middle, half_range = view(own["middle"])[None], view(own["half_range"])[None]
        layers.append(lambda x: middle + half_range * x)
    is_masked = policy.is_masked

    def finish(x: np.ndarray, observations: Any) -> np.ndarray:
        for each in layers:
            x = each(x)
        return masked_logits(x, policy.allowed(observations), policy.action_space, np.where) if is_masked else x

    return finish


def features(policy: Any) -> Layer:
    """The standardizer, SB3's preprocessing and an extractor that only flattens."""
    modules = children(policy)
    extractor = modules["pi_features_extractor"]
    flatteners: dict[Any, Any]
    if type(extractor) is CombinedExtractor:
        flatteners = children(children(plain(extractor, CombinedExtractor))["extractors"])
    else:
        flatteners = {None: children(plain(extractor, FlattenExtractor))["flatten"]}
    statistics = modules["standardizer"].by_key if "standardizer" in modules else {}
    subspaces, keys, encoders = parts(policy.observation_space), policy.extractor_keys(), {}
    for own_key, flatten in flatteners.items():
        plain(flatten, nn.Flatten)
        key = keys[own_key]
        encoders[key] = encoder(subspaces[key], statistics.get(key))
    if None in encoders:
        return encoders[None]
    return lambda observations: np.concatenate([encode(observations[key]) for key, encode in encoders.items()], axis=1)


def encoder(space: spaces.Space, statistics: Statistics | None) -> Layer:
    """One part of an observation as rows of float32."""
    if statistics is not None:
        standardize = standardized(statistics)
        return lambda x: standardize(x).reshape(len(x), -1)
    if isinstance(space, spaces.Discrete):
        values = np.arange(space.n, dtype=np.float32)
        return lambda x: (x.reshape(-1, 1) == values).astype(np.float32)
    if isinstance(space, spaces.MultiDiscrete):
        values = np.concatenate([np.arange(size, dtype=np.float32) for size in space.nvec])
        return lambda x: (x.repeat(space.nvec, axis=1) == values).astype(np.float32)
    if is_image_space(space):
        raise NoNumpyFormError
    return lambda x: x.reshape(len(x), -1).astype(np.float32, copy=False)


def standardized(statistics: Statistics) -> Layer:
    own = buffers(statistics)
    mean, mean_rest, scale, limit = view(own["mean"]), view(own["mean_rest"]), view(own["scale"]), view(own["limit"])
    squared_limit = limit.item(0) ** 2

    def standardize(x: np.ndarray) -> np.ndarray:
        z = (x - mean - mean_rest) / scale
        if float(np.vdot(z, z)) > squared_limit:  # quicker than clipping every time
            z = np.minimum(np.maximum(z, -limit), limit)
        return z.astype(np.float32, copy=False)

    return standardize
