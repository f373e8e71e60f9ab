"""The network of ``SetPolicy``: layers that every item goes through, with the set's mean and maximum between them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th
from torch import nn

from sb3_reinforce.policies.numpy_layers import layer, plain

# Below every normalised value, so that a row that does not exist is never the maximum.
ABSENT = -1e3
EPSILON = 1e-5


class SetNetwork(nn.Module):
    """h = relu(embed(item) + context), and then in each block, with u = h normalised for each item,

        gain, shift = shared(the mean and the maximum of u over the set)
        h += relu(own(u) * (1 + gain) + shift)

    The gain lets an item be compared with the set. Without the normalisation, h grows until most units are dead.
    """

    def __init__(self, n_features: int, n_context: int, width: int, n_blocks: int) -> None:
        super().__init__()
        self.embed = nn.Linear(n_features, width, bias=False)
        self.context = nn.Linear(n_context + 1, width)  # it also reads 1 / the number of items
        self.own = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(n_blocks))
        self.shared = nn.ModuleList(nn.Linear(2 * width, 2 * width) for _ in range(n_blocks))
        self.action_net = nn.Linear(width, 1, bias=False)
        nn.init.orthogonal_(self.action_net.weight, gain=0.01)
        self.summary_size = 2 * width + 2

    def forward(self, items: th.Tensor, exists: th.Tensor, context: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """Shapes (sets, n, features), (sets, n) and (sets, context). It gives a logit for each item, and a summary."""
        if th.compiler.is_exporting():
            return self._on_rows(items, exists, context)
        # Rows that exist go first, and those that no set needs are skipped.
        order = exists.byte().argsort(dim=1, descending=True, stable=True)[:, : max(1, int(exists.sum(dim=1).max()))]
        items = items.gather(1, order[..., None].expand(-1, -1, items.shape[2]))
        logits, summary = self._on_rows(items, exists.gather(1, order), context)
        return logits.new_zeros(exists.shape).scatter(1, order, logits), summary

    def _on_rows(self, items: th.Tensor, exists: th.Tensor, context: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        present = exists[..., None].float()
        share = 1 / present.sum(dim=1).clamp(min=1)
        has_gaps = th.compiler.is_exporting() or not exists.all()

        def normalised(h: th.Tensor) -> th.Tensor:
            return nn.functional.layer_norm(h, h.shape[-1:], eps=EPSILON)

        def pooled(u: th.Tensor) -> th.Tensor:
            for_mean, for_maximum = (u * present, u + ABSENT * (1 - present)) if has_gaps else (u, u)
            return th.cat([for_mean.sum(dim=1) * share, for_maximum.amax(dim=1)], dim=1)

        h = (self.embed(items) + self.context(th.cat([context, share], dim=1))[:, None]).relu()
        u = normalised(h)
        for own, shared in zip(self.own, self.shared, strict=True):
            gain, shift = shared(pooled(u))[:, None].chunk(2, dim=2)
            h = h + th.addcmul(shift, own(u), 1 + gain).relu()
            u = normalised(h)
        return self.action_net(u)[..., 0], th.cat([pooled(u.detach()), share, -share.log()], dim=1)


def numpy_set_network(network: Any) -> Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
    """The logits of :class:`SetNetwork`, line for line. Items are the first axis here, along which NumPy pools quickly."""
    plain(network, SetNetwork)
    embed, read_context, action_net = layer(network.embed), layer(network.context), layer(network.action_net)
    blocks = [(layer(own), layer(shared)) for own, shared in zip(network.own, network.shared, strict=True)]
    width = network.embed.out_features
    averaging = np.full((width, 1), 1 / width, np.float32)  # a product is quicker than ``mean`` along a short axis

    def on_each_item(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        return function(x.reshape(-1, x.shape[2])).reshape(*x.shape[:2], -1)

    def normalised(rows: np.ndarray) -> np.ndarray:
        centred = rows - rows.dot(averaging)
        return centred / np.sqrt((centred * centred).dot(averaging) + EPSILON)

    def logits_of(items: np.ndarray, exists: np.ndarray, context: np.ndarray) -> np.ndarray:
        counts, sets = exists.sum(axis=1, keepdims=True), np.arange(len(items))
        order = np.argsort(~exists, axis=1, kind="stable").T[: counts.max()]
        present, has_gaps = exists[sets, order, None].astype(np.float32), counts.min() < len(order)
        share = 1 / counts.astype(np.float32)

        def pooled(u: np.ndarray) -> np.ndarray:
            for_mean, for_maximum = (u * present, u + ABSENT * (1 - present)) if has_gaps else (u, u)
            return np.concatenate([for_mean.sum(axis=0) * share, for_maximum.max(axis=0)], axis=1)

        h = np.maximum(on_each_item(embed, items[sets, order]) + read_context(np.concatenate([context, share], axis=1)), 0)
        u = on_each_item(normalised, h)
        for own, shared in blocks:
            gain, shift = np.hsplit(shared(pooled(u)), 2)
            h += np.maximum(on_each_item(own, u) * (1 + gain) + shift, 0)
            u = on_each_item(normalised, h)
        logits = np.zeros(exists.shape, np.float32)
        logits[sets, order] = on_each_item(action_net, u)[..., 0]
        return logits

    return logits_of
