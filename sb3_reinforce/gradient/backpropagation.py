"""The gradient of the policy loss over a batch, added up chunk by chunk."""

from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch as th
from torch.distributions import Distribution
from torch.nn.utils import parameters_to_vector

from sb3_reinforce.envs.spaces import require_finite
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.losses import policy_loss
from sb3_reinforce.policies.agent import Agent


class Gradient(NamedTuple):
    """The parameters' ``grad`` tensors, and what was measured on the way to them."""

    tensors: list[th.Tensor]
    norm: float
    loss: float
    summed_entropy: float
    ent_coef: float
    #: For each chunk, if they were small enough to keep.
    distributions: list[list[Distribution]] | None

    def multiply_by(self, factor: float) -> None:
        if factor != 1:
            for tensor in self.tensors:
                tensor *= factor

    @staticmethod
    def figures(gradients: list[Gradient], n_steps: int) -> dict[str, float]:
        """What to log of the gradients that share a batch of ``n_steps`` steps."""
        return {
            "policy_loss": sum(gradient.loss for gradient in gradients),
            "entropy": sum(gradient.summed_entropy for gradient in gradients) / n_steps,
            "ent_coef": gradients[0].ent_coef,
            "grad_norm": fmean(gradient.norm for gradient in gradients),
        }


def backpropagate(
    agent: Agent, batch: Batch, steps: np.ndarray, weights: np.ndarray, n_episodes: float, ent_coef: float
) -> Gradient:
    """Leave these steps' share of -g in the parameters' ``grad``."""
    parameters = list(agent.policy.parameters())
    for parameter in parameters:
        parameter.grad = None
    total_loss = total_entropy = 0.0
    distributions: list[list[Distribution]] | None = [] if agent.can_keep_distributions(len(steps)) else None
    for chunk in agent.chunks(batch, steps):
        scores = agent.score(batch, chunk)
        loss = policy_loss(scores.log_probs, agent.tensor(weights[chunk]), n_episodes)
        entropy = scores.entropies.sum()
        (loss - ent_coef / n_episodes * entropy if ent_coef else loss).backward()
        if distributions is not None:
            distributions.append(scores.distributions)
        total_loss += loss.item()
        total_entropy += entropy.item()
    tensors = [parameter.grad for parameter in parameters if parameter.grad is not None]
    vector = parameters_to_vector(tensor.contiguous() for tensor in tensors).cpu().numpy().astype(np.float64)
    require_finite(vector, "the gradient")
    return Gradient(tensors, float(np.linalg.norm(vector)), total_loss, total_entropy, ent_coef, distributions)
