"""SB3's ``predict``, but quick, and right for a discrete space that does not start at 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.policies import ActorCriticPolicy

from sb3_reinforce.envs.spaces import INDEXED_SPACES, Observations, joined, observation_reader, parts
from sb3_reinforce.policies.acting import numpy_actor
from sb3_reinforce.policies.masking import check_masks, require_mask


def predict(
    policy: ActorCriticPolicy,
    sb3_predict: Callable[..., Any],
    observation: Any,
    state: Any,
    episode_start: Any,
    deterministic: bool,
) -> tuple[np.ndarray, Any]:
    space, action_space = policy.observation_space, policy.action_space
    if getattr(policy, "is_masked", False):
        require_mask(observation)
    actor = numpy_actor(policy, deterministic, steps_ahead=1)
    if actor and (batched := as_batch(observation, parts(space))):
        observations, is_single = batched
        actions = actor.to_env(actor.choose(observation_reader(space)(observations)))
        return actions.squeeze(axis=0) if is_single else actions, state

    check_masks(policy, observation)
    starts = {key: part.start for key, part in parts(space).items() if isinstance(part, INDEXED_SPACES) and np.any(part.start)}
    if starts:
        pieces = parts(observation)
        observation = joined(pieces | {key: pieces[key] - start for key, start in starts.items()})
    actions, state = sb3_predict(observation, state, episode_start, deterministic)
    if isinstance(action_space, INDEXED_SPACES):
        actions = np.asarray(actions + action_space.start)
    return actions, state


def as_batch(observation: Any, subspaces: dict[Any, Any]) -> tuple[Observations, bool] | None:
    """The observation as a batch, and whether it was a single one. None leaves an ill-formed one to SB3's errors."""
    pieces = parts(observation)
    if isinstance(observation, tuple) or pieces.keys() != subspaces.keys():
        return None
    batch, is_single = {}, True
    for key, space in subspaces.items():
        piece = np.asarray(pieces[key])
        if piece.shape == space.shape:
            batch[key] = piece[None]
        elif piece.shape[1:] == space.shape:
            batch[key], is_single = piece, False
        else:
            return None
    return joined(batch), is_single
