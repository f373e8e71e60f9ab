"""All that we read of torch's private names.

Torch has no public way to ask whether a module has hooks, and its attribute lookup takes longer than a small layer.
No name is read on import. If one is gone, its ``AttributeError`` sends acting down torch's own, slower path.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.distributions import Distribution
from torch.nn.modules import module as torch_module


def children(module: Any) -> dict[str, Any]:
    return module._modules


def parameters(module: Any) -> dict[str, Any]:
    return module._parameters


def buffers(module: Any) -> dict[str, Any]:
    return module._buffers


def is_plain(module: Any, kind: Any) -> bool:
    """Whether the module is of exactly this class, with no hook and no replaced ``forward``."""
    if type(module) is not kind or "forward" in module.__dict__:
        return False
    return not (module._forward_hooks or module._forward_pre_hooks)


def has_global_hooks() -> bool:
    return bool(torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks)


@contextmanager
def unchecked_distributions() -> Iterator[None]:
    """Switch off the checks of a distribution's values, which are slow and cannot be exported. Torch has no getter."""
    before = getattr(Distribution, "_validate_args", True)
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)
