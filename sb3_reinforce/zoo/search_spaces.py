"""Optuna search spaces, with the zoo's signature. Every point in them is one that the constructor accepts."""

from typing import Any

import optuna
from torch import nn

NET_ARCHS = {"tiny": [64], "small": [64, 64], "medium": [128, 128]}
ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}


def sample_reinforce(trial: optuna.Trial, n_actions: int, n_envs: int, additional_args: dict) -> dict[str, Any]:
    trial.suggest_float("learning_rate", 2e-4, 2e-2, log=True)
    trial.suggest_float("ent_coef", 1e-6, 0.05, log=True)
    return _sample_shared(trial, n_actions, n_envs, batch_steps=(64, 4096))


def sample_natural_reinforce(trial: optuna.Trial, n_actions: int, n_envs: int, additional_args: dict) -> dict[str, Any]:
    trial.suggest_float("target_kl", 2e-3, 0.15, log=True)
    trial.suggest_float("damping", 1e-3, 0.3, log=True)
    trial.suggest_float("momentum", 0.0, 0.8)
    return _sample_shared(trial, n_actions, n_envs, batch_steps=(256, 8192))


def _sample_shared(trial: optuna.Trial, n_actions: int, n_envs: int, batch_steps: tuple[int, int]) -> dict[str, Any]:
    fewest, most = (max(1, steps // n_envs) for steps in batch_steps)
    trial.suggest_int("n_steps", fewest, most, log=True)
    trial.suggest_float("one_minus_gamma", 1e-3, 0.08, log=True)
    trial.suggest_categorical("undiscounted", [False, True])
    trial.suggest_categorical("baseline", ["value", "leave_one_out", "mean"])
    trial.suggest_float("vf_learning_rate", 3e-4, 2e-2, log=True)
    trial.suggest_int("n_critic_updates", 1, 10, log=True)
    trial.suggest_categorical("net_arch", list(NET_ARCHS))
    trial.suggest_categorical("activation_fn", list(ACTIVATIONS))
    if n_actions:  # the zoo counts continuous actions only
        trial.suggest_float("log_std_init", -2.0, 0.0)
    return convert(trial.params)


def convert(sampled_params: dict[str, Any]) -> dict[str, Any]:
    """The constructor's arguments for a trial's parameters."""
    settings = dict(sampled_params)
    policy_kwargs = {
        "net_arch": list(NET_ARCHS[settings.pop("net_arch")]),
        "activation_fn": ACTIVATIONS[settings.pop("activation_fn")],
    }
    if "log_std_init" in settings:
        policy_kwargs["log_std_init"] = settings.pop("log_std_init")
    gamma = 1 - settings.pop("one_minus_gamma")
    if settings.pop("undiscounted", False):  # older trials have not drawn it
        gamma = 1.0
    return settings | {"gamma": gamma, "policy_kwargs": policy_kwargs}
