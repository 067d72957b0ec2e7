"""The labelled rows of a fit, as the linear solver takes them, and cross-validation on them."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from domainshift._features.weighted_moments import weighted_means_and_variances
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Array, Floats, Integers, Matrix
from domainshift._linear.solver import Design, Penalty, loss_terms, solve_linear
from domainshift._models.folds import stratified_folds
from domainshift._models.repeats import label_copies
from domainshift.sharing._search import Axis, Setting, half_decades, search

_SEARCH_TOLERANCE = 1e-5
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


class Layout(NamedTuple):
    """The labels in the order of `Problem`, their count in each domain, and every row's weight."""

    labels: Labels
    sizes: Integers
    weights: Floats


class Problem:
    """Rows in the order: each source's, the target's labelled ones, its unlabelled ones.

    The centre and every scale come from the source rows alone. That keeps the candidate models
    independent of the labelled target rows, as a generalisation bound requires.
    """

    def __init__(self, X: Matrix, features: Matrix, layout: Layout, fit_intercept: bool) -> None:
        self.X, (self.labels, self.sizes, self.weights) = X, layout
        self.source_rows = slice(0, int(self.sizes[:-1].sum()))
        self.target_rows = slice(self.source_rows.stop, len(self.labels.y))
        self.unlabelled_rows = slice(len(self.labels.y), X.shape[0])
        self.fit_intercept, self._features = fit_intercept, features
        source, weights = take_rows(features, self.source_rows), self.weights[self.source_rows]
        self._centre, self._variances = weighted_means_and_variances(source, weights)
        self.target = self.design(self.target_rows)
        self._source_copies = label_copies(take_rows(X, self.source_rows))
        self._target_copies = label_copies(take_rows(X, self.target_rows))
        # The amounts of evidence, to which neither a copy nor a weight adds anything.
        self.n_distinct_source = int(self._source_copies.max()) + 1
        self.n_distinct_target = int(self._target_copies.max()) + 1

    def shares(self, rows: slice) -> Floats:
        """The weights of some rows, scaled to a sum of 1."""
        return self.weights[rows] / self.weights[rows].sum()

    def design(self, rows: slice) -> Design:
        part = take_rows(self._features, rows)
        return Design(part, fit_intercept=self.fit_intercept, centre=self._centre)

    @cached_property
    def source(self) -> Design:
        """All sources pooled."""
        return self.design(self.source_rows)

    def zeros(self, n_groups: int) -> Floats:
        return np.zeros((n_groups, self.target.width, self.labels.n_outputs))

    def fit_source(self, penalty: float, start: Floats, shares: Floats, tol: float) -> Floats:
        """The parameters of one model for the pooled sources."""
        y, loss, _ = labels = self.labels.take(self.source_rows)
        # A class that only the target has must stay possible.
        n_rows = max(len(y), self.weights[self.source_rows].sum())
        intercepts = np.array([[0.1 / n_rows]]) if labels.lacks_a_class() else None
        terms = Penalty(np.array([[penalty]]), intercepts)
        return solve_linear([self.source], y, loss, terms, start, sample_weight=shares, tol=tol)[0]

    def best_source_penalty(self, given: Axis | None = None) -> float:
        """The penalty that suits the sources alone, by cross-validation on them."""
        if given is not None and len(given.values) == 1:
            return given.values[0]
        # At the default, the prior gives decision values a variance of 1.5.
        spread = float(np.sum(self._variances + (self._centre - self.source.centre) ** 2)) or 1.0
        unit = spread / (3 * self.n_distinct_source) if given is None else 1.0
        loss = self.held_out_loss(
            self.source_rows,
            _SOURCE_FOLDS,
            lambda setting, *rest: self.fit_source(setting["penalty"], *rest),
            lambda _, parameters: self.source.decide(parameters[0]),
            self.zeros(1),
        )
        axes = {"penalty": given or half_decades(-8, 3)}
        return search(axes, lambda point: {"penalty": unit * point["penalty"]}, loss)[0]["penalty"]

    def held_out_loss(
        self,
        rows: slice,
        n_folds: int,
        fit: Callable[[Setting, Floats, Floats, float], Floats],
        decide: Callable[[Setting, Floats], Floats],
        start: Floats,
    ) -> Callable[[Setting], float]:
        """A setting's negative log-likelihood over folds of one side's rows, up to a constant.

        `fit(setting, start, shares, tol)` gives parameters, with a share of 0 for each held-out
        row. `decide(setting, parameters)` gives the decision values of all the rows.
        """
        labels, all_labels = self.labels.take(rows), self.labels.y[: rows.stop]
        is_squared, shares = labels.loss == "squared", self.shares(rows)
        starts: dict[int, Floats] = {}

        @cache
        def assign_folds() -> tuple[Integers, int]:
            copies = self._source_copies if rows == self.source_rows else self._target_copies
            strata = np.zeros(len(copies), np.int64) if is_squared else labels.y
            folds = stratified_folds(take_rows(self.X, rows), strata, n_folds, groups=copies)
            return folds, int(copies.max()) + 1

        def loss(setting: Setting) -> float:
            (folds, n_distinct), total = assign_folds(), 0.0
            for fold in range(folds.max() + 1):
                scored = held = folds == fold
                if not is_squared:
                    # No setting can predict a class that the fold takes away altogether.
                    counts = np.bincount(all_labels)
                    left = counts - np.bincount(labels.y[held], minlength=len(counts))
                    scored = held & (left[labels.y] > 0)
                if not scored.any() or held.sum() == len(all_labels):
                    continue
                near = starts.get(fold, starts.get(fold - 1, start))
                starts[fold] = fit(setting, near, shares * ~held, _SEARCH_TOLERANCE)
                decisions = decide(setting, starts[fold])[scored]
                terms = loss_terms(labels.loss, decisions, labels.y[scored])
                total += shares[scored] @ terms.values
            if is_squared:
                rounding = 1e-12 * all_labels.var() + np.finfo(float).tiny
                return n_distinct / 2 * float(np.log(len(folds) * (total + rounding)))
            return float(total) * n_distinct

        return loss
