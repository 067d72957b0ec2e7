"""Our kernels on the chunks of a Dask array. Imported only when one is given."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, combinations_with_replacement
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.array.utils import meta_from_array

from domainshift._compute.block_parts import block_name, column_part, require_one_per_row
from domainshift._compute.native import one_thread
from domainshift._inputs.containers import is_dask
from domainshift._inputs.domains import is_single_name
from domainshift._inputs.matrices import check_matrix, check_pair, require_same_width, to_dense
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix

_FAN_IN = 4
_Dot = Callable[[Matrix, Matrix, Floats], Floats]


def by_rows(X: Data, name: str = "X") -> Any:
    """The array with known chunk sizes, and whole rows in each chunk."""
    X = _with_known_chunks(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"{name} must have rows and columns; got shape {X.shape}.")
    return X.rechunk({1: -1})


def row_of_zeros(X: Any) -> Data:
    """One row like those in the chunks, without computing any."""
    row = np.zeros((1, X.shape[1]), X.dtype)
    return sp.csr_array(row) if sp.issparse(meta_from_array(X)) else row


def _with_known_chunks(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _chunks(X: Any, columns: dict[str, Column]) -> list[tuple[Any, ...]]:
    """For each chunk that has rows: its size, first row, itself, and its part of each column."""
    columns = {n: _with_known_chunks(c) if is_dask(c) else c for n, c in columns.items()}
    require_one_per_row(columns, X.shape[0])
    sizes = X.chunks[0]
    starts = list(accumulate(sizes, initial=0))[:-1]

    def parts(column: Column) -> Any:
        if is_dask(column):
            return column.rechunk((sizes, *column.shape[1:])).to_delayed().ravel()
        pieces = (column_part(column, slice(a, a + n)) for a, n in zip(starts, sizes, strict=True))
        return [piece if is_single_name(piece) else _constant(piece) for piece in pieces]

    chunks = zip(sizes, starts, parts(X), *map(parts, columns.values()), strict=True)
    return [chunk for chunk in chunks if chunk[0]]


def _constant(value: Any) -> Any:
    """One node of the graph, so that the value travels to each worker once."""
    return dask.delayed(value, traverse=False)


def _tasks(function: Callable[..., Any]) -> Callable[..., Any]:
    return partial(dask.delayed(_run), _constant([function]))


def _run(boxed: list[Callable[..., Any]], *arguments: Any) -> Any:
    # Dask runs a task on each core already.
    with one_thread():
        return boxed[0](*arguments)


def _tree(combine: Callable[[Any, Any], Any], results: list[Any]) -> Any:
    merge = _tasks(partial(reduce, combine))
    while len(results) > 1:
        results = [merge(results[k : k + _FAN_IN]) for k in range(0, len(results), _FAN_IN)]
    return results[0]


def reduce_chunks(
    measure: Callable[..., Any],
    combine: Callable[[Any, Any], Any],
    X: Data,
    columns: dict[str, Column],
) -> Any:
    """`reduce_blocks` for a Dask array."""
    task = _tasks(measure)
    return _tree(combine, [task(*chunk[1:]) for chunk in _chunks(by_rows(X), columns)]).compute()


def map_chunks(function: Callable[..., Any], like: Any, X: Data, **columns: Column) -> Any:
    """`function(rows, *parts of the columns)` on each chunk, lazily. `like` is a row of output."""
    task = _tasks(function)
    return _join([(size, task(*rest)) for size, _, *rest in _chunks(by_rows(X), columns)], like)


def _join(results: list[tuple[int, Any]], like: Any) -> Any:
    width = like.shape[1]
    return da.concatenate([da.from_delayed(part, (n, width), meta=like[:0]) for n, part in results])


def pool(X: Data, Y: Data, min_rows: int) -> tuple[Any, Integers]:
    """One Dask array of both samples, in which no chunk mixes them, and their sizes."""
    parts = [
        by_rows(
            Z if is_dask(Z) else da.from_array(check_matrix(Z, name), name=False, asarray=False),
            name,
        )
        for Z, name in ((X, "X"), (Y, "Y"))
    ]
    require_same_width(parts[0], parts[1], ("X", "Y"))
    sizes = np.array([part.shape[0] for part in parts])
    if sizes.min() < min_rows:
        raise ValueError(f"X and Y have {sizes[0]} and {sizes[1]} rows; each needs {min_rows}.")
    return da.concatenate(parts), sizes


def sum_over_pairs(measure: Callable[[int, Data, int, Data], Floats], X: Data) -> Floats:
    """The sum of `measure(first row, rows, first row, rows)` over unordered pairs of chunks."""
    task, pairs = _tasks(measure), combinations_with_replacement(_chunks(X, {}), 2)
    return _tree(operator.add, [task(*a[1:], *b[1:]) for a, b in pairs]).compute()


def gram_dot(dot: _Dot, X: Data, Y: Data, V: Data) -> Any:
    """The sum of `dot` over all pairs of chunks; lazy if `X` is a Dask array."""
    require_same_width(X, Y, ("X", "Y"))
    like = np.empty((1, V.shape[1]), np.float32 if X.dtype == Y.dtype == np.float32 else float)
    left = _chunks(by_rows(X), {}) if is_dask(X) else [(X.shape[0], 0, _constant(X))]
    right = (
        _chunks(by_rows(Y, "Y"), {"V": V}) if is_dask(Y) else [(0, 0, _constant(Y), _constant(V))]
    )
    task = _tasks(partial(_product, dot))
    sums = [(a[0], _tree(operator.add, [task(*a[1:], *b[1:]) for b in right])) for a in left]
    return _join(sums, like) if is_dask(X) else sums[0][1].compute()


def _product(dot: _Dot, x_start: int, X: Data, y_start: int, Y: Data, V: Data) -> Floats:
    X, Y = check_pair(X, Y, (block_name(x_start), block_name(y_start, "Y")))
    return dot(X, Y, to_dense(check_matrix(V, block_name(y_start, "V"))))
