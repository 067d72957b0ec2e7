"""A weighted loss over groups of rows, each with its own parameters, plus a quadratic penalty."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from domainshift._inputs.types import Floats, Mask
from domainshift._linear.design import Design
from domainshift._linear.losses import LossTerms


def inner(a: Floats, b: Floats) -> float:
    order: Literal["C", "F"] = "F" if a.flags.f_contiguous else "C"
    return float(np.dot(a.ravel(order), b.ravel(order)))


def mix_groups(matrix: Floats, parameters: Floats) -> Floats:
    """Combine the groups' parameters by each row of a matrix."""
    if matrix.size == 1:
        return float(matrix[0, 0]) * parameters
    mixed = matrix.astype(parameters.dtype, copy=False) @ parameters.reshape(len(parameters), -1)
    return mixed.reshape(len(matrix), *parameters.shape[1:])


class Penalty(NamedTuple):
    """Quadratic forms over the groups, whose coefficients are w and whose intercepts are b.

    It is the sum of `coef[g, h] w_g.w_h` and `intercept[g, h] b_g b_h`, and of the squares of
    `contrasts @ (each group's decision value)` over the `unlabelled` rows.
    """

    coef: Floats
    intercept: Floats | None = None
    unlabelled: Design | None = None
    contrasts: Floats = np.empty((0, 0))

    def gradient(self, parameters: Floats, n_features: int) -> Floats:
        """The gradient, which is also the Hessian times the parameters."""
        gradient = mix_groups(2 * self.coef, parameters)
        if parameters.shape[1] > n_features:
            coupling = self.intercept
            gradient[:, -1] = 0 if coupling is None else 2 * coupling @ parameters[:, -1]
        if (rows := self.unlabelled) is not None:
            gaps = mix_groups(self.contrasts, parameters)
            for gap in gaps:
                gap[:] = rows.hessian_product(gap, np.ones((rows.n_rows, 1), gap.dtype))[1]
            gradient += mix_groups(2 * self.contrasts.T, gaps)
        return gradient


class Objective:
    """The products with the rows and the penalty, for parameters of shape (groups, width, k)."""

    def __init__(
        self, designs: Sequence[Design], weights: Floats, penalty: Penalty, free: Mask | None
    ) -> None:
        self.designs, self.weights, self.penalty, self.free = designs, weights, penalty, free
        self.n_features, self.width = designs[0].n_features, designs[0].width
        ends = np.cumsum([design.n_rows for design in designs]).tolist()
        self.groups = [
            (d, slice(end - d.n_rows, end)) for d, end in zip(designs, ends, strict=True)
        ]
        self.stored = sum(design.rows.size for design in designs)

    def decide(self, parameters: Floats) -> Floats:
        values = [d.decide(own) for d, own in zip(self.designs, parameters, strict=True)]
        return values[0] if len(values) == 1 else np.concatenate(values)

    def penalty_gradient(self, parameters: Floats) -> Floats:
        return self.penalty.gradient(parameters, self.n_features)

    def gradient(self, slopes: Floats, penalty_gradient: Floats) -> Floats:
        """The whole gradient, from that of the loss in each row's decision values."""
        weighted, gradient = slopes * self.weights[:, None], penalty_gradient.copy()
        for (design, rows), own in zip(self.groups, gradient, strict=True):
            own += design.gather(weighted[rows])
        return gradient if self.free is None else gradient * self.free

    def hessian_product(self, terms: LossTerms) -> Callable[[Floats], tuple[Floats, Floats]]:
        """From a direction, the change in the decision values and that in the gradient."""
        diagonal = terms.curvature * self.weights[:, None]
        parts = [
            (design, diagonal[rows], terms.curvature[rows] if terms.is_softmax else None)
            for design, rows in self.groups
        ]

        def product(direction: Floats) -> tuple[Floats, Floats]:
            image, changes = self.penalty_gradient(direction), []
            for group, (design, own, probabilities) in enumerate(parts):
                change, sums = design.hessian_product(direction[group], own, probabilities)
                image[group] += sums
                changes.append(change)
            if self.free is not None:
                image *= self.free
            return changes[0] if len(changes) == 1 else np.concatenate(changes), image

        return product

    def shared_hessian(self, terms: LossTerms, is_rough: bool = False) -> Floats:
        """A Hessian for any one output: exact if there is one, and for the squared loss."""
        weights, hessian = self.weights * terms.mean_curvature(), self._penalty_hessian()
        for group, (design, rows) in enumerate(self.groups):
            own = slice(group * self.width, (group + 1) * self.width)
            scatter = design.rough_scatter if is_rough else design.scatter
            hessian[own, own] += scatter(weights[rows])
        return hessian

    def softmax_hessian(self, terms: LossTerms) -> Floats:
        """The Hessian of the multinomial loss in all outputs at once."""
        n_classes, shared = terms.curvature.shape[1], self._penalty_hessian()
        hessian, side = np.kron(shared, np.eye(n_classes)), self.width * n_classes
        for group, (design, rows) in enumerate(self.groups):
            own, weights = slice(group * side, (group + 1) * side), self.weights[rows]
            block, probabilities = hessian[own, own], terms.curvature[rows]
            products = design.expanded_scatter(np.sqrt(weights)[:, None] * probabilities)
            block -= products
            # The probabilities sum to 1, so the products also give the diagonal part.
            sums = products.reshape(side, self.width, n_classes).sum(axis=2)
            for k in range(n_classes):
                block[k::n_classes, k::n_classes] += sums[k::n_classes]
        # The loss ignores a shift of all classes. Gradients have no part along it either.
        sizes = hessian.diagonal().reshape(-1, n_classes).mean(axis=1)
        return hessian + np.kron(np.diag(sizes / n_classes), np.ones((n_classes, n_classes)))

    def _penalty_hessian(self) -> Floats:
        penalty, n_groups = self.penalty, len(self.designs)
        hessian = np.zeros((n_groups, self.width, n_groups, self.width))
        features = np.arange(self.n_features)
        hessian[:, features, :, features] = 2 * penalty.coef
        if self.width > self.n_features and penalty.intercept is not None:
            hessian[:, -1, :, -1] = 2 * penalty.intercept
        flat = hessian.reshape(n_groups * self.width, -1)
        if penalty.unlabelled is not None:
            coupling = 2 * penalty.contrasts.T @ penalty.contrasts
            flat += np.kron(coupling, penalty.unlabelled.plain_scatter)
        return flat
