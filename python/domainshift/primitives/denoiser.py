"""One layer of a marginalised denoising autoencoder."""

import operator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from domainshift._compute.algebra import affine, copy_dense, multiply, refusing_singular, rescale
from domainshift._compute.batches import row_batches
from domainshift._compute.memory import require_memory
from domainshift._compute.native import contiguous, core, native
from domainshift._inputs.matrices import check_matrix
from domainshift._inputs.parameters import check_number
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Data, Floats, Matrix
from domainshift.primitives.moments import Moments, cell_moments, group_means

# With less noise than this, the system can be too ill-conditioned for float32.
_FLOAT32_NOISE = 0.05
_REMEDY = "Use fewer features, float32, or MSDA with a block_size."
_SINGULAR = (
    "noise={:g} and ridge={:g} leave the denoiser singular on features of this size. Raise either, "
    "or scale the features down."
)


class Layer(NamedTuple):
    """A fitted layer: its weights with the bias last, or a smaller factor of them."""

    matrix: Floats
    is_factor: bool
    # The mean of each input column, above the inverse root of its penalty.
    statistics: Floats
    noise: float

    def weights(self) -> Floats:
        if not self.is_factor:
            return self.matrix
        width = self.matrix.shape[1]
        require_memory(self.matrix.itemsize * width**2, "The denoiser", _REMEDY)
        weights = np.empty((width + 1, width), self.matrix.dtype)
        core.expand_factor(
            contiguous(self.matrix), self.noise, contiguous(self.statistics), weights
        )
        return weights

    def expanded_for(self, n_rows: int) -> "Layer":
        """The form of this layer that is cheaper for so many rows."""
        rank, width = self.matrix.shape
        if not self.is_factor or n_rows * (4 * rank - 2 * width) <= rank * width:
            return self
        return self._replace(matrix=self.weights(), is_factor=False)

    def apply(self, X: Matrix, out: Floats) -> None:
        """Write the hidden features of `X` to `out`, which has its dtype and shape."""
        if not self.is_factor:
            affine(X, self.matrix[:-1], offset=self.matrix[-1], apply_tanh=True, out=out)
        else:
            factor = contiguous(self.matrix, X.dtype)
            core.denoise_by_factor(native(X), factor, self.noise, contiguous(self.statistics), out)


def check_denoiser(noise: float, ridge: float) -> tuple[float, float]:
    noise = check_number("noise", noise, at_least=0, below=1)
    if noise == 0:
        return noise, check_number("Without noise, ridge", ridge, above=0)
    return noise, check_number("ridge", ridge, at_least=0)


def layer_costs(n_rows: int, width: int, share: float = 1.0) -> tuple[float, float]:
    """The operations to fit and apply a layer, as a factor and as weights.

    Sparse rows cost a `share` of what dense ones do in the second form.
    """
    return 3 * n_rows**2 * width + n_rows**3 / 3, 3 * share * n_rows * width**2 + width**3


def fit_layer(X: Matrix, noise: float, ridge: float, hidden: Floats | None = None) -> Layer:
    """Fit a layer in its cheaper form, and write its output on `X` to `hidden` if given."""
    if X.dtype == np.float32 and noise < _FLOAT32_NOISE:
        layer = fit_layer(X.astype(np.float64), noise, ridge)
        layer = layer._replace(matrix=layer.matrix.astype(np.float32))
        if hidden is not None:
            layer.apply(X, hidden)
        return layer

    n_rows, width = X.shape
    stored = X.size if isinstance(X, np.ndarray) else min(8 * X.nnz, n_rows * width)
    of_factor, of_weights = layer_costs(n_rows, width, stored / (n_rows * width))
    by_factor = of_factor < of_weights
    side = n_rows if by_factor else width
    require_memory(X.dtype.itemsize * side * (side + width), "The denoiser", _REMEDY)
    statistics, scratch = np.empty((2, width)), np.empty((side, side), X.dtype)
    matrix = np.empty((n_rows if by_factor else width + 1, width), X.dtype)
    with refusing_singular(_SINGULAR.format(noise, ridge)):
        if by_factor:
            core.denoiser_factor(native(X), noise, ridge, statistics, scratch, matrix, hidden)
            return Layer(matrix, True, statistics, noise)
        core.denoiser_weights(native(X), noise, ridge, statistics, scratch, matrix)
    layer = Layer(matrix, False, statistics, noise)
    if hidden is not None:
        layer.apply(X, hidden)
    return layer


def denoiser_moments(X: Matrix, noise: float) -> Moments:
    """The moments of some rows, precise enough for `layer_from_moments`."""
    return cell_moments(X.astype(np.float64, copy=False) if noise < _FLOAT32_NOISE else X)


def layer_from_moments(moments: Moments, noise: float, ridge: float, dtype: Any) -> Layer:
    """Fit a layer on rows that are known only by their moments, in one cell."""
    scatter, width = moments.scatters[0], moments.means.shape[1]
    require_memory(16 * width**2, "The denoiser", _REMEDY)
    statistics = np.array([moments.means[0], scatter.diagonal()])
    weights, scratch = np.vstack([scatter, np.empty(width)]), np.empty_like(scatter)
    with refusing_singular(_SINGULAR.format(noise, ridge)):
        core.solve_denoiser(moments.count, noise, ridge, statistics, scratch, weights)
    return Layer(weights.astype(dtype, copy=False), False, statistics, noise)


def fit_block(block: Matrix, targets: Matrix, noise: float, ridge: float, out: Floats) -> Floats:
    """Write the weights that rebuild `targets` from a corrupted `block`, and return their bias."""
    layer = fit_layer(block, noise, ridge)
    (mean, scale), keep = layer.statistics, 1 - noise
    # The block's own weights are (I - inverse penalty) / keep, which gives the inverse needed here.
    inverse = layer.weights()[:-1]
    inverse[np.diag_indices(len(mean))] -= 1 / keep
    inverse = rescale(inverse, np.zeros_like(mean), -(scale**2))

    def transposed_part(rows: slice) -> Floats:
        solved = affine(take_rows(block, rows), inverse, centre=mean)
        columns = take_rows(targets, rows).T
        return affine(columns if isinstance(columns, np.ndarray) else columns.tocsr(), solved)

    parts = map(transposed_part, row_batches(*block.shape, at_least=4096))
    copy_dense(reduce(operator.iadd, parts).T, out)
    return group_means(targets)[0] - keep * multiply(mean[None].astype(out.dtype), out)[0]


def marginalized_denoiser(X: Data, *, noise: float = 0.5, ridge: float = 1e-5) -> Floats:
    """Find the linear map that best rebuilds rows whose features are zeroed at random.

    It is averaged over all such corruptions in closed form. A layer of mSDA is
    `tanh(X @ W[:-1] + W[-1])`.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n_samples, n_features)
        The rows to rebuild.
    noise : float in [0, 1), default=0.5
        The probability that a feature is zeroed.
    ridge : float, default=1e-5
        The penalty on the weights, but not on the bias.

    Returns
    -------
    W : ndarray of shape (n_features + 1, n_features)
        The weights, with the bias as the last row.

    References
    ----------
    .. [1] M. Chen, Z. Xu, K. Weinberger and F. Sha. "Marginalized Denoising Autoencoders for Domain
       Adaptation." ICML, 2012.

    Examples
    --------
    >>> import domainshift as ds
    >>> X = [[0.0, 0.0], [1.0, 1.0], [2.0, 2.0]]  # each column stands in for the other
    >>> ds.marginalized_denoiser(X).round(2)
    array([[0.44, 0.44],
           [0.44, 0.44],
           [0.56, 0.56]])
    """
    noise, ridge = check_denoiser(noise, ridge)
    return fit_layer(check_matrix(X), noise, ridge).weights()
