"""The labelled rows of a fit, as the linear solver takes them, and cross-validation on them."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Array, Floats, Integers, Matrix
from domainshift._linear.solver import TOLERANCE, Design, Penalty, loss_terms, solve_linear
from domainshift._models.folds import stratified_folds
from domainshift.primitives.moments import group_means
from domainshift.sharing._repeats import label_copies
from domainshift.sharing._search import Axis, Setting, half_decades, search

SEARCH_TOLERANCE = 1e-5
_SOURCE_FOLDS = 3


class Labels(NamedTuple):
    """Responses or class codes, with their loss and the number of decision values that it takes."""

    y: Array
    loss: str
    n_outputs: int

    def take(self, rows: Array | slice) -> "Labels":
        return self._replace(y=self.y[rows])

    def lacks_a_class(self) -> bool:
        return self.loss != "squared" and len(np.unique(self.y)) < max(self.n_outputs, 2)


class Problem:
    """Rows in the order: each source's, the target's labelled ones, its unlabelled ones.

    The centre and every scale come from the source rows alone. That keeps the candidate models
    independent of the labelled target rows, as a generalisation bound requires.
    """

    def __init__(
        self, X: Matrix, features: Matrix, labels: Labels, sizes: Integers, fit_intercept: bool
    ) -> None:
        self.X, self.labels, self.sizes = X, labels, sizes
        self.n_source, self.n_target = int(sizes[:-1].sum()), int(sizes[-1])
        self.n_unlabelled = X.shape[0] - len(labels.y)
        self.source_rows = slice(0, self.n_source)
        self.target_rows = slice(self.n_source, len(labels.y))
        self.fit_intercept, self._features = fit_intercept, features
        self._centre = group_means(take_rows(features, self.source_rows))[0]
        self.target = self.design(self.target_rows)

    def design(self, rows: slice) -> Design:
        part = take_rows(self._features, rows)
        return Design(part, fit_intercept=self.fit_intercept, centre=self._centre)

    @cached_property
    def source(self) -> Design:
        """All sources pooled."""
        return self.design(self.source_rows)

    @cached_property
    def source_copies(self) -> Integers:
        return label_copies(take_rows(self.X, self.source_rows))

    @cached_property
    def target_copies(self) -> Integers:
        return label_copies(take_rows(self.X, self.target_rows))

    @property
    def n_distinct_source(self) -> int:
        """The rows' worth of evidence, to which a copy adds nothing."""
        return int(self.source_copies.max()) + 1

    @property
    def n_distinct_target(self) -> int:
        return int(self.target_copies.max()) + 1

    def zeros(self, n_groups: int) -> Floats:
        return np.zeros((n_groups, self.target.width, self.labels.n_outputs))

    def fit_source(
        self, penalty: float, start: Floats, weights: Floats | None = None, tol: float = TOLERANCE
    ) -> Floats:
        """The parameters of one model for the pooled sources."""
        labels = self.labels.take(self.source_rows)
        # A class that only the target has must stay possible.
        ties = np.array([[0.1 / self.n_source]]) if labels.lacks_a_class() else None
        return solve_linear(
            [self.source],
            labels.y,
            labels.loss,
            Penalty(np.array([[penalty]]), ties),
            start,
            sample_weight=weights,
            tol=tol,
        )[0]

    def best_source_penalty(self, given: Axis | None = None) -> float:
        """The penalty that suits the sources alone, by cross-validation on them."""
        if given is not None and len(given.values) == 1:
            return given.values[0]
        # At the default, the prior gives decision values a variance of 1.5.
        spread = float(self.source.mean_squares.sum()) or 1.0
        unit = spread / (3 * self.n_distinct_source) if given is None else 1.0

        def fit(setting: Setting, kept: Floats, start: Floats) -> Floats:
            weights = kept / self.n_source
            return self.fit_source(setting["penalty"], start, weights, tol=SEARCH_TOLERANCE)

        loss = self.held_out_loss(
            self.source_rows,
            _SOURCE_FOLDS,
            fit,
            lambda _, parameters: self.source.decide(parameters[0]),
            self.zeros(1),
        )
        axes = {"penalty": given or half_decades(-8, 3)}
        return search(axes, lambda point: {"penalty": unit * point["penalty"]}, loss)[0]["penalty"]

    def held_out_loss(
        self,
        rows: slice,
        n_folds: int,
        fit: Callable[[Setting, Floats, Floats], Floats],
        decide: Callable[[Setting, Floats], Floats],
        start: Floats,
    ) -> Callable[[Setting], float]:
        """A setting's negative log-likelihood over folds of one side's rows, up to a constant.

        `fit(setting, kept, start)` gives parameters from the rows where `kept` is 1, and
        `decide(setting, parameters)` the decision values of all the rows.
        """
        labels, everyone = self.labels.take(rows), self.labels.y[: rows.stop]
        is_squared = labels.loss == "squared"
        starts: dict[int, Floats] = {}

        @cache
        def assign_folds() -> tuple[Integers, int]:
            copies = self.source_copies if rows == self.source_rows else self.target_copies
            strata = np.zeros(len(copies), np.int64) if is_squared else labels.y
            folds = stratified_folds(take_rows(self.X, rows), strata, n_folds, groups=copies)
            return folds, int(copies.max()) + 1

        def loss(setting: Setting) -> float:
            (folds, n_distinct), total = assign_folds(), 0.0
            for fold in range(folds.max() + 1):
                scored = held = folds == fold
                if not is_squared:
                    # No setting can predict a class that the fold takes away altogether.
                    counts = np.bincount(everyone)
                    left = counts - np.bincount(labels.y[held], minlength=len(counts))
                    scored = held & (left[labels.y] > 0)
                if not scored.any() or held.sum() == len(everyone):
                    continue
                near = starts.get(fold, starts.get(fold - 1, start))
                starts[fold] = fit(setting, 1.0 - held, near)
                decisions = decide(setting, starts[fold])[scored]
                total += loss_terms(labels.loss, decisions, labels.y[scored]).values.sum()
            if is_squared:
                rounding = 1e-12 * len(folds) * everyone.var() + np.finfo(float).tiny
                return n_distinct / 2 * float(np.log(total + rounding))
            return float(total) * n_distinct / len(folds)

        return loss
