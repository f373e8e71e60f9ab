"""Turns ``reinforce:baseline=mean`` into an algorithm with all its settings, checked before any work."""

import ast
import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rl_zoo3 import ALGOS
from torch import nn

from sb3_reinforce.arguments import check_name
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.zoo.env_settings import fitted_to_env
from sb3_reinforce.zoo.registration import OUR_ALGOS, hyperparams_file
from sb3_reinforce.zoo.settings import EVALUATED_KEYS, Settings, checked, find_entry, shipped_entry
from sb3_reinforce.zoo.typed_text import parse_pairs


@dataclass(frozen=True)
class Contender:
    """An algorithm with its settings, as plain data in the form of a zoo entry."""

    label: str
    algo: str
    settings: Settings
    #: Where the settings came from, in words.
    source: str
    #: Whether they are from a shipped file, which an upgrade may change.
    is_shipped: bool = False

    def as_started(self, settings: Settings) -> Contender:
        """A shipped entry with the ``settings`` that it had when the experiment began: an upgrade may have changed it."""
        if not self.is_shipped or settings == self.settings:
            return self
        print(f"{self.label}: the shipped settings have changed; this experiment keeps its earlier ones", file=sys.stderr)
        return replace(self, settings=settings, source=f"{self.source}, as it was when the experiment began")


#: One env's protocol, and the contenders on it.
Field = tuple[Protocol, list[Contender]]


def field_on(protocol: Protocol, labels: list[str], tuned: Path | None = None) -> Field:
    protocol.check()
    contenders = [resolve(label, protocol.env, tuned, protocol.env_kwargs) for label in labels]
    if tuned and not any((tuned / f"{contender.algo}.yml").is_file() for contender in contenders):
        raise ValueError(f"{tuned} has no tuned settings for these algorithms, such as {contenders[0].algo}.yml")
    return replace(protocol, env_kwargs=protocol.env_kwargs or _shared_env_kwargs(contenders)), contenders


def resolve(label: str, env_id: str, tuned: Path | None = None, env_kwargs: dict[str, Any] | None = None) -> Contender:
    """The contender for ``algo`` or ``algo:key=value,key=value``.

    The key ``conf`` names a settings file, and the word ``defaults`` stands for no file at all.
    """
    algo, overrides = parse_label(label)
    config = overrides.pop("conf", None)
    is_shipped = False
    entry: Settings
    if overrides.pop("defaults", False):
        if config:
            raise ValueError(f"{label}: choose either defaults or conf")
        entry, source = {}, "the library's defaults"
    else:
        if config is None and tuned and (tuned / f"{algo}.yml").is_file():
            config = tuned / f"{algo}.yml"
        is_shipped = config is None
        entry, source = _entry(algo, env_id, config)
    settings = checked(algo, entry | overrides, label)
    settings.pop("n_timesteps", None)
    settings = fitted_to_env(algo, settings, env_id, env_kwargs or {})
    return Contender(label, algo, plain(settings), source + (", with overrides" if overrides else ""), is_shipped)


def _entry(algo: str, env_id: str, config: str | Path | None) -> tuple[Settings, str]:
    """The env's settings in ``config`` or else in the shipped file, and where they are from in words."""
    if config is None:
        key, entry = shipped_entry(algo, env_id, earlier_versions=True)
        name = f"{'sb3_reinforce' if algo in OUR_ALGOS else 'rl_zoo3'}'s {hyperparams_file(algo).name}"
    else:
        name = str(config)
        key, entry = find_entry(name, env_id, earlier_versions=True)
    remarks = {env_id: "", "atari": "", "default": " (not tuned for this env)"}
    remark = remarks.get(key, f" (the newest earlier version of {env_id})")
    return checked(algo, entry, name), f"entry {key} of {name}{remark}"


def _shared_env_kwargs(contenders: list[Contender]) -> dict[str, Any]:
    """The ``env_kwargs`` among the contenders' settings. One table must not rank runs on different envs."""
    first, *others = (contender.settings.get("env_kwargs") or {} for contender in contenders)
    for contender, own in zip(contenders[1:], others, strict=True):
        if own != first:
            raise ValueError(
                f"{contenders[0].label} has env_kwargs {first} and {contender.label} has {own}, which are different envs: "
                "choose one for all with --env-kwargs"
            )
    return first


def parse_label(label: str) -> tuple[str, Settings]:
    algo, _, text = label.partition(":")
    check_name("algorithm", algo, ALGOS)
    pairs = ["defaults=True" if pair.strip() == "defaults" else pair for pair in _split_outside_brackets(text)]
    overrides = parse_pairs(pairs, label, separator="=")
    for key, value in overrides.items():
        if key in EVALUATED_KEYS and isinstance(value, str) and not _is_data(value):
            raise ValueError(f"{label}: {key} may hold only literals, dict(...) and names like nn.ReLU")
    return algo, overrides


def plain(settings: Settings) -> Settings:
    """``settings`` as YAML and JSON can hold them: what holds a class becomes the zoo's text for it."""
    stored = {}
    for key, value in settings.items():
        stored[key] = _source(value) if key in EVALUATED_KEYS and isinstance(value, dict) else value
        try:
            json.dumps(stored[key])
        except TypeError as error:
            raise ValueError(f"Cannot store {key} with the results: give it as data, such as a number or a name") from error
    return stored


def _source(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_source(item)}" for key, item in value.items()) + "}"
    if isinstance(value, type):
        name = value.__name__
        if getattr(nn, name, None) is not value:
            raise ValueError(f"Cannot store the class {name} among settings: only classes of torch.nn")
        return f"nn.{name}"
    return repr(value)


def _split_outside_brackets(text: str) -> list[str]:
    pieces: list[str] = []
    depth = 0
    for piece in filter(None, text.split(",")):
        pieces.append(f"{pieces.pop()},{piece}" if depth > 0 else piece)
        depth += sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))
    return pieces


def _is_data(text: str) -> bool:
    """Whether the expression only builds data, so that it is safe to hand to the zoo."""

    def is_data(node: ast.AST | None) -> bool:
        match node:
            case ast.Constant() | ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
                return True
            case ast.Attribute(value=ast.Name(id="nn"), attr=name):
                return isinstance(getattr(nn, name, None), type)
            case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
                return all(is_data(keyword.value) for keyword in keywords)
            case ast.Dict(keys=keys, values=values):
                return all(map(is_data, [*keys, *values]))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return all(map(is_data, items))
        return False

    try:
        return is_data(ast.parse(text, mode="eval").body)
    except SyntaxError:
        return False
