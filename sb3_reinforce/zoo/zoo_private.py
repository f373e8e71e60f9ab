"""All that reaches into the zoo's private parts. Check this file when the zoo's version changes."""

import argparse
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.vec_env import VecEnv


def run_script(script: Any, name: str, parse: Callable[[argparse.ArgumentParser], argparse.Namespace], **names: Any) -> None:
    """Run one of the zoo's scripts with some of its global ``names`` bound to ours.

    A script is one function that builds its parser, reads ``sys.argv`` and does the work, with no hooks. A copy of that
    function gets its own globals here, so the zoo's modules stay as they are for the rest of the process.

    :param parse: gets the script's parser, with all its flags, and returns their values
    """

    def new_parser(*_: Any, **__: Any) -> Any:
        parser = argparse.ArgumentParser(f"sb3-reinforce {name}")
        return SimpleNamespace(add_argument=parser.add_argument, parse_args=lambda: parse(parser))

    own_globals = script.__globals__ | names | {"argparse": SimpleNamespace(ArgumentParser=new_parser)}
    FunctionType(script.__code__, own_globals)()


class OpenManager(ExperimentManager):
    """Gives public names to the steps that our manager replaces or calls, which the zoo keeps private."""

    def make_schedules(self, settings: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def normalized(self, env: VecEnv, eval_env: bool) -> VecEnv:
        return super()._maybe_normalize(env, eval_env)

    def save_config(self, settings: dict[str, Any]) -> None:
        raise NotImplementedError

    def _preprocess_schedules(self, hyperparams: dict[str, Any]) -> dict[str, Any]:  # type: ignore[override]
        return self.make_schedules(hyperparams)

    def _maybe_normalize(self, env: VecEnv, eval_env: bool) -> VecEnv:
        return self.normalized(env, eval_env)

    def _save_config(self, saved_hyperparams: dict[str, Any]) -> None:
        self.save_config(saved_hyperparams)

    create_sampler = ExperimentManager._create_sampler
    create_pruner = ExperimentManager._create_pruner
