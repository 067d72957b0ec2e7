"""Numbers for rows of any kind, for work that is not done by the user's own model."""

import numpy as np
import scipy.sparse as sp

from domainshift._inputs.frames import is_frame
from domainshift._inputs.matrices import check_matrix
from domainshift._inputs.mixed_tables import encode, read_table
from domainshift._inputs.rows import count_rows, take_rows
from domainshift._inputs.types import Data, Matrix


def plain_features(X: Data, n_source: int | None = None) -> Matrix:
    """A finite matrix as it is, and anything else encoded as in the shift report.

    Given how many rows are the source's, a frame is always encoded, which drops the identifiers
    that would tell the two sides apart.
    """
    if sp.issparse(X):
        return check_matrix(X)
    if n_source is None or not is_frame(X):
        try:
            return check_matrix(X)
        except ValueError:
            pass  # It has text or gaps.
    n_rows = count_rows(X)
    cut = n_rows // 2 if n_source is None else n_source
    table = read_table(take_rows(X, slice(0, cut)), take_rows(X, slice(cut, n_rows)))
    return encode(table.features, np.arange(n_rows))
