"""mSDA's output: the input joined to the hidden layers, filled in place."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from domainshift._compute.algebra import copy_dense
from domainshift._compute.memory import allocate, require_memory
from domainshift._inputs.types import Floats, Matrix

REMEDY = "Use float32, fewer layers or a smaller block_size, or transform the rows in batches."
_RUN = 1024


def touch_pages(fresh: Floats) -> None:
    """Have the kernels' threads make the first write to an empty array, which is the slow one."""
    runs = fresh.reshape(-1)[: fresh.size // _RUN * _RUN].reshape(-1, _RUN)
    if runs.size:
        copy_dense(np.broadcast_to(np.zeros(_RUN, fresh.dtype), runs.shape), runs)


class JoinedLayers:
    """Dense, unless the input is sparse and was fitted in blocks."""

    def __init__(self, X: Matrix, n_layers: int, width: int, has_blocks: bool) -> None:
        self._X, self._width, self._n_hidden = X, width, n_layers * width
        self._shape = n_rows, n_columns = X.shape[0], X.shape[1] + self._n_hidden
        self._is_dense = isinstance(X, np.ndarray) or not has_blocks
        if self._is_dense:
            self._values = allocate(self._shape, X.dtype, "The output", REMEDY)
            copy_dense(X, self._values[:, : X.shape[1]])
            return
        total = X.nnz + n_rows * self._n_hidden
        index = np.dtype(np.int32 if max(total, n_columns) < 2**31 else np.int64)
        require_memory(total * (X.dtype.itemsize + index.itemsize), "The output", REMEDY)
        self._starts = (X.indptr + self._n_hidden * np.arange(n_rows + 1)).astype(index)
        self._hidden_starts = self._starts[1:] - self._n_hidden
        self._values = np.empty(total, X.dtype)
        touch_pages(self._values)

    def space(self, depth: int, rows: slice) -> Floats:
        """Where to compute one layer of some rows, before `keep`."""
        if self._is_dense:
            first = self._X.shape[1] + depth * self._width
            return self._values[rows, first : first + self._width]
        return np.empty((rows.stop - rows.start, self._width), self._X.dtype)

    def keep(self, depth: int, rows: slice, hidden: Any) -> None:
        if not self._is_dense:
            starts = self._hidden_starts[rows] + depth * self._width
            for start, row in zip(starts, hidden, strict=True):
                self._values[start : start + self._width] = row

    def finish(self, scale: float) -> Matrix:
        """The whole output, times `scale`."""
        joined = self._values if self._is_dense else self._sparse()
        if scale != 1:
            joined *= scale
        return joined

    def _sparse(self) -> Matrix:
        """The column numbers are made last, when the layers' scratch memory is free again."""
        X, columns = self._X, np.empty(len(self._values), self._starts.dtype)
        row_numbers = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        given = np.arange(X.nnz) + self._n_hidden * row_numbers
        self._values[given], columns[given] = X.data, X.indices
        hidden_columns = np.arange(X.shape[1], self._shape[1], dtype=columns.dtype)
        for start in self._hidden_starts:
            columns[start : start + self._n_hidden] = hidden_columns
        return sp.csr_array((self._values, columns, self._starts), shape=self._shape)
