"""Fits the work to the machine: memory, threads and device."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch as th
from torch import nn


def check_fits(n_steps: int, bytes_per_step: int, cause: str) -> None:
    """Refuse a batch of ``n_steps`` steps that the machine's memory cannot hold."""
    needed, memory = n_steps * bytes_per_step, psutil.virtual_memory().total
    if needed > memory:
        raise ValueError(
            f"{cause} a batch of at least {n_steps:,} steps, or {needed / 1e9:,.1f} GB; this machine has {memory / 1e9:.1f} GB"
        )


def spare_bytes() -> int:
    """What a batch may take. The rest is for the update, and for other programs."""
    return psutil.virtual_memory().available // 3


def is_small(network: nn.Module) -> bool:
    """Whether the network is too small to gain from more threads or a GPU."""
    has_convolutions = any(isinstance(module, nn.Conv2d | nn.Conv3d) for module in network.modules())
    return not has_convolutions and sum(parameter.numel() for parameter in network.parameters()) < 300_000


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
