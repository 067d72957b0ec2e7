"""Whitening, and alignment of one covariance to another."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import add
from typing import NamedTuple

import numpy as np

from domainshift._compute.algebra import affine, eigendecompose, multiply, outer_product, rescale
from domainshift._compute.blocks import reduce_blocks
from domainshift._compute.memory import allocate, require_memory
from domainshift._compute.native import contiguous, core
from domainshift._inputs.matrices import check_matrix, check_pair
from domainshift._inputs.parameters import check_number, is_option
from domainshift._inputs.types import Data, Floats, Matrix
from domainshift.primitives.moments import Moments, cell_moments

_EPSILON = np.finfo(np.float64).eps

# A map that differs from a multiple of the identity only in the span of some orthonormal rows:
# that multiple, the rows, and what is added for each of them.
SpanMap = tuple[float, Floats, Floats]


class Spectrum(NamedTuple):
    """A mean, and a covariance as `vectors.T @ diag(values) @ vectors`, by ascending value.

    The covariance is that of the columns times `scales`, if there are any. With fewer rows than
    features, only the directions that the rows span are kept.
    """

    mean: Floats
    values: Floats
    vectors: Floats
    scales: Floats | None = None

    @property
    def is_complete(self) -> bool:
        return len(self.values) == len(self.mean)

    def covariance(self) -> Floats:
        """The covariance in the columns' own units."""
        matrix = self.power(0, 1)
        if self.scales is not None:
            # Rounding must not pass for the variance of a column in a tiny unit.
            varies = matrix.diagonal() > len(matrix) * _EPSILON * self.values.max(initial=0)
            units = varies / self.scales
            matrix *= units
            matrix *= units[:, None]
        return matrix

    def power(self, ridge: float, exponent: float) -> Floats:
        """(covariance + ridge I) ** exponent, in float64."""
        width = len(self.mean)
        out = allocate((width, width), np.float64, "The matrix", "Use fewer features.")
        vectors = contiguous(self.vectors, np.float64)
        core.power_matrix(contiguous(self.values), vectors, ridge, exponent, out)
        return out

    def apply_power(self, rows: Floats, ridge: float, exponent: float) -> Floats:
        """Multiply dense rows by `power` in place, without forming it."""
        vectors = contiguous(self.vectors, rows.dtype)
        core.apply_power(contiguous(self.values), vectors, ridge, exponent, rows)
        return rows


def spectra(
    samples: Sequence[Matrix | Moments], ridge: float | None, target: int | None = None
) -> list[Spectrum]:
    """The spectrum of each set of two or more rows, or of their moments.

    With a numeric `ridge`, float32 input is done in float64, as a small one magnifies rounding.
    Without one, but with a `target`, the columns of all samples are first put in one unit.
    """
    return [
        found if rows is None else _of_features(found, rows)
        for found, rows in _smaller_spectra(samples, ridge, target)
    ]


def _smaller_spectra(
    samples: Sequence[Matrix | Moments], ridge: float | None, target: int | None
) -> list[tuple[Spectrum, Floats | None]]:
    """As `spectra`, but wide samples give the eigenpairs of `rows @ rows.T`, and those rows."""
    measured = [_measure(sample, precise=ridge is not None) for sample in samples]
    scales: Sequence[Floats | None] = [None] * len(samples)
    if ridge is None and target is not None:
        scales = _column_scales([moments for moments, _ in measured], target)
    squares, centred = zip(*map(_decomposable, measured, scales), strict=True)
    return [
        (Spectrum(moments.means[0], *pairs, own), rows)
        for (moments, _), own, rows, pairs in zip(
            measured, scales, centred, eigendecompose(squares), strict=True
        )
    ]


def _of_features(found: Spectrum, rows: Floats) -> Spectrum:
    values, vectors = spanned_directions(rows, found.values, found.vectors)
    return found._replace(values=values, vectors=vectors)


def spanned_directions(rows: Floats, values: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """The eigenpairs of `rows.T @ rows` that are not zero, from those of `rows @ rows.T`."""
    values, factors = _spanning_factors(rows, values, vectors)
    return values, multiply(factors, rows)


def _spanning_factors(rows: Floats, values: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues that are not zero, and the factors that turn `rows` into their directions."""
    rounding = max(4 * np.finfo(rows.dtype).eps, rows.shape[1] * _EPSILON)
    first = np.searchsorted(values, max(values[-1], 0) * rounding, side="right")
    factors = vectors[first:] / np.sqrt(values[first:])[:, None]
    return values[first:], factors.astype(rows.dtype, copy=False)


def require_spectra_memory(counts: Iterable[int], X: Matrix, n_other_rows: int = 0) -> None:
    """Room for the spectra and maps of domains with so many rows like `X`'s, and for other rows."""
    width, itemsize = X.shape[1], X.dtype.itemsize
    sides = [min(int(count), width) for count in counts]
    each = (16 * width if side == width else 2 * itemsize * side for side in sides)
    require_memory(
        width * sum(each) + max(8 * max(sides) ** 2, itemsize * n_other_rows * width),
        f"Whitening {width:,} features",
        "Use fewer features.",
    )


def _measure(sample: Matrix | Moments, *, precise: bool) -> tuple[Moments, Matrix | None]:
    """Moments that may be overwritten; of wide rows only the diagonal ones, with those rows."""
    if isinstance(sample, Moments):
        return replace(sample, scatters=sample.scatters.copy()), None
    n_rows, width = sample.shape
    widen = precise and sample.dtype != np.float64
    if n_rows < width:
        sample = sample.astype(np.float64) if widen else sample
        return cell_moments(sample, detail="diagonal"), sample
    if widen:
        return reduce_blocks(lambda _, rows: cell_moments(rows.astype(float)), add, sample), None
    return cell_moments(sample), None


def _column_scales(measured: Sequence[Moments], target: int) -> list[Floats]:
    counts = np.array([moments.counts[0] for moments in measured], np.float64)
    degrees = np.maximum(counts - 1, 1)
    variances = np.concatenate([moments.variances() for moments in measured])
    variances *= (counts / degrees)[:, None]
    scales = np.empty_like(variances)
    core.column_scales(variances, degrees, target, scales)
    if not variances.all():
        # A column that never varies takes its size as its unit, so that rounding stays relative.
        sizes = np.abs([moments.means[0] for moments in measured]).max(axis=0)
        scales /= np.where(variances.any(axis=0) | (sizes == 0), 1, sizes)
    return list(scales)


def _decomposable(
    measured: tuple[Moments, Matrix | None], scales: Floats | None
) -> tuple[Floats, Floats | None]:
    """The covariance, or else the smaller Gram matrix and the rows that give it."""
    moments, sample = measured
    degrees = max(int(moments.counts[0]) - 1, 1)
    if sample is not None:
        factors = np.ones(sample.shape[1]) if scales is None else scales
        rows = rescale(sample, moments.means[0], factors * degrees**-0.5)
        return outer_product(rows), rows
    covariance = moments.scatters[0]
    if scales is None:
        covariance /= degrees
    else:
        covariance *= scales / degrees
        covariance *= scales[:, None]
    return covariance, None


def check_ridge(ridge: float | str) -> float | None:
    """The number, or None for "auto"."""
    if is_option(ridge, "auto"):
        return None
    return check_number("ridge", ridge, at_least=0, otherwise='"auto"')


def noise_ridge(source: Spectrum, target: Spectrum, n_source: int, n_target: int) -> float:
    """The ridge that hides sampling noise; infinite if the covariances differ by no more."""
    cosines = multiply(source.vectors, target.vectors.T)
    return core.noise_ridge(
        source.values, n_source - 1, target.values, n_target - 1, len(source.mean), cosines
    )


def alignment_matrix(source: Spectrum, target: Spectrum, ridge: float) -> Floats | None:
    """Whitening and recolouring in one matrix; None if the source spans fewer directions."""
    if not source.is_complete:
        return None
    if ridge == np.inf:
        matrix: Floats = np.eye(len(source.mean))
    elif target.is_complete:
        matrix = multiply(source.power(ridge, -0.5), target.power(ridge, 0.5))
    else:
        matrix = target.apply_power(source.power(ridge, -0.5), ridge, 0.5)
    return in_own_units(matrix, source, target)


def in_own_units(matrix: Floats, source: Spectrum, target: Spectrum) -> Floats:
    """Turn a map between the scaled columns into one between the given ones, in place."""
    if source.scales is not None and target.scales is not None:
        matrix *= source.scales[:, None]
        matrix /= target.scales
    return matrix


def align(
    X: Matrix, source: Spectrum, target: Spectrum, ridge: float, span_map: SpanMap | None = None
) -> Floats:
    """Give source rows the target's mean and covariance, by `span_map` or else by CORAL's map."""
    if ridge == np.inf and source.scales is not None and target.scales is not None:
        rows = rescale(X, source.mean, source.scales / target.scales)
        rows += target.mean.astype(rows.dtype)
        return rows
    dtype = np.promote_types(X.dtype, source.vectors.dtype)
    rows = rescale(X.astype(dtype, copy=False), source.mean, source.scales)
    if span_map is None:
        target.apply_power(source.apply_power(rows, ridge, -0.5), ridge, 0.5)
    else:
        multiple, basis, added = span_map
        rows = multiple * rows + multiply(multiply(rows, basis.T), added)
    return _in_target_units(rows, target).astype(X.dtype, copy=False)


def _wide_coral(X_source: Matrix, X_target: Matrix, ridge: float | None) -> Floats:
    """CORAL with fewer rows than features on both sides.

    Each moved row is a combination of the centred rows of both, so the weights are found from the
    rows' inner products, and no direction among the features is formed.
    """
    (source, own), (target, other) = _smaller_spectra([X_source, X_target], ridge, 1)
    assert own is not None
    assert other is not None
    own_values, own_factors = _spanning_factors(own, source.values, source.vectors)
    other_values, other_factors = _spanning_factors(other, target.values, target.vectors)
    # The source's rows along the target's directions.
    along = multiply(multiply(own, other.T), other_factors.T)
    degrees = len(own) - 1
    if ridge is None:
        cosines = multiply(own_factors, along)
        ridge = core.noise_ridge(
            own_values, degrees, other_values, len(other) - 1, own.shape[1], cosines
        )
    if ridge == np.inf:
        return align(X_source, source, target, ridge)

    spanned = source.vectors[len(own) - len(own_values) :]
    whitening = Spectrum(np.zeros(len(own)), own_values, spanned).power(ridge, -0.5)
    whitening = (whitening * degrees**0.5).astype(own.dtype, copy=False)
    along *= (np.sqrt(other_values + ridge) - ridge**0.5).astype(own.dtype)
    rows = multiply(multiply(multiply(whitening, along), other_factors), other)
    if ridge > 0:
        rows += multiply(whitening * ridge**0.5, own)
    return _in_target_units(rows, target).astype(X_source.dtype, copy=False)


def _in_target_units(rows: Floats, target: Spectrum) -> Floats:
    if target.scales is not None:
        rows /= target.scales.astype(rows.dtype)
    rows += target.mean.astype(rows.dtype)
    return rows


def whitening_matrix(X: Data, *, ridge: float | str = "auto") -> Floats:
    """Compute the symmetric matrix (covariance + ridge I) ** -1/2.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n_samples, n_features)
        Two or more rows.
    ridge : float or "auto", default="auto"
        `"auto"` is the average feature variance. With 0, directions without variance map to zero.

    Returns
    -------
    W : ndarray of shape (n_features, n_features)
        Multiply centred rows by it to whiten them.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> X = np.random.default_rng(0).normal(size=(100, 2)) @ [[2, 1], [0, 3]]
    >>> white = X @ ds.whitening_matrix(X, ridge=0)
    >>> np.allclose(np.cov(white.T), np.eye(2))
    True
    """
    given = check_ridge(ridge)
    X = check_matrix(X, min_rows=2)
    n_bytes = 8 * X.shape[1] * (X.shape[1] + 2 * min(X.shape))
    require_memory(n_bytes, f"Whitening {X.shape[1]:,} features", "Use fewer features.")
    [fitted] = spectra([X], given)
    if given is None:
        variance = float(fitted.values.sum()) / X.shape[1]
        given = variance if variance > 0 else 1.0
    return fitted.power(given, -0.5).astype(X.dtype, copy=False)


def coral(X_source: Data, X_target: Data, *, ridge: float | str = "auto") -> Floats:
    """Move the source rows to the mean and covariance of the target.

    Parameters
    ----------
    X_source : array, sparse matrix or frame of shape (n, n_features)
        The rows to move, two or more.
    X_target : array, sparse matrix or frame of shape (m, n_features)
        Two or more rows of the target.
    ridge : float or "auto", default="auto"
        A number is added to the diagonal of each covariance, as in the paper. `"auto"` aligns the
        covariances only as far as they differ beyond sampling noise, whatever the columns' units.

    Returns
    -------
    aligned : ndarray of shape (n, n_features)
        The moved source rows.

    References
    ----------
    .. [1] B. Sun, J. Feng and K. Saenko. "Return of Frustratingly Easy Domain Adaptation." AAAI,
       2016.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.coral([[0.0], [1.0], [2.0]], [[10.0], [20.0], [30.0]], ridge=0).ravel()
    array([10., 20., 30.])
    """
    given = check_ridge(ridge)
    X_source, X_target = check_pair(X_source, X_target, ("X_source", "X_target"), min_rows=2)
    require_spectra_memory((X_source.shape[0], X_target.shape[0]), X_source, X_source.shape[0])
    counts = X_source.shape[0], X_target.shape[0]
    # Above half the width, the small products cost more than the directions that they avoid.
    if 2 * max(counts) <= X_source.shape[1]:
        return _wide_coral(X_source, X_target, given)
    source, target = spectra([X_source, X_target], given, target=1)
    chosen = noise_ridge(source, target, *counts) if given is None else given
    if chosen == np.inf or (matrix := alignment_matrix(source, target, chosen)) is None:
        return align(X_source, source, target, chosen)
    return affine(X_source, matrix, centre=source.mean, offset=target.mean)
