"""Whitening, and alignment of one covariance to another."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from domainshift._inputs.matrices import check_matrix, check_pair
from domainshift._inputs.parameters import check_number, is_option
from domainshift._inputs.types import Data, Floats, Matrix
from domainshift.primitives.algebra import affine, eigendecompose, multiply, outer_product, rescale
from domainshift.primitives.memory import allocate, require_memory
from domainshift.primitives.moments import Moments, cell_moments, group_means, read_in_blocks
from domainshift.primitives.native import contiguous, core


class Spectrum(NamedTuple):
    """A mean, and a covariance as `vectors.T @ diag(values) @ vectors`, by ascending value.

    With fewer rows than features, only the directions that the rows span are kept.
    """

    mean: Floats
    values: Floats
    vectors: Floats

    @property
    def is_complete(self) -> bool:
        return len(self.values) == len(self.mean)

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


def spectra(samples: Sequence[Matrix | Moments], *, precise: bool = False) -> list[Spectrum]:
    """The spectrum of each set of two or more rows, or of their moments.

    `precise` does float32 input in float64, for uses that divide by the smallest values.
    """
    means, squares, centred = zip(*(_decomposable(s, precise) for s in samples), strict=True)
    result = []
    for mean, rows, (values, vectors) in zip(means, centred, eigendecompose(squares), strict=True):
        if rows is not None:
            rounding = max(4 * np.finfo(rows.dtype).eps, len(mean) * np.finfo(np.float64).eps)
            first = np.searchsorted(values, max(values[-1], 0) * rounding, side="right")
            values = values[first:]
            vectors = multiply(
                (vectors[first:] / np.sqrt(values)[:, None]).astype(rows.dtype), rows
            )
        result.append(Spectrum(mean, values, vectors))
    return result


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


def _decomposable(sample: Matrix | Moments, precise: bool) -> tuple[Floats, Floats, Floats | None]:
    """The mean, and the covariance or else the smaller Gram matrix and the rows that give it."""
    if not isinstance(sample, Moments):
        n_rows, width = sample.shape
        widen = precise and sample.dtype != np.float64
        if n_rows < width:
            sample = sample.astype(np.float64) if widen else sample
            mean = group_means(sample)[0]
            rows = rescale(sample, mean, np.full(width, (n_rows - 1) ** -0.5))
            return mean, outer_product(rows), rows
        own = precise_moments(sample) if widen else cell_moments(sample)
        return (
            own.means[0],
            np.divide(own.scatters[0], max(n_rows - 1, 1), out=own.scatters[0]),
            None,
        )
    return sample.means[0], sample.scatters[0] / max(sample.counts[0] - 1, 1), None


def precise_moments(X: Matrix) -> Moments:
    """The moments of float32 rows, with the arithmetic of float64."""
    return read_in_blocks(X, None, None, lambda rows, *_: cell_moments(rows.astype(np.float64)))


def check_ridge(ridge: float | str) -> float | None:
    """The number, or None for "auto"."""
    if is_option(ridge, "auto"):
        return None
    return check_number("ridge", ridge, at_least=0, otherwise='"auto"')


def choose_ridge(ridge: float | None, fitted: Sequence[Spectrum]) -> float:
    """The given ridge, or the average feature variance of the domains."""
    if ridge is not None:
        return ridge
    variance = sum(float(s.values.sum()) for s in fitted) / (len(fitted) * len(fitted[0].mean))
    return variance if variance > 0 else 1.0


def alignment_matrix(source: Spectrum, target: Spectrum, ridge: float) -> Floats | None:
    """Whitening and recolouring in one matrix; None if the source spans fewer directions."""
    if not source.is_complete:
        return None
    if target.is_complete:
        return multiply(source.power(ridge, -0.5), target.power(ridge, 0.5))
    return target.apply_power(source.power(ridge, -0.5), ridge, 0.5)


def align(X: Matrix, source: Spectrum, target: Spectrum, ridge: float) -> Floats:
    """Give source rows the target's mean and covariance, without an `alignment_matrix`."""
    dtype = np.promote_types(X.dtype, source.vectors.dtype)
    rows = rescale(X.astype(dtype, copy=False), source.mean)
    target.apply_power(source.apply_power(rows, ridge, -0.5), ridge, 0.5)
    rows += target.mean.astype(dtype)
    return rows.astype(X.dtype, copy=False)


def whitening_matrix(X: Data, *, ridge: float | str = "auto") -> Floats:
    """The symmetric matrix (covariance + ridge I) ** -1/2.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
    ridge : float or "auto"
        `"auto"` is the average feature variance. With 0, directions without variance map to zero.

    Returns
    -------
    ndarray of shape (d, d)
    """
    given = check_ridge(ridge)
    X = check_matrix(X, min_rows=2)
    n_bytes = 8 * X.shape[1] * (X.shape[1] + 2 * min(X.shape))
    require_memory(n_bytes, f"Whitening {X.shape[1]:,} features", "Use fewer features.")
    fitted = spectra([X], precise=given is not None)
    return fitted[0].power(choose_ridge(given, fitted), -0.5).astype(X.dtype, copy=False)


def coral(X_source: Data, X_target: Data, *, ridge: float | str = "auto") -> Floats:
    """The source rows, moved to the mean and covariance of the target (Sun et al. 2016).

    Parameters
    ----------
    X_source : array, sparse matrix or frame of shape (n, d)
    X_target : array, sparse matrix or frame of shape (m, d)
    ridge : float or "auto"
        Added to the diagonal of both covariances. `"auto"` is their average feature variance.

    Returns
    -------
    ndarray of shape (n, d)
    """
    given = check_ridge(ridge)
    X_source, X_target = check_pair(X_source, X_target, ("X_source", "X_target"), min_rows=2)
    require_spectra_memory((X_source.shape[0], X_target.shape[0]), X_source, X_source.shape[0])
    source, target = spectra([X_source, X_target], precise=given is not None)
    chosen = choose_ridge(given, (source, target))
    if (matrix := alignment_matrix(source, target, chosen)) is None:
        return align(X_source, source, target, chosen)
    return affine(X_source, matrix, centre=source.mean, offset=target.mean)
