"""The names of domains, classes and columns: their plain form, near misses and listing."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from domainshift._inputs.types import Array
from domainshift._inputs.warn import warn

_MOST_LISTED = 8


def plain_name(name: Any) -> Any:
    """NumPy's scalars as those of Python or pandas, which compare and hash as people expect."""
    if isinstance(name, np.datetime64):
        return pd.Timestamp(name)
    if isinstance(name, np.timedelta64):
        return pd.Timedelta(name)
    return name.item() if isinstance(name, np.generic) else name


def name_array(names: Sequence[Any]) -> Array:
    """Names as objects, so that numbers among text stay numbers."""
    return np.fromiter(names, dtype=object, count=len(names))


def sorted_names(names: Iterable[Any]) -> list[Any]:
    """Sort names with text last. Those without an order, such as an Enum's, go by their repr."""
    names = list(names)
    try:
        return sorted(names, key=lambda name: (isinstance(name, str), name))
    except TypeError:
        return sorted(names, key=lambda name: (isinstance(name, str), repr(name)))


def spelling(name: Any) -> str:
    """Return a name with its case and spaces normalised. Single letters keep their case."""
    words = " ".join(str(name).split())
    return words.casefold() if len(words) > 1 else words


def near_matches(name: Any, known: Iterable[Any]) -> list[Any]:
    """The known names that differ from this one only in case, in spaces or in being text."""
    spelt = spelling(name)
    return [other for other in known if other != name and spelling(other) == spelt]


def warn_of_near_duplicates(names: Iterable[Any], argument: str) -> None:
    seen: dict[str, Any] = {}
    for name in names:
        if (other := seen.setdefault(spelling(name), name)) is not name:
            warn(
                f"{argument} holds both {other!r} and {name!r}, which differ only in case, spaces "
                "or type, and are kept apart. If they mean the same, spell them the same."
            )
            return


def listing(names: Iterable[Any]) -> str:
    """List names for an error message."""
    return abridged([repr(plain_name(name)) for name in names], _MOST_LISTED)


def abridged(texts: Sequence[str], most: int) -> str:
    return ", ".join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)
