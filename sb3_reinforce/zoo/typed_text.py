"""Reads values and YAML files as people type them. Nothing here runs what it reads."""

import ast
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

WORDS = {"true": True, "false": False, "none": None, "null": None}
NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()  # comes with text that is pasted from a web page
# Far beyond any real file. Aliases count as what they stand for.
MOST_LEVELS, MOST_VALUES = 30, 100_000


def parse_value(text: str) -> Any:
    """A Python literal or one of ``WORDS`` in any case; anything else stays text."""
    text = text.strip()
    try:
        return WORDS[text.lower()] if text.lower() in WORDS else ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return text


def parse_pairs(
    pairs: Iterable[str], origin: str, separator: str = ":", read: Callable[[str], Any] = parse_value
) -> dict[str, Any]:
    """``key:value`` pairs as a dict, or a ``ValueError`` that names ``origin`` and the bad pair."""
    parsed = {}
    for pair in pairs:
        key, found, text = (piece.strip() for piece in pair.partition(separator))
        if not (key and found):
            raise ValueError(f"{origin}: expected key{separator}value, not {pair!r}")
        if key in parsed:
            raise ValueError(f"{origin}: {key} is given twice")
        parsed[key] = read(text)
    return parsed


class _Loader(yaml.SafeLoader):
    """Reads ``3e-4``, ``064`` and ``None`` as meant, and refuses a key that is given twice."""

    def construct_document(self, node: yaml.Node) -> Any:
        """Refuse a value that holds itself, or that aliases blow up, before it is built."""
        waiting, n_values = [(node, 0)], 0
        while waiting:
            inner, level = waiting.pop()
            n_values += 1
            if level > MOST_LEVELS:
                raise yaml.MarkedYAMLError(problem="nested too deeply, or within itself", problem_mark=inner.start_mark)
            if n_values > MOST_VALUES:
                raise ValueError(f"more than {MOST_VALUES:,} values, once its aliases are filled in")
            if isinstance(inner, yaml.MappingNode):
                waiting += [(child, level + 1) for pair in inner.value for child in pair]
            elif isinstance(inner, yaml.SequenceNode):
                waiting += [(child, level + 1) for child in inner.value]
        return super().construct_document(node)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"duplicate key {key.value!r}", problem_mark=key.start_mark)
                seen.add(key.value)
        return node

    def construct_int(self, node: yaml.ScalarNode) -> int:
        return int(node.value) if node.value.isdecimal() else self.construct_yaml_int(node)  # YAML 1.1 has octals


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_int)
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"^0\d+$"), ["0"])
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^None$"), ["N"])
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), list("-+.0123456789")
)


def read_yaml(path: Path) -> Any:
    """The file's content, or a one-line ``ValueError`` with the file and the cause."""
    try:
        return yaml.load(path.read_bytes().replace(NO_BREAK_SPACE, b" "), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{path}{line}: {', '.join(filter(None, [error.context, error.problem]))}") from error
    except yaml.YAMLError as error:
        raise ValueError(f"{path}: not a text file in UTF-8: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise ValueError(f"{path}: nested too deeply") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
