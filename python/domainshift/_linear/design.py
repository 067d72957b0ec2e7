"""The rows of a linear model, as the products that fitting needs."""

from functools import cached_property

import numpy as np

from domainshift._compute.algebra import affine, outer_product, rescale
from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._compute.row_sums import hessian_product, weighted_scatter, weighted_sums
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Floats, Matrix
from domainshift.primitives.moments import cell_moments, group_means

_DENSE_ENOUGH = 0.3
# A scatter still preconditions well if this share of the weight has moved between rows.
_MOVED_WEIGHT = 0.2


class Design:
    """Checked rows less a centre, and then a column of ones; without an intercept, just the rows.

    Parameters have the shape (width, k), with the intercept at the centre last. Sparse rows are
    centred implicitly. Build one design for many fits to the same rows.
    """

    def __init__(self, X: Matrix, *, fit_intercept: bool = True, centre: Floats | None = None):
        self.n_rows, self.n_features = X.shape
        self.fit_intercept, self.width = fit_intercept, X.shape[1] + fit_intercept
        if not isinstance(X, np.ndarray) and X.nnz > _DENSE_ENOUGH * X.shape[0] * X.shape[1]:
            X = X.toarray()
        self.is_dense = isinstance(X, np.ndarray)
        if not fit_intercept:
            centre = np.zeros(X.shape[1])
        self.centre = group_means(X)[0] if centre is None else centre
        self.rows: Matrix = rescale(X, self.centre) if self.is_dense and self.centre.any() else X
        # What the products still have to take off the rows.
        self._shift = self.centre if fit_intercept and not self.is_dense else None
        self.rounds_scatter = self.is_dense and X.dtype == np.float32
        self._remembered: tuple[Floats, Floats] | None = None

    def decide(self, parameters: Floats) -> Floats:
        """The decision values, of shape (n, k) and the dtype of `parameters`."""
        values = affine(self.rows, parameters[: self.n_features])
        values = values.astype(parameters.dtype, copy=False)
        if self.fit_intercept:
            values += self._offset(parameters)
        return values

    def gather(self, slopes: Floats) -> Floats:
        """The gradient in the parameters, from the one in the decision values."""
        return self._as_gradient(weighted_sums(self.rows, slopes))

    def hessian_product(
        self, direction: Floats, diagonal: Floats, probabilities: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """`decide(direction)`, and the Hessian times `direction`, as in `row_sums`."""
        coef, offset = direction[: self.n_features], self._offset(direction)
        change, sums = hessian_product(self.rows, coef, offset, diagonal, probabilities)
        return change, self._as_gradient(sums)

    def _offset(self, parameters: Floats) -> Floats:
        if not self.fit_intercept:
            return np.zeros(parameters.shape[1])
        if self._shift is None:
            return parameters[-1]
        return parameters[-1] - self._shift.astype(parameters.dtype, copy=False) @ parameters[:-1]

    def _as_gradient(self, sums: Floats) -> Floats:
        if self._shift is not None:
            sums[:-1] -= self._shift.astype(sums.dtype, copy=False)[:, None] * sums[-1]
        return sums[: self.width]

    def scatter(self, weights: Floats) -> Floats:
        """The sum of weight times x x' over the rows, for weights that are not negative."""
        is_even = weights.min() == weights.max()
        return weights[0] * self.plain_scatter if is_even else self._scatter(weights)

    def rough_scatter(self, weights: Floats) -> Floats:
        """`scatter`, or a multiple of the last one if its weights were nearly in proportion."""
        total = float(weights.sum(dtype=float))
        shares = weights / (total or 1)
        if self._remembered is None or abs(shares - self._remembered[0]).sum() > _MOVED_WEIGHT:
            self._remembered = shares, self.scatter(shares)
        return total * self._remembered[1]

    def stop_rounding(self) -> None:
        """Form each later `scatter` in float64, which nearly collinear columns need."""
        self.rounds_scatter, self._remembered = False, None
        vars(self).pop("plain_scatter", None)

    def _scatter(self, weights: Floats) -> Floats:
        total = np.zeros((self.width, self.width))
        if self.is_dense and self.rows.dtype == np.float32 and not self.rounds_scatter:
            origin = np.zeros(self.n_features)
            for batch in row_batches(self.n_rows, self.width, at_least=2048, values=CACHED_VALUES):
                widened = self.rows[batch].astype(np.float64)
                part = Design(widened, fit_intercept=self.fit_intercept, centre=origin)
                total += part._scatter(weights[batch].astype(np.float64))
            return total
        inner = np.s_[: self.n_features, : self.n_features]
        if self.is_dense:
            total[inner] = weighted_scatter(self.rows, weights)
        else:
            rows = self.rows.astype(np.float64, copy=False)
            total[inner] = (rows.T @ (rows * weights[:, None])).toarray()
        if self.fit_intercept:
            total[-1] = total[:, -1] = self.gather(weights[:, None])[:, 0]
        if self._shift is not None:
            total[inner] -= np.outer(self._shift, rows.T @ weights)
            total[inner] -= np.outer(total[-1, :-1], self._shift)
        return total

    def expanded_scatter(self, factors: Floats) -> Floats:
        """The sum of u u' over the rows, where u is the Kronecker product of x and its factors."""
        side = self.width * factors.shape[1]
        total = np.zeros((side, side))
        for rows in row_batches(self.n_rows, side, at_least=512, values=CACHED_VALUES):
            part = take_rows(self.rows, rows)
            if not self.is_dense:
                part = rescale(part, self.centre)
            scales = np.ascontiguousarray(factors[rows].T)
            expanded = np.empty((self.width, *scales.shape))
            np.multiply(part.T[:, None], scales, out=expanded[: self.n_features])
            expanded[self.n_features :] = scales
            total += outer_product(expanded.reshape(side, -1))
        return total

    @cached_property
    def plain_scatter(self) -> Floats:
        return self._scatter(np.ones(self.n_rows))

    @cached_property
    def mean_squares(self) -> Floats:
        """The mean square of each feature about the centre."""
        moments = cell_moments(self.rows, detail="diagonal")
        gaps = moments.means[0] - (0 if self._shift is None else self._shift)
        return np.maximum(moments.scatters[0], 0) / self.n_rows + gaps**2
