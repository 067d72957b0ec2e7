"""Reverse validation (Zhong et al. 2010; Ganin et al. 2016): a score without target labels."""

from collections.abc import Callable

import numpy as np

from domainshift._inputs.labels import factorize
from domainshift._inputs.parameters import check_number, check_seed
from domainshift._inputs.rows import count_rows, take_rows
from domainshift._inputs.types import Array, Data, Mask, Seed


def hold_out(strata: Array, share: float, rng: np.random.Generator) -> Mask:
    """A random share of the rows, spread evenly over the strata. At least one row of two."""
    n_rows = len(strata)
    count = min(max(round(share * n_rows), 1), n_rows - 1)
    order = np.lexsort((rng.random(n_rows), factorize(strata)[1]))
    held_out = np.zeros(n_rows, bool)
    held_out[order[((np.arange(count) + 0.5) * n_rows / max(count, 1)).astype(int)]] = True
    return held_out


def reverse_predictions(
    fit_and_predict: Callable[[Data, Array, Data, Data], Array],
    X: Data,
    y: Array,
    X_target: Data,
    *,
    share: float,
    classes: bool,
    random_state: Seed,
) -> tuple[Array, Array]:
    """The labels of held-out source rows, and what the reverse model predicts for them.

    `fit_and_predict(X, y, X_unlabelled, X_new)` adapts from `X` to the domain of the last two. The
    forward model labels the target, and the reverse model adapts from those labels back to the
    source. `share` of each domain is held out of both fits.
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
    source, target = take_rows(X, ~source_out), take_rows(X_target, ~target_out)
    truth = y[source_out]

    taught = fit_and_predict(source, y[~source_out], target, target)
    if classes and (taught == taught[0]).all():  # One class can teach only a constant.
        return truth, np.repeat(taught[:1], len(truth))
    return truth, fit_and_predict(target, taught, source, take_rows(X, source_out))
