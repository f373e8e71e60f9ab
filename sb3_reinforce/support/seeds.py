"""Seeds for envs and generators."""

import torch as th

# An env gets a seed plus its index, and ALE takes none from 2**31 on.
SEED_LIMIT = 2**31 - 2**20


def draw_seed(generator: th.Generator | None = None) -> int:
    """By default from torch's global generator, which the model's ``seed`` sets."""
    return int(th.randint(SEED_LIMIT, (), generator=generator))
