"""Fits the work to the machine: memory, threads and device."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import psutil
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import get_action_dim, get_flattened_obs_dim
from torch import nn

from sb3_reinforce.envs.spaces import parts

# Returns, weights and indices: the least that an update needs.
BOOKKEEPING_BYTES_PER_STEP = 100


def check_batch_fits(n_steps: int, observation_space: spaces.Space, action_space: spaces.Space, cause: str) -> None:
    """Refuse a batch of ``n_steps`` steps that the machine's memory cannot hold."""
    observation_bytes = sum(
        int(np.prod(part.shape)) * (1 if part.dtype == np.uint8 else 4) for part in parts(observation_space).values()
    )
    needed = n_steps * (observation_bytes + 8 * get_action_dim(action_space) + BOOKKEEPING_BYTES_PER_STEP)
    memory = psutil.virtual_memory().total
    if needed > memory:
        raise ValueError(
            f"{cause} a batch of at least {n_steps:,} steps, or {needed / 1e9:,.1f} GB; this machine has {memory / 1e9:.1f} GB"
        )


def chunk_size(observation_space: spaces.Space) -> int:
    """How many steps to put through the network at once, so that its activations take a fixed amount of memory."""
    n_inputs = sum(get_flattened_obs_dim(part) for part in parts(observation_space).values())
    return int(np.clip(2**21 // n_inputs, 16, 2048))


def is_small(policy: ActorCriticPolicy) -> bool:
    """Whether the network is too small to gain from more threads or a GPU."""
    has_convolutions = any(isinstance(module, nn.Conv2d | nn.Conv3d) for module in policy.modules())
    return not has_convolutions and sum(parameter.numel() for parameter in policy.parameters()) < 300_000


@contextmanager
def torch_threads(n_threads: int) -> Iterator[None]:
    """Use this many threads inside the block, and the caller's number again after it."""
    before = th.get_num_threads()
    if n_threads == before:
        yield
        return
    th.set_num_threads(n_threads)
    try:
        yield
    finally:
        th.set_num_threads(before)
