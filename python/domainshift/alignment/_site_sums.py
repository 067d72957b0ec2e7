"""What ComBat needs of each site's rows: sums that merge, with no matrix of feature by feature."""

from typing import Any, NamedTuple, Self

import numpy as np

from domainshift._compute.algebra import eigendecompose, multiply, outer_product, pivoted_cholesky
from domainshift._compute.batches import row_batches
from domainshift._compute.memory import allocate
from domainshift._compute.native import contiguous, core, native
from domainshift._inputs.domains import Domains
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.names import sorted_names
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.alignment._covariates import Term, sorted_terms, take_or_zeros
from domainshift.alignment._tables import Table
from domainshift.primitives.moments import Moments, cell_moments, find_cells

_LARGEST = 1e150
_FEWER_TERMS = "Keep fewer covariates, categories or knots."
# What rounding leaves of a column's variance, as a share of it, for each column.
_NO_VARIANCE = 1e-15


class SiteSums(NamedTuple):
    """Counts, means and centred sums of b sites, p terms and d features.

    Each feature is summed over the rows that have it. Without gaps, all features have the same
    rows, and the axis marked k has one entry for all. With gaps it has d.
    """

    sites: list[Any]
    terms: list[Term]
    sizes: Integers  # b
    counts: Floats  # b, k
    term_means: Floats  # b, p, k
    term_scatters: Floats  # b, p, p, k
    means: Floats  # b, d
    products: Floats  # b, p, d
    squares: Floats  # b, d
    is_single: bool
    # Only for CovBat: each site's R, with R'R the scatter matrix of its terms and then features.
    roots: list[Floats] | None = None

    @classmethod
    def of_moments(cls, moments: Moments, columns: list[int], with_roots: bool) -> Self:
        """The sums from moments with one cell a site, for terms that are columns as they stand."""
        (n_sites, width), scatters = moments.means.shape, moments.scatters
        products = scatters[:, columns] if columns else np.empty((n_sites, 0, width))
        order = [*columns, *range(width)]
        return cls(
            moments.domains,
            [(column, None) for column in columns],
            moments.counts,
            moments.counts[:, None].astype(np.float64),
            moments.means[:, columns, None],
            products[:, :, columns, None],
            moments.means,
            products,
            moments.reduced("diagonal").scatters,
            moments.single_precision,
            [_root_of_scatter(scatter)[:, order] for scatter in scatters] if with_roots else None,
        )

    def with_terms(self, terms: list[Term]) -> Self:
        """The sums for other terms. Those of a category that no row had are zero."""
        if terms == self.terms:
            return self

        def take(values: Floats, axis: int = 1) -> Floats:
            return take_or_zeros(values, axis, self.terms, terms)

        p = len(self.terms)
        return self._replace(
            terms=terms,
            term_means=take(self.term_means),
            term_scatters=take(take(self.term_scatters), 2),
            products=take(self.products),
            roots=self.roots and [np.hstack([take(r[:, :p]), r[:, p:]]) for r in self.roots],
        )

    def _with_sites(self, sites: list[Any]) -> Self:
        if sites == self.sites:
            return self
        arrays: dict[str, Any] = {
            name: take_or_zeros(value, 0, self.sites, sites)
            for name, value in self._asdict().items()
            if isinstance(value, np.ndarray)
        }
        if self.roots:
            roots = dict(zip(self.sites, self.roots, strict=True))
            arrays["roots"] = [roots.get(site, self.roots[0][:0]) for site in sites]
        return self._replace(sites=sites, **arrays)


def merge_sums(first: SiteSums, second: SiteSums) -> SiteSums:
    """The sums of the rows of both, by the formulas of Chan, Golub and LeVeque."""
    sites = sorted_names({*first.sites, *second.sites})
    terms = sorted_terms({*first.terms, *second.terms})
    a, b = (part.with_terms(terms)._with_sites(sites) for part in (first, second))
    counts = a.counts + b.counts
    share = b.counts / np.maximum(counts, 1)
    weight, gap, term_gap = a.counts * share, b.means - a.means, b.term_means - a.term_means
    weighted_gap = weight[:, None] * term_gap
    roots = None
    if a.roots and b.roots:
        gaps = np.sqrt(weight) * np.hstack([term_gap[..., 0], gap])
        roots = [
            _root_of_rows(np.vstack([x, y, between])) if is_shared else np.vstack([x, y])
            for x, y, between, is_shared in zip(a.roots, b.roots, gaps, weight[:, 0], strict=True)
        ]
    return SiteSums(
        sites,
        terms,
        a.sizes + b.sizes,
        counts,
        a.term_means + share[:, None] * term_gap,
        a.term_scatters + b.term_scatters + weighted_gap[:, :, None] * term_gap[:, None],
        a.means + share * gap,
        a.products + b.products + weighted_gap * gap[:, None],
        a.squares + b.squares + weight * gap**2,
        a.is_single and b.is_single,
        roots,
    )


def measure_sums(
    table: Table, terms: list[Term], design: Floats, sites: Domains, with_roots: bool
) -> SiteSums:
    """Read the rows once, or three times if they have gaps."""
    X, codes, n_sites = table.matrix, sites.codes, len(sites.names)
    sizes, centres, scatters = _design_moments(design, sites)
    # The rows' weights in the sums: 1, and their terms about their site's mean.
    weights = np.ones((len(design), 1 + len(terms)))
    for k, centre in enumerate(centres.T):  # by column, since NumPy is slow along short rows
        np.subtract(design[:, k], centre.take(codes), out=weights[:, k + 1])
    # Sums are taken about a value of each site, so that a large mean costs no precision.
    origins = np.empty((n_sites, X.shape[1]))
    core.first_observed(native(X), codes, origins)
    sums = _sum(X, codes, origins, weights, "deviations")
    if has_gaps := not np.isfinite(sums[:, -1]).all():
        sums = _sum(X, codes, origins, weights, "observed deviations")
    if not (np.sqrt(sums[:, -1].max()) < _LARGEST and np.abs(origins).max() < _LARGEST):
        table.refuse_extreme_values()
    counts: Floats = sizes[:, None].astype(np.float64)
    totals = sums[:, 0]
    term_means, term_scatters, products = centres[..., None], scatters[..., None], sums[:, 1:-1]
    if has_gaps:
        counts, moved, term_scatters = _observed_design(X, codes, origins, weights)
        term_means, products = term_means + moved, products - moved * totals[:, None]
    offsets = totals / np.maximum(counts, 1)
    means, squares = origins + offsets, sums[:, -1] - offsets * totals
    roots = None
    if with_roots:
        if has_gaps:
            refuse_gaps(table)
        roots = [
            _root_of_site(X[rows], design[rows], np.append(centre, mean))
            for rows, centre, mean in zip(sites.groups(), centres, means, strict=True)
        ]
    return SiteSums(
        sites.names,
        terms,
        sizes,
        counts,
        term_means,
        term_scatters,
        means,
        products,
        squares,
        X.dtype == np.float32,
        roots,
    )


def refuse_gaps(table: Table) -> None:
    if np.isnan(table.matrix.min()):
        row = np.isnan(to_dense(table.matrix)).any(axis=1).argmax()
        raise ValueError(
            f"{table.name} contains NaN, first in row {row}, and the covariance step needs "
            "complete rows. Impute the missing values, or set covariance=None."
        )


def _design_moments(design: Floats, sites: Domains) -> tuple[Integers, Floats, Floats]:
    if design.shape[1] == 0:
        n_sites = len(sites.names)
        return np.bincount(sites.codes), np.empty((n_sites, 0)), np.empty((n_sites, 0, 0))
    moments = cell_moments(design, *find_cells(sites, None))
    return moments.counts, moments.means, moments.scatters


def _sum(X: Matrix, codes: Integers, origins: Floats, weights: Floats, of: str) -> Floats:
    """For each site, the sums of the values times each column of weights, and of their squares."""
    shape = len(origins), weights.shape[1] + 1, X.shape[1]
    sums = allocate(shape, np.float64, "The sums of the sites", _FEWER_TERMS)
    core.site_sums(native(X), codes, origins, contiguous(weights), of, sums.reshape(-1, shape[2]))
    return sums


def _observed_design(
    X: Matrix, codes: Integers, origins: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The count, and the mean and scatter of the terms, over the rows that have each feature."""
    left, right = np.triu_indices(weights.shape[1])
    sums = sum(
        _sum(X[rows], codes[rows], origins, weights[rows, left] * weights[rows, right], "observed")
        for rows in row_batches(len(codes), len(left))
    )
    pairs = np.empty((weights.shape[1],) * 2, np.intp)
    pairs[left, right] = pairs[right, left] = np.arange(len(left))
    counts, totals, products = (np.take(sums, k, 1) for k in (0, pairs[0, 1:], pairs[1:, 1:]))
    means = totals / np.maximum(counts, 1)[:, None]
    products -= means[:, :, None] * totals[:, None]
    return counts, means, products


def _root_of_site(X: Matrix, design: Floats, means: Floats) -> Floats:
    return _root_of_rows(np.hstack([design, to_dense(X)]) - means)


def _root_of_rows(rows: Floats) -> Floats:
    """A root with no more rows than columns, which tells no more than the scatter matrix does."""
    if len(rows) >= rows.shape[1]:
        return _root_of_scatter(outer_product(rows.T))
    ((_, rotation),) = eigendecompose([outer_product(rows)])
    return multiply(rotation, rows)


def _root_of_scatter(scatter: Floats) -> Floats:
    # In each column's own unit, or the rounding of large columns would swamp small ones.
    lengths = np.sqrt(np.maximum(scatter.diagonal(), 0))
    units = np.where(lengths > 0, lengths, 1)
    factor, order = pivoted_cholesky(scatter / units / units[:, None], _NO_VARIANCE * len(units))
    root = np.zeros((max(factor.shape[1], 1), len(units)))
    root[: factor.shape[1], order] = factor.T
    return root * lengths
