"""A progress bar for long work, on a terminal or in a notebook only."""

import sys
from collections.abc import Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_SECONDS_BEFORE_SHOWING = 2


def progress(items: Iterable[_Item], description: str) -> Iterable[_Item]:
    if not ("ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())):
        return items
    from tqdm.auto import tqdm

    return tqdm(items, description, leave=False, delay=_SECONDS_BEFORE_SHOWING)
