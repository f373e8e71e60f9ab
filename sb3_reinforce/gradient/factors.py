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

    def note_lstm_call(layer: nn.Module, inputs: tuple[th.Tensor, ...], _outputs: Any) -> Any:
        gate_sums, outputs = _lstm_with_gates_in_view(layer, inputs[0])
        earlier_outputs = nn.functional.pad(outputs[0], (0, 0, 0, 0, 1, -1))
        calls.append(Call(layer, th.cat([inputs[0], earlier_outputs], dim=2).detach(), gate_sums))
        return outputs

    with ExitStack() as hooks:
        for layer in agent.policy.modules():
            if _has_factors(layer) and layer.weight in trained:
                hooks.enter_context(layer.register_forward_hook(note_call, prepend=True))
        for lstm in getattr(agent.policy, "lstms", ()):
            if {lstm.weight_ih_l0, lstm.weight_hh_l0} <= trained:
                hooks.enter_context(lstm.register_forward_hook(note_lstm_call, prepend=True))
        for chunk in agent.chunks(batch, steps):
            log_prob = th.stack([part.log_prob(part.sample()).sum() for part in agent.distributions(batch, chunk)]).sum()
            all_scores = th.autograd.grad(log_prob, [call.outputs for call in calls], allow_unused=True) if calls else ()
            for call, scores in zip(calls, all_scores, strict=True):
                if scores is not None:
                    inputs, scores = _as_rows(call.layer, call.inputs, scores)
                    if any(parameter.ndim == 1 and parameter in trained for parameter in call.layer.parameters()):  # a bias
                        inputs = nn.functional.pad(inputs, (0, 1), value=1.0)
                    sums.setdefault(call.layer, Sums()).add(inputs, scores)
            calls.clear()

    factors = []
    for layer, own in sums.items():
        parameters = [parameter for parameter in layer.parameters() if parameter in trained]
        factors.append((parameters, (own.inputs / max(1, own.n_rows), own.scores / len(steps))))
    return factors


def _lstm_with_gates_in_view(lstm: Any, inputs: th.Tensor) -> tuple[th.Tensor, Any]:
    """The inputs' share of the gates' sums, whose gradient is that of the whole sums, and the LSTM's outputs.

    The gates are one linear layer on the input and the last output, but torch's fused layer hides them. So their input
    is worked out here, and goes through a twin that passes it on unchanged.
    """
    gate_sums = nn.functional.linear(inputs, lstm.weight_ih_l0, lstm.bias_ih_l0)
    size = 4 * lstm.hidden_size
    twin: Any = nn.LSTM(size, lstm.hidden_size, bias=False, device="meta")  # so that it draws no random weights
    twin.to_empty(device=inputs.device).requires_grad_(False)
    nn.init.eye_(twin.weight_ih_l0)
    twin.weight_hh_l0.copy_(lstm.weight_hh_l0.data)
    return gate_sums, twin(gate_sums + lstm.bias_hh_l0)


def _has_factors(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear or (type(layer) is nn.Conv2d and layer.groups == 1 and not isinstance(layer.padding, str))


def _as_rows(layer: Any, inputs: th.Tensor, scores: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
    """A row for each use of the layer's weights: a convolution is a linear layer on each patch."""
    if isinstance(layer, nn.Conv2d):
        inputs = nn.functional.unfold(inputs, layer.kernel_size, layer.dilation, layer.padding, layer.stride).mT  # type: ignore[arg-type]
        scores = scores.movedim(-3, -1)
    elif inputs.ndim > 2:  # sequences and sets are padded with rows that have no effect
        is_used = scores.any(dim=-1)
        return inputs[is_used], scores[is_used]
    return inputs.reshape(-1, inputs.shape[-1]), scores.reshape(-1, scores.shape[-1])


def outer_sum(rows: th.Tensor) -> th.Tensor:
    return rows.T @ rows if rows.shape[1] <= WIDEST_FACTOR else rows.square().sum(dim=0)
