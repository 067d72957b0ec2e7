"""Checks on the arguments of loaders, fetchers and generators."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_count(name: str, value: object, *, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")


def check_non_negative(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0; got {value!r}.")


def check_probability(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a probability from 0 to 1; got {value!r}.")


def as_vector(name: str, values: ArrayLike) -> NDArray[np.float64]:
    problem = f"{name} must be a non-empty sequence of finite numbers; got {values!r}."
    try:
        vector = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(problem) from error
    if vector.ndim != 1 or vector.size == 0 or not np.isfinite(vector).all():
        raise ValueError(problem)
    return vector


def as_probabilities(name: str, values: ArrayLike) -> NDArray[np.float64]:
    vector = as_vector(name, values)
    if vector.min() < 0 or vector.max() > 1:
        raise ValueError(f"{name} must hold probabilities from 0 to 1; got {values!r}.")
    return vector


def as_generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        # NumPy 2.0 cannot wrap a RandomState.
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be None, an integer of at least 0 or a NumPy generator; "
            f"got {random_state!r}."
        ) from error
