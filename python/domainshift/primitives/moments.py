"""Counts, means and scatter matrices that merge."""

import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from domainshift._compute.algebra import outer_product
from domainshift._compute.batches import row_batches
from domainshift._compute.block_parts import block_name
from domainshift._compute.blocks import reduce_blocks
from domainshift._compute.memory import allocate
from domainshift._compute.native import core, native
from domainshift._compute.row_sums import weighted_scatter, weighted_sums
from domainshift._inputs.domains import SOURCE, Domains, check_beside_rows, check_domains
from domainshift._inputs.frames import column_names, column_order
from domainshift._inputs.labels import Classes, factorize, read_classes
from domainshift._inputs.matrices import LARGEST, check_matrix, is_float_array
from domainshift._inputs.names import listing, sorted_names
from domainshift._inputs.parameters import check_flag
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix
from domainshift._stored.moments_file import read_moments, write_moments
from domainshift._stored.state import VersionedState

# How much of the spread is kept: a scatter matrix for each cell (g, d, d), their sum (1, d, d), or
# the diagonal of each (g, d).
Detail: TypeAlias = Literal["full", "pooled", "diagonal"]
Cell: TypeAlias = tuple[Any, Any]
# The mean and scatter of two rows determine both.
_FEWEST_SHARED_ROWS = 3
# Up to this many, values are checked sooner than their moments are.
_FEW_VALUES = 1 << 15
# Well below the largest value that is accepted in either precision.
_MODERATE = min(LARGEST.values()) / 10


@dataclass(eq=False, repr=False)
class Moments(VersionedState):
    """Counts, means and centred scatter matrices, kept for each (domain, class) cell.

    Made by `moments`. `a + b` gives the moments of the rows of both.

    Attributes
    ----------
    cells : list of (domain, class)
        Sorted. The class is None for rows without a label.
    counts : ndarray of shape (n_cells,)
        The number of rows in each cell.
    means : ndarray of shape (n_cells, n_features)
        The mean of each cell.
    scatters : ndarray of shape (n_cells, n_features, n_features)
        The sum of outer products of each cell's rows about their mean.
    feature_names : list or None
        The labels of a frame's columns.
    detail : {"full", "pooled", "diagonal"}
        How much of `scatters` is kept; see `reduced`.
    single_precision : bool
        Whether the rows were float32, as `mean` and `covariance` then are.

    Examples
    --------
    >>> import domainshift as ds
    >>> here, there = ds.moments([[1.0], [3.0]], domains="a"), ds.moments([[8.0]], domains="b")
    >>> both = here + there
    >>> both.count, both.domains, both.mean, both.covariance
    (3, ['a', 'b'], array([4.]), array([[13.]]))
    """

    cells: list[Cell]
    counts: Integers
    means: Floats
    scatters: Floats
    feature_names: list[Any] | None = None
    detail: Detail = "full"
    single_precision: bool = False

    @property
    def count(self) -> int:
        """The number of rows."""
        return int(self.counts.sum())

    @property
    def mean(self) -> Floats:
        """The mean of all rows."""
        return self._in_input_precision(self.overall().means[0].copy())

    @property
    def covariance(self) -> Floats:
        """The covariance of all rows, divided by `count - 1`."""
        if (count := self.count) < 2:
            raise ValueError("A covariance needs at least two rows, but these moments hold one.")
        return self._in_input_precision(self.overall().scatters[0] / (count - 1))

    @property
    def domains(self) -> list[Any]:
        """The sorted names of the domains."""
        return list(dict.fromkeys(domain for domain, _ in self.cells))

    def variances(self) -> Floats:
        """Return each cell's variances, divided by its number of rows.

        Returns
        -------
        variances : ndarray of shape (n_cells, n_features)
            0 for a feature that is constant up to the rounding of the rows.
        """
        variances = self.reduced("diagonal").scatters / np.maximum(self.counts, 1)[:, None]
        epsilon = np.finfo(np.float32 if self.single_precision else np.float64).eps
        return np.where(variances > (4 * epsilon * self.means) ** 2, variances, 0)

    def deviations(self) -> Floats:
        """Return each cell's standard deviations.

        Returns
        -------
        deviations : ndarray of shape (n_cells, n_features)
            The square roots of `variances`.
        """
        return np.sqrt(self.variances())

    def split(self) -> list["Moments"]:
        """Separate the cells.

        Returns
        -------
        parts : list of Moments
            One for each cell, in the order of `cells`.
        """
        parts = zip(self.cells, self.counts, self.means, self.scatters, strict=True)
        return [
            replace(self, cells=[cell], counts=n[None], means=mean[None], scatters=scatter[None])
            for cell, n, mean, scatter in parts
        ]

    def overall(self) -> "Moments":
        """Merge all cells.

        Returns
        -------
        merged : Moments
            The moments of all rows, in one cell.
        """
        return self if len(self.cells) == 1 else _merge([self], [(None, None)] * len(self.cells))

    def by_domain(self) -> "Moments":
        """Merge the classes of each domain.

        Returns
        -------
        merged : Moments
            The moments with one cell for each domain.
        """
        return _merge([self], [(domain, None) for domain, _ in self.cells])

    def reduced(self, detail: Detail) -> "Moments":
        """Keep less of the scatter matrices of full moments.

        Parameters
        ----------
        detail : {"pooled", "diagonal"}
            Keep their sum, of shape (1, n_features, n_features), or their diagonals, of shape
            (n_cells, n_features).

        Returns
        -------
        reduced : Moments
            The same cells, counts and means.
        """
        if detail == self.detail:
            return self
        if detail == "pooled":
            return replace(self, scatters=self.scatters.sum(axis=0, keepdims=True), detail=detail)
        return replace(self, scatters=np.einsum("gjj->gj", self.scatters).copy(), detail=detail)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        return _merge([self, other._with_columns_of(self)], self.cells + other.cells)

    def __radd__(self, other: object) -> "Moments":
        """Let the built-in `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return (
            f"Moments({self.count} rows, {self.means.shape[1]} features, {len(self.cells)} cells, "
            f"domains {listing(self.domains)})"
        )

    def save(self, path: str | os.PathLike[str], *, allow_identifiable: bool = False) -> None:
        """Write a versioned file without pickle. An existing file is replaced only on success.

        Parameters
        ----------
        path : str or path
            The file to write.
        allow_identifiable : bool, default=False
            Save even if the file gives a row away: through a cell of under 3 rows or of equal ones,
            or a 0/1 feature that singles out one row of a cell. Otherwise that is refused.
        """
        if not check_flag("allow_identifiable", allow_identifiable):
            _refuse_identifiable(self)
        write_moments(path, vars(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Moments":
        """Read a file written by `save`. A damaged one raises `ValueError`.

        Parameters
        ----------
        path : str or path
            The file to read.

        Returns
        -------
        moments : Moments
            The moments as they were saved.
        """
        return cls(**read_moments(path))

    def _in_input_precision(self, values: Floats) -> Floats:
        return values.astype(np.float32) if self.single_precision else values

    def _with_columns_of(self, other: "Moments") -> "Moments":
        order = column_order(self.feature_names, other.feature_names, "one Moments", "the other")
        if order is not None:
            scatters = self.scatters[:, order]
            scatters = scatters if self.detail == "diagonal" else scatters[:, :, order]
            return replace(self, means=self.means[:, order], scatters=scatters)
        if self.means.shape[1] != other.means.shape[1]:
            raise ValueError(
                f"Moments of {other.means.shape[1]} and {self.means.shape[1]} features cannot be "
                "merged; give both the same columns."
            )
        return self


def _refuse_identifiable(moments: Moments) -> None:
    def refuse(cell: Cell, cause: str, remedy: str) -> NoReturn:
        place = f"domain {cell[0]!r}" + ("" if cell[1] is None else f", class {cell[1]!r}")
        raise ValueError(
            f"The file would give a row away: in {'all rows' if cell[0] is None else place}, "
            f"{cause}. {remedy}, or pass allow_identifiable=True if the file stays with you."
        )

    if moments.counts.min() < _FEWEST_SHARED_ROWS:
        cell = moments.cells[moments.counts.argmin()]
        refuse(cell, f"there are only {moments.counts.min()} row(s)", "Merge or drop that cell")
    if moments.detail != "pooled" and not (varies := moments.variances().any(axis=1)).all():
        refuse(moments.cells[varies.argmin()], "all rows are the same", "Merge or drop that cell")
    if moments.detail == "diagonal":  # which ties no feature to another
        return
    cells = moments.overall() if moments.detail == "pooled" else moments
    counts, squares = cells.counts[:, None], np.einsum("gjj->gj", cells.scatters)
    sums = cells.means * counts
    # Exactly one 1 among 0s, or one 0 among 1s: its covariances with the rest spell out that row.
    has_one = np.minimum(np.abs(sums - 1), np.abs(counts - sums - 1)) < 1e-4
    for k, j in np.argwhere(has_one & (np.abs(squares - 1 + 1 / counts) < 1e-4))[:1].tolist():
        feature = moments.feature_names[j] if moments.feature_names else j
        refuse(cells.cells[k], f"the 0/1 feature {feature!r} singles out one row", "Drop it")


def _merge(parts: Sequence[Moments], cells: Sequence[Cell]) -> Moments:
    """Merge the cells of all parts, each into the cell named at its position in `cells`."""
    first = parts[0]
    merged = _sorted_cells(set(cells))
    position = {cell: k for k, cell in enumerate(merged)}
    into = np.array([position[cell] for cell in cells])
    counts = np.concatenate([part.counts for part in parts])
    means = np.concatenate([part.means for part in parts])

    totals = np.zeros(len(merged), counts.dtype)
    np.add.at(totals, into, counts)
    # About one of the means, so that a constant column stays exactly constant.
    centres = means[np.unique(into, return_index=True)[1]]
    np.add.at(centres, into, (means - centres[into]) * (counts / totals[into])[:, None])
    gaps = (means - centres[into]) * np.sqrt(counts)[:, None]

    slots = into * (first.detail != "pooled")
    scatters = np.zeros((slots.max() + 1, *first.scatters.shape[1:]))
    for slot, scatter in zip(slots, (s for part in parts for s in part.scatters), strict=False):
        for rows in row_batches(len(scatter), scatter[0].size):  # so that Ctrl-C is seen
            scatters[slot, rows] += scatter[rows]
    if first.detail == "diagonal":
        np.add.at(scatters, into, gaps**2)
    else:
        for slot in np.flatnonzero(np.bincount(slots) > 1):
            scatters[slot] += outer_product(gaps[slots == slot].T)
    names = next((part.feature_names for part in parts if part.feature_names), None)
    single = all(part.single_precision for part in parts)
    return Moments(merged, totals, centres, scatters, names, first.detail, single)


def _sorted_cells(cells: set[Cell]) -> list[Cell]:
    """By domain and then by class, with None last."""
    domains, labels = (
        {name: rank for rank, name in enumerate([*sorted_names(set(names) - {None}), None])}
        for names in zip(*cells, strict=True)
    )
    return sorted(cells, key=lambda cell: (domains[cell[0]], labels[cell[1]]))


def find_cells(domains: Domains, classes: Classes | None) -> tuple[list[Cell], Integers]:
    """The sorted cells that have rows, and each row's position among them."""
    if classes is None:
        return [(domain, None) for domain in domains.names], domains.codes
    labels = [*classes.names.tolist(), None]
    present, codes = factorize(domains.codes * len(labels) + classes.codes % len(labels))
    pairs = (divmod(code, len(labels)) for code in present.tolist())
    return [(domains.names[domain], labels[label]) for domain, label in pairs], codes


def cell_moments(
    X: Matrix,
    cells: list[Cell] | None = None,
    codes: Integers | None = None,
    detail: Detail = "full",
) -> Moments:
    """The moments of checked rows, in one cell by default. An empty cell has a mean of zero."""
    cells = cells or [(SOURCE, None)]
    n_cells, width = len(cells), X.shape[1]
    counts, means = np.empty(n_cells, np.int64), np.empty((n_cells, width))
    if detail == "diagonal":
        scatters = np.empty((n_cells, width))
        core.moments(native(X), codes, counts, means, scatters, None)
    else:
        shape = (n_cells if detail == "full" else 1, width, width)
        remedy = "Use fewer features, or fewer domains and classes."
        scatters = allocate(shape, np.float64, "The scatter matrices", remedy)
        core.moments(native(X), codes, counts, means, None, scatters.reshape(-1, width))
    return Moments(cells, counts, means, scatters, None, detail, X.dtype.itemsize == 4)


def weighted_moments(X: Floats, cells: list[Cell], codes: Integers, weights: Floats) -> Moments:
    """The pooled moments of dense rows, which are overwritten. Counts are sums of the weights."""
    counts: Any = np.bincount(codes, weights)
    means = weighted_sums(X, np.eye(len(cells))[codes] * (weights / counts[codes])[:, None])[:-1].T
    X -= means[codes]
    return Moments(cells, counts, means, weighted_scatter(X, weights)[None], None, "pooled")


def group_means(X: Matrix, codes: Integers | None = None, n_groups: int = 1) -> Floats:
    """The float64 mean of each group of checked rows; zero for an empty group."""
    means = np.empty((n_groups, X.shape[1]))
    core.moments(native(X), codes, np.empty(n_groups, np.int64), means, None, None)
    return means


def means_and_variances(
    X: Matrix, codes: Integers | None = None, n_groups: int = 1
) -> tuple[Floats, Floats]:
    """The means and `Moments.variances` of checked rows, with one row for each group."""
    measured = cell_moments(X, [(code, None) for code in range(n_groups)], codes, "diagonal")
    return measured.means, measured.variances()


def standardising_scales(variances: Floats) -> Floats:
    """The factors that give columns a variance of 1, and that silence the constant ones."""
    return np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=variances > 0)


def moments(X: Data, y: Column = None, *, domains: Column = None) -> Moments:
    """Measure count, mean and covariance in one pass, for each (domain, class) cell.

    Parameters
    ----------
    X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
        The rows. Long input, such as a memory-mapped array, is read in blocks.
    y : array of shape (n_samples,), default=None
        Classes. Rows with a missing one form a cell of their own.
    domains : array of shape (n_samples,) or one name, default=None
        The domain of each row. By default all rows are in one, named "source".

    Returns
    -------
    moments : Moments
        They merge with others by `+`, and can be saved and given to `fit_moments`.

    Examples
    --------
    >>> import domainshift as ds
    >>> found = ds.moments([[1.0], [3.0], [8.0]], ["ill", "ill", "well"], domains="a")
    >>> found.cells, found.means.ravel()
    ([('a', 'ill'), ('a', 'well')], array([2., 8.]))
    """
    return read_in_blocks(X, y, domains, cell_moments, measures_all=True)


def read_in_blocks(
    X: Data,
    y: Column,
    domains: Column,
    measure: Callable[[Matrix, list[Cell], Integers | None], Moments],
    *,
    measures_all: bool = False,
) -> Moments:
    """Check a user's rows a block at a time, `measure` each block's cells, and merge.

    With `measures_all`, the full moments of every row are taken. A bad value then shows in them,
    which saves a large array the pass that would look for one.
    """
    if y is not None or domains is not None:
        check_beside_rows(X, y, domains)

    def measure_block(start: int, rows: Data, labels: Column, names: Column) -> Moments:
        is_large = is_float_array(rows) and rows.ndim == 2 and rows.size > _FEW_VALUES
        defers = measures_all and is_large
        matrix = rows if defers else check_matrix(rows, block_name(start))
        n_rows = matrix.shape[0]
        if labels is None and names is None:
            result = measure(matrix, [(SOURCE, None)], None)
        else:
            classes = None if labels is None else read_classes(labels, n_rows)
            result = measure(matrix, *find_cells(check_domains(names, n_rows), classes))
        if defers and not _are_moderate(result):
            check_matrix(rows, block_name(start))
        result.feature_names = None if rows is matrix else column_names(rows)
        return result

    return reduce_blocks(measure_block, operator.add, X, y=y, domains=domains)


def _are_moderate(moments: Moments) -> bool:
    """Whether full moments rule out any value that `check_matrix` would refuse."""
    squares = float(np.einsum("gjj->", moments.scatters))
    return squares + float(np.vdot(moments.means, moments.means)) < _MODERATE**2
