"""Cross-validation of ratios whose kernels are centred on target rows."""

import numpy as np

from domainshift._compute.sampling import row_keys
from domainshift._inputs.types import Floats, Integers, Mask, Matrix
from domainshift._models.folds import stratified_folds


def require_two_of_each(sides: Integers | Mask) -> int:
    """Return the number of rows in the smaller domain."""
    if (fewest := int(np.bincount(sides).min())) < 2:
        raise ValueError("One domain has 1 sample, too few to tell a shift from noise. Add rows.")
    return fewest


def folds_with_centres(
    X: Matrix, sides: Integers, centres: Matrix, n_folds: int
) -> tuple[Integers, Integers]:
    """Return each row's fold, and that of the target row that each centre is, or -1 if it is none.

    `sides` is 1 for target rows and 0 for others. There are fewer folds if a side is that small.
    """
    folds = stratified_folds(X, sides, min(n_folds, require_two_of_each(sides)))
    keys, own, wanted = row_keys(X)[sides == 1], folds[sides == 1], row_keys(centres)
    order = np.lexsort((own, keys))
    rows = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return folds, np.where(keys[rows] == wanted, own[rows], -1)


def smoothest_adequate(errors: Floats) -> int:
    """Return the first column whose held-out error is within a standard error of the least.

    `errors` has a row for each fold. A narrow kernel can win on the few rows in a tail, and is then
    far off for new ones.
    """
    # Rounded, so that ties go to the smoother fit in any order of rows.
    excess = (errors - errors[:, [errors.mean(axis=0).round(9).argmin()]]).round(9)
    return int(np.argmax(excess.mean(axis=0) <= excess.std(axis=0, ddof=1) / len(excess) ** 0.5))
