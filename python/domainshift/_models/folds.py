"""Folds and random orders of rows of any kind, which do not depend on the given order."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._compute.sampling import row_keys
from domainshift._inputs.frames import as_pandas, is_foreign_series, is_frame, non_numeric_columns
from domainshift._inputs.labels import factorize
from domainshift._inputs.matrices import check_matrix, is_float_array
from domainshift._inputs.types import Array, Data, Integers, Mask
from domainshift._models.repeats import first_of_each, repeated_records


def shuffled_order(X: Data, rng: np.random.Generator, strata: Integers | None = None) -> Integers:
    """The row numbers in a random order that is set by the generator and the rows' values."""
    keys = value_keys(X)
    return rng.permutation(np.argsort(keys) if strata is None else np.lexsort((keys, strata)))


def stratified_folds(
    X: Data,
    strata: Integers,
    n_folds: int,
    rng: np.random.Generator | None = None,
    groups: Integers | None = None,
) -> Integers:
    """The fold of each row. Each fold gets its share of every stratum, and groups stay whole.

    Rows go to the folds in turn: in an order set by their values, which `rng` shuffles.
    """
    order = np.lexsort((value_keys(X), strata)) if rng is None else shuffled_order(X, rng, strata)
    order = first_of_each(order, groups)
    return folds_in_turn(order[np.argsort(strata[order], kind="stable")], n_folds, groups)


def class_folds(X: Data, codes: Integers, n_folds: int, rng: np.random.Generator) -> Integers:
    """Return stratified folds that keep the copies of a row together."""
    return stratified_folds(X, codes, n_folds, rng, copies_among(X))


def ordered_folds(labels: Integers, n_folds: int) -> Integers:
    """Stratified folds of rows that are in a fixed order already."""
    return folds_in_turn(np.argsort(labels, kind="stable"), n_folds)


def folds_in_turn(order: Integers, n_folds: int, groups: Integers | None = None) -> Integers:
    """The fold of each row, from an order of all rows or of one row of each group."""
    folds = np.empty(len(order if groups is None else groups), np.int64)
    folds[order if groups is None else groups[order]] = np.arange(len(order)) % n_folds
    return folds if groups is None else folds[groups]


def hold_out(strata: Array, share: float, rng: np.random.Generator) -> Mask:
    """Mark a random share of the rows, spread evenly over the strata, but never none or all."""
    n_rows = len(strata)
    count = min(max(round(share * n_rows), 1), n_rows - 1)
    order = np.lexsort((rng.random(n_rows), factorize(strata)[1]))
    held_out = np.zeros(n_rows, bool)
    held_out[order[((np.arange(count) + 0.5) * n_rows / max(count, 1)).astype(int)]] = True
    return held_out


def copies_among(X: Data, sides: Integers | None = None) -> Integers | None:
    """Return a code that the copies of a row share, or None if there are no copies."""
    keys = value_keys(X)
    return repeated_records(keys, np.zeros(len(keys), np.int64) if sides is None else sides)


def value_keys(X: Data) -> Array:
    """A number for each row of any kind, which equal rows share."""
    if 0 in getattr(X, "shape", ()):  # which the model will refuse in its own words
        return np.zeros(X.shape[0])
    if sp.issparse(X):
        X = X.copy()
        X.data = np.nan_to_num(X.data, posinf=0, neginf=0)
        return row_keys(check_matrix(X))
    if is_float_array(X) and np.isfinite(keys := row_keys(_as_table(X))).all():
        return keys
    table = pd.DataFrame(as_pandas(X) if is_frame(X) or is_foreign_series(X) else _as_table(X))
    if not non_numeric_columns(table):
        keys = row_keys(table.to_numpy(np.float64, na_value=np.nan))
        if np.isfinite(keys).all():
            return keys
    table = table.set_axis(range(table.shape[1]), axis=1)
    # As text, since objects such as lists have no hash.
    as_text = {column: str for column, dtype in table.dtypes.items() if dtype == np.dtype("O")}
    return pd.util.hash_pandas_object(table.astype(as_text), index=False).to_numpy()


def _as_table(X: Data) -> Data:
    return np.asarray(X).reshape(len(X), -1) if isinstance(X, np.ndarray) else X
