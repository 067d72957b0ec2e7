"""Removing each domain's offsets and gains from a table, which otherwise stays as it is."""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._compute.algebra import rescale
from domainshift._features.robust_columns import are_continuous, known_moments, pull_in_strays
from domainshift._inputs.domains import check_fitted_domains, find_target
from domainshift._inputs.frames import (
    as_pandas,
    column_names,
    is_frame,
    require_same_order,
    wrap,
)
from domainshift._inputs.gaps import check_matrix_with_gaps
from domainshift._inputs.labels import UNLABELLED, check_classes
from domainshift._inputs.matrices import (
    match_fitted_columns,
    record_columns,
    require_fitted_width,
    to_dense,
)
from domainshift._inputs.parameters import check_columns, check_flag, check_number
from domainshift._inputs.stacking import stack
from domainshift._inputs.types import Column, Data, Floats, Integers, Name
from domainshift._models.class_mix import class_shares
from domainshift._models.folds import value_keys
from domainshift.alignment._column_maps import Spread, column_map, likely_mix, source_maps
from domainshift.base import DomainTransformer, serial_fit

_MOST_ROWS_OF_A_DOMAIN = 20_000


class ColumnAligner(OneToOneFeatureMixin, DomainTransformer):
    """Move each domain's continuous columns onto the sources', by an offset and a gain for each.

    Unlike `DomainScaler`, it keeps the sources' units, leaves gaps, categories, text and counts
    that are mostly zero as they are, and ignores stray values. So it can stand before any model of
    the table, also a frozen one. It suits a new instrument, and erases a real difference between
    populations; the automatic estimators check before they use it.

    Parameters
    ----------
    gain : float, default=1.0
        How much of a difference in spread to remove, from 0 (offsets alone) to 1.
    columns : array-like of int or bool, default=None
        The columns that may be moved. By default all that hold numbers. Of these it moves those
        with more than ten values, of which none fills most of the sources' rows.
    by_class : bool, default=False
        Take `y` as classes, and keep the differences that a domain's class mix explains. The
        target's mix is taken halfway between the sources' and an estimate from its rows.
    align_sources : bool, default=True
        Also move the sources onto each other. Set it to False before a frozen model.
    target_domain : str or int, default="target"
        The name of the target in `domains`.

    Attributes
    ----------
    columns_ : ndarray of shape (n_moved,)
        The positions of the columns that it moves.
    domains_ : list
        The names of the fitted domains. Rows of any other are refused.
    gains_, offsets_ : ndarray of shape (n_domains, n_moved)
        A value x becomes `gain * x + offset`.
    class_mix_ : ndarray of shape (n_classes,)
        Only with `by_class`: the target's class shares, as they were taken to be.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import domainshift as ds
    >>> celsius = np.linspace(35, 39, 501)
    >>> X = pd.DataFrame({"temperature": np.r_[celsius, 1.8 * celsius + 32], "ward": "a"})
    >>> aligner = ds.ColumnAligner().fit(X, domains=np.repeat(["old", "target"], 501))
    >>> aligner.transform(X.tail(1), domains="target").round(1).to_dict("records")
    [{'temperature': 39.0, 'ward': 'a'}]
    """

    takes_unlabelled_rows = True

    def __init__(
        self,
        *,
        gain: float = 1.0,
        columns: Column = None,
        by_class: bool = False,
        align_sources: bool = True,
        target_domain: Name = "target",
    ) -> None:
        self.gain = gain
        self.columns = columns
        self.by_class = by_class
        self.align_sources = align_sources
        self.target_domain = target_domain

    @property
    def serves_frozen_models(self) -> bool:  # type: ignore[override]
        return not self.align_sources

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Measure each domain.

        Parameters
        ----------
        X : {frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The stacked rows of all domains. Numbers may have gaps.
        y : array-like of shape (n_samples,), default=None
            With `by_class`, the classes, missing where a row has none.
        domains : array-like of shape (n_samples,), default=None
            The domain of each row, among them the target.

        Returns
        -------
        self
            The fitted aligner.
        """
        gain = check_number("gain", self.gain, at_least=0, at_most=1)
        check_flag("align_sources", self.align_sources)
        rows = stack(X, y if check_flag("by_class", self.by_class) else None, domains)
        if (X := _as_table(rows.X)).shape[0] < 2:
            raise ValueError("X has 1 sample, but a source and a target are needed.")
        self.__dict__.pop("class_mix_", None)  # of an earlier fit by class
        self.domains_ = rows.domains.names
        target = find_target(self.domains_, self.target_domain)
        record_columns(self, X.shape[1], column_names(X))
        values = _numbers(X, numeric := self._numeric_columns(X))
        classes = np.zeros(len(values), np.int64)
        if self.by_class:
            classes = check_classes(rows.y, len(values)).codes
        keys = _keys(values)
        groups = [_sample(keys, group) for group in rows.domains.groups()]
        in_sources = np.concatenate(groups[:target] + groups[target + 1 :])
        is_moved = are_continuous(values[_sample(keys, in_sources)])
        self.columns_ = numeric[is_moved]
        parts = [(pull_in_strays(values[group][:, is_moved]), classes[group]) for group in groups]
        own, _ = parts.pop(target)
        gains, offsets, goal = self._map_sources(parts, int(classes.max()) + 1, own, gain)
        last_gains, last_offsets = column_map(Spread(*known_moments(own)), goal, gain)
        self.gains_: Floats = np.insert(gains, target, last_gains, axis=0)
        self.offsets_: Floats = np.insert(offsets, target, last_offsets, axis=0)
        return self

    def _map_sources(
        self, parts: list[tuple[Floats, Integers]], n_classes: int, target: Floats, gain: float
    ) -> tuple[Floats, Floats, Spread]:
        """Return the sources' gains and offsets, and what the target is to be moved onto."""
        cells = Spread(*np.stack([Spread.of_classes(*part, n_classes) for part in parts], axis=1))
        gains: Floats = np.ones((len(parts), target.shape[1]))
        offsets, classes = 0 * gains, cells.mixed()
        if self.align_sources and len(parts) > 1:
            gains, offsets, classes = source_maps(cells, gain)
        if not self.by_class:
            return gains, offsets, classes.mixed()
        mapped = np.vstack([g * X + o for (X, _), g, o in zip(parts, gains, offsets, strict=True)])
        y = np.concatenate([codes for _, codes in parts])
        if not (is_known := y != UNLABELLED).any():
            raise ValueError("y labels no source row; label some, or set by_class=False.")
        order = np.flatnonzero(is_known)[_ordered(_keys(mapped[is_known]))]
        # Either mix can be far off, and the cost of an error grows faster than the error.
        mix = likely_mix(mapped[order], y[order], classes, target)
        self.class_mix_ = (mix + class_shares(y[order], n_classes)) / 2
        return gains, offsets, classes.mixed(self.class_mix_[:, None])

    def transform(self, X: Data, *, domains: Column = None) -> Data:
        """Return the rows with their columns moved: a frame like `X`, or else a dense array."""
        check_is_fitted(self, "gains_")
        require_same_order(X=X, domains=domains)
        X = _as_table(match_fitted_columns(self, X))
        require_fitted_width(self, X.shape[1])
        codes = check_fitted_domains(self, domains, X.shape[0], default=self.target_domain)
        if len(self.columns_) == 0:
            return X.copy() if isinstance(X, np.ndarray | pd.DataFrame) else X
        moved = rescale(
            _numbers(X, self.columns_), -self.offsets_ / self.gains_, self.gains_, codes
        )
        if not isinstance(X, np.ndarray | pd.DataFrame):
            frame, backend = wrap(X), wrap(X).implementation
            columns = [
                nw.new_series(frame.columns[j], column, backend=backend).fill_nan(None)
                for j, column in zip(self.columns_, moved.T, strict=True)
            ]
            return frame.with_columns(*columns).to_native()
        if isinstance(X, pd.DataFrame):
            return _with_columns(X, self.columns_, moved)
        if moved.shape == X.shape:
            return moved
        X = X.copy()
        X[:, self.columns_] = moved
        return X

    def _numeric_columns(self, X: Any) -> Integers:
        chosen = np.ones(X.shape[1], bool)
        if self.columns is not None:
            chosen = check_columns("columns", self.columns, X.shape[1])
        if is_frame(X):
            chosen &= [dtype.kind in "iuf" for dtype in as_pandas(X).dtypes]
        return np.flatnonzero(chosen)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _as_table(X: Data) -> Data:
    return X if is_frame(X) else to_dense(check_matrix_with_gaps(X))


def _numbers(X: Data, columns: Integers) -> Floats:
    if len(columns) == 0:
        return np.empty((X.shape[0], 0))
    if is_frame(X):
        return to_dense(check_matrix_with_gaps(as_pandas(X).iloc[:, columns]))
    return X if len(columns) == X.shape[1] else X[:, columns]


def _with_columns(X: pd.DataFrame, columns: Integers, values: Floats) -> pd.DataFrame:
    """Return a copy with other values in these columns. pandas would set them one at a time."""
    others = np.setdiff1d(np.arange(X.shape[1]), columns)
    parts = pd.DataFrame(values, X.index, copy=False), X.iloc[:, others]
    order = np.argsort(np.append(columns, others))
    joined = pd.concat(parts, axis=1, ignore_index=True).iloc[:, order]
    joined.columns, joined.attrs = X.columns, X.attrs
    return joined


def _keys(values: Floats) -> Floats:
    return value_keys(np.where(np.isnan(values), 0, values) if np.isnan(values.sum()) else values)


def _ordered(keys: Floats) -> Integers:
    return np.random.default_rng(0).permutation(np.argsort(keys))


def _sample(keys: Floats, rows: Integers) -> Integers:
    """Return at most so many of the rows, in an order that depends on their values alone."""
    return rows[_ordered(keys[rows])[:_MOST_ROWS_OF_A_DOMAIN]]
