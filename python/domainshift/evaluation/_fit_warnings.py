"""Collecting the warnings of many fits, to give each once with the models and domains it met."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from domainshift._inputs.names import listing
from domainshift._inputs.types import Name
from domainshift._inputs.warn import warn

Caught = list[tuple[type[Warning], str]]

# Each thread has its own list, where `catch_warnings(record=True)` would mix those of all.
_caught: ContextVar[Caught | None] = ContextVar("caught", default=None)


@contextmanager
def collecting() -> Iterator[None]:
    """Send warnings to the list of the fit that this thread is running, if it runs one."""
    with warnings.catch_warnings():
        show = warnings.showwarning

        def collect(message: Any, category: type[Warning], *place: Any) -> None:
            if (caught := _caught.get()) is None:
                show(message, category, *place)
            else:
                caught.append((category, str(message)))

        warnings.showwarning = collect  # type: ignore[assignment]
        yield


def with_warnings(work: Callable[..., Any], *arguments: Any) -> tuple[Any, Caught]:
    """Return the result of some work, which may run in another process, and its warnings."""
    caught: Caught = []
    token = _caught.set(caught)
    try:
        with collecting():
            return work(*arguments), caught
    finally:
        _caught.reset(token)


def warn_with_places(fits: Iterable[tuple[Any, Name, Caught]]) -> None:
    places: dict[tuple[type[Warning], str], dict[Any, dict[Name, None]]] = {}
    for model, domain, caught in fits:
        for warning in caught:
            places.setdefault(warning, {}).setdefault(model, {})[domain] = None
    for (category, text), models in places.items():
        where = "; ".join(f"{m!r} with {listing(held)} held out" for m, held in models.items())
        # A category with its own constructor may not take a message.
        warn(f"{where}: {text}", UserWarning if inspect.isfunction(category.__init__) else category)
