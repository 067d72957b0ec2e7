"""Named tuples as built-in containers, so that a pickle names no private class."""

from functools import cache
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

_Record = TypeVar("_Record")


def to_plain(value: Any) -> Any:
    """Named tuples, at any depth of named tuples and lists, as dictionaries."""
    if hasattr(value, "_asdict"):
        return {name: to_plain(field) for name, field in value._asdict().items()}
    return [to_plain(item) for item in value] if isinstance(value, list) else value


def from_plain(kind: type[_Record], state: dict[str, Any]) -> _Record:
    """Undo `to_plain`, going by the annotations of `kind`."""
    hints = _annotations(cast(type, kind))
    return kind(**{name: _restore(hints[name], field) for name, field in state.items()})


@cache
def _annotations(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _restore(hint: Any, value: Any) -> Any:
    if get_origin(hint) is list:
        return [_restore(get_args(hint)[0], item) for item in value]
    kinds = [kind for kind in (hint, *get_args(hint)) if hasattr(kind, "_fields")]
    return from_plain(kinds[0], value) if kinds and value is not None else value
