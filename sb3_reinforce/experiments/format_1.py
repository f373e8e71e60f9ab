"""Reads what format 1 stored: one env, a budget of steps, and evaluation episodes of at most 10,000 steps."""

from typing import Any


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    others = {key: value for key, value in stored.items() if key != "env"}
    return others | {"seconds": None, "max_eval_steps": 10_000, "envs": {stored["env"]: {}}}


def study(stored: dict[str, Any], asked: dict[str, Any]) -> dict[str, Any]:
    """A study may go on from a new folder, so it takes that folder's limit."""
    return {"seconds": None, "max_eval_steps": asked["max_eval_steps"]} | stored


def run(stored: dict[str, Any], env_id: str) -> dict[str, Any]:
    """Only the words of ``source`` told that the settings were shipped ones."""
    contender = stored["contender"]
    shipped_files = [f" of {package}'s {contender['algo']}.yml" for package in ("sb3_reinforce", "rl_zoo3")]
    is_shipped = any(name in contender["source"] for name in shipped_files)
    return stored | {"env": env_id, "contender": contender | {"is_shipped": is_shipped}}
