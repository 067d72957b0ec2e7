"""The columns that ComBat keeps: finding them, and turning them into the terms of a design."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from domainshift._compute.block_parts import block_name
from domainshift._compute.blocks import reduce_blocks
from domainshift._compute.memory import allocate
from domainshift._inputs.domains import is_single_name
from domainshift._inputs.frames import is_frame, non_numeric_columns
from domainshift._inputs.labels import read_codes
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.names import listing, plain_name, sorted_names
from domainshift._inputs.parameters import check_count, check_numbers
from domainshift._inputs.types import Array, Data, Floats, Matrix
from domainshift.alignment._tables import Table, holds_categories, read_table

# A covariate's position in X, and its category, the number of a spline's knot, or None.
Term: TypeAlias = tuple[int, Any]
# The share of rows beyond each outer knot, where the curve is straight (Harrell's placement).
_TAIL = 0.05


class Covariates(NamedTuple):
    """The kept columns by their positions: the labels of all, and which are not plain numbers."""

    labels: dict[int, Any]
    categorical: list[int]
    knots: dict[int, Floats]

    def read(self, X: Data, name: str = "X") -> Table:
        return read_table(X, self.categorical, name)

    def design(self, table: Table) -> tuple[list[Term], Floats]:
        """The terms that these rows have, with one for each category, and their values."""
        terms: list[Term] = []
        blocks = [np.empty((table.matrix.shape[0], 0))]
        for column in self.labels:
            keys, values = self._terms_of(table, column)
            terms += [(column, key) for key in keys]
            blocks.append(values)
        return terms, np.concatenate(blocks, axis=1)

    def without_baselines(self, terms: list[Term]) -> list[Term]:
        """Leave out each covariate's first category, which the sites' means stand for."""
        firsts = {column: key for column, key in reversed(terms) if column in self.categorical}
        return [term for term in terms if term not in firsts.items()]

    def refuse_unknown(self, terms: list[Term], known: list[Term]) -> None:
        if unknown := set(terms).difference(known):
            column, category = sorted_terms(unknown)[0]
            raise ValueError(
                f"The covariate {self.labels[column]!r} is {category!r} in some rows, whose effect "
                f"is not known: in fit it was {listing(key for j, key in known if j == column)}. "
                "Merge that category with another, or fit again with rows that have it."
            )

    def name_of(self, term: Term) -> str:
        column, key = term
        if column in self.knots:
            return f"{self.labels[column]} at {self.knots[column][key]:g}"
        return f"{self.labels[column]}" + f"={key}" * (column in self.categorical)

    def numbers(self, table: Table, column: int) -> Floats:
        values = _column(table.matrix, column)
        if not (is_finite := np.isfinite(values)).all():
            if np.isinf(values).any():
                table.refuse_extreme_values()
            self._refuse_missing(table, column, is_finite.argmin())
        return values

    def _terms_of(self, table: Table, column: int) -> tuple[list[Any], Floats]:
        if column in self.knots:
            basis = _natural_splines(self.numbers(table, column), self.knots[column])
            return list(range(1, basis.shape[1])), basis[:, 1:]
        if column not in self.categorical:
            return [None], self.numbers(table, column)[:, None]
        values = table.text[column] if column in table.text else self.numbers(table, column)
        categories, codes = read_codes(values, None, f"The covariate {self.labels[column]!r}")
        if codes.min() < 0:
            self._refuse_missing(table, column, codes.argmin())
        what = f"Coding the categories of {self.labels[column]!r}"
        indicators = allocate((len(codes), len(categories)), float, what, "Keep fewer categories.")
        np.equal(codes[:, None], np.arange(len(categories)), out=indicators)
        return list(map(_plain_category, categories)), indicators

    def _refuse_missing(self, table: Table, column: int, row: Any) -> None:
        raise ValueError(
            f"The covariate {self.labels[column]!r} is missing in row {row} of "
            f"{table.name}. Features may be missing, but kept columns may not: impute it, or drop "
            "such rows."
        )


def sorted_terms(terms: set[Term]) -> list[Term]:
    return [
        (column, key)
        for column in sorted({column for column, _ in terms})
        for key in sorted_names(key for other, key in terms if other == column)
    ]


def take_or_zeros(values: Array, axis: int, names: list[Any], wanted: list[Any]) -> Array:
    """The entries of the `wanted` names along an axis, with zeros for those that are absent."""
    if names == wanted:
        return values
    position = {name: k for k, name in enumerate(names)}
    zeros = np.zeros_like(values, shape=(*values.shape[:axis], 1, *values.shape[axis + 1 :]))
    order = np.array([position.get(name, -1) for name in wanted], np.intp)
    return np.concatenate([values, zeros], axis).take(order, axis)


def find_covariates(
    X: Data, names: list[Any] | None, keep: Any, categorical: Any, smooth: Any, n_knots: int
) -> Covariates:
    """Check ComBat's arguments against the columns of a table, and place the knots."""
    width, n_knots = X.shape[1], check_count("n_knots", n_knots, at_least=3)
    given_knots = smooth if isinstance(smooth, Mapping) else dict.fromkeys(_listed(smooth))
    kept = [_position("keep", column, names, width) for column in _listed(keep)]
    coded = {_position("categorical", column, names, width) for column in _listed(categorical)}
    curved = {_position("smooth", column, names, width): at for column, at in given_knots.items()}
    labels = {j: names[j] if names else j for j in sorted({*kept, *coded, *curved})}
    if len(labels) == width:
        raise ValueError(f"All {width} feature(s) of X are kept, so none is left to harmonise.")
    coded.update(j for j in labels if holds_categories(X, j))
    if both := sorted(coded.intersection(curved)):
        raise ValueError(f"smooth needs numbers, but {labels[both[0]]!r} holds categories.")
    kept_text = [labels[j] for j in coded]
    if is_frame(X) and (text := [n for n in non_numeric_columns(X) if n not in kept_text]):
        raise ValueError(
            f"X has columns that are not numbers: {listing(text)}. List covariates that are "
            "categories in categorical, pass the sites as domains, and encode or drop the others."
        )
    covariates = Covariates(labels, sorted(coded), {})
    knots = {j: _check_knots(at, labels[j]) for j, at in curved.items() if at is not None}
    if unplaced := [j for j in curved if j not in knots]:
        knots |= _place_knots(X, covariates, unplaced, n_knots)
    return covariates._replace(knots=knots)


def _listed(columns: Any) -> list[Any]:
    return [] if columns is None else [columns] if is_single_name(columns) else list(columns)


def _position(argument: str, column: Any, names: list[Any] | None, width: int) -> int:
    if not isinstance(column := plain_name(column), bool):
        if names and column in names:
            return names.index(column)
        if isinstance(column, Integral) and -width <= int(column) < width:
            return int(column) % width
    found = f"X has the columns {listing(names or [])}."
    if not names:
        found = (
            f"X has no column names, so give positions from 0 to {width - 1}, or pass a frame. In "
            'a pipeline, call set_output(transform="pandas") on the steps before.'
        )
    raise ValueError(f"{argument} names the column {column!r:.60}, but {found}")


def _check_knots(knots: Any, label: Any) -> Floats:
    checked = check_numbers(f"The knots of {label!r}", knots)
    if len(checked) < 3 or (np.diff(checked) <= 0).any():
        raise ValueError(f"The knots of {label!r} must be 3 or more rising numbers; got {knots!r}.")
    return checked


def _place_knots(X: Data, covariates: Covariates, columns: list[int], count: int) -> dict[int, Any]:
    """Knots at evenly spaced quantiles. Tied values give fewer of them."""

    def read(start: int, rows: Data) -> list[Floats]:
        table = covariates.read(rows, block_name(start))
        return [np.stack([covariates.numbers(table, j) for j in columns])]

    knots, shares = {}, np.linspace(_TAIL, 1 - _TAIL, count)
    for j, values in zip(columns, np.hstack(reduce_blocks(read, list.__add__, X)), strict=True):
        found = np.unique(np.quantile(values, shares, method="inverted_cdf"))
        knots[j] = found if len(found) > 1 else np.append(found, found + max(np.ptp(values), 1))
    return knots


def _natural_splines(values: Floats, knots: Floats) -> Floats:
    """For each knot, the cubic spline that is 1 there, 0 at the others, and straight outside."""
    splines = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = np.clip(values, knots[0], knots[-1])
    slopes = splines(knots[[0, -1]], 1)[(values > inside).astype(np.intp)]
    return splines(inside) + slopes * (values - inside)[:, None]


def _column(matrix: Matrix, column: int) -> Floats:
    return to_dense(matrix[:, column : column + 1])[:, 0].astype(np.float64)


def _plain_category(category: Any) -> Any:
    plain = plain_name(category)
    return int(plain) if pd.api.types.is_float(plain) and plain.is_integer() else plain
