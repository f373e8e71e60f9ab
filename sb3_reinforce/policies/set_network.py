"""The network of ``SetPolicy``: layers that every item goes through, with the set's mean and maximum between them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th
from torch import nn

from sb3_reinforce.policies.numpy_layers import layer, plain


class SetNetwork(nn.Module):
    """h = relu(embed(item) + context), and then in each block h += relu(own(h) + shared(the mean and maximum of all h)).

    h is 0 for a row that does not exist, and never below 0, so such a row changes neither the sum nor the maximum.
    """

    def __init__(self, n_features: int, n_context: int, width: int, n_blocks: int) -> None:
        super().__init__()
        self.embed = nn.Linear(n_features, width, bias=False)
        self.context = nn.Linear(n_context + 1, width)  # it also reads 1 / the number of items
        self.own = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(n_blocks))
        self.shared = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(n_blocks))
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

        def activated(x: th.Tensor) -> th.Tensor:
            return x.relu() * present if has_gaps else x.relu()

        def pooled(h: th.Tensor) -> th.Tensor:
            return th.cat([h.sum(dim=1) * share, h.amax(dim=1)], dim=1)

        h = activated(self.embed(items) + self.context(th.cat([context, share], dim=1))[:, None])
        for own, shared in zip(self.own, self.shared, strict=True):
            h = h + activated(own(h) + shared(pooled(h))[:, None])
        logits = self.action_net(h)[..., 0]
        with th.no_grad():
            return logits, th.cat([pooled(h), share, -share.log()], dim=1)


def numpy_set_network(network: Any) -> Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
    """The logits of :class:`SetNetwork`, line for line. Items are the first axis here, along which NumPy pools quickly."""
    plain(network, SetNetwork)
    embed, read_context, action_net = layer(network.embed), layer(network.context), layer(network.action_net)
    blocks = [(layer(own), layer(shared)) for own, shared in zip(network.own, network.shared, strict=True)]

    def logits_of(items: np.ndarray, exists: np.ndarray, context: np.ndarray) -> np.ndarray:
        counts, sets = exists.sum(axis=1, keepdims=True), np.arange(len(items))
        order = np.argsort(~exists, axis=1, kind="stable").T[: counts.max()]
        present = exists[sets, order, None] if counts.min() < len(order) else None
        share = 1 / counts.astype(np.float32)

        def activated(of_items: np.ndarray, of_sets: np.ndarray) -> np.ndarray:
            x = np.maximum(of_items.reshape(len(order), *of_sets.shape) + of_sets, 0)
            return x if present is None else x * present

        h = activated(
            embed(items[sets, order].reshape(order.size, -1)), read_context(np.concatenate([context, share], axis=1))
        )
        for own, shared in blocks:
            pooled = np.concatenate([h.sum(axis=0) * share, h.max(axis=0)], axis=1)
            h += activated(own(h.reshape(order.size, -1)), shared(pooled))
        logits = np.zeros(exists.shape, np.float32)
        logits[sets, order] = action_net(h.reshape(order.size, -1)).reshape(order.shape)
        return logits

    return logits_of
