"""The order of domains in time."""

import re
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from domainshift._inputs.names import listing, plain_name
from domainshift._inputs.parameters import check_choice
from domainshift._inputs.types import Column

_NUMBER = re.compile(r"[0-9]+")


def check_order(order: Any, names: list[Any], domains: Column) -> list[Any] | None:
    """Return the sorted `names` of `domains` from the earliest, or None if they have no order."""
    if order is None:
        return None
    if is_list_like(order, allow_sets=False):
        listed = [name for name in map(plain_name, order) if name in names]
        if len(listed) != len(names) or set(listed) != set(names):
            raise ValueError(f"order must list each of {listing(names)} once; got {order!r:.200}.")
        return listed
    check_choice("order", order, ("forward",))
    if isinstance(dtype := getattr(domains, "dtype", None), pd.CategoricalDtype) and dtype.ordered:
        return check_order(dtype.categories, names, domains)
    if not any(isinstance(name, str) for name in names):
        try:
            return sorted(names)
        except TypeError:
            pass  # They are refused below.
    elif (numbers := _counters(names)) is not None:
        return sorted(names, key=numbers.__getitem__)
    raise ValueError(
        f'order="forward" cannot tell which of {listing(names)} comes first. Pass their names from '
        "the earliest as order, or make domains numbers, dates or an ordered Categorical."
    )


def _counters(names: list[Any]) -> dict[str, list[int]] | None:
    """The numbers in texts such as "week 10" or "2024Q3", if those plainly give their order."""
    if not all(isinstance(name, str) for name in names):
        return None
    numbers = {name: list(map(int, _NUMBER.findall(name))) for name in names}
    if len({_NUMBER.sub("0", name) for name in names}) > 1:
        return None
    # Of several numbers the first must be a year: "03/04/2024" and "Q1 2024" would sort wrongly.
    n_varying = sum(len(set(column)) > 1 for column in zip(*numbers.values(), strict=True))
    return numbers if n_varying <= 1 or all(n[0] >= 1000 for n in numbers.values()) else None
