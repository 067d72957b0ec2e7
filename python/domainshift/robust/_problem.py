"""Labelled rows in groups, as weighted linear fits and the risks that they leave."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from domainshift._compute.algebra import eigendecompose, outer_product
from domainshift._compute.memory import require_memory
from domainshift._inputs.domains import Domains
from domainshift._inputs.labels import check_classes, check_responses
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.names import name_array
from domainshift._inputs.parameters import check_number, is_option
from domainshift._inputs.rows import row_slices, take_rows
from domainshift._inputs.types import Array, Column, Floats, Integers, Mask, Matrix
from domainshift._linear.losses import class_logits
from domainshift._linear.solver import (
    TOLERANCE,
    Design,
    LinearModel,
    class_loss,
    fit_linear,
    loss_terms,
)
from domainshift.robust._coordinates import Coordinates, find_coordinates


@dataclass
class Problem:
    """Rows in `coordinates`, sorted by group: each source, and last the target, which may be empty.

    Parameters have the shape (outputs, width). `sizes` counts the user's rows, for which a few
    equivalent rows may stand. `likelihood` times a loss is a negative log-likelihood.
    """

    rows: Matrix
    y: Array
    groups: Integers
    sizes: Integers
    sources: Array
    coordinates: Coordinates
    loss: str
    n_outputs: int
    likelihood: float = 1.0

    @cached_property
    def design(self) -> Design:
        return Design(self.rows, fit_intercept=False)

    @cached_property
    def source_rows(self) -> slice:
        return slice(0, len(self.y) - int(self.sizes[-1]))

    @cached_property
    def target_rows(self) -> slice:
        return slice(self.source_rows.stop, len(self.y))

    @cached_property
    def target_design(self) -> Design:
        return Design(self.rows[self.target_rows], fit_intercept=False)

    def require_copies(self, count: float, what: str, remedy: str = "Use fewer features.") -> None:
        """Room for so many sets of parameters."""
        require_memory(8 * count * self.n_outputs * self.rows.shape[1], what, remedy)

    def require_squares(self, count: float) -> None:
        """Room for each group's `second_moments` and so many more matrices of that size."""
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
        row_weights = self.likelihood * weights[self.groups]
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
        """The mean of one value a row in each source."""
        return np.bincount(self.groups, values, len(self.sizes))[:-1] / self.sizes[:-1]

    def risks(self, parameters: Floats, risk: str = "loss") -> Floats:
        """Each source's mean loss or, for `"error"`, its share of rows not strictly right."""
        if risk != "error":
            return self.source_means(self.row_losses(parameters))
        logits = class_logits(self.design.decide(parameters.T))
        own = logits[np.arange(len(logits)), self.y]
        return self.source_means((logits >= own[:, None]).sum(axis=1) > 1)


def classification(
    estimator: Any, X: Matrix, y: Column, domains: Domains, in_target: Mask | None = None
) -> Problem:
    """The problem of some checked rows. Sets the estimator's `classes_`."""
    classes = check_classes(y, X.shape[0])
    estimator.classes_ = classes.names
    order, groups, sources = _arrange(domains, classes.labelled, in_target, classes.codes)
    X = take_rows(X, order)
    coordinates = find_coordinates(estimator, X, None)
    sizes = np.bincount(groups, minlength=len(sources) + 1)
    loss, n_outputs = class_loss(len(classes.names))
    rows, codes = coordinates.rows(X), classes.codes[order]
    return Problem(rows, codes, groups, sizes, sources, coordinates, loss, n_outputs)


def regression(
    estimator: Any,
    X: Matrix,
    y: Column,
    domains: Domains,
    in_target: Mask | None = None,
    noise: float | None = None,
) -> Problem:
    """The problem of some checked rows. Without `noise`, it is that of the pooled sources."""
    responses = check_responses(y, X.shape[0])
    order, groups, sources = _arrange(
        domains, ~np.isnan(responses), in_target, np.zeros(len(responses), np.int64)
    )
    X, responses = take_rows(X, order).astype(np.float64, copy=False), responses[order]
    coordinates = find_coordinates(estimator, X, responses)
    sizes = np.bincount(groups, minlength=len(sources) + 1)
    rows, responses = coordinates.rows(X), (responses - coordinates.level) / coordinates.unit
    if isinstance(rows, np.ndarray):
        rows, responses, groups = _shortened(rows, responses, sizes)
    problem = Problem(rows, responses, groups, sizes, sources, coordinates, "squared", 1, 0.5)
    variance = _residual_variance(problem) if noise is None else (noise / coordinates.unit) ** 2
    problem.likelihood = 0.5 / variance
    return problem


def check_noise(noise: object) -> float | None:
    if is_option(noise, "auto"):
        return None
    return check_number("noise", noise, above=0, otherwise="'auto'")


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


def _residual_variance(problem: Problem) -> float:
    n_rows, width = int(problem.sizes[:-1].sum()), problem.rows.shape[1]
    variance = 1.0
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
        for part in row_slices(len(members), 4096):
            rows = members[part]
            block = np.column_stack([to_dense(take_rows(problem.rows, rows)), problem.y[rows]])
            moments[group] += outer_product(block.T)
    return moments
