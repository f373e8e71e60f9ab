"""Finds an env's entry in a hyperparameter file, and checks it before any training."""

import importlib
import inspect
import runpy
from copy import deepcopy
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import get_env_id, parse_env_id
from rl_zoo3 import ALGOS
from rl_zoo3.exp_manager import ExperimentManager

from sb3_reinforce.arguments import NONE, check_arguments, check_name, count, one_of
from sb3_reinforce.zoo.registration import OUR_ALGOS, hyperparams_file
from sb3_reinforce.zoo.schedules import schedule_of, with_schedules
from sb3_reinforce.zoo.typed_text import parse_value, read_yaml

type Settings = dict[str, Any]

# Keys that the experiment manager takes for itself.
MANAGER_RULES = {
    "n_timesteps": count(1),
    "n_envs": count(1),
    "frame_stack": count(1) | NONE,
    "vec_env": one_of("native", "envpool", None),
}
MANAGER_KEYS = {*MANAGER_RULES, "normalize", "env_wrapper", "vec_env_wrapper", "env_kwargs", "monitor_kwargs", "callback"}
SET_BY_FLAGS = {"self", "env", "seed", "verbose", "device", "tensorboard_log", "_init_setup_model"}
# The zoo runs ``eval`` on these if they are text.
EVALUATED_KEYS = {"policy_kwargs", "normalize", "monitor_kwargs", "replay_buffer_class", "replay_buffer_kwargs"}
SCHEDULED_KEYS = {"learning_rate", "clip_range", "clip_range_vf", "delta_std"}


def find_entry(config: str | Path, env_id: str, earlier_versions: bool = False) -> tuple[str, Settings]:
    """The name and content of the entry for ``env_id`` in a YAML file, a Python file or a module.

    :param earlier_versions: prefer the entry for the newest earlier version of the env to ``default``
    """
    path = Path(config)
    if path.suffix == ".py":
        entries = runpy.run_path(str(path)).get("hyperparams")
    elif path.suffix.lower() in (".yml", ".yaml") or path.is_file():
        entries = read_yaml(path)
    else:
        entries = importlib.import_module(str(config)).hyperparams
    if not isinstance(entries, dict):
        raise ValueError(f"{config}: expected an entry for each env, such as '{env_id}:' with its settings indented below")

    names = [env_id]
    namespace, name, version = parse_env_id(env_id)
    if earlier_versions and version:
        names += [get_env_id(namespace, name, earlier) for earlier in reversed(range(version))]
    names += ["atari", "default"] if ExperimentManager.is_atari(env_id) else ["default"]
    for key, entry in entries.items():
        if not isinstance(entry, dict) and (key in names or key in MANAGER_KEYS or not str(key).startswith(("x-", "_", "."))):
            raise ValueError(f"{config}: {key!r} must be an env's name, with its settings indented below it")
    for key in names:
        if key in entries:
            return key, deepcopy(entries[key])
    raise ValueError(f"{config}: no entry for {env_id} and no 'default' entry; it has {', '.join(map(str, entries))}")


def shipped_entry(algo: str, env_id: str, earlier_versions: bool = False) -> tuple[str, Settings]:
    """As ``find_entry``, in the file that is shipped for ``algo``."""
    key, entry = find_entry(hyperparams_file(algo), env_id, earlier_versions)
    if key == "default" and entry.get("policy") == "MlpPolicy":
        del entry["policy"]  # it was not chosen for this env's observations
    return key, entry


def checked(algo: str, settings: Settings, origin: str) -> Settings:
    """``settings`` as they were meant, or a ``ValueError`` that names ``origin`` and the bad key or value."""
    parameters = inspect.signature(ALGOS[algo].__init__).parameters
    known = (parameters.keys() - SET_BY_FLAGS) | MANAGER_KEYS
    if "action_noise" in parameters:
        known |= {"noise_type", "noise_std"}
    try:
        settings = {key: _as_meant(key, value) for key, value in settings.items()}
        for key, value in settings.items():
            if key in SET_BY_FLAGS:
                raise ValueError(f"{key} is set by a flag of the command, not among the settings")
            check_name(f"{algo} setting", key, known)
            if key in MANAGER_RULES:
                MANAGER_RULES[key].check(key, value)
            elif key == "policy" and isinstance(value, str) and "." not in value:
                check_name("policy", value, ALGOS[algo].policy_aliases)
            elif algo not in OUR_ALGOS and key in parameters:
                _check_text(key, value, parameters[key])
        if algo in OUR_ALGOS:
            check_arguments({key: value for key, value in with_schedules(settings).items() if key not in EVALUATED_KEYS})
    except ValueError as error:
        raise ValueError(f"{origin}: {error}") from error
    return settings


def _as_meant(key: str, value: Any) -> Any:
    if isinstance(value, str) and key not in EVALUATED_KEYS:
        value = parse_value(value)
    if key == "policy" and isinstance(value, type):  # the zoo takes a class only by its name
        return f"{value.__module__}.{value.__qualname__}"
    if key == "policy_kwargs" and isinstance(value, dict) and "net_arch" in value:
        return value | {"net_arch": _whole_numbers(value["net_arch"])}
    return value if isinstance(value, dict) else _whole_numbers(value)


def _whole_numbers(value: Any) -> Any:
    """4.0 and 1e5 become integers, which serve as counts and as floats."""
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _check_text(key: str, value: Any, parameter: inspect.Parameter) -> None:
    """Refuse text where another library's algorithm wants a number or a flag, and would fail in mid-run or not at all."""
    is_schedule = key in SCHEDULED_KEYS and schedule_of(value) is not None
    if isinstance(value, str) and isinstance(parameter.default, int | float) and not is_schedule:
        raise ValueError(f"{key} must be a value like {parameter.default!r}, not {value!r}")


def wrappers_of(settings: Settings) -> list[Any]:
    """Each is a name, or a dict from a name to its arguments."""
    wrappers = settings.get("env_wrapper") or []
    return wrappers if isinstance(wrappers, list) else [wrappers]


def steps_per_action(settings: Settings) -> int:
    """For how many of the env's steps gymnasium's ``RepeatAction`` holds each action."""
    steps = 1
    for wrapper in wrappers_of(settings):
        if isinstance(wrapper, dict) and "gymnasium.wrappers.RepeatAction" in wrapper:
            steps *= wrapper["gymnasium.wrappers.RepeatAction"]["num_repeats"]
    return steps
