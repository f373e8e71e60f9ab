"""Scores a model on whole episodes. Every command plays through ``Player``, and all that score call ``evaluate``."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.atari_wrappers import EpisodicLifeEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

# Where an episode is cut if the env has no time limit of its own, since a greedy policy may never end it.
MAX_EVAL_STEPS = 100_000


class Player:
    """A model that acts in ``env``, with the env's action masks if it was trained with them."""

    def __init__(self, model: BaseAlgorithm, env: VecEnv) -> None:
        self.model, self.env = model, env
        # Our classes read a mask that is in the observation by themselves.
        is_in_observation = isinstance(env.observation_space, spaces.Dict) and "action_mask" in env.observation_space.spaces
        self.needs_masks = isinstance(model, MaskablePPO) or (
            getattr(model, "uses_env_masks", False) and not is_in_observation
        )

    def predict(self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False) -> Any:
        masks = {"action_masks": get_action_masks(self.env)} if self.needs_masks else {}
        return self.model.predict(observation, state, episode_start, deterministic, **masks)


@dataclass
class Scores:
    """The episodes of one evaluation."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    #: ``info["is_success"]``, where the env gives it.
    successes: list[bool] = field(default_factory=list)
    n_cut: int = 0

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))


def evaluate(model: BaseAlgorithm, env: VecEnv, n_episodes: int, deterministic: bool, cut_at: int | None) -> Scores:
    """Play new episodes with the model's own normalisation.

    :param cut_at: the time limit that was added to an env without one
    """
    scores = Scores()

    def note_episode(step: dict[str, Any], _globals: dict[str, Any]) -> None:
        if not step["done"]:
            return
        info, index = step["info"], step["i"]
        timed_out = info.get("TimeLimit.truncated", False)
        if timed_out and "episode" not in info:  # ended by a wrapper outside the Monitor, for which SB3 would wait for ever
            info["episode"] = {"r": step["current_rewards"][index], "l": step["current_lengths"][index]}
        if "episode" not in info:  # an Atari game that has only lost a life
            return
        scores.returns.append(float(info["episode"]["r"]))
        scores.lengths.append(int(info["episode"]["l"]))
        if timed_out and scores.lengths[-1] == cut_at:
            scores.n_cut += 1
        if info.get("is_success") is not None:
            scores.successes.append(bool(info["is_success"]))

    _copy_statistics(model, env)
    _end_atari_games(env)
    evaluate_policy(Player(model, env), env, n_episodes, deterministic, callback=note_episode)
    return scores


def _copy_statistics(model: BaseAlgorithm, env: VecEnv) -> None:
    source, target = model.get_vec_normalize_env(), unwrap_vec_normalize(env)
    if source and target and source.norm_obs:
        target.obs_rms = deepcopy(source.obs_rms)


def _end_atari_games(env: VecEnv) -> None:
    """While lives are left, ``EpisodicLifeEnv`` answers a reset by going on with the same game."""
    if env.env_is_wrapped(EpisodicLifeEnv)[0]:
        env.env_method("set_wrapper_attr", "was_real_done", True)
