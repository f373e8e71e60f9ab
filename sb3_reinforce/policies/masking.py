"""Restricts a distribution to the allowed actions, by making the logits of the others so low that their chance is 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_reinforce.envs.masks import MASK, as_mask, with_mask
from sb3_reinforce.envs.spaces import parts

# Infinity would put NaN into the entropy.
NEVER = -1e9


def masked_logits(logits: Any, allowed: Any, action_space: spaces.Space, where: Callable[..., Any] = th.where) -> Any:
    """Both have a row for each step. With ``np.where`` it serves arrays. No gradient reaches a forbidden logit."""
    if isinstance(action_space, spaces.MultiBinary):  # a bit has one logit, for 1, and two entries in the mask
        may_be_0, may_be_1 = allowed[:, 0::2], allowed[:, 1::2]
        return where(may_be_1, where(may_be_0, logits, -NEVER), NEVER)
    return where(allowed, logits, NEVER)


def logits_of(distribution: Any) -> th.Tensor:
    """Those of one of SB3's discrete distributions."""
    own = distribution.distribution
    return th.cat([part.logits for part in own], dim=1) if isinstance(own, list) else own.logits


def require_mask(policy: Any, observation: Any) -> None:
    if getattr(policy, "is_masked", False) and MASK not in parts(observation):
        raise ValueError(
            "This model learned with action masks, and got none: pass action_masks=env.action_masks() to predict, "
            "or wrap the env in sb3_reinforce.MaskInObservation"
        )


def with_given_masks(policy: Any, observation: Any, action_masks: Any) -> dict[str, Any]:
    """What MaskablePPO's ``predict`` takes, as one observation with its mask, or a batch of them."""
    if not getattr(policy, "is_masked", False):
        raise ValueError("This model learned without action masks, so it cannot take any: train it on the env that has them")
    pieces, space = with_mask(observation, action_masks), policy.observation_space
    key = next(key for key in space if key != MASK)
    shape = policy.shapes_for(pieces)[MASK]
    is_single = np.ndim(pieces[key]) == len(space[key].shape)
    return pieces | {MASK: as_mask(action_masks, shape if is_single else (len(pieces[key]), *shape))}
