"""The files of a training run. Each takes the place of an older one only once it is whole."""

import glob
import itertools
from collections import OrderedDict
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import yaml
from huggingface_sb3 import EnvironmentName
from rl_zoo3 import get_latest_run_id
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_reinforce.support.files import replacing

# What ``enjoy`` builds the env from.
REPLAYED_KEYS = {"env_wrapper", "vec_env_wrapper", "env_kwargs", "normalize", "frame_stack"}


def latest_run_id(log_path: str | Path, env_name: EnvironmentName) -> int:
    return get_latest_run_id(glob.escape(str(log_path)), env_name)


def new_run_folder(log_path: str, env_name: EnvironmentName, suffix: str) -> Path:
    """The next numbered folder. Of several commands that start together, only one can create each."""
    for run_id in itertools.count(latest_run_id(log_path, env_name) + 1):
        folder = Path(log_path, f"{env_name}_{run_id}{suffix}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            if not folder.parent.is_dir():
                raise
    return folder


def save_model(model: BaseAlgorithm, path: Path, statistics: Path) -> None:
    """Save the model and its ``VecNormalize`` statistics, if it has any: both or neither."""
    with ExitStack() as files:
        model.save(files.enter_context(replacing(path)))
        if normalizer := model.get_vec_normalize_env():
            normalizer.save(str(files.enter_context(replacing(statistics))))


def own_statistics_file(model_file: Path) -> Path:
    """Where the statistics of a best model or a checkpoint lie. The name follows SB3's checkpoints."""
    return model_file.with_name(model_file.stem.replace("model", "model_vecnormalize", 1) + ".pkl")


def find_statistics(model_file: Path, env_name: EnvironmentName) -> Path | None:
    """The statistics that were saved with this model, or else the run's."""
    candidates = [own_statistics_file(model_file), model_file.parent / env_name / "vecnormalize.pkl"]
    return next(filter(Path.is_file, candidates), None)


def as_yaml(settings: dict[str, Any]) -> str:
    """Settings or flags as the zoo stores them, such that ``enjoy`` can read them back."""
    return yaml.dump(OrderedDict((key, _storable(key, value)) for key, value in sorted(settings.items())))


def _storable(key: str, value: Any) -> Any:
    if key not in REPLAYED_KEYS:
        return _as_data(value)
    with suppress(yaml.YAMLError, TypeError):
        yaml.unsafe_load(yaml.dump(value))
        return value
    raise ValueError(f"{key} cannot be stored for enjoy: define its classes and functions in a module that can be imported")


def _as_data(value: Any) -> Any:
    """What is not plain data, such as a lambda, is kept only as a record: the model's own file has the real thing."""
    if isinstance(value, dict):
        return {key: _as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_data, value))
    return value if value is None or type(value) in (bool, int, float, str) else repr(value)
