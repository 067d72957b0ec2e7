"""What PRIOR and co-regularisation share: reading the rows, the fitted state and prediction."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from domainshift._compute.algebra import affine
from domainshift._compute.kernels import Kernel, make_kernel
from domainshift._features.column_units import choose_scales, scale_columns
from domainshift._features.landmarks import CHEAPER_EXACT_ROWS, EXACT_ROWS, choose_landmarks
from domainshift._inputs.domains import Domains, fitted_groups
from domainshift._inputs.labels import check_classes, check_responses
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.names import name_array
from domainshift._inputs.parameters import check_count, check_flag, check_number, is_option
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Mask, Matrix, Name
from domainshift._linear.losses import class_logits
from domainshift._linear.solver import TOLERANCE, as_model, class_loss
from domainshift._models.subsamples import repeat_by_weight
from domainshift._models.weighted_fit import WeightedFit
from domainshift.base import DomainEstimator, TargetClassifier, TargetRegressor
from domainshift.primitives.moments import means_and_variances
from domainshift.sharing._features import Basis, kernel_features, spanning_features
from domainshift.sharing._problem import Labels, Layout, Problem
from domainshift.sharing._search import Axis, Setting, count_settings, read_axis, search

# Products between rows then keep half of their digits for a typical column.
_MOST_UNEVEN = 1e8


class Defaults(NamedTuple):
    """Where the search starts, and what a step away from there has to gain."""

    # Measured in rows of evidence that the intercepts are equal.
    intercept_coupling: Axis
    # As a multiple of each norm's penalty.
    coupling: float
    search_penalty: float


class Solution(NamedTuple):
    """Parameters for each source and then the target, and how they were chosen."""

    parameters: Floats
    setting: Setting
    tried: dict[str, Array]
    objective: float
    # The value of the penalty that limits the target's function.
    penalty: float


class _Attempt(NamedTuple):
    """A search and a fit, on the columns times `scales`."""

    scales: Floats | None
    kernel: Kernel
    basis: Basis | None
    problem: Problem
    solution: Solution

    @property
    def held_out_loss(self) -> float:
        return float(self.solution.tried["loss"].min(initial=np.inf))


class SharedModel(WeightedFit, DomainEstimator):
    """One linear or kernel function for each domain."""

    _defaults: Defaults

    def __init__(
        self,
        *,
        source_penalty: Any = "auto",
        target_penalty: Any = "auto",
        coupling: Any = "auto",
        intercept_coupling: Any = "auto",
        fit_intercept: bool = True,
        rescale: bool | str = "auto",
        kernel: str = "linear",
        gamma: float | str = "median",
        degree: int = 3,
        coef0: float = 1.0,
        n_landmarks: Any = "auto",
        cv: int = 5,
        target_domain: Name = "target",
    ) -> None:
        self.source_penalty = source_penalty
        self.target_penalty = target_penalty
        self.coupling = coupling
        self.intercept_coupling = intercept_coupling
        self.fit_intercept = fit_intercept
        self.rescale = rescale
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.cv = cv
        self.target_domain = target_domain

    @abstractmethod
    def _read_labels(self, y: Column, n_rows: int) -> tuple[Labels, Mask]:
        """The coded labels, and which rows have one."""

    @abstractmethod
    def _axes(self, has_unlabelled: bool) -> dict[str, Axis]:
        """The checked settings to choose among on the labelled target rows."""

    @abstractmethod
    def _solve(self, problem: Problem, axes: dict[str, Axis]) -> Solution: ...

    def _fit(self, rows: Stack, in_target: Mask, weights: Floats) -> None:
        check_count("cv", self.cv, at_least=2)
        check_flag("fit_intercept", self.fit_intercept)
        labels, labelled = self._read_labels(rows.y, len(in_target))
        order, sizes = self._arrange(rows.domains, in_target, labelled)
        labels, unlabelled = labels.take(order), np.flatnonzero(in_target & ~labelled)
        axes = self._axes(len(unlabelled) > 0)
        layout = Layout(labels, sizes, weights[order])
        if "unlabelled_penalty" in axes and any(axes["unlabelled_penalty"].values):
            # The solver's penalty on unlabelled rows has one weight for them all.
            drawn, equal = repeat_by_weight(take_rows(rows.X, unlabelled), weights[unlabelled])
            order = np.concatenate([order, unlabelled[drawn]])
            layout = Layout(labels, sizes, np.concatenate([layout.weights, equal]))
        X = take_rows(rows.X, order)

        scales = self._choose_scales(take_rows(X, slice(0, int(sizes[:-1].sum()))))
        best = self._attempt(X, scales, layout, axes)
        self.n_candidates_ = count_settings(axes)
        if scales is not None and is_option(self.rescale, "auto"):
            # A column that hardly varies in the source may be blown up in the target.
            as_given = self._attempt(X, None, layout, axes)
            if as_given.held_out_loss + self._defaults.search_penalty < best.held_out_loss:
                best = as_given
            self.n_candidates_ *= 2
        self.scales_, kernel, basis, problem, solution = best
        if any(axis.is_automatic for axis in axes.values()):
            # Automatic values depend on the number r of repeats. 1 / ((r + 1)(r + 2)) sums to 1.
            n_repeats = int(sizes[-1]) - problem.n_distinct_target
            self.n_candidates_ *= (n_repeats + 1) * (n_repeats + 2)
        self._keep_functions(problem, solution.parameters, kernel, basis)
        self._keep_record(problem, solution, kernel)

    def _attempt(
        self, given: Matrix, scales: Floats | None, layout: Layout, axes: dict[str, Axis]
    ) -> _Attempt:
        X = scale_columns(given, scales)
        source = take_rows(X, slice(0, int(layout.sizes[:-1].sum())))
        coef0 = check_number("coef0", self.coef0, at_least=0)
        kernel = make_kernel(source, self.kernel, self.gamma, self.degree, coef0)
        features, basis, is_search = X, None, count_settings(axes) > 1
        if kernel.name != "linear":
            landmarks = choose_landmarks(
                self, given.astype(np.float64, copy=False), CHEAPER_EXACT_ROWS
            )
            landmarks = None if landmarks is None else scale_columns(landmarks, scales)
            features, basis = kernel_features(kernel, X, landmarks)
        elif (is_search or layout.labels.loss == "squared") and _is_wide(X) and _is_even(X):
            features, basis = spanning_features(kernel, X)
        problem = Problem(X, features, layout, bool(self.fit_intercept))
        return _Attempt(scales, kernel, basis, problem, self._solve(problem, axes))

    def _search(
        self,
        problem: Problem,
        axes: dict[str, Axis],
        resolve: Callable[[Setting], Setting],
        cost: Any,
        start: Floats,
    ) -> tuple[Setting, dict[str, Array], Floats, float]:
        """Return the best setting, the table of those tried, and `cost.minimise` at the best."""
        rows = problem.target_rows
        loss = problem.held_out_loss(
            rows, self.cv, lambda *arguments: cost.minimise(*arguments)[0], cost.decide, start
        )
        best, tried = search(axes, resolve, loss, self._defaults.search_penalty)
        parameters, value = cost.minimise(best, start, problem.shares(rows), TOLERANCE)
        return best, tried, parameters, value

    def _choose_scales(self, source: Matrix) -> Floats | None:
        """Measure the columns' units on the source rows alone, as `Problem` explains."""
        penalties = (self.source_penalty, self.target_penalty, self.coupling)
        is_automatic = all(is_option(penalty, "auto") for penalty in penalties)
        has_gamma = self.kernel != "linear" and not is_option(self.gamma, "median")
        return choose_scales(source, self.rescale, units_are_given=has_gamma or not is_automatic)

    def _intercept_axis(self, coupling: Axis) -> dict[str, Axis]:
        """Return no axis if the intercepts follow a given `coupling`."""
        automatic = self._defaults.intercept_coupling
        axis = read_axis("intercept_coupling", self.intercept_coupling, automatic, at_least=0)
        is_free = self.fit_intercept and (coupling.is_automatic or not axis.is_automatic)
        return {"intercept_coupling": axis} if is_free else {}

    def _arrange(
        self, domains: Domains, in_target: Mask, labelled: Mask
    ) -> tuple[Integers, Integers]:
        """The labelled rows by domain, the target's last, and the size of each domain."""
        if not (labelled & in_target).any():
            raise ValueError(
                f"No rows of the target domain {self.target_domain!r} have a label, and "
                f"{type(self).__name__} needs some. Pass y_target, or use a method for unlabelled "
                "rows, such as CORAL, MSDA or SCL."
            )
        source_rows = np.flatnonzero(labelled & ~in_target)
        if len(source_rows) == 0:
            raise ValueError("No source rows have a label; give them in y.")
        sources, target_rows = domains.take(source_rows), np.flatnonzero(labelled & in_target)
        self.domains_ = name_array([*sources.names, self.target_domain])
        groups = [*(source_rows[rows] for rows in sources.groups()), target_rows]
        return np.concatenate(groups), np.array([len(rows) for rows in groups])

    def _keep_functions(
        self, problem: Problem, parameters: Floats, kernel: Kernel, basis: Basis | None
    ) -> None:
        models = [as_model(problem.target, own) for own in parameters]
        coef = np.array([model.coef for model in models])
        self.domain_intercept_ = np.array([model.intercept for model in models])
        self.kernel_: tuple[Any, ...] = tuple(kernel)
        self.support_: Matrix | None = None
        if basis is not None:
            is_linear = kernel.name == "linear"
            self.support_ = None if is_linear else basis.support
            coef = np.array([basis.primal(w) if is_linear else basis.dual(w) for w in coef])
        if self.support_ is None and self.scales_ is not None:
            coef = coef * self.scales_[:, None]
        self.domain_coef_ = np.ascontiguousarray(coef.transpose(0, 2, 1))

    def _keep_record(self, problem: Problem, solution: Solution, kernel: Kernel) -> None:
        self.best_params_ = {**solution.setting, "rescale": self.scales_ is not None}
        self.cv_results_ = solution.tried
        self.objective_, self.penalty_value_ = solution.objective, solution.penalty
        target, labels = problem.target, problem.labels.take(problem.target_rows)
        self.target_fit_ = self._measure_fit(target.decide(solution.parameters[-1]), labels.y)
        if kernel.name == "linear":
            self.target_trace_ = float(target.mean_squares.sum()) * target.n_rows
            self.target_offset_ = solution.parameters[-1, -1] * target.fit_intercept
        else:
            self.target_trace_ = kernel.diagonal(take_rows(problem.X, problem.target_rows)).sum()
            self.target_offset_ = self.domain_intercept_[-1]

    @abstractmethod
    def _measure_fit(self, decisions: Floats, y: Array) -> Floats:
        """Return each row's margin or residual."""

    def _decide(self, X: Data, domains: Column) -> Floats:
        X = check_new_matrix(self, X, domains=domains)
        if self.support_ is not None:
            X = scale_columns(X, self.scales_)
        out = np.empty((X.shape[0], self.domain_coef_.shape[1]), X.dtype)
        for code, rows in fitted_groups(self, domains, X.shape[0], default=self.domains_[-1]):
            coef, offset = self.domain_coef_[code].T, self.domain_intercept_[code]
            if self.support_ is None:
                affine(X, coef, offset=offset, out=out, rows=rows)
                continue
            chosen = slice(0, len(out)) if rows is None else rows
            out[chosen] = (
                Kernel(*self.kernel_).dot(take_rows(X, chosen), self.support_, coef) + offset
            )
        return out

    def _target_coef(self) -> Floats:
        if self.support_ is not None:
            raise AttributeError('coef_ exists only with kernel="linear"; see domain_coef_.')
        return self.domain_coef_[-1]


def _is_wide(X: Matrix) -> bool:
    """Whether many fits, or one by factorising, are cheaper in the span of the rows."""
    return isinstance(X, np.ndarray) and X.shape[1] > 2 * len(X) and len(X) <= EXACT_ROWS


def _is_even(X: Matrix) -> bool:
    """Whether no offset or large column, such as a timestamp, rounds the others away in a sum."""
    [means], [variances] = means_and_variances(X)
    varying = variances[variances > 0]
    return not len(varying) or np.mean(means**2 + variances) < _MOST_UNEVEN * np.median(varying)


class SharedClassifier(TargetClassifier, SharedModel):
    # A class label says less than a number does, so classifiers stay closer to the source.
    _defaults = Defaults(Axis([0.01, 0.1, 1.0, 10.0, 100.0], 3), coupling=30, search_penalty=2.5)

    @property
    def coef_(self) -> Floats:
        """The target's weights: one row for two classes, or else one for each."""
        return self._target_coef()

    @property
    def intercept_(self) -> Floats:
        """The target's intercepts."""
        return self.domain_intercept_[-1]

    def _read_labels(self, y: Column, n_rows: int) -> tuple[Labels, Mask]:
        classes = check_classes(y, n_rows)
        self.classes_ = classes.names
        return Labels(classes.codes, *class_loss(len(classes.names))), classes.labelled

    def _measure_fit(self, decisions: Floats, y: Array) -> Floats:
        logits, rows = class_logits(decisions), np.arange(len(y))
        right = logits[rows, y]
        logits[rows, y] = -np.inf
        return right - logits.max(axis=1)

    def _logits(self, X: Data, domains: Column) -> Floats:
        return self._decide(X, domains)


class SharedRegressor(TargetRegressor, SharedModel):
    _defaults = Defaults(
        Axis([0.001, 0.01, 0.1, 1.0, 10.0, 100.0], 3), coupling=10, search_penalty=1
    )

    @property
    def coef_(self) -> Floats:
        """The target's weights."""
        return self._target_coef()[0]

    @property
    def intercept_(self) -> float:
        """The target's intercept."""
        return float(self.domain_intercept_[-1, 0])

    def predict(self, X: Data, *, domains: Column = None) -> Floats:
        """Predict with the target's function, or with those of the given domains.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array-like of shape (n_samples,) or name, default=None
            The domain of each row, among `domains_`. By default the target.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return self._decide(X, domains)[:, 0]

    def _read_labels(self, y: Column, n_rows: int) -> tuple[Labels, Mask]:
        responses = check_responses(y, n_rows)
        return Labels(responses, "squared", 1), ~np.isnan(responses)

    def _measure_fit(self, decisions: Floats, y: Array) -> Floats:
        return y - decisions[:, 0]
