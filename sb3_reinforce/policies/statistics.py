"""Keeps a policy's observation statistics in step with what it sees, without changing what it does.

The statistics are medians over the last few batches, so a freak value has no say and a lasting change soon has. When
they move, the layers that read the observation are moved back by as much. Two kinds of change are left to take effect:
those of the first batches, while the weights are still random, and one so large that the old weights would saturate.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch as th

from sb3_reinforce.policies.standardizer import LIMIT, Statistics

WINDOW = 7
FIRST_BATCHES = 20
# A feature that moves or spreads by this many times its widest scale so far has become another feature.
GROSS_CHANGE = 20.0
# What is left of a scale after a calm batch. A solved task is calm, but its policy must still cope with a stumble.
SLOW_SHRINKING = 0.99
MOST_ROWS = 512


class Reader(NamedTuple):
    """The columns of a linear layer that a standardised Box goes straight into, and the layer's bias."""

    weight: th.Tensor
    bias: th.Tensor


class Feed(NamedTuple):
    """One Box of a policy's input."""

    statistics: Statistics
    #: Its values in a batch, shape ``(rows, features)``.
    rows: np.ndarray
    #: None if it goes into a user's own network.
    readers: list[Reader] | None


@dataclass
class History:
    """What the last batches showed of one Box. Each array has an entry for each feature."""

    means: list[Any] = field(default_factory=list)
    spreads: list[Any] = field(default_factory=list)
    #: The largest scale so far, or 0 while the feature has not varied.
    widest: Any = 0.0
    n_batches: int = 0

    def as_plain_data(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}


def follow(feed: Feed, history: History, weights_began_here: bool) -> None:
    """Move the statistics to where the last batches put them.

    :param weights_began_here: False for weights that were loaded or set, which were made for other inputs than these
    """
    statistics, readers = feed.statistics, feed.readers
    old_mean = _array(statistics.mean) + _array(statistics.mean_rest)
    old_scale = _array(statistics.scale)
    if _array(statistics.limit).min() < LIMIT:  # format 1 clipped at 5 deviations, which no layer can undo
        readers = None
    is_young = weights_began_here and history.n_batches < FIRST_BATCHES
    mean, spread = _measure(feed, history)

    is_new = (history.widest == 0) & (spread > 0)
    is_gross = (history.widest > 0) & (np.maximum(spread, np.abs(mean - old_mean)) > GROSS_CHANGE * history.widest)
    has_collapsed = spread < old_scale / GROSS_CHANGE
    if history.n_batches < 3 and not is_young:
        is_gross = has_collapsed = np.zeros_like(is_new)
    takes_effect = is_young | is_gross | (is_new & weights_began_here)

    scale = np.where(takes_effect | is_new | has_collapsed, spread, np.maximum(spread, SLOW_SHRINKING * old_scale))
    scale = np.where(spread > 0, scale, old_scale).astype(np.float32)
    history.widest = np.where(takes_effect | is_new, spread, np.maximum(history.widest, spread))
    if readers is None:
        mean, scale = np.where(takes_effect, mean, old_mean), np.where(takes_effect, scale, old_scale)
    else:
        # The old z is gain * the new z + shift.
        gain = np.where(takes_effect, 1.0, scale / old_scale)
        shift = np.where(takes_effect, 0.0, (mean - old_mean) / old_scale)
        _move_back(readers, gain, shift)
        statistics.limit.fill_(LIMIT)

    rounded = mean.astype(np.float32)
    for buffer, values in [(statistics.mean, rounded), (statistics.mean_rest, mean - rounded), (statistics.scale, scale)]:
        buffer.copy_(th.from_numpy(values.astype(np.float32)).view_as(buffer))


def _measure(feed: Feed, history: History) -> tuple[np.ndarray, np.ndarray]:
    """Add a batch to the history, and return each feature's mean and spread. A constant one has spread 0."""
    mean, spread = _moments(feed.rows)
    if feed.readers is None:  # to a user's network, whole numbers may be ids
        is_whole = (feed.rows % 1 == 0).all(axis=0)
        mean, spread = np.where(is_whole, 0.0, mean), np.where(is_whole, 0.0, spread)
    n_kept = FIRST_BATCHES if history.n_batches < FIRST_BATCHES else WINDOW - 1  # changes that take effect must be steady
    history.means = [*history.means[-n_kept:], mean]
    history.spreads = [*history.spreads[-n_kept:], spread]
    history.widest = np.asarray(history.widest)
    history.n_batches += 1

    means, middle = np.array(history.means), (len(history.means) - 1) // 2
    mean = np.sort(means, axis=0)[middle]
    if len(means) == 2:  # two have no median: trust the batch that is spread less
        mean = np.where(history.spreads[0] < history.spreads[1], means[0], means[1])
    spreads = np.sort(np.hypot(history.spreads, means - mean), axis=0)
    spreads[spreads <= 1e-14 * np.abs(mean) + 1e-30] = 0  # nothing but rounding
    # A feature that seldom leaves its one value takes the size that it shows when it first does, and keeps that.
    is_open = (history.widest == 0) | (history.n_batches <= FIRST_BATCHES)
    rare_size = np.where(is_open, spreads[-1], 0.0)
    return mean, np.where(spreads[middle] > 0, spreads[middle], rare_size)


def _moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation without its most extreme 1%. If only those vary, half of their reach."""
    sample = np.sort(rows[:: 1 + len(rows) // MOST_ROWS], axis=0).astype(np.float64)
    trimmed = len(sample) // 100 + (len(sample) > 8)
    inner = sample[trimmed : len(sample) - trimmed]
    mean, spread = inner.mean(axis=0), inner.std(axis=0)
    is_flat = inner[0] == inner[-1]
    if is_flat.any():
        mean[is_flat] = inner[0, is_flat]
        spread[is_flat] = np.maximum(rows.max(axis=0) - mean, mean - rows.min(axis=0))[is_flat] / 2
    return mean, spread


@th.no_grad()
def _move_back(readers: list[Reader], gain: np.ndarray, shift: np.ndarray) -> None:
    gains, shifts = th.from_numpy(np.array([gain, shift], np.float32)).to(readers[0].weight)
    for weight, bias in readers:
        bias += weight @ shifts
        weight *= gains


def _array(buffer: th.Tensor) -> np.ndarray:
    return buffer.cpu().numpy().ravel().astype(np.float64)
