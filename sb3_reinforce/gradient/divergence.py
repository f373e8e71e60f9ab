"""How much a step would change a policy's actions."""

import numpy as np
import torch as th
from torch.distributions import Distribution, kl_divergence

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.vectors import ByParameter
from sb3_reinforce.policies.agent import Agent


@th.no_grad()
def divergence(
    agent: Agent,
    batch: Batch,
    changes: ByParameter,
    steps: np.ndarray | None = None,
    known: list[list[Distribution]] | None = None,
) -> float:
    """KL(the policy || the policy after these changes), as a mean over these steps of a batch.

    ``functional_call`` could replace ``_assign`` only for ``forward``, which also runs the critic and samples.

    :param known: the policy's distributions for each chunk, which spares working them out again
    """
    present = {parameter: parameter.clone() for parameter in changes}
    changed = {parameter: parameter + change for parameter, change in changes.items()}
    total, n_steps = 0.0, 0
    for index, chunk in enumerate(agent.chunks(batch, steps)):
        olds = known[index] if known else agent.distributions(batch, chunk)
        try:
            _assign(changed)
            news = agent.distributions(batch, chunk)
        finally:
            _assign(present)
        total += sum(kl_divergence(old, new).sum().item() for old, new in zip(olds, news, strict=True))
        n_steps += len(chunk)
    return max(total, 0.0) / n_steps


def _assign(values: ByParameter) -> None:
    for parameter, tensor in values.items():
        parameter.copy_(tensor)
