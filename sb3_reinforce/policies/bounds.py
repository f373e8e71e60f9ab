"""Starts continuous actions at the middle and the scale of their bounds."""

import numpy as np
import torch as th
from gymnasium import spaces
from torch import nn

# Bounds that are further apart than this stand for "none", which SB3 does not allow.
WIDEST_RANGE = 1e6


class Bounds(nn.Module):
    """mean action = middle + half_range * the network's output, so the network works on about -1 to 1."""

    middle: th.Tensor
    half_range: th.Tensor

    def __init__(self, middle: np.ndarray, half_range: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("middle", th.tensor(middle, dtype=th.float32))
        self.register_buffer("half_range", th.tensor(half_range, dtype=th.float32))

    @classmethod
    def of(cls, space: spaces.Space) -> Bounds | None:
        """None where there is nothing to change."""
        if not isinstance(space, spaces.Box):
            return None
        low, high = space.low.ravel().astype(float) / 2, space.high.ravel().astype(float) / 2
        is_real = (low < high) & (high - low <= WIDEST_RANGE)
        middle = np.where(is_real, low + high, np.clip(0, 2 * low, 2 * high))
        half_range = np.where(is_real, high - low, 1.0)
        return cls(middle, half_range) if middle.any() or (half_range != 1).any() else None

    def forward(self, outputs: th.Tensor) -> th.Tensor:
        return self.middle + self.half_range * outputs

    def doing_nothing(self) -> dict[str, th.Tensor]:
        """The state that leaves the outputs as they are."""
        return {"middle": th.zeros_like(self.middle), "half_range": th.ones_like(self.half_range)}
