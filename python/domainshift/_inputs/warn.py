"""Warnings that point at the user's own line."""

import sys
import warnings

# A fit reaches us through any number of decorators, pipelines, cached properties and loops.
_LIBRARIES = ("domainshift", "sklearn", "joblib", "functools", "contextlib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest caller outside this library and those that call it for the user."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
