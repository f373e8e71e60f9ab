"""Our reading of the zoo's flags."""

import argparse
from typing import Any

import gymnasium as gym
from rl_zoo3 import utils

from sb3_reinforce.arguments import check_name
from sb3_reinforce.zoo.registration import register_with_packages
from sb3_reinforce.zoo.typed_text import parse_pairs, parse_value


class StoreSettings(argparse.Action):
    """The zoo's ``key:expression`` pairs, where a bare word such as ``mean`` or ``lin_0.001`` is text."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest) or {}
        setattr(namespace, self.dest, earlier | parse_pairs(values, option_string, read=_evaluate))


def _evaluate(text: str) -> Any:
    """As the zoo does, with its names such as ``nn``."""
    try:
        return eval(text, dict(vars(utils)))
    except NameError, SyntaxError:
        return parse_value(text)


def once_for_each_env(arguments: list[str]) -> list[list[str]]:
    """The zoo keeps only the last ``--env``, so a command that names several becomes several."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--env", nargs="+", action="extend", default=[])
    parser.add_argument("--gym-packages", nargs="+", action="extend", default=[])
    named, others = parser.parse_known_args(arguments)
    register_with_packages(named.gym_packages)
    for env_id in named.env:
        check_name("env", env_id, gym.registry)
    if named.gym_packages:
        others += ["--gym-packages", *named.gym_packages]
    return [[*others, "--env", env_id] for env_id in dict.fromkeys(named.env)] or [others]
