"""From a trial to a whole entry."""

from typing import Any

import optuna
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER

from sb3_reinforce.zoo.registration import OUR_ALGOS
from sb3_reinforce.zoo.settings import Settings


def draw_settings(algo: str, trial: optuna.Trial, base: Settings, continuous: bool) -> Settings:
    """``base`` with the values that the trial draws from the algorithm's search space."""
    n_envs = 1 if algo == "ars" else base.get("n_envs", 1)
    her_kwargs = base.get("replay_buffer_kwargs") or {}
    if isinstance(her_kwargs, str):
        her_kwargs = eval(her_kwargs)  # as the zoo does
    her = {"using_her_replay_buffer": "HerReplayBuffer" in str(base.get("replay_buffer_class")), "her_kwargs": her_kwargs}
    return _merged(algo, base, HYPERPARAMS_SAMPLER[algo](trial, int(continuous), n_envs, her), trial.params)


def drawn_settings(algo: str, params: dict[str, Any], base: Settings) -> Settings:
    """``base`` with the values that a finished trial drew."""
    return _merged(algo, base, HYPERPARAMS_CONVERTER[algo](params), params)


def _merged(algo: str, base: Settings, drawn: Settings, params: dict[str, Any]) -> Settings:
    settings = base | drawn
    if "noise_type" in params:  # the sampler gives an object, where a file needs the zoo's two keys
        for key in ("action_noise", "noise_type", "noise_std"):
            settings.pop(key, None)
        if params["noise_type"]:
            settings |= {"noise_type": params["noise_type"], "noise_std": params["noise_std"]}
    if algo in OUR_ALGOS and _needs_its_baseline(base):
        settings.pop("baseline", None)
        if "baseline" in base:
            settings["baseline"] = base["baseline"]
    elif settings.get("baseline") == "leave_one_out" and settings.get("n_episodes") == 1:
        settings["n_episodes"] = 2  # it needs another episode to compare with
    return settings


def _needs_its_baseline(settings: Settings) -> bool:
    """Groups and lambda-returns each work with only some baselines."""
    has_groups = (settings.get("group_size") or 1) > 1
    return has_groups or settings.get("gae_lambda") not in (None, 1)
