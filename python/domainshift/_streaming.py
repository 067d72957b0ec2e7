"""Fitting from moments: of all rows, of one batch after another, or of rows seen elsewhere."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from domainshift._compute.blocks import check_rows
from domainshift._inputs.containers import is_dask
from domainshift._inputs.domains import check_beside_rows, is_single_name
from domainshift._inputs.frames import column_names, is_frame
from domainshift._inputs.matrices import (
    check_fit_matrix,
    check_new_matrix,
    record_columns,
    require_fitted_width,
)
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.types import Column, Data, Matrix
from domainshift.primitives.moments import Detail, Moments

_Transform = TypeVar("_Transform", bound=Callable[..., Any])


def check_batch(estimator: Any, X: Data, y: Column = None, domains: Column = None) -> Matrix | None:
    """The checked rows of a `partial_fit`; None for an empty batch, which changes nothing."""
    check_beside_rows(X, y, domains)
    if count_rows(as_rows(X)) == 0:
        return None
    if hasattr(estimator, "n_features_in_"):
        return check_new_matrix(estimator, X)
    return check_fit_matrix(estimator, X)


def check_fit_rows(estimator: Any, X: Data) -> Data:
    """`check_fit_matrix` for a method that also takes a Dask array."""
    rows = check_rows(X)
    record_columns(estimator, rows.shape[1], None if is_dask(X) else column_names(X))
    return rows


def check_new_rows(estimator: Any, X: Data) -> Data:
    """`check_new_matrix` for a method that also takes a Dask array."""
    if not is_dask(X):
        return check_new_matrix(estimator, X)
    require_fitted_width(estimator, (rows := check_rows(X)).shape[1])
    return rows


def lazy_on_dask(transform: _Transform) -> _Transform:
    """Let `transform(X, domains=)` take a Dask array, and return one without computing it.

    A step that would refuse a row of zeros has `_make_valid(row)`, which returns one that it takes.
    """

    @functools.wraps(transform)
    def dispatch(self: Any, X: Data, *, domains: Column = None) -> Data:
        if not is_dask(X):
            return transform(self, X, domains=domains)
        from domainshift._compute import dask_blocks

        X, fitted = check_rows(X), copy.copy(self)  # a later fit must not change the result
        # One made-up row brings errors forward, and shows the width and dtype of the output.
        row = dask_blocks.row_of_zeros(X)
        row = self._make_valid(row) if hasattr(self, "_make_valid") else row
        name = domains if is_single_name(domains) else getattr(self, "domains_", [None])[0]
        if is_frame(like := self.transform(row, domains=name)):
            raise ValueError(
                "X is a Dask array, and output as a frame would gather all its rows in memory. "
                'Call set_output(transform="default") on this step, or pass X.compute().'
            )
        return dask_blocks.map_chunks(
            lambda rows, names: transform(fitted, rows, domains=names), like, X, domains=domains
        )

    return cast(_Transform, dispatch)


def check_moments(estimator: Any, moments: Moments, detail: Detail) -> Moments:
    """Check the argument of `fit_moments`, and record its columns on the estimator."""
    if not isinstance(moments, Moments) or moments.detail not in ("full", detail):
        raise ValueError(
            f"moments must come from moments() or Moments.load(); got {moments!r:.80}."
        )
    record_columns(estimator, moments.means.shape[1], moments.feature_names)
    return moments
