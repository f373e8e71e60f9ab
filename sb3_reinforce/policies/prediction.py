"""SB3's ``predict``, but quick, and right for masks, memory and a discrete space that does not start at 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.preprocessing import maybe_transpose

from sb3_reinforce.envs.spaces import INDEXED_SPACES, Observations, joined, observation_reader, parts
from sb3_reinforce.policies.acting import NumpyActor, TorchActor, numpy_actor
from sb3_reinforce.policies.masking import require_mask


def predict(
    policy: Any, sb3_predict: Callable[..., Any], observation: Any, state: Any, episode_start: Any, deterministic: bool
) -> tuple[np.ndarray, Any]:
    """In NumPy if it can, and otherwise by ``sb3_predict``, which a user's class may have changed."""
    require_mask(policy, observation)
    actor = numpy_actor(policy, deterministic, steps_ahead=1)
    if actor and (batched := _as_batch(policy, observation)):
        return _choose(policy, actor, *batched), state
    if getattr(policy, "is_masked", False) and (batched := _as_batch(policy, observation)):
        policy.allowed(batched[0])

    subspaces, action_space = parts(policy.observation_space), policy.action_space
    starts = {key: part.start for key, part in subspaces.items() if isinstance(part, INDEXED_SPACES) and np.any(part.start)}
    if starts:
        pieces = parts(observation)
        observation = joined(pieces | {key: pieces[key] - start for key, start in starts.items()})
    actions, state = sb3_predict(observation, state, episode_start, deterministic)
    if isinstance(action_space, INDEXED_SPACES):
        actions = np.asarray(actions + action_space.start)
    return actions, state


def predict_by_actor(
    policy: Any, observation: Any, state: Any, episode_start: Any, deterministic: bool
) -> tuple[np.ndarray, Any]:
    """For the policies that SB3's ``predict`` cannot serve."""
    require_mask(policy, observation)
    batched = _as_batch(policy, observation)
    if batched is None:
        policy.obs_to_tensor(observation)  # its errors explain the usual mistakes
        raise ValueError(f"An observation must have the shapes {policy.shapes_for(observation)}, or be a batch of such")
    actor = numpy_actor(policy, deterministic, steps_ahead=1) or TorchActor(policy, deterministic, -1, None)
    if state is not None:
        actor.memory.state = tuple(np.array(part) for part in state)
        if episode_start is not None:
            actor.restart(np.flatnonzero(episode_start))
    return _choose(policy, actor, *batched), actor.memory.state


def _choose(policy: Any, actor: NumpyActor | TorchActor, observations: Observations, is_single: bool) -> np.ndarray:
    actions = actor.to_env(actor.choose(observation_reader(policy.observation_space)(observations)))
    return actions.squeeze(axis=0) if is_single else actions


def _as_batch(policy: Any, observation: Any) -> tuple[Observations, bool] | None:
    """The observation as a batch, and whether it was a single one, or None if it is ill-formed."""
    pieces, shapes = parts(observation), policy.shapes_for(observation)
    if isinstance(observation, tuple) or pieces.keys() != shapes.keys():
        return None
    batch, is_single = {}, True
    for key, shape in shapes.items():
        piece = np.asarray(pieces[key])
        if len(shape) == 3:
            piece = maybe_transpose(piece, parts(policy.observation_space)[key])
        if piece.shape == shape:
            batch[key] = piece[None]
        elif piece.shape[1:] == shape:
            batch[key], is_single = piece, False
        else:
            return None
    return joined(batch), is_single
