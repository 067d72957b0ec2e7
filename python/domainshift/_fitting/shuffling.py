"""Random orders, samples and folds of rows of any kind, which do not depend on the given order."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._inputs.frames import is_polars, non_numeric_columns
from domainshift._inputs.matrices import check_matrix, is_float_array
from domainshift._inputs.types import Array, Data, Integers
from domainshift.primitives.sampling import row_keys


def shuffled_order(X: Data, rng: np.random.Generator, strata: Integers | None = None) -> Integers:
    """The row numbers in a random order that is set by the generator and the rows' values."""
    keys = _keys(X)
    return rng.permutation(np.argsort(keys) if strata is None else np.lexsort((keys, strata)))


def shuffled_folds(X: Data, strata: Integers, n_folds: int, rng: np.random.Generator) -> Integers:
    """The fold of each row. Each stratum is shuffled and dealt out in turn."""
    order = shuffled_order(X, rng, strata)
    folds = np.empty(len(strata), np.int64)
    folds[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(strata)) % n_folds
    return folds


def _keys(X: Data) -> Array:
    if sp.issparse(X):
        X = X.copy()
        X.data = np.nan_to_num(X.data, posinf=0, neginf=0)
        return row_keys(check_matrix(X))
    if is_float_array(X) and np.isfinite(keys := row_keys(_as_table(X))).all():
        return keys
    table = pd.DataFrame(X.to_numpy() if is_polars(X) else _as_table(X), copy=False)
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
