"""How well labels are mixed around each row."""

import numpy as np

from domainshift._compute.neighbour_labels import inverse_simpson
from domainshift._inputs.frames import as_pandas, is_frame, require_same_order
from domainshift._inputs.labels import UNLABELLED, read_codes
from domainshift._inputs.matrices import check_matrix
from domainshift._inputs.parameters import check_number
from domainshift._inputs.types import Column, Data, Floats, Integers


def lisi(X: Data, labels: Column, *, perplexity: float = 30.0) -> Floats:
    """Return the effective number of labels near each row: the local inverse Simpson's index.

    It is 1 where all neighbours have one label, and k where k labels are equally common. After a
    batch correction it should have risen for the batches, and stayed near 1 for the cell types or
    classes. Perfect mixing gives a little under ``1 / sum(share**2)``, over the labels' shares of
    all rows.

    The search for neighbours is exact. With more than five columns, its time grows with the square
    of the number of rows.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n_samples, n_features)
        The rows, which are compared by Euclidean distance.
    labels : array or frame of shape (n_samples,) or (n_samples, n_columns)
        The batch or class of each row. Several columns share one search for neighbours.
    perplexity : float, default=30.0
        The effective number of neighbours. The nearest ``3 * perplexity - 1`` other rows are
        weighed by ``exp(-rate * distance)``, at the rate that gives each row this perplexity.

    Returns
    -------
    ndarray of shape (n_samples,) or (n_samples, n_columns)
        The index of each row, in the shape of `labels`. Report its mean or median.

    References
    ----------
    Korsunsky et al. (2019). Fast, sensitive and accurate integration of single-cell data with
    Harmony. Nature Methods 16.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> X, batches = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) % 2
    >>> print(ds.lisi(X, batches).mean().round(1))
    1.9
    >>> print(ds.lisi(X + 100 * batches[:, None], batches).mean().round(1))
    1.0
    """
    perplexity = check_number("perplexity", perplexity, at_least=1)
    require_same_order(X=X, labels=labels)
    X = check_matrix(X)
    n_rows, n_nearest = X.shape[0], int(3 * perplexity)
    if n_rows < n_nearest:
        raise ValueError(
            f"X has {n_rows} sample(s), but perplexity={perplexity:g} needs {n_nearest}. Add rows, "
            "or lower perplexity to a third of their number."
        )
    is_table = np.ndim(labels) == 2
    codes = np.column_stack(
        [_code(c, n_rows) for c in (_columns(labels) if is_table else [labels])]
    )
    # Rows often come sorted by label, and the first of equally near ones would always be chosen.
    order = np.random.default_rng(0).permutation(n_rows)
    values = np.empty(codes.shape)
    values[order] = inverse_simpson(X[order], codes[order], n_nearest - 1, perplexity)
    return values if is_table else values[:, 0]


def _columns(labels: Data) -> list[Column]:
    if np.shape(labels)[1] == 0:
        raise ValueError("labels has no columns.")
    if is_frame(labels):
        return [column for _, column in as_pandas(labels).items()]
    return list(labels.T if isinstance(labels, np.ndarray) else np.array(labels, dtype=object).T)


def _code(column: Column, n_rows: int) -> Integers:
    codes = read_codes(column, n_rows, "labels")[1]
    if codes[row := codes.argmin()] == UNLABELLED:
        raise ValueError(f"labels is missing for row {row}. Drop such rows, or give them a label.")
    return codes
