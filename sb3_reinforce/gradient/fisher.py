"""The Fisher matrix F of a policy, one block per layer."""

import numpy as np
import torch as th
from torch import nn

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.divergence import divergence
from sb3_reinforce.gradient.factors import kronecker_factors
from sb3_reinforce.gradient.vectors import ByParameter
from sb3_reinforce.policies.agent import Agent

# F is estimated on at most this many steps of a batch.
FISHER_STEPS = 2048
# How far a parameter is moved to measure its curvature.
PROBE_LENGTH = 0.02


def natural_direction(agent: Agent, batch: Batch, gradient: ByParameter, damping: float) -> ByParameter:
    """d = (F + damping * I)^-1 gradient, for the parameters in ``gradient``.

    A linear or convolutional layer's block of F is the Kronecker product of two small factors (Martens and Grosse,
    2015 and 2016). Any other parameter's block is a number: the curvature of the KL along its gradient.
    """
    steps = agent.sample_of(batch, min(FISHER_STEPS, 4 * agent.chunk_size))
    direction: ByParameter = {}
    for parameters, (inputs, scores) in kronecker_factors(agent, batch, steps, set(gradient)):
        columns = [gradient[parameter].reshape(len(parameter), -1) for parameter in parameters]
        solution = solve(inputs, scores, th.cat(columns, dim=1), damping)
        for parameter, piece in zip(parameters, solution.split([each.shape[1] for each in columns], dim=1), strict=True):
            direction[parameter] = piece.reshape(parameter.shape)

    for parameter, own_gradient in gradient.items():
        if parameter not in direction:
            probe = PROBE_LENGTH * nn.functional.normalize(own_gradient.flatten(), dim=0).view_as(parameter)
            kl = divergence(agent, batch, {parameter: probe}, agent.sample_of(batch, agent.chunk_size // 8))
            curvature = 2 * kl / PROBE_LENGTH**2 + damping
            direction[parameter] = own_gradient / curvature if curvature > 1e-8 else th.zeros_like(own_gradient)
    return direction


def solve(inputs: th.Tensor, scores: th.Tensor, gradient: th.Tensor, damping: float) -> th.Tensor:
    """(inputs (x) scores + damping * I)^-1 gradient, in the factors' eigenvectors. A factor may be just a diagonal."""
    input_values, input_vectors = _eigen(inputs)
    score_values, score_vectors = _eigen(scores)
    if input_vectors is not None:
        gradient = gradient @ input_vectors
    if score_vectors is not None:
        gradient = score_vectors.T @ gradient

    curvatures = score_values.outer(input_values) + damping
    solution = gradient / curvatures
    if damping == 0:
        solution[curvatures <= 1e-6 * curvatures.max()] = 0  # no step along a flat direction

    if score_vectors is not None:
        solution = score_vectors @ solution
    if input_vectors is not None:
        solution = solution @ input_vectors.T
    return solution


def _eigen(factor: th.Tensor) -> tuple[th.Tensor, th.Tensor | None]:
    """In NumPy: torch's solver fails on the repeated eigenvalues of one-hot inputs, and not every device has float64."""
    if factor.ndim == 1:
        return factor, None
    values, vectors = np.linalg.eigh(factor.cpu().numpy().astype(np.float64))
    return factor.new_tensor(values.clip(min=0)), factor.new_tensor(vectors)
