"""Scores for a target domain that need none of its labels. Higher is better."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score

from domainshift._features.any_rows import plain_features
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import require_labels
from domainshift._inputs.parameters import check_count, check_flag
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Seed
from domainshift._models.fitting import copy_of, fit_clone, part_of, split_off_column, target_name
from domainshift._models.frozen import is_frozen, refuse_other_labels
from domainshift._models.held_out import NO_FOLD, held_out_models
from domainshift._models.outputs import ModelInDomain, as_target
from domainshift._models.repeats import check_groups
from domainshift._models.reverse_validation import reverse_predictions
from domainshift.evaluation._metrics import default_metric, find_metric, ranking_scores
from domainshift.evaluation._splits import row_folds
from domainshift.weighting.importance import ImportanceWeights

_TARGET = "target"


def importance_weighted_score(
    estimator: Any,
    X: Data,
    y: Column,
    *,
    X_target: Data,
    domains: Column = None,
    groups: Column = None,
    scoring: Any = None,
    pos_label: Any = None,
    weights: Any = None,
    n_folds: int = 3,
    assume_held_out: bool = False,
    random_state: Seed = 0,
) -> float:
    """Cross-validate on the source, weighing most the rows that look like the target's.

    It assumes that the domains overlap, and that a row's label does not depend on its domain
    (Sugiyama et al. 2007).

    Parameters
    ----------
    estimator : classifier or regressor
        Clones of it are fitted. One in a `FrozenEstimator` is scored as it is, and needs source
        rows that it was not trained on.
    X, y, domains
        The source rows. Texts, text columns and missing values are encoded for the weights.
    X_target : rows like `X`
    groups : array of shape (n,), optional
        Source rows that belong together, such as one patient's, and so stay in one fold.
    scoring : str or scorer, optional
        One that takes `sample_weight`. By default accuracy or R².
    pos_label : optional
        As in `compare`.
    weights : estimator with `fit_weights`, optional
        By default `ImportanceWeights()`.
    n_folds : int
    assume_held_out : bool
        Vouch that a frozen model was not trained on the source rows, even if they look so.
    random_state : int, generator or None

    Returns
    -------
    float
    """
    rows, source, target = _read(estimator, X, y, domains, X_target)
    metric = default_metric(estimator) if scoring is None else scoring
    scorer = find_metric(metric, np.asarray(source.y)[source.labelled], pos_label)
    # One mean is estimated here, so the weights need not be flattened as for a model's fit.
    weigher = clone(ImportanceWeights(min_effective_share=0) if weights is None else weights)
    sides = np.where(np.arange(len(rows.labelled)) < len(source.labelled), "source", _TARGET)
    found = weigher.set_params(target_domain=_TARGET).fit_weights(
        plain_features(rows.X, len(source.labelled)), None, domains=sides
    )
    scores, totals = [], []
    require_same_order(X=X, groups=groups)
    folds = _cross_fit(estimator, source, target, groups, n_folds, assume_held_out, random_state)
    for model, held_out, test in folds:
        if found[test].sum() > 0:
            view = ModelInDomain(model, held_out.domains.per_row())
            scores.append(
                scorer(view, held_out.X, np.asarray(held_out.y), sample_weight=found[test])
            )
            totals.append(found[test].sum())
    return float(np.average(scores, weights=totals))


def reverse_validation_score(
    estimator: Any,
    X: Data,
    y: Column,
    *,
    X_target: Data,
    domains: Column = None,
    share: float = 0.3,
    random_state: Seed = 0,
) -> float:
    """Label the target, learn from those labels, and score on held-out source rows.

    After Zhong et al. (2010). A model that swaps two classes on the way there and swaps them back
    is not caught.

    Parameters
    ----------
    estimator, X, y, X_target, domains, random_state
        As in `importance_weighted_score`. The sources count as one, and only their labelled rows.
    share : float in (0, 1)
        The share of each side that is held out.

    Returns
    -------
    float
        The reverse model's accuracy or R².
    """
    if is_frozen(estimator):
        raise ValueError(
            "Reverse validation trains the model on the target, which a frozen one cannot be. Pass "
            "it without FrozenEstimator, or use 'importance_weighted' or 'confidence'."
        )
    _, source, target = _read(estimator, X, y, domains, X_target)
    source = source.take(source.labelled)

    def fit_and_predict(X: Data, y: Array, X_unlabelled: Data, X_new: Data) -> Array:
        labelled, unlabelled = (
            stack(copy_of(X), y, None),
            stack(copy_of(X_unlabelled), None, _TARGET),
        )
        model = fit_clone(estimator, labelled, unlabelled, _TARGET)
        return np.asarray(as_target(model, _TARGET).predict(X_new))

    classes = is_classifier(estimator)
    truth, predicted = reverse_predictions(
        fit_and_predict,
        source.X,
        np.asarray(source.y),
        target.X,
        share=share,
        classes=classes,
        random_state=random_state,
    )
    return float(np.mean(truth == predicted) if classes else r2_score(truth, predicted))


def confidence_score(
    estimator: Any,
    X: Data,
    y: Column,
    *,
    X_target: Data,
    domains: Column = None,
    groups: Column = None,
    n_folds: int = 3,
    assume_held_out: bool = False,
    random_state: Seed = 0,
) -> float:
    """Estimate target accuracy as the share of target rows predicted with enough confidence.

    The threshold is the one at which that share equals the accuracy on held-out source rows (Garg
    et al. 2022), so a model gains nothing by being more confident everywhere.

    Parameters
    ----------
    estimator : classifier with `predict_proba` or `decision_function`
    X, y, X_target, domains, groups, n_folds, assume_held_out, random_state
        As in `importance_weighted_score`.

    Returns
    -------
    float
    """
    if not is_classifier(estimator):
        raise ValueError(
            f"estimator must be a classifier to have a confidence; got {estimator!r:.60}. Use "
            "'importance_weighted' or 'reverse_validation'."
        )
    _, source, target = _read(estimator, X, y, domains, X_target)
    estimates = []
    require_same_order(X=X, groups=groups)
    folds = _cross_fit(estimator, source, target, groups, n_folds, assume_held_out, random_state)
    for model, held_out, _ in folds:
        view = ModelInDomain(model, held_out.domains.per_row())
        n_errors = int(np.sum(view.predict(held_out.X) != np.asarray(held_out.y)))
        on_target = _confidence(as_target(model, target.domains.names[0]), target.X)
        estimates.append(
            _share_confident(np.sort(_confidence(view, held_out.X)), n_errors, on_target)
        )
    return float(np.mean(estimates))


def _confidence(model: Any, X: Data) -> Floats:
    """The lead of the best class over the next."""
    scores = model.predict_proba(X) if hasattr(model, "predict_proba") else ranking_scores(model, X)
    if scores.ndim == 1:
        return np.abs(scores)
    ordered = np.sort(scores, axis=1)
    return ordered[:, -1] - ordered[:, -2]


def _share_confident(on_source: Floats, n_errors: int, on_target: Floats) -> float:
    """Rows at the threshold count in the proportion that makes the source's share exact."""
    threshold = on_source[min(n_errors, len(on_source) - 1)]
    n_right = len(on_source) - n_errors
    tied = (n_right - np.sum(on_source > threshold)) / np.sum(on_source == threshold)
    return float(np.mean(on_target > threshold) + tied * np.mean(on_target == threshold))


def _read(
    estimator: Any, X: Data, y: Column, domains: Column, X_target: Data
) -> tuple[Stack, Stack, Stack]:
    """All rows, the source's, and the target's."""
    if X_target is None:
        raise ValueError("X_target is None; this score needs rows from the target.")
    X, domains, X_target, _ = split_off_column(estimator, X, domains, X_target, _TARGET)
    source = stack(X, require_labels(y), domains)
    name = target_name(source.domains.names)
    if is_classifier(estimator):
        refuse_unlikely_classes(source, name)
    if is_frozen(estimator):
        refuse_other_labels(estimator, source.y)
    rows = stack(source.X, source.y, source.domains, X_target, None, name)
    return rows, source, rows.take(rows.domains.rows_of(name))._replace(y=None)


def _cross_fit(
    estimator: Any,
    source: Stack,
    target: Stack,
    groups: Column,
    n_folds: int,
    assume_held_out: bool,
    random_state: Seed,
) -> Iterator[tuple[Any, Stack, Integers]]:
    """For each fold of the source: a model adapted without it, its rows, and their numbers."""
    check_count("n_folds", n_folds, at_least=2)
    vouched = check_flag("assume_held_out", assume_held_out)
    labelled, folds = np.flatnonzero(source.labelled), np.full(len(source.labelled), NO_FOLD)
    units = None if groups is None else check_groups(groups, len(folds))
    tests = list(
        row_folds(source, labelled, n_folds, is_classifier(estimator), random_state, units)
    )
    for fold, test in enumerate(tests):
        folds[test] = fold
    for fold, model in held_out_models(estimator, source, folds, target, assume_held_out=vouched):
        yield model, part_of(source, tests[fold]), tests[fold]


LABEL_FREE: dict[str, Any] = {
    "importance_weighted": importance_weighted_score,
    "reverse_validation": reverse_validation_score,
    "confidence": confidence_score,
}
