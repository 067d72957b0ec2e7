"""Scores for a target domain that need none of its labels. Higher is better."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score

from domainshift._features.any_rows import plain_features
from domainshift._inputs.domains import read_domain_columns
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import require_labels
from domainshift._inputs.parameters import check_count, check_flag, check_number, check_seed
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Column, Data, Floats, Integers, Seed
from domainshift._models.fitting import copy_of, fit_clone, part_of, target_name
from domainshift._models.folds import hold_out
from domainshift._models.frozen import refuse_other_labels
from domainshift._models.held_out import NO_FOLD, held_out_models
from domainshift._models.outputs import ModelInDomain, as_target
from domainshift._models.repeats import check_groups
from domainshift._steps.fitting import set_target_domain
from domainshift._steps.roles import step_role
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
    sample_weight: Column = None,
) -> float:
    """Cross-validate on the source, weighing most the rows that look like the target's.

    It assumes that the domains overlap, and that a row's label does not depend on its domain
    (Sugiyama et al. 2007).

    Parameters
    ----------
    estimator : classifier or regressor
        Clones of it are fitted. One in a `FrozenEstimator` is scored as it is, and needs source
        rows that it was not trained on.
    X : rows of shape (n_samples, ...)
        The source's rows, of any kind that `estimator` takes.
    y : array-like of shape (n_samples,)
        Their labels, missing where a row has none.
    X_target : rows of shape (n_target, ...)
        The target's rows.
    domains : array-like of shape (n_samples,) or one name, default=None
        The domain of each source row.
    groups : array-like of shape (n_samples,), default=None
        Source rows that belong together, such as one patient's, and so stay in one fold.
    scoring : str or scorer, default=None
        One that takes `sample_weight`. By default accuracy or R².
    pos_label : class label, default=None
        The positive class, as in `compare`.
    weights : weighting step, default=None
        What estimates the importance weights; by default `ImportanceWeights`. Texts, text columns
        and missing values are encoded for it.
    n_folds : int, default=3
        The number of folds of the source.
    assume_held_out : bool, default=False
        State that a frozen model was not trained on the source rows, even if they look so.
    random_state : int, generator or None, default=0
        The seed that chooses the held-out rows.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the source rows in the fits. They do not enter the score, which is the target's.

    Returns
    -------
    float
        The estimated score on the target.

    References
    ----------
    .. [1] M. Sugiyama, M. Krauledat and K.-R. Müller, "Covariate shift adaptation by importance
       weighted cross validation", Journal of Machine Learning Research, 2007.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> y = np.arange(100) % 2
    >>> X, X_target = np.random.default_rng(0).normal(10 * y[:, None], size=(2, 100, 1))
    >>> round(ds.importance_weighted_score(LogisticRegression(), X, y, X_target=X_target), 1)
    1.0
    """
    rows, source, target = _read(estimator, X, y, domains, X_target, sample_weight)
    metric = default_metric(estimator) if scoring is None else scoring
    scorer = find_metric(metric, np.asarray(source.y)[source.labelled], pos_label)
    # One mean is estimated here, so the weights need not be flattened as for a model's fit.
    weigher = clone(ImportanceWeights(min_effective_share=0) if weights is None else weights)
    sides = np.where(np.arange(len(rows.labelled)) < len(source.labelled), "source", _TARGET)
    set_target_domain(weigher, _TARGET)
    found = weigher.fit_weights(plain_features(rows.X, len(source.labelled)), None, domains=sides)
    scores, totals = [], []
    folds = _cross_fit(estimator, source, target, groups, n_folds, assume_held_out, random_state)
    for model, held_out, test in folds:
        if found[test].sum() > 0:
            view = ModelInDomain(model, held_out.domains.per_row())
            labels = np.asarray(held_out.y)
            scores.append(scorer(view, held_out.X, labels, sample_weight=found[test]))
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
    sample_weight: Column = None,
) -> float:
    """Label the target, learn from those labels, and score on held-out source rows.

    After Zhong et al. (2010). A model that swaps two classes on the way there and swaps them back
    is not caught.

    Parameters
    ----------
    estimator : classifier or regressor
        Two clones of it are fitted. The sources count as one, and only their labelled rows.
    X : rows of shape (n_samples, ...)
        The source's rows, of any kind that `estimator` takes.
    y : array-like of shape (n_samples,)
        Their labels, missing where a row has none.
    X_target : rows of shape (n_target, ...)
        The target's rows.
    domains : array-like of shape (n_samples,) or one name, default=None
        The domain of each source row.
    share : float in (0, 1), default=0.3
        The share of each side that is held out.
    random_state : int, generator or None, default=0
        The seed that chooses the held-out rows.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the source rows in the fits. They do not enter the score, which is the target's.

    Returns
    -------
    float
        The reverse model's accuracy or R².

    Notes
    -----
    Unlike in [1]_, a share of each side is held out once.

    References
    ----------
    .. [1] E. Zhong, W. Fan, Q. Yang, O. Verscheure and J. Ren, "Cross validation framework to
       choose amongst models and datasets for transfer learning", ECML PKDD, 2010.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> y = np.arange(100) % 2
    >>> X, X_target = np.random.default_rng(0).normal(10 * y[:, None], size=(2, 100, 1))
    >>> round(ds.reverse_validation_score(LogisticRegression(), X, y, X_target=X_target), 1)
    1.0
    """
    if step_role(estimator).is_frozen:
        raise ValueError(
            "Reverse validation trains the model on the target, which a frozen one cannot be. Pass "
            "it without FrozenEstimator, or use 'importance_weighted' or 'confidence'."
        )
    _, source, target = _read(estimator, X, y, domains, X_target, sample_weight)
    source, classes = source.take(source.labelled), is_classifier(estimator)
    labels, n_target = np.asarray(source.y), len(target.labelled)
    check_number("share", share, above=0, below=1)
    if min(len(labels), n_target) < 2:
        raise ValueError(
            "Reverse validation needs two rows or more from each side; got "
            f"{len(labels)} source sample(s) and {n_target} target sample(s)."
        )
    rng = check_seed(random_state)
    is_test = hold_out(labels if classes else np.zeros(len(labels), int), share, rng)
    train, test = source.take(~is_test), source.take(is_test)
    shown = target.take(~hold_out(np.zeros(n_target, int), share, rng)).X

    def adapted(X: Data, y: Column, weights: Floats | None, X_unlabelled: Data) -> Any:
        labelled = stack(copy_of(X), y, None, sample_weight=weights)
        unlabelled = stack(copy_of(X_unlabelled), None, _TARGET)
        return as_target(fit_clone(estimator, labelled, unlabelled, _TARGET), _TARGET)

    guesses = np.asarray(adapted(train.X, train.y, train.weights, shown).predict(shown))
    # Guesses of one class can only give a constant reverse model.
    is_constant = classes and (guesses == guesses[0]).all()
    found = guesses[0] if is_constant else adapted(shown, guesses, None, train.X).predict(test.X)
    return float(np.mean(labels[is_test] == found) if classes else r2_score(labels[is_test], found))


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
    sample_weight: Column = None,
) -> float:
    """Estimate target accuracy as the share of target rows predicted with enough confidence.

    The threshold is the one at which that share equals the accuracy on held-out source rows (Garg
    et al. 2022), so a model gains nothing by being more confident everywhere.

    Parameters
    ----------
    estimator : classifier with `predict_proba` or `decision_function`
        Clones of it are fitted. One in a `FrozenEstimator` is scored as it is, and needs source
        rows that it was not trained on.
    X : rows of shape (n_samples, ...)
        The source's rows, of any kind that `estimator` takes.
    y : array-like of shape (n_samples,)
        Their labels, missing where a row has none.
    X_target : rows of shape (n_target, ...)
        The target's rows.
    domains : array-like of shape (n_samples,) or one name, default=None
        The domain of each source row.
    groups : array-like of shape (n_samples,), default=None
        Source rows that belong together, such as one patient's, and so stay in one fold.
    n_folds : int, default=3
        The number of folds of the source.
    assume_held_out : bool, default=False
        State that a frozen model was not trained on the source rows, even if they look so.
    random_state : int, generator or None, default=0
        The seed that chooses the held-out rows.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the source rows in the fits. They do not enter the score, which is the target's.

    Returns
    -------
    float
        The estimated accuracy on the target.

    Notes
    -----
    Unlike in [1]_, confidence is the lead of the best class over the next, and the estimate is
    averaged over the folds.

    References
    ----------
    .. [1] S. Garg, S. Balakrishnan, Z. Lipton, B. Neyshabur and H. Sedghi, "Leveraging unlabeled
       data to predict out-of-distribution performance", ICLR, 2022.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> y = np.arange(100) % 2
    >>> X, X_target = np.random.default_rng(0).normal(10 * y[:, None], size=(2, 100, 1))
    >>> round(ds.confidence_score(LogisticRegression(), X, y, X_target=X_target), 1)
    1.0
    """
    if not is_classifier(estimator):
        raise ValueError(
            f"estimator must be a classifier to have a confidence; got {estimator!r:.60}. Use "
            "'importance_weighted' or 'reverse_validation'."
        )
    _, source, target = _read(estimator, X, y, domains, X_target, sample_weight)
    estimates = []
    folds = _cross_fit(estimator, source, target, groups, n_folds, assume_held_out, random_state)
    for model, held_out, _ in folds:
        view = ModelInDomain(model, held_out.domains.per_row())
        n_errors = int(np.sum(view.predict(held_out.X) != np.asarray(held_out.y)))
        on_target = _confidence(as_target(model, target.domains.names[0]), target.X)
        on_source = np.sort(_confidence(view, held_out.X))
        estimates.append(_share_confident(on_source, n_errors, on_target))
    return float(np.mean(estimates))


def _confidence(model: Any, X: Data) -> Floats:
    """The lead of the best class over the next."""
    has_probabilities = step_role(model).predicts_by("predict_proba")
    scores = model.predict_proba(X) if has_probabilities else ranking_scores(model, X)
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
    estimator: Any, X: Data, y: Column, domains: Column, X_target: Data, weights: Column
) -> tuple[Stack, Stack, Stack]:
    """Check the input, and return all rows, the source's and the target's."""
    if X_target is None:
        raise ValueError("X_target is None; this score needs rows from the target.")
    column = step_role(estimator).domain_column
    X, domains, X_target, _ = read_domain_columns(column, X, domains, X_target, _TARGET)
    source = stack(X, require_labels(y), domains, sample_weight=weights)
    name = target_name(source.domains.names)
    if is_classifier(estimator):
        refuse_unlikely_classes(source, name)
    if step_role(estimator).is_frozen:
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
    require_same_order(X=source.X, groups=groups)
    is_new = check_flag("assume_held_out", assume_held_out)
    labelled, folds = np.flatnonzero(source.labelled), np.full(len(source.labelled), NO_FOLD)
    units = None if groups is None else check_groups(groups, len(folds))
    tests = row_folds(source, labelled, n_folds, is_classifier(estimator), random_state, units)
    for fold, test in enumerate(tests):
        folds[test] = fold
    for fold, model in held_out_models(estimator, source, folds, target, assume_held_out=is_new):
        yield model, part_of(source, tests[fold]), tests[fold]


LABEL_FREE: dict[str, Any] = {
    "importance_weighted": importance_weighted_score,
    "reverse_validation": reverse_validation_score,
    "confidence": confidence_score,
}
