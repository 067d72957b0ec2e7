"""Telling source rows from target rows, with both domains weighing the same."""

from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from domainshift._compute.algebra import rescale
from domainshift._compute.progress import progress
from domainshift._features.column_units import scale_columns
from domainshift._inputs.parameters import check_classifier, check_count, check_seed
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import stack
from domainshift._inputs.types import Data, Floats, Integers, Mask, Matrix, Seed
from domainshift._linear.solver import Design, LinearModel, fit_linear
from domainshift._models.folds import copies_among, shuffled_order, stratified_folds
from domainshift._models.held_out import held_out_outputs
from domainshift._models.outputs import class_scores
from domainshift._models.repeats import first_of_each
from domainshift.primitives.moments import means_and_variances, standardising_scales

# The prior variance of a linear model's logit, whatever the number and the units of the features.
LOGIT_VARIANCE = 10.0


def domain_logits(
    X: Data,
    is_target: Mask,
    classifier: Any = None,
    *,
    groups: Integers | None = None,
    n_folds: int = 5,
    random_state: Seed = 0,
) -> Floats:
    """Each row's out-of-fold log-odds of being the target's: the log of the ratio of densities.

    The default is logistic regression on standardised features, and needs checked rows. Any other
    classifier is cloned, and gets the rows as they are.
    """
    if classifier is not None:
        check_classifier("classifier", classifier)
    codes = is_target.astype(np.int64)
    # A copy among the training rows would give a held-out row's domain away.
    groups = copies_among(X, codes) if groups is None else groups
    independent = first_of_each(np.arange(len(codes)), groups)
    fewest = int(np.bincount(codes[independent], minlength=2).min())
    if fewest < 2:
        raise ValueError(f"One domain has {fewest} sample(s); a domain classifier needs 2 of each.")
    n_folds = min(check_count("n_folds", n_folds, at_least=2), fewest)
    rng = check_seed(random_state)
    folds = stratified_folds(X, codes, n_folds, rng, groups)
    if classifier is not None:
        return _own_classifier_logits(classifier, X, codes, folds, shuffled_order(X, rng, codes))
    return held_out_logits(X, codes, codes, folds)


def held_out_logits(X: Matrix, codes: Integers, sides: Integers, folds: Integers) -> Floats:
    """Return each row's out-of-fold log-odds of the code 1, with both sides weighing the same."""
    logits = np.empty(len(codes))
    for fold in progress(range(folds.max() + 1), "Domain classifier"):
        held_out = folds == fold
        train, test = standardise_pair(take_rows(X, ~held_out), take_rows(X, held_out))
        model = fit_standardised(train, codes[~held_out], balanced_weights(sides[~held_out]))
        logits[held_out] = model.decide(test)[:, 0]
    return logits


def balanced_weights(codes: Integers) -> Floats:
    """Weights that give both domains the total of the smaller one."""
    counts = np.bincount(codes)
    return (counts.min() / counts)[codes]


def standardise_pair(train: Matrix, test: Matrix) -> tuple[Matrix, Matrix]:
    """Scale both by the training rows' standard deviations, and centre them if they are dense."""
    [mean], [variance] = means_and_variances(train)
    scales = standardising_scales(variance)
    return standardise(train, mean, scales), standardise(test, mean, scales)


def standardise(X: Matrix, mean: Floats, scales: Floats) -> Matrix:
    """Multiply the columns by `scales`, after subtracting `mean` if they are dense."""
    return rescale(X, mean, scales) if isinstance(X, np.ndarray) else scale_columns(X, scales)


def fit_standardised(X: Matrix, codes: Integers, weights: Floats) -> LinearModel:
    """Fit the default logistic regression to standardised rows."""
    total = weights.sum()
    penalty = X.shape[1] / (2 * LOGIT_VARIANCE * total)
    design = Design(X, centre=np.zeros(X.shape[1]) if isinstance(X, np.ndarray) else None)
    return fit_linear(
        design, codes, "logistic", penalty=penalty, sample_weight=weights / total, tol=1e-8
    )


def balance(classifier: Any, codes: Integers, folds: Integers) -> tuple[Floats | None, Mask]:
    """Return weights that make the domains count the same, or else each fold's rows to omit."""
    is_surplus = np.zeros(len(codes), bool)
    # A classifier that balances the classes by itself would do so twice.
    balances = getattr(classifier, "class_weight", None) is not None
    if has_fit_parameter(classifier, "sample_weight") and not balances:
        return balanced_weights(codes) / balanced_weights(codes).mean(), is_surplus
    for fold in np.unique(folds):
        sides = [np.flatnonzero((folds == fold) & (codes == code)) for code in (0, 1)]
        is_surplus[np.concatenate([side[min(map(len, sides)) :] for side in sides])] = True
    return None, is_surplus


def _own_classifier_logits(
    classifier: Any, X: Data, codes: Integers, folds: Integers, order: Integers
) -> Floats:
    codes, folds = codes[order], folds[order]
    weights, is_surplus = balance(classifier, codes, folds)
    rows = stack(take_rows(X, order), np.ma.MaskedArray(codes, is_surplus), None)
    scores = held_out_outputs(class_scores, classifier, rows, folds, sample_weight=weights)
    return (scores[:, 1] - scores[:, 0])[np.argsort(order)]
