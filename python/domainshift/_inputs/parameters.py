"""Checks of scalar arguments."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from domainshift._inputs.types import Floats, Mask, Seed


def check_number(
    name: str,
    value: object,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
    otherwise: str = "",
) -> float:
    """Return a finite number within the limits. `otherwise` names what else is accepted."""
    is_number = isinstance(value, float | int | Real) and not isinstance(value, bool)
    number = float(value) if is_number else math.nan  # type: ignore[arg-type]
    if (
        math.isfinite(number)
        and (above is None or number > above)
        and (at_least is None or number >= at_least)
        and (below is None or number < below)
        and (at_most is None or number <= at_most)
    ):
        return number
    limits = {"above": above, "at least": at_least, "below": below, "at most": at_most}
    wanted = " and ".join(f"{words} {at:g}" for words, at in limits.items() if at is not None)
    raise _refusal(name, value, f"a finite number {wanted}".strip(), otherwise)


def check_numbers(name: str, values: object, **limits: Any) -> Floats:
    """Return one or more numbers as an array, each within the limits of `check_number`."""
    listed = np.array(values, dtype=object, ndmin=1)
    if listed.ndim != 1 or len(listed) == 0:
        raise _refusal(name, values, "a number or a non-empty sequence of numbers", "")
    return np.array([check_number(name, value, **limits) for value in listed])


def check_columns(name: str, columns: Any, n_columns: int) -> Mask:
    """Return a mask from a mask, from positions, or from None for no column."""
    chosen = np.zeros(n_columns, bool)
    try:
        chosen[[] if columns is None else list(columns)] = True
    except (IndexError, TypeError) as error:
        raise _refusal(name, columns, f"positions or a mask of {n_columns} columns", "") from error
    return chosen


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, value, "True or False", "")
    return bool(value)


def check_count(
    name: str, value: object, *, at_least: int = 1, at_most: int | None = None, otherwise: str = ""
) -> int:
    """Return an integer within the limits."""
    if isinstance(value, int | Integral) and not isinstance(value, bool):
        count = int(value)
        if count >= at_least and (at_most is None or count <= at_most):
            return count
    wanted = f"of at least {at_least}" if at_most is None else f"from {at_least} to {at_most}"
    raise _refusal(name, value, f"an integer {wanted}", otherwise)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return one of the named options."""
    if isinstance(value, str) and value in choices:
        return value
    raise _refusal(name, value, "one of " + ", ".join(map(repr, choices)), "")


def is_estimator(value: object) -> bool:
    """scikit-learn's `get_tags` and `is_classifier` raise for a class, and for other objects."""
    return hasattr(value, "__sklearn_tags__") and not isinstance(value, type)


def is_a_classifier(value: object) -> bool:
    return is_estimator(value) and is_classifier(value)


def check_predictor(name: str, value: Any, kind: str, otherwise: str = "") -> Any:
    """Return an estimator of this `kind`, which is "classifier" or "regressor"."""
    if not (is_estimator(value) and get_tags(value).estimator_type == kind):
        alternative = f" or {otherwise}" if otherwise else ""
        raise ValueError(f"{name} must be a scikit-learn {kind}{alternative}; got {value!r:.60}.")
    return value


def check_classifier(name: str, value: Any) -> Any:
    return check_predictor(name, value, "classifier")


def is_option(value: object, option: str) -> bool:
    """Whether an argument that may also be an array is the named option."""
    return isinstance(value, str) and value == option


def check_seed(random_state: Seed) -> np.random.Generator:
    """Return a generator for `random_state`, without touching NumPy's global one."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        check_count("random_state", random_state, at_least=0, otherwise="None or a generator")
    return np.random.default_rng(random_state)


def _refusal(name: str, value: object, wanted: str, otherwise: str) -> ValueError:
    alternative = f", or {otherwise}" if otherwise else ""
    return ValueError(f"{name} must be {wanted}{alternative}; got {value!r}.")
