"""Checks of the arguments that both networks have."""

import numpy as np

from domainshift._inputs.parameters import check_count, check_number, is_option


def check_sizes(name: str, sizes: object, *, may_be_empty: bool = False) -> list[int]:
    """The units of each layer, from one integer or a sequence of them."""
    listed = np.array(sizes, dtype=object, ndmin=1)
    if listed.ndim != 1 or not (len(listed) or may_be_empty):
        raise ValueError(f"{name} must list the units of each layer, as (50,) does; got {sizes!r}.")
    return [check_count(name, size, otherwise="a sequence of them") for size in listed]


def check_steps(n_steps: object, automatic: int) -> int:
    if is_option(n_steps, "auto"):
        return automatic
    return check_count("n_steps", n_steps, otherwise='"auto"')


def check_rate(learning_rate: object, automatic: float) -> float:
    if is_option(learning_rate, "auto"):
        return automatic
    return check_number("learning_rate", learning_rate, above=0, at_most=1, otherwise='"auto"')
