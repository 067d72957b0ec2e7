"""Nyström features: each row's kernel values against a fixed set of landmark rows."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from domainshift._compute.algebra import affine
from domainshift._compute.batches import BATCH_VALUES, row_batches
from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import allocate, require_memory
from domainshift._compute.sampling import sample_rows
from domainshift._inputs.containers import is_dask
from domainshift._inputs.labels import factorize
from domainshift._inputs.matrices import check_new_matrix, float_type
from domainshift._inputs.parameters import check_count, is_option
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.primitives.moments import Cell, Moments, cell_moments, weighted_moments

EXACT_ROWS = 10_000
AUTO_LANDMARKS = 2_000
# For a method that takes hundreds of products with the features, landmarks are cheaper above this.
CHEAPER_EXACT_ROWS = 2_500
USE_LANDMARKS = "Set n_landmarks to a few thousand."


def choose_landmarks(estimator: Any, X: Matrix, exact_rows: int = EXACT_ROWS) -> Matrix | None:
    """A copy of the rows that `estimator.n_landmarks` asks for, or None for the exact method.

    `"auto"` is exact up to `exact_rows`, and wherever landmarks would be all of the rows.
    """
    exact_rows = max(exact_rows, AUTO_LANDMARKS)
    wanted = estimator.n_landmarks
    if wanted is None and is_dask(X):
        raise ValueError("n_landmarks=None would gather the Dask array in memory; give a number.")
    if wanted is None or (
        is_option(wanted, "auto") and X.shape[0] <= exact_rows and not is_dask(X)
    ):
        return None
    if not np.isscalar(wanted):
        return check_new_matrix(estimator, wanted, "n_landmarks").astype(
            float_type(X.dtype), copy=True
        )
    if is_option(wanted, "auto"):
        wanted = AUTO_LANDMARKS
    count = check_count("n_landmarks", wanted, otherwise='"auto", None or an array of rows')
    return sample_rows(X, count).copy()


def landmark_penalty(kernel: Kernel, landmarks: Matrix) -> Floats:
    """P, such that the direction with coefficients b on the landmarks has squared norm b' P b."""
    penalty = kernel._replace(offset=0.0).matrix(landmarks.astype(np.float64, copy=False))
    # Repeated landmarks make it singular, and rounding then makes it indefinite.
    jitter = 4 * len(penalty) * np.finfo(np.float64).eps * (penalty.diagonal().max() or 1)
    penalty.flat[:: len(penalty) + 1] += jitter
    return penalty


def exact_gram(kernel: Kernel, rows: Matrix) -> Floats:
    """The features of the exact method, in which every row is a landmark."""
    gram = allocate((rows.shape[0],) * 2, rows.dtype, "The Gram matrix", USE_LANDMARKS)
    return kernel.matrix(rows, out=gram)


def project(estimator: Any, X: Matrix) -> Floats:
    """`(features - feature_mean_) @ coef_`, for kernel values against `support_` or else for X."""
    mean, coef = estimator.feature_mean_, estimator.coef_
    if estimator.support_ is None:
        return affine(X, coef, centre=mean)
    projected = Kernel(*estimator.kernel_).dot(X, estimator.support_, coef)
    projected -= np.einsum("j,jk->k", mean, coef).astype(projected.dtype)
    return projected.astype(X.dtype, copy=False)


def feature_blocks(n_rows: int, width: int) -> list[slice]:
    """Runs of rows whose float64 features take a bounded amount of memory."""
    # Merging a block's moments costs as much as measuring some hundred rows, so blocks are long.
    return row_batches(n_rows, max(width, 64), at_least=1024, values=4 * BATCH_VALUES)


def require_feature_memory(n_rows: int, width: int, n_squares: float) -> None:
    """Room for a block of features and their moments, and then for so many square matrices."""
    blocks = feature_blocks(n_rows, width)
    # While a block is measured, `reduce` still holds the last sum and its two terms.
    n_moments = 4 if len(blocks) > 2 else 1
    require_memory(
        8 * width * max(blocks[0].stop + n_moments * width, n_squares * width),
        f"A fit on {width:,} features or landmarks",
        "Use fewer.",
    )


def feature_moments(
    X: Matrix,
    features: Callable[[Matrix], Matrix],
    cells: list[Cell],
    codes: Integers,
    blocks: Iterable[slice | Integers],
    weights: Floats | None = None,
) -> Moments:
    """The pooled moments of `features(X)` over the blocks of rows, which are never held at once."""

    def measure(rows: slice | Integers) -> Moments:
        present, block_codes = factorize(codes[rows])
        block, own = features(take_rows(X, rows)), [cells[k] for k in present]
        if weights is None:
            return cell_moments(block, own, block_codes, "pooled")
        return weighted_moments(block, own, block_codes, weights[rows])

    return reduce(operator.add, map(measure, blocks))
