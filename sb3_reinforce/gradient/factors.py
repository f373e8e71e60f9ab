"""Each layer's two Kronecker factors, E[a a^T] and E[s s^T]: a is its input, and s is d log pi / d its output."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch as th
from torch import nn

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.policies.agent import Agent

# A wider factor keeps only its diagonal, since its eigenvectors would take longer than the batch.
WIDEST_FACTOR = 1025


class Call(NamedTuple):
    layer: nn.Module
    inputs: th.Tensor
    outputs: th.Tensor


class Sums:
    def __init__(self) -> None:
        self.inputs: Any = 0
        self.scores: Any = 0
        self.n_rows = 0

    def add(self, inputs: th.Tensor, scores: th.Tensor) -> None:
        self.inputs += outer_sum(inputs)
        self.scores += outer_sum(scores)
        self.n_rows += len(inputs)


def kronecker_factors(
    agent: Agent, batch: Batch, steps: np.ndarray, trained: set[nn.Parameter]
) -> list[tuple[list[nn.Parameter], tuple[th.Tensor, th.Tensor]]]:
    """For each layer, the parameters that lie side by side in its block, and the factors on these steps with fresh actions."""
    calls: list[Call] = []
    sums: dict[Any, Sums] = {}

    def note_call(layer: nn.Module, inputs: tuple[th.Tensor, ...], outputs: th.Tensor) -> th.Tensor:
        if inputs and outputs.requires_grad:
            calls.append(Call(layer, inputs[0].detach(), outputs))
        return outputs.clone()  # an activation may work in place

    with ExitStack() as hooks:
        for layer in agent.policy.modules():
            if _has_factors(layer) and layer.weight in trained:
                hooks.enter_context(layer.register_forward_hook(note_call, prepend=True))
        for chunk in agent.chunks(batch, steps):
            log_prob = th.stack([part.log_prob(part.sample()).sum() for part in agent.distributions(batch, chunk)]).sum()
            all_scores = th.autograd.grad(log_prob, [call.outputs for call in calls], allow_unused=True) if calls else ()
            for call, scores in zip(calls, all_scores, strict=True):
                if scores is not None:
                    inputs, scores = _as_rows(call.layer, call.inputs, scores)
                    if call.layer.bias in trained:
                        inputs = nn.functional.pad(inputs, (0, 1), value=1.0)
                    sums.setdefault(call.layer, Sums()).add(inputs, scores)
            calls.clear()

    factors = []
    for layer, own in sums.items():
        parameters = [parameter for parameter in layer.parameters() if parameter in trained]
        factors.append((parameters, (own.inputs / max(1, own.n_rows), own.scores / len(steps))))
    return factors


def _has_factors(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear or (type(layer) is nn.Conv2d and layer.groups == 1 and not isinstance(layer.padding, str))


def _as_rows(layer: Any, inputs: th.Tensor, scores: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
    """A row for each use of the layer's weights: a convolution is a linear layer on each patch."""
    if isinstance(layer, nn.Conv2d):
        inputs = nn.functional.unfold(inputs, layer.kernel_size, layer.dilation, layer.padding, layer.stride).mT  # type: ignore[arg-type]
        scores = scores.movedim(-3, -1)
    return inputs.reshape(-1, inputs.shape[-1]), scores.reshape(-1, scores.shape[-1])


def outer_sum(rows: th.Tensor) -> th.Tensor:
    return rows.T @ rows if rows.shape[1] <= WIDEST_FACTOR else rows.square().sum(dim=0)
