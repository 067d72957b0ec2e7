"""Whether the target differs, where, and how bad a model can get there, in one call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.linear_model import RidgeClassifier

from domainshift._display import visible
from domainshift._inputs.domains import check_domains, read_domain_column
from domainshift._inputs.frames import pop_column, require_same_order
from domainshift._inputs.label_kinds import are_amounts
from domainshift._inputs.labels import (
    Classes,
    check_classes,
    check_responses,
    factorize,
    read_codes,
)
from domainshift._inputs.parameters import check_count, check_flag, check_seed
from domainshift._inputs.rows import count_rows
from domainshift._inputs.stacking import Stack, stack
from domainshift._inputs.types import Array, Column, Data, Integers, Seed
from domainshift._models.fitting import (
    domain_column_of,
    part_of,
    target_name,
    without_domain_column,
)
from domainshift._models.repeats import check_paired_groups
from domainshift._steps.roles import step_role
from domainshift.bounds.held_out import disagreement_of
from domainshift.bounds.observed import source_and_target_rows
from domainshift.bounds.result import check_delta
from domainshift.distances.permutation import MMDTestResult, mmd_test
from domainshift.distances.proxy import proxy_a_distance
from domainshift.monitoring._advice import Evidence, advise
from domainshift.monitoring._compared_rows import ComparedRows, Sides
from domainshift.monitoring._expected_scores import Answers, Metric
from domainshift.monitoring._model_in_use import check_metric
from domainshift.monitoring._model_under_shift import (
    cross_fit,
    cross_fit_regressor,
    estimate_from_answers,
    mix_explains,
)
from domainshift.monitoring._second_opinions import Rows
from domainshift.monitoring._unlabelled_score import FEWEST_ROWS
from domainshift.monitoring.report_result import ShiftReport, untested_among

_FEWEST_LABELS = 10


def shift_report(
    X_source: Data,
    X_target: Data,
    *,
    y_source: Column = None,
    model: Any = None,
    scoring: str | None = None,
    pos_label: Any = None,
    domains: Column = None,
    groups: Any = None,
    delta: float = 0.05,
    max_rows: int | None = 5000,
    assume_held_out: bool = False,
    random_state: Seed = 0,
) -> ShiftReport:
    """Test for a shift, find the features that moved, and say what it does to a model.

    Parameters
    ----------
    X_source, X_target : {array-like, sparse matrix, frame, list of texts} of n and m rows
        Frames may hold missing values, categories, dates and text. Identifiers and dates that do
        not overlap cannot be tested, and the verdict names them. Copies of a row count once.
    y_source : array-like of shape (n,), default=None
        Classes add the target's class mix, if each side has 20 independent rows. Classes or
        numbers make the advice fit the task.
    model : scikit-learn estimator, default=None
        With `y_source`, it adds an estimate of its score on the target, and a classifier also a
        bound on its error. Clones are fitted in five folds on the rows as they were given, so it
        need not be fitted and is not changed. One in a `FrozenEstimator` is used as it is, and
        needs source rows that it was not trained on.
    scoring : str, default=None
        The metric to estimate, as in `estimate_performance`. By default accuracy, or RMSE.
    pos_label : label, default=None
        The positive class for sensitivity, specificity, precision and F1. Needed unless the labels
        are 0 and 1, or Boolean.
    domains : array-like of shape (n,), default=None
        The domains of the source rows, for a model that takes them, and to hold out in turn,
        which shows how wrong the class mix and the estimate tend to be.
    groups : name of a column, or pair of arrays of shapes (n,) and (m,), default=None
        Rows that belong together, such as the visits of one patient, in the source and in the
        target. Each group then counts once. By default a column named like `patient_id` or
        `subject` is used, if the two sides have different ones.
    delta : float in (0, 1), default=0.05
        The chance of a false alarm, of which the overall test and the features' tests each get
        half. It is also the chance that the bound fails.
    max_rows : int or None, default=5000
        The most rows of each domain for the overall test, the distance, the estimate and the
        bound, and the most groups for the features. Features are compared, and the model is
        fitted, on all rows.
    assume_held_out : bool, default=False
        State that a frozen model was not trained on the source rows, even if they look so.
    random_state : int, generator or None, default=0
        The seed of the samples, folds and permutations.

    Returns
    -------
    ShiftReport
        The findings. Print it for a verdict, tables and advice.

    References
    ----------
    .. [1] A. Gretton, K. Borgwardt, M. Rasch, B. Schölkopf and A. Smola, "A kernel two-sample
       test", Journal of Machine Learning Research, 2012.
    .. [2] E. Rosenfeld and S. Garg, "(Almost) provable error bounds under distribution shift via
       disagreement discrepancy", NeurIPS, 2023.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> source, target = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> report = ds.shift_report(source, target + [0, 1, 0])
    >>> report.shifted, report.features.query("moved").index.tolist()
    (True, [1])
    """
    delta, rng = check_delta(delta), check_seed(random_state)
    check_flag("assume_held_out", assume_held_out)
    if max_rows is not None:
        max_rows = check_count("max_rows", max_rows, at_least=_FEWEST_LABELS, otherwise="None")
    require_same_order(X_source=X_source, y_source=y_source, domains=domains)
    given = _read(X_source, X_target, y_source, model, domains, groups)
    n_source, n_target = len(given.source.labelled), len(given.target.labelled)
    rows, notes = given.compared(), []
    if groups is None and (kept := rows.without_copies()) is not None:
        notes.append(f"Rows repeat, so this report rests on {len(kept):,} independent ones.")
        rows = (given := given.take(kept)).compared()
    _require_enough_groups(rows, delta)
    task, classes = _task(model, given.source)
    if model is None and scoring is not None:
        raise ValueError(f"scoring={scoring!r} needs a model; pass one, with y_source.")
    names = None if classes is None else classes.names
    metric_for = partial(check_metric, scoring, model, pos_label=pos_label)
    if model is not None:
        metric = metric_for(names)
    orders = rows.orders(rng, None if classes is None else classes.codes)
    sampled = rows.sample(orders, max_rows)
    test, distance = _distances(rows, sampled, rng)
    features = rows.feature_table(orders, max_rows, delta / 2, rng)
    is_shifted = bool(test.pvalue <= delta / 2 or features["moved"].any())
    if subsampled := max_rows is not None and max(map(len, orders)) > max_rows:
        notes.append(
            f"Subsampled to {len(sampled[0]):,} + {len(sampled[1]):,} rows, except for the tests "
            "of single features; raise max_rows to use more."
        )
    if is_tiny := rows.n_independent(orders) < FEWEST_ROWS:
        notes.append(
            f"A side has fewer than {FEWEST_ROWS} independent rows: too few to estimate a class "
            "mix, to rely on the distance, or to find any but a large shift."
        )
    of_model: dict[str, Any] = {}
    is_label_shift = False
    if classes is not None and not (is_tiny and model is None):
        part = _ClassifierReport(
            given, rows, classes, metric_for, test, delta, assume_held_out, rng
        )
        of_model, is_label_shift = part.run(model, orders, max_rows)
        if is_tiny:
            of_model["class_mix"], is_label_shift = None, False
        elif is_shifted and not is_label_shift:
            notes.append(
                "More than the class mix may have changed, so its estimate may be far off."
            )
    elif model is not None:
        try:
            of_model = _of_regressor(given, rows, model, metric, orders, max_rows, assume_held_out)
        except ValueError as error:
            if step_role(model).is_frozen:
                raise
            # The rest of the report does not need the regressor to take these rows.
            cause = error.__cause__ or error
            notes.append(f"The model failed on these rows: {visible(str(cause)):.200}")
    if task is not None and model is None:
        notes.append("An estimate of the score needs a model, and a bound a classifier.")
    elif of_model.get("estimate", True) is None:
        notes.append(f"An estimate of the score needs {FEWEST_ROWS} labels and a usable column.")
    untested = untested_among(rows.left_out)
    evidence = Evidence(
        features, untested, is_shifted, distance, is_label_shift, rows.is_text, task, is_tiny
    )
    return ShiftReport(
        shifted=is_shifted,
        mmd=test.statistic,
        pvalue=test.pvalue,
        proxy_a_distance=distance,
        features=features,
        left_out=rows.left_out,
        advice=advise(evidence),
        n_source=n_source,
        n_target=n_target,
        subsampled=subsampled,
        notes=tuple(notes),
        grouped_by=groups if isinstance(groups, str) else rows.grouped_by,
        _distributions=rows.distributions,
        **of_model,
    )


class _ReportRows(NamedTuple):
    """The rows as the model takes them, and the column of theirs that only names the groups."""

    source: Stack
    target: Stack
    groups: Integers | None
    group_column: str | None

    def compared(self) -> ComparedRows:
        source, target = (
            X if self.group_column is None else pop_column(X, self.group_column, "X")[0]
            for X in (self.source.X, self.target.X)
        )
        return ComparedRows(source, target, self.groups)

    def take(self, rows: Integers) -> "_ReportRows":
        n_source = len(self.source.labelled)
        return self._replace(
            source=self.source.take(rows[rows < n_source]),
            target=self.target.take(rows[rows >= n_source] - n_source),
        )


def _read(
    X_source: Data, X_target: Data, y: Column, model: Any, domains: Column, groups: Any
) -> _ReportRows:
    if model is not None and (isinstance(model, type) or not hasattr(model, "get_params")):
        raise ValueError(f"model must be a scikit-learn estimator; got {model!r:.60}.")
    if model is not None and y is None:
        raise ValueError("model was given without y_source; pass the labels to fit it on.")
    source, target = source_and_target_rows(model, X_source, X_target)
    if y is not None:
        read_codes(y, count_rows(source), "y_source")
    source, domains = read_domain_column(domain_column_of(model), source, domains)
    target = without_domain_column(model, target)
    kept_column = None
    if isinstance(groups, str):
        popped = pop_column(source, groups, "X_source"), pop_column(target, groups, "X_target")
        if step_role(model).is_frozen and groups in getattr(model, "feature_names_in_", ()):
            kept_column = groups
        else:
            source, target = (rest for rest, _ in popped)
        groups = tuple(values for _, values in popped)
    if groups is not None:
        groups = check_paired_groups(groups, source, target, ("X_source", "X_target"))
    labelled = stack(source, y, domains)
    names = check_domains(target_name(labelled.domains.names), count_rows(target))
    return _ReportRows(labelled, Stack(target, None, names), groups, kept_column)


def _require_enough_groups(rows: ComparedRows, delta: float) -> None:
    """A test that cannot reject would pass for one that found nothing."""
    if few := rows.too_few_groups(delta / 2):
        raise ValueError(
            f"The source has {few[0]} group(s) and the target {few[1]}, too few for any test to "
            f"reach delta={delta:g}. Add groups, or pass groups=numpy.arange({len(rows.sides)}) to "
            "ask only whether these particular ones differ."
        )


def _task(model: Any, source: Stack) -> tuple[str | None, Classes | None]:
    """What the labels are, "classes" or "numbers", and the classes if they suffice for a fit."""
    if source.y is None:
        return None, None
    if model is None:
        names, codes = read_codes(source.y, None, "y_source")
        if are_amounts(names, codes):
            return "numbers", None
        classes = Classes(names, codes)
    elif is_classifier(model):
        classes = check_classes(source.y, None, "y_source")
    else:
        return "numbers", None
    counts = np.sort(np.append(0, np.bincount(classes.codes[classes.labelled], minlength=1)))
    if counts.sum() >= _FEWEST_LABELS and counts[-2] >= 2:
        return "classes", classes
    if model is None:
        return "classes", None
    raise ValueError(
        f"y_source has {counts.sum()} labels, and {counts[-2]} in its second class; "
        f"cross-fitting needs {_FEWEST_LABELS} and 2. Label more rows, or leave out model."
    )


def _distances(
    rows: ComparedRows, sampled: Sides, rng: np.random.Generator
) -> tuple[MMDTestResult, float]:
    sample, n_source = rows.matrix(sampled), len(sampled[0])
    groups = None if rows.groups is None else (rows.groups[sampled[0]], rows.groups[sampled[1]])
    source, target = sample[:n_source], sample[n_source:]
    return (
        mmd_test(source, target, groups=groups, random_state=rng),
        proxy_a_distance(source, target, groups=groups, random_state=rng),
    )


def _of_regressor(
    given: _ReportRows,
    rows: ComparedRows,
    model: Any,
    metric: Metric,
    orders: Sides,
    max_rows: int | None,
    assume_held_out: bool,
) -> dict[str, Any]:
    y = check_responses(given.source.y, None, "y_source")
    orders = orders[0][~np.isnan(y[orders[0]])], orders[1]
    if len(orders[0]) < FEWEST_ROWS:
        return {"estimate": None}
    source, target = part_of(given.source, orders[0]), part_of(given.target, orders[1] - len(y))
    groups = None if rows.groups is None else rows.groups[orders[0]]
    answers = cross_fit_regressor(model, source, target, groups, assume_held_out)
    known, _ = sampled = rows.sample(orders, max_rows)
    positions = pd.Index(np.concatenate(orders)).get_indexer(np.concatenate(sampled))
    groups = None if rows.groups is None else rows.groups[np.concatenate(sampled)]
    answered = Rows(rows.matrix(sampled), answers.take(positions), groups)
    source, n_target = given.source.take(known), len(orders[1])
    estimate = estimate_from_answers(metric, model, source, y[known], None, answered, n_target)
    return {"estimate": estimate}


class _ClassifierReport(NamedTuple):
    """The part of a report that needs the source's classes."""

    given: _ReportRows
    rows: ComparedRows
    classes: Classes
    # From the classes that the model was fitted on.
    metric_for: Callable[[Array], Metric]
    test: MMDTestResult
    delta: float
    assume_held_out: bool
    rng: np.random.Generator

    def run(self, model: Any, orders: Sides, max_rows: int | None) -> tuple[dict[str, Any], bool]:
        """The report's fields, and whether a class mix explains the shift."""
        rows, codes = self.rows, self.classes.codes
        orders = orders[0][codes[orders[0]] >= 0], orders[1]
        sampled = rows.sample(orders, max_rows)
        features, fitted_on = rows.matrix(sampled), sampled if model is None else orders
        source = part_of(self.given.source, fitted_on[0])
        target = part_of(self.given.target, fitted_on[1] - rows.n_source)
        if model is None:  # a ridge classifier of the encoded rows then gives the class mix
            source = source._replace(X=features[: len(sampled[0])])
            target = target._replace(X=features[len(sampled[0]) :])
        present, labels = factorize(codes[fitted_on[0]])
        fit = cross_fit(
            RidgeClassifier(alpha=features.shape[1]) if model is None else model,
            source,
            target,
            Classes(self.classes.names[present], labels),
            None if rows.groups is None else [rows.groups[side] for side in fitted_on],
            self.assume_held_out,
            self.rng,
        )
        mixes = {"source": fit.mix.source, "target": fit.mix.shares}
        index = pd.Index(self.classes.names[present], name="class")
        fields: dict[str, Any] = {"class_mix": pd.DataFrame(mixes, index)}
        positions = pd.Index(np.concatenate(fitted_on)).get_indexer(np.concatenate(sampled))
        own = positions[: len(sampled[0])]
        if model is not None:
            groups = None if rows.groups is None else rows.groups[np.concatenate(sampled)]
            outputs = fit.outputs(features, positions)
            metric = self.metric_for(fit.names)
            answered = Rows(features, Answers(fit.predicted, fit.scores).take(positions), groups)
            fields["estimate"] = estimate_from_answers(
                metric, model, source.take(own), labels[own], fit.names, answered, len(orders[1])
            )
            fields["source_error"] = float(fit.wrong.mean())
            fields["bound"] = disagreement_of(
                outputs, labels[own], fit.wrong[own], groups, self.delta, self.rng, fit.mix.shares
            )
        return fields, mix_explains(features, labels[own], self.test, fit.mix)
