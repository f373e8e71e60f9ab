"""What each argument may be. The same rules serve the constructors, ``load`` and the command line."""

import difflib
import inspect
import math
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.episodes.plan import Plan, bytes_per_step
from sb3_reinforce.gradient.baselines import Baseline
from sb3_reinforce.gradient.learner import BASELINES, kind_of
from sb3_reinforce.support.resources import check_fits


class Rule(NamedTuple):
    allows: Callable[[Any], bool]
    description: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(lambda value: self.allows(value) or other.allows(value), f"{self.description} or {other.description}")

    def check(self, name: str, value: Any) -> None:
        if not self.allows(value):
            raise ValueError(f"{name} must be {self.description}, not {value!r}")


def number(allows: Callable[[Any], bool], description: str, kind: type = Real) -> Rule:
    def is_number(value: Any) -> bool:
        return isinstance(value, kind) and not isinstance(value, bool) and -math.inf < value < math.inf  # type: ignore[operator]

    return Rule(lambda value: is_number(value) and allows(value), description)


def count(least: int) -> Rule:
    return number(lambda value: value >= least, f"an integer of {least} or more", Integral)


def one_of(*choices: str | None) -> Rule:
    return Rule(lambda value: isinstance(value, str | None) and value in choices, "one of " + ", ".join(map(repr, choices)))


NONE = Rule(lambda value: value is None, "None")
FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
SCHEDULE = Rule(callable, "a schedule")
OWN_BASELINE = Rule(lambda value: isinstance(value, Baseline), "an instance of a Baseline")
EXECUTOR = Rule(lambda value: isinstance(value, Executor), "a concurrent.futures.Executor")
POSITIVE = number(lambda value: value > 0, "a number above 0")
NOT_NEGATIVE = number(lambda value: value >= 0, "a number of 0 or more")

RULES = {
    "learning_rate": NOT_NEGATIVE | SCHEDULE | NONE,
    "target_kl": POSITIVE | SCHEDULE | NONE,
    "damping": NOT_NEGATIVE | NONE,
    "momentum": number(lambda value: 0 <= value < 1, "a number from 0 to below 1"),
    "n_episodes": count(1) | NONE,
    "n_steps": count(0) | NONE,
    "gamma": number(lambda value: 0 <= value <= 1, "a number from 0 to 1"),
    "returns": one_of("reward_to_go", "total"),
    "baseline": one_of(*BASELINES) | OWN_BASELINE,
    "group_size": count(1) | NONE,
    "gae_lambda": number(lambda value: 0 <= value <= 1, "a number from 0 to 1"),
    "discount_weights": FLAG,
    "bootstrap_timeouts": FLAG | NONE,
    "normalize_advantage": FLAG,
    "normalize_observations": FLAG,
    "batch_size": count(1) | NONE,
    "max_episode_steps": count(1) | NONE,
    "vf_learning_rate": NOT_NEGATIVE | SCHEDULE,
    "n_critic_updates": count(0),
    "ent_coef": NOT_NEGATIVE | SCHEDULE | NONE,
    "workers": count(1) | EXECUTOR | NONE,
    "max_grad_norm": POSITIVE | NONE,
    "use_masks": FLAG,
    "use_sde": FLAG,
    "sde_sample_freq": count(-1),
    "stats_window_size": count(1),
    "policy_kwargs": Rule(lambda value: isinstance(value, dict), "a dict") | NONE,
    "verbose": count(0) | FLAG,
    "seed": number(lambda value: 0 <= value < 2**32, "an integer from 0 to 2**32 - 1", Integral) | NONE,
}


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Raise a ``ValueError`` that names the first bad argument and the values allowed."""
    for name, value in arguments.items():
        if name in RULES:
            RULES[name].check(name, value)
    if arguments.get("returns") == "total" and arguments.get("discount_weights"):
        raise ValueError(
            "discount_weights must be False with returns='total', which is already discounted from the first step"
        )
    baseline = arguments.get("baseline", "value")
    if (arguments.get("group_size") or 1) > 1 and not kind_of(baseline).uses_groups:
        raise ValueError(
            f"group_size needs baseline='leave_one_out' or 'greedy': baseline={baseline!r} would ignore the groups"
        )
    if arguments.get("gae_lambda", 1) < 1 and (baseline != "value" or arguments.get("returns") == "total"):
        raise ValueError("gae_lambda below 1 needs the critic at every step: baseline='value' and returns='reward_to_go'")
    if arguments.get("batch_size") and getattr(arguments.get("policy_class"), "has_memory", False):
        raise ValueError("batch_size must be None for a policy with memory, which learns from whole episodes")


def check_batch_size(size: Plan, baseline: Any, env: VecEnv) -> None:
    """Refuse a batch that is too small for the baseline, or too large for the machine."""
    if baseline == "leave_one_out" and size.n_certain(env.num_envs) < 2:
        raise ValueError(f"n_episodes must be 2 or more with baseline='leave_one_out', not {size.n_episodes}")
    check_fits(
        max(size.n_episodes, size.n_steps * env.num_envs),
        bytes_per_step(env.observation_space, env.action_space),
        cause=f"n_steps={size.n_steps} and n_episodes={size.n_episodes} with {env.num_envs} env(s) ask for",
    )


def check_device(device: th.device | str) -> None:
    try:
        th.device("cpu" if device == "auto" else device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or another torch device, not {device!r}") from error


def check_name(kind: str, name: str, known: Collection[str]) -> None:
    """Raise a ``ValueError`` for an unknown name, with the closest known one."""
    if name not in known:
        closest = difflib.get_close_matches(str(name), known, n=1)
        hint = f"Did you mean {closest[0]!r}?" if closest else "Choose from: " + ", ".join(sorted(known))
        raise ValueError(f"Unknown {kind} {name!r}. {hint}")


def argument_names(algorithm: type) -> set[str]:
    """The named arguments of the constructor, and of its parents' if it passes ``**kwargs`` on."""
    names: set[str] = set()
    for base in algorithm.__mro__:
        if "__init__" in vars(base):
            signature = inspect.getfullargspec(vars(base)["__init__"])
            names.update(signature.args[1:], signature.kwonlyargs)
            if not signature.varkw:
                break
    return names
