"""What this machine and the envs can take: devices and seeds."""

import torch as th
from stable_baselines3.common.utils import get_device

# ALE takes no seed from 2**31, and each env of a vector adds its index to the seed.
N_SEEDS = 2**31 - 2**20


def usable_seed(seed: int) -> int:
    return seed % N_SEEDS


def check_device(device: str | th.device) -> None:
    """Refuse a device that is absent. For an absent "cuda", SB3 takes the CPU."""
    try:
        kind = get_device(device).type
    except RuntimeError as error:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or another torch device, not {device!r}") from error
    accelerator = th.accelerator.current_accelerator(check_available=True)
    if kind != "cpu" and (accelerator is None or accelerator.type != kind):
        raise ValueError(f"This machine has no {kind} device: use --device cpu")
