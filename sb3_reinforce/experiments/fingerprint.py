"""What an env is, beyond its name: results from before and after a change to it must not be mixed."""

import ast
import hashlib
import importlib.util
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

# Gymnasium raises the version in an env's name when it changes the env, so an upgrade need not end an experiment.
UNWATCHED = {"gymnasium", "rl_zoo3", "stable_baselines3", "sb3_reinforce", *sys.stdlib_module_names}


def fingerprint(env: gym.Env, env_id: str, env_kwargs: dict[str, Any]) -> dict[str, str]:
    """The spec and spaces of ``env``, and a digest of the code that makes it."""
    spec = gym.spec(env_id)
    maker = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    facts = {
        "entry point": f"{getattr(maker, '__module__', '')}:{getattr(maker, '__qualname__', maker)}",
        "arguments": dict(sorted((spec.kwargs | env_kwargs).items())),
        "time limit": spec.max_episode_steps,
        "wrappers": [(wrapper.name, wrapper.kwargs) for wrapper in spec.additional_wrappers],
        "observation space": env.observation_space,
        "action space": env.action_space,
    }
    for definition in [maker, *_classes(env)]:
        _add_code(definition, facts)
    return {name: re.sub(r" at 0x[0-9a-fA-F]+", "", str(fact)) for name, fact in facts.items()}


def refuse_changed_env(place: str, env_id: str, stored: dict[str, str], now: dict[str, str]) -> None:
    """Raise a ``ValueError`` that says what changed. What was not stored, as by format 1, is taken to be the same."""
    for name, old in stored.items():
        if now.get(name) != old:
            change = "was edited" if name.startswith("code of") else f"was {old} and is {now.get(name)}"
            raise ValueError(f"{env_id} has changed since {place} was begun: its {name} {change}. Undo that, or start afresh")


def _classes(env: gym.Env) -> Iterator[type]:
    yield from type(env).__mro__
    if isinstance(env, gym.Wrapper):
        yield from _classes(env.env)


def _add_code(definition: Any, facts: dict[str, Any]) -> None:
    """Add a digest of the definition's module, and of the user's modules that it imports."""
    module = inspect.getmodule(definition)
    if module is None or module.__name__.partition(".")[0] in UNWATCHED:
        return
    # Of a script, only the definition counts: it also holds the call of ``compare``, which is edited to ask for more seeds.
    part = definition if module.__name__ == "__main__" else module
    key = f"code of {part.__name__}"
    if key in facts:
        return
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(part)))
    except OSError, TypeError, SyntaxError:  # compiled, typed at a prompt, or a lambda in the middle of a statement
        return
    facts[key] = hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:16]  # without comments and layout
    for name in _imported_names(tree, module):
        imported = sys.modules.get(name)
        if imported and not _is_installed(imported):
            _add_code(imported, facts)


def _imported_names(tree: ast.Module, module: ModuleType) -> Iterator[str]:
    for statement in tree.body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            base = importlib.util.resolve_name("." * statement.level + (statement.module or ""), module.__package__)
            yield base
            yield from (f"{base}.{alias.name}" for alias in statement.names)


def _is_installed(module: ModuleType) -> bool:
    return "-packages" in str(getattr(module, "__file__", ""))
