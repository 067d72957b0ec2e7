"""Work on long input a block of rows at a time: here in turn, or by Dask on each chunk."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from domainshift._compute.batches import BATCH_VALUES
from domainshift._compute.block_parts import block_name, column_part, require_one_per_row
from domainshift._inputs.containers import is_dask, refuse_lazy_frame
from domainshift._inputs.domains import Domains
from domainshift._inputs.matrices import FLOAT_TYPES, check_matrix
from domainshift._inputs.rows import row_slices, take_rows
from domainshift._inputs.types import Column, Data

_Result = TypeVar("_Result")
_BLOCK_ROWS = 1 << 18
_FEWEST_ROWS = 4096


def is_long(X: Data) -> bool:
    """Whether `reduce_blocks` would divide the rows."""
    return is_dask(X) or _rows_per_block(X) is not None


def check_rows(X: Data, name: str = "X") -> Data:
    """A checked matrix, or a Dask array of known shape whose chunks are checked when read."""
    if not is_dask(X):
        return check_matrix(X, name)
    from domainshift._compute import dask_blocks

    return dask_blocks.by_rows(X, name)


def reduce_blocks(
    measure: Callable[..., _Result | None],
    combine: Callable[[_Result, _Result], _Result],
    X: Data,
    **columns: Column,
) -> Any:
    """Combine `measure(first_row, rows, *parts of the columns)` over the blocks, in their order.

    Empty blocks and results of None are left out. Nothing is checked but the columns' lengths.
    """
    given = {n: c.per_row() if isinstance(c, Domains) else c for n, c in columns.items()}
    both = partial(_combine_present, combine)
    if is_dask(X):
        from domainshift._compute import dask_blocks

        return dask_blocks.reduce_chunks(measure, both, X, given)
    size = _rows_per_block(X)
    if size is None:
        return measure(0, X, *given.values())
    require_one_per_row(given, X.shape[0])
    results = (
        measure(rows.start, take_rows(X, rows), *(column_part(c, rows) for c in given.values()))
        for rows in row_slices(X.shape[0], size)
    )
    return reduce(both, results)


def reduce_checked(
    measure: Callable[..., Any], combine: Callable[[Any, Any], Any], X: Data, **columns: Column
) -> Any:
    """`reduce_blocks` on the result of `check_rows`. Only Dask's chunks are still to be checked."""

    def measure_chunk(start: int, rows: Data, *parts: Column) -> Any:
        return measure(start, check_matrix(rows, block_name(start)), *parts)

    return reduce_blocks(measure_chunk if is_dask(X) else measure, combine, X, **columns)


def _combine_present(combine: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else combine(first, second)


def _rows_per_block(X: Data) -> int | None:
    """Few enough for labels and converted copies to stay small; None if all fit in one block."""
    refuse_lazy_frame(X, "X")
    shape: Sequence[int] = getattr(X, "shape", [])
    if len(shape) != 2 or shape[0] <= _FEWEST_ROWS:
        return None
    if sp.issparse(X):
        size = _BLOCK_ROWS if X.format == "csr" else shape[0]
    elif isinstance(X, np.ndarray) and X.dtype in FLOAT_TYPES:
        size = _BLOCK_ROWS
    else:
        size = min(_BLOCK_ROWS, max(_FEWEST_ROWS, BATCH_VALUES // max(shape[1], 1)))
    return size if size < shape[0] else None
