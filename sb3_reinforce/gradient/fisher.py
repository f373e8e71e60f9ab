"""The Fisher matrix F of a policy, one block per layer, and the KL divergence whose curvature it is."""

from collections import defaultdict
from contextlib import ExitStack
from typing import Any, TypeAlias

import numpy as np
import torch as th
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn
from torch.distributions import Distribution, kl_divergence

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.policies.acting import forget_distribution, score

ByParameter: TypeAlias = dict[nn.Parameter, th.Tensor]

# F is estimated on at most this many steps of a batch.
FISHER_STEPS = 2048
# A wider factor keeps only its diagonal, since its eigenvectors would take longer than the batch.
WIDEST_FACTOR = 1025
# How far a parameter is moved to measure its curvature.
PROBE_LENGTH = 0.02


def _distributions(policy: ActorCriticPolicy, batch: Batch, steps: np.ndarray) -> list[Distribution]:
    parts = score(policy, batch.observations_at(steps), batch.actions_at(steps))[2].distribution
    forget_distribution(policy)
    return parts if isinstance(parts, list) else [parts]


@th.no_grad()
def divergence(policy: ActorCriticPolicy, batch: Batch, moved: ByParameter, steps: np.ndarray | None = None) -> float:
    """KL(the policy || the policy with the ``moved`` values), as a mean over these steps of a batch.

    Nothing is kept from one chunk to the next: small tensors between large freed ones stop memory from being reused.
    """
    present, total, n_steps = {parameter: parameter.data for parameter in moved}, 0.0, 0
    for chunk in batch.chunks(steps):
        try:
            _point_at(moved)
            news = _distributions(policy, batch, chunk)
        finally:
            _point_at(present)
        olds = _distributions(policy, batch, chunk)
        total += sum(kl_divergence(old, new).sum().item() for old, new in zip(olds, news, strict=True))
        n_steps += len(chunk)
    return max(total, 0.0) / n_steps


def _point_at(values: ByParameter) -> None:
    for parameter, tensor in values.items():
        parameter.data = tensor


def natural_direction(policy: ActorCriticPolicy, batch: Batch, gradient: ByParameter, damping: float) -> ByParameter:
    """d = (F + damping * I)^-1 gradient, for the parameters in ``gradient``.

    A linear or convolutional layer's block of F is the Kronecker product of two small factors (Martens and Grosse,
    2015 and 2016). Any other parameter's block is a number: the curvature of the KL along its gradient.
    """
    steps = th.randperm(len(batch))[: min(FISHER_STEPS, 4 * batch.chunk_size)].numpy()
    direction: ByParameter = {}
    for layer, (inputs, scores) in _kronecker_factors(policy, batch, steps, gradient).items():
        own = [parameter for parameter in (layer.weight, layer.bias) if parameter in gradient]
        columns = [gradient[parameter].reshape(len(parameter), -1) for parameter in own]
        solution = _solve(inputs, scores, th.cat(columns, dim=1), damping)
        for parameter, piece in zip(own, solution.split([each.shape[1] for each in columns], dim=1), strict=True):
            direction[parameter] = piece.reshape(parameter.shape)

    for parameter, own_gradient in gradient.items():
        if parameter not in direction:
            probe = PROBE_LENGTH * nn.functional.normalize(own_gradient.flatten(), dim=0).view_as(parameter)
            kl = divergence(policy, batch, {parameter: parameter.data + probe}, steps[: batch.chunk_size // 4])
            curvature = 2 * kl / PROBE_LENGTH**2 + damping
            direction[parameter] = own_gradient * (1 / curvature if curvature > 1e-8 else 0.0)
    return direction


def _kronecker_factors(
    policy: ActorCriticPolicy, batch: Batch, steps: np.ndarray, gradient: ByParameter
) -> dict[Any, tuple[th.Tensor, th.Tensor]]:
    """Each layer's E[a a^T] and E[s s^T]: a is its input, and s is d log pi / d output for a fresh action."""
    calls: list[tuple[Any, th.Tensor, th.Tensor]] = []
    sums: dict[Any, list[Any]] = defaultdict(lambda: [0, 0, 0])

    def note_call(layer: nn.Module, inputs: tuple[th.Tensor, ...], output: th.Tensor) -> th.Tensor:
        if inputs:
            calls.append((layer, inputs[0].detach(), output))
        return output.clone()  # an activation may work in place

    with ExitStack() as hooks:
        for layer in policy.modules():
            if _has_kronecker_factors(layer) and layer.weight in gradient:
                hooks.enter_context(layer.register_forward_hook(note_call, prepend=True))
        for chunk in batch.chunks(steps):
            log_prob = th.stack([part.log_prob(part.sample()).sum() for part in _distributions(policy, batch, chunk)]).sum()
            used = [call for call in calls if call[2].requires_grad]
            all_scores = th.autograd.grad(log_prob, [call[2] for call in used], allow_unused=True) if used else ()
            for (layer, inputs, _), scores in zip(used, all_scores, strict=True):
                if scores is not None:
                    inputs, scores = _as_rows(layer, inputs, scores)
                    if layer.bias in gradient:
                        inputs = nn.functional.pad(inputs, (0, 1), value=1.0)
                    terms = _outer_sum(inputs), len(inputs), _outer_sum(scores)
                    sums[layer] = [total + term for total, term in zip(sums[layer], terms, strict=True)]
            calls.clear()
    return {layer: (inputs / n_rows, scores / len(steps)) for layer, (inputs, n_rows, scores) in sums.items()}


def _has_kronecker_factors(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear or (type(layer) is nn.Conv2d and layer.groups == 1 and not isinstance(layer.padding, str))


def _as_rows(layer: Any, inputs: th.Tensor, scores: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
    """A row for each use of the layer's weights: a convolution is a linear layer on each patch."""
    if isinstance(layer, nn.Conv2d):
        inputs = nn.functional.unfold(inputs, layer.kernel_size, layer.dilation, layer.padding, layer.stride).mT  # type: ignore[arg-type]
        scores = scores.movedim(-3, -1)
    return inputs.reshape(-1, inputs.shape[-1]), scores.reshape(-1, scores.shape[-1])


def _outer_sum(rows: th.Tensor) -> th.Tensor:
    return rows.T @ rows if rows.shape[1] <= WIDEST_FACTOR else rows.square().sum(dim=0)


def _solve(inputs: th.Tensor, scores: th.Tensor, gradient: th.Tensor, damping: float) -> th.Tensor:
    """(inputs (x) scores + damping * I)^-1 gradient, in the factors' eigenvectors. A flat direction gets 0."""
    (input_values, input_vectors), (score_values, score_vectors) = _eigen(inputs), _eigen(scores)
    curvatures = score_values.outer(input_values) + damping
    rotated = _times(_times(gradient, input_vectors).T, score_vectors).T
    scaled = th.where(curvatures > 1e-6 * curvatures.max() * (damping == 0), rotated / curvatures, 0)
    return _times(_times(scaled, input_vectors, back=True).T, score_vectors, back=True).T


def _eigen(factor: th.Tensor) -> tuple[th.Tensor, th.Tensor | None]:
    if factor.ndim == 1:
        return factor, None
    values, vectors = th.linalg.eigh(factor.double())  # in float32 it can fail on dead units
    return values.clamp(min=0).to(factor.dtype), vectors.to(factor.dtype)


def _times(matrix: th.Tensor, vectors: th.Tensor | None, back: bool = False) -> th.Tensor:
    return matrix if vectors is None else matrix @ (vectors.T if back else vectors)
