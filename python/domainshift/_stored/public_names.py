"""Pickles name a class as users import it, so that files outlive a move of its code."""

import copyreg
import pkgutil
import sys
from functools import partial
from typing import Any


def pickle_by_public_names(module: str) -> None:
    """Apply this to the classes and functions in the `__all__` of a public module."""
    for name in sys.modules[module].__all__:
        value = getattr(sys.modules[module], name)
        if isinstance(value, type):
            # Rewriting a class's `__module__` would hide its source from `inspect`.
            copyreg.pickle(value, partial(_reduce, f"{module}:{name}"))
        elif callable(value):
            value.__module__ = module


def _reduce(public_name: str, instance: Any) -> tuple[Any, ...]:
    _, (_, *arguments), *state = instance.__reduce_ex__(2)
    return _unpickle, (public_name, *arguments), *state


def _unpickle(public_name: str, *arguments: Any) -> Any:
    """Stored files call this as `domainshift._unpickle`, so that name is fixed."""
    kind = pkgutil.resolve_name(public_name)
    return kind.__new__(kind, *arguments)


_unpickle.__module__ = "domainshift"
