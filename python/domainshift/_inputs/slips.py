"""Refusing labels and domain names that are valid, but most likely not what was meant."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from domainshift._inputs.names import listing, near_matches
from domainshift._inputs.types import Array, Integers, Mask, Name

# Fewer labels, or fewer classes, than this show no pattern.
_ENOUGH = 20
# A class with fewer rows cannot even fill five folds.
_FEW_ROWS = 5

_is_inner_fit: ContextVar[bool] = ContextVar("is_inner_fit", default=False)


@contextmanager
def inner_fit() -> Iterator[None]:
    """Skip these checks on a part of checked rows, which may look like a mistake by chance."""
    token = _is_inner_fit.set(True)
    try:
        yield
    finally:
        _is_inner_fit.reset(token)


def refuse_misspelt_target(names: Sequence[Any], target_domain: Name) -> None:
    if target_domain in names or _is_inner_fit.get():
        return
    if alike := near_matches(target_domain, names):
        raise ValueError(
            f"No rows are in the target domain {target_domain!r}, but some are in {alike[0]!r}. If "
            f"that is the target, set target_domain={alike[0]!r}; if it is a source, set "
            "target_domain to a name that is unlike it."
        )


def looks_like_a_quantity(classes: Array, codes: Integers) -> bool:
    """Whether numbers are so many and so thinly spread that they measure something."""
    if classes.dtype.kind not in "iuf" or len(classes) <= _ENOUGH:
        return False
    counts = np.bincount(codes[codes >= 0])
    # A design of a few shots for each class has no lone rows; the tails of a quantity do.
    return bool(counts.min() == 1 and np.median(counts) < _FEW_ROWS)


def refuse_quantity(classes: Array, codes: Integers, name: str = "y") -> None:
    if not _is_inner_fit.get() and looks_like_a_quantity(classes, codes):
        raise ValueError(
            f"{name} has {len(classes):,} different whole numbers, most of them in fewer than "
            f"{_FEW_ROWS} rows, so it looks like a regression target. Use a regressor, such as "
            "CoRegularizedRegressor, PriorRegressor, GroupDRORegressor or a pipeline that ends in "
            f"one. If they are classes, pass them as text: {name}.astype(str)."
        )


def refuse_foreign_target_labels(classes: Array, codes: Integers, is_target: Mask) -> None:
    """A placeholder for "no label", or another coding of the classes, would train as a class."""
    source, target = (
        np.bincount(codes[(codes >= 0) & side], minlength=len(classes))
        for side in (~is_target, is_target)
    )
    is_new, is_gone = source == 0, target == 0
    if target.sum() < _ENOUGH or not source.any() or not is_new.any() or _is_inner_fit.get():
        return
    is_recoded = (
        classes.dtype.kind in "iuf"
        and is_new.sum() == is_gone.sum()
        and source[is_gone].sum() / source.sum() * target.sum() >= _FEW_ROWS
    )
    if is_recoded or target[is_new].sum() > target.sum() / 2:
        raise ValueError(
            f"{target[is_new].sum():,} of the target's {target.sum():,} labels are "
            f"{listing(classes[is_new])}, which no source row has; the source has "
            f"{listing(classes[~is_new])}. Mark a row without a label with None or NaN, and code "
            "the classes alike in all domains. If the class really is new, give its rows the name "
            "of a source."
        )
