"""Reads what format 1 stored: one env, a budget of steps, and evaluation episodes of at most 10,000 steps."""

from typing import Any

import optuna
from optuna.trial import TrialState

from sb3_reinforce.zoo import optuna_private


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    others = {key: value for key, value in stored.items() if key != "env"}
    return others | {"seconds": None, "max_eval_steps": 10_000, "envs": {stored["env"]: {}}}


def description(stored: dict[str, Any], asked: dict[str, Any]) -> dict[str, Any]:
    """A study may go on from a new folder, so it takes that folder's limit."""
    return {"seconds": None, "max_eval_steps": asked["max_eval_steps"]} | stored


def requeue_interrupted(study: optuna.Study) -> None:
    """Trials had no owner, and all that were left running counted as interrupted."""
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        optuna_private.put_back(study, trial.number)


def run(stored: dict[str, Any], env_id: str) -> dict[str, Any]:
    """Only the words of ``source`` told that the settings were shipped ones."""
    contender = stored["contender"]
    shipped_files = [f" of {package}'s {contender['algo']}.yml" for package in ("sb3_reinforce", "rl_zoo3")]
    is_shipped = any(name in contender["source"] for name in shipped_files)
    return stored | {"env": env_id, "contender": contender | {"is_shipped": is_shipped}}
