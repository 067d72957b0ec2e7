"""Labelled rows in groups, as weighted linear fits and the risks that they leave."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from domainshift._compute.algebra import eigendecompose, outer_product
from domainshift._compute.batches import row_batches
from domainshift._compute.memory import require_memory
from domainshift._inputs.domains import Domains
from domainshift._inputs.labels import check_classes, check_responses
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.names import name_array
from domainshift._inputs.parameters import check_number, is_option
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Floats, Integers, Mask, Matrix
from domainshift._linear.losses import class_logits, class_loss, loss_terms
from domainshift._linear.solver import TOLERANCE, Design, LinearModel, fit_linear
from domainshift.robust._coordinates import Coordinates, find_coordinates


@dataclass
class Problem:
    """Rows in `coordinates`, sorted by group: each source, and last the target, which may be empty.

    Parameters have the shape (outputs, width). `sizes` sums the weights of the user's rows in each
    group. For the squared loss, other rows of weight 1 with the same summed errors stand for them.
    `likelihood` times a loss is a negative log-likelihood.
    """

    rows: Matrix
    y: Array
    groups: Integers
    row_weights: Floats
    sizes: Array
    sources: Array
    coordinates: Coordinates
    loss: str
    n_outputs: int
    likelihood: float = 1.0

    def __post_init__(self) -> None:
        n_source = int(np.searchsorted(self.groups, len(self.sources)))
        self.source_rows, self.target_rows = slice(0, n_source), slice(n_source, len(self.y))
        self.design = Design(self.rows, fit_intercept=False)
        self.target_design = Design(self.rows[self.target_rows], fit_intercept=False)

    def require_copies(self, count: float, what: str, remedy: str = "Use fewer features.") -> None:
        """Require memory for so many sets of parameters."""
        require_memory(8 * count * self.n_outputs * self.rows.shape[1], what, remedy)

    def require_squares(self, count: float) -> None:
        """Require memory for each group's `second_moments` and so many more such matrices."""
        remedy = "Use fewer features, for example after TruncatedSVD."
        copies = (len(self.sizes) + count) * self.rows.shape[1]
        self.require_copies(copies, "The regression's posterior", remedy)

    def weights(self, sources: float | Floats, target: float) -> Floats:
        """One weight for each group."""
        return np.append(np.broadcast_to(sources, len(self.sources)), target)

    def solve(
        self,
        weights: Floats,
        start: Floats | None = None,
        *,
        without: Integers | None = None,
        tol: float = TOLERANCE,
    ) -> Floats:
        """The mode of the prior times each group's likelihood to the power of its weight.

        `without` leaves out some of the target's rows.
        """
        row_weights = self.likelihood * weights[self.groups] * self.row_weights
        if without is not None:
            row_weights[self.target_rows][without] = 0
        if not row_weights.any():
            return np.zeros((self.n_outputs, self.rows.shape[1]))
        uses_sources = weights[:-1].any()
        rows = slice(None) if uses_sources else self.target_rows
        model = fit_linear(
            self.design if uses_sources else self.target_design,
            self.y[rows],
            self.loss,
            penalty=0.5,
            sample_weight=row_weights[rows],
            n_outputs=self.n_outputs,
            start=None if start is None else LinearModel(start.T, np.zeros(self.n_outputs)),
            tol=tol,
        )
        return np.ascontiguousarray(model.coef.T)

    def row_losses(self, parameters: Floats) -> Floats:
        return loss_terms(self.loss, self.design.decide(parameters.T), self.y).values

    def source_means(self, values: Array) -> Floats:
        """The weighted mean of one value a row in each source."""
        sums = np.bincount(self.groups, values * self.row_weights, len(self.sizes))
        return sums[:-1] / self.sizes[:-1]

    def risks(self, parameters: Floats, risk: str = "loss") -> Floats:
        """Each source's mean loss or, for `"error"`, its share of rows not strictly right."""
        if risk != "error":
            return self.source_means(self.row_losses(parameters))
        logits = class_logits(self.design.decide(parameters.T))
        own = logits[np.arange(len(logits)), self.y]
        return self.source_means((logits >= own[:, None]).sum(axis=1) > 1)


def make_problem(
    estimator: Any, rows: Stack, weights: Floats, in_target: Mask | None = None
) -> Problem:
    """Build the problem of some checked rows. This sets a classifier's `classes_`."""
    y: Any
    if has_classes := is_classifier(estimator):
        classes = check_classes(rows.y, len(weights))
        estimator.classes_ = classes.names
        y, labelled, strata = classes.codes, classes.labelled, classes.codes
    else:
        y = check_responses(rows.y, len(weights))
        labelled, strata = ~np.isnan(y), np.zeros(len(y), np.int64)
    order, groups, sources = _arrange(rows.domains, labelled, in_target, strata)
    X, y, weights = take_rows(rows.X, order), y[order], weights[order]
    sizes = np.bincount(groups, weights, len(sources) + 1)
    if has_classes:
        coordinates = find_coordinates(estimator, X, None, weights)
        loss = class_loss(len(classes.names))
        return Problem(coordinates.rows(X), y, groups, weights, sizes, sources, coordinates, *loss)

    X = X.astype(np.float64, copy=False)
    coordinates = find_coordinates(estimator, X, y, weights)
    X, y = coordinates.rows(X), (y - coordinates.level) / coordinates.unit
    if (weights != 1).any():
        X, y = sp.diags_array(np.sqrt(weights), format="csr") @ X, np.sqrt(weights) * y
    if isinstance(X, np.ndarray):
        X, y, groups = _shortened(X, y, np.bincount(groups, minlength=len(sizes)))
    problem = Problem(X, y, groups, np.ones(len(y)), sizes, sources, coordinates, "squared", 1, 0.5)
    problem.likelihood = 0.5 / _noise_variance(problem, getattr(estimator, "noise", "auto"))
    return problem


def _arrange(
    domains: Domains, labelled: Mask, in_target: Mask | None, labels: Integers
) -> tuple[Integers, Integers, Array]:
    """The labelled rows in order of group and label, their groups, and the sources' names."""
    in_source = labelled if in_target is None else labelled & ~in_target
    if not in_source.any():
        raise ValueError("y has no label in any source domain; give some labelled source rows.")
    sources = domains.take(in_source)
    groups = np.full(len(labelled), len(sources.names))
    groups[in_source] = sources.codes
    order = np.lexsort((labels, groups))
    order = order[labelled[order]]
    return order, groups[order], name_array(sources.names)


def _shortened(rows: Floats, y: Floats, sizes: Integers) -> tuple[Floats, Floats, Integers]:
    """Replace each long source by a square block of rows with the same squared errors."""
    ends = np.cumsum(sizes)[:-1]
    blocks = np.split(np.column_stack([rows, y]), ends)
    for source, block in enumerate(blocks[:-1]):
        if len(block) > 4 * block.shape[1]:
            ((values, vectors),) = eigendecompose([outer_product(block.T)])
            blocks[source] = np.sqrt(np.maximum(values, 0))[:, None] * vectors
    joined = np.vstack(blocks)
    groups = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    return np.ascontiguousarray(joined[:, :-1]), joined[:, -1].copy(), groups


def _noise_variance(problem: Problem, noise: object) -> float:
    """Return the square of a given `noise`, or the residual variance of the pooled sources."""
    if not is_option(noise, "auto"):
        noise = check_number("noise", noise, above=0, otherwise="'auto'")
        return (noise / problem.coordinates.unit) ** 2
    n_rows, width, variance = float(problem.sizes[:-1].sum()), problem.rows.shape[1], 1.0
    # With many rows, refitting removes the prior's bias. With few, it would head for interpolation.
    for _ in range(3 if n_rows > 2 * width else 1):
        parameters = problem.solve(problem.weights(1 / variance, 0))
        squares = float(problem.risks(parameters) @ problem.sizes[:-1])
        variance = max(squares / max(n_rows - width, n_rows / 2), 1e-8)
    return variance


def second_moments(problem: Problem) -> Floats:
    """For each group, the sum of u u' over its rows, where u is a row and then its response."""
    side = problem.rows.shape[1] + 1
    moments = np.zeros((len(problem.sizes), side, side))
    for group in np.flatnonzero(problem.sizes):
        members = np.flatnonzero(problem.groups == group)
        for part in row_batches(len(members), side, at_least=side):
            rows = members[part]
            block = np.column_stack([to_dense(take_rows(problem.rows, rows)), problem.y[rows]])
            moments[group] += outer_product(block.T)
    return moments
