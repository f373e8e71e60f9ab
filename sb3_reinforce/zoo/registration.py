"""Adds our algorithms to the zoo's tables."""

import importlib
from collections.abc import Iterable
from pathlib import Path

import rl_zoo3
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER
from sb3_contrib import MaskablePPO

from sb3_reinforce import REINFORCE, NaturalREINFORCE
from sb3_reinforce.zoo import search_spaces

OUR_ALGOS: dict[str, type[REINFORCE]] = {"reinforce": REINFORCE, "natural_reinforce": NaturalREINFORCE}


def register() -> None:
    """Make our algorithms and ``ppo_mask`` known to the zoo, with their search spaces. It may be repeated."""
    rl_zoo3.ALGOS.update(OUR_ALGOS, ppo_mask=MaskablePPO)
    HYPERPARAMS_SAMPLER.update(
        reinforce=search_spaces.sample_reinforce, natural_reinforce=search_spaces.sample_natural_reinforce
    )
    HYPERPARAMS_CONVERTER.update(dict.fromkeys(OUR_ALGOS, search_spaces.convert))
    HYPERPARAMS_SAMPLER["ppo_mask"] = HYPERPARAMS_SAMPLER["ppo"]
    HYPERPARAMS_CONVERTER["ppo_mask"] = HYPERPARAMS_CONVERTER["ppo"]


def register_with_packages(gym_packages: Iterable[str]) -> None:
    """Register our algorithms and the user's envs, as a fresh process must."""
    register()
    for package in gym_packages:
        importlib.import_module(package)


def hyperparams_file(algo: str) -> Path:
    """The settings shipped for ``algo``: ours for our algorithms, and the zoo's for the others. ``ppo_mask`` has PPO's."""
    package = Path(__file__).parents[1] if algo in OUR_ALGOS else Path(rl_zoo3.__file__).parent
    # A wheel has the folder inside the package, and a checkout beside it.
    root = package if (package / "hyperparams").is_dir() else package.parent
    return root / "hyperparams" / ("ppo.yml" if algo == "ppo_mask" else f"{algo}.yml")
