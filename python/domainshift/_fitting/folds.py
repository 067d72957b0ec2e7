"""Cross-validation folds that do not depend on the order of the rows."""

import numpy as np

from domainshift._inputs.types import Integers, Matrix
from domainshift.primitives.sampling import row_keys


def deal_folds(X: Matrix, strata: Integers, n_folds: int) -> Integers:
    """The fold of each row. Each stratum is dealt out in turn, in an order set by the values."""
    folds = np.empty(len(strata), np.int64)
    folds[np.lexsort((row_keys(X), strata))] = np.arange(len(strata)) % n_folds
    return folds
