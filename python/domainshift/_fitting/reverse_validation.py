"""Reverse validation (Zhong et al. 2010; Ganin et al. 2016): a score without target labels."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from domainshift._inputs.labels import factorize
from domainshift._inputs.parameters import check_number, check_seed
from domainshift._inputs.rows import count_rows, take_rows
from domainshift._inputs.types import Array, Data, Mask, Seed

_Model = TypeVar("_Model")


class Direction(NamedTuple):
    """What one of the two fits learns from, and labelled rows set aside, as for early stopping."""

    X: Data
    y: Array
    X_unlabelled: Data
    X_held_out: Data
    y_held_out: Array


def hold_out(strata: Array, share: float, rng: np.random.Generator) -> Mask:
    """A random share of the rows, spread evenly over the strata. At least one row of two."""
    n_rows = len(strata)
    count = min(max(round(share * n_rows), 1), n_rows - 1)
    order = np.lexsort((rng.random(n_rows), factorize(strata)[1]))
    held_out = np.zeros(n_rows, bool)
    held_out[order[((np.arange(count) + 0.5) * n_rows / max(count, 1)).astype(int)]] = True
    return held_out


def reverse_predictions(
    fit: Callable[[Direction, _Model | None], _Model],
    predict: Callable[[_Model, Data], Array],
    X: Data,
    y: Array,
    X_target: Data,
    *,
    share: float = 0.1,
    classes: bool = True,
    random_state: Seed = 0,
) -> tuple[Array, Array]:
    """The labels of held-out source rows, and what the reverse model predicts for them.

    The forward model, `fit(direction, None)`, adapts from source to target and labels the target.
    The reverse model, `fit(direction, forward)`, adapts from those labels back to the source.
    `predict(model, rows)` always gets rows of the domain that the model adapted to. `share` of
    each domain is held out; give the same `random_state` to the settings that you compare.
    """
    check_number("share", share, above=0, below=1)
    n_target = count_rows(X_target)
    if min(len(y), n_target) < 2:
        raise ValueError(
            "Reverse validation needs two rows or more from each side; got "
            f"{len(y)} source sample(s) and {n_target} target sample(s)."
        )
    rng = check_seed(random_state)
    source_out = hold_out(y if classes else np.zeros(len(y), int), share, rng)
    target_out = hold_out(np.zeros(n_target, int), share, rng)
    source, source_rest = take_rows(X, ~source_out), take_rows(X, source_out)
    target, target_rest = take_rows(X_target, ~target_out), take_rows(X_target, target_out)
    truth = y[source_out]

    forward = fit(Direction(source, y[~source_out], target, source_rest, truth), None)
    guessed = np.asarray(predict(forward, X_target))
    taught = guessed[~target_out]
    if classes and (taught == taught[0]).all():  # One class can teach only a constant.
        return truth, np.repeat(taught[:1], len(truth))
    reverse = fit(Direction(target, taught, source, target_rest, guessed[target_out]), forward)
    return truth, np.asarray(predict(reverse, source_rest))
