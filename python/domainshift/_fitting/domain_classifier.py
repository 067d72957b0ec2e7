"""Telling source rows from target rows, with both domains weighing the same."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from domainshift._fitting.class_mix import class_scores
from domainshift._fitting.linear import Design, fit_linear
from domainshift._fitting.progress import progress
from domainshift._fitting.shuffling import shuffled_folds, shuffled_order
from domainshift._fitting.threads import inner_fit_threads
from domainshift._inputs.parameters import check_classifier, check_count, check_seed
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Data, Floats, Integers, Mask, Matrix, Seed
from domainshift.primitives.algebra import rescale
from domainshift.primitives.moments import means_and_variances, standardising_scales

# The prior variance of a linear model's logit, whatever the number and the units of the features.
LOGIT_VARIANCE = 10.0


def domain_logits(
    X: Data, is_target: Mask, classifier: Any = None, *, n_folds: int = 5, random_state: Seed = 0
) -> Floats:
    """Each row's out-of-fold log-odds of being the target's: the log of the ratio of densities.

    The default is logistic regression on standardised features, and needs checked rows. Any other
    classifier is cloned, and gets the rows as they are.
    """
    if classifier is not None:
        check_classifier("classifier", classifier)
    codes = is_target.astype(np.int64)
    fewest = int(np.bincount(codes, minlength=2).min())
    if fewest < 2:
        raise ValueError(f"One domain has {fewest} sample(s); a domain classifier needs 2 of each.")
    n_folds = min(check_count("n_folds", n_folds, at_least=2), fewest)
    rng = check_seed(random_state)
    folds = shuffled_folds(X, codes, n_folds, rng)
    logits = np.empty(len(codes))
    for fold in progress(range(n_folds), "Domain classifier"):
        held_out = folds == fold
        train, test = take_rows(X, ~held_out), take_rows(X, held_out)
        if classifier is None:
            weights = balanced_weights(codes[~held_out])
            logits[held_out] = linear_logits(train, codes[~held_out], weights, test)
        else:
            with inner_fit_threads(train):
                scores = class_scores(_fit_balanced(classifier, train, codes[~held_out], rng), test)
            logits[held_out] = scores[:, 1] - scores[:, 0]
    return logits


def balanced_weights(codes: Integers) -> Floats:
    """Weights that give both domains the total of the smaller one."""
    counts = np.bincount(codes)
    return (counts.min() / counts)[codes]


def standardised(train: Matrix, test: Matrix) -> tuple[Matrix, Matrix]:
    """Both in units of the training rows' deviations. Sparse rows are not centred."""
    [mean], [variance] = means_and_variances(train)
    scales = standardising_scales(variance)

    def scale(rows: Matrix) -> Matrix:
        if isinstance(rows, np.ndarray):
            return rescale(rows, mean, scales)
        return rows.multiply(scales.astype(rows.dtype)).tocsr()

    scaled = scale(train)
    return scaled, scaled if test is train else scale(test)


def linear_logits(train: Matrix, codes: Integers, weights: Floats, test: Matrix) -> Floats:
    """Fit logistic regression to codes of 0 and 1 on standardised rows, and apply it to `test`."""
    train, test = standardised(train, test)
    total = weights.sum()
    penalty = train.shape[1] / (2 * LOGIT_VARIANCE * total)
    centre = np.zeros(train.shape[1]) if isinstance(train, np.ndarray) else None
    model = fit_linear(
        Design(train, centre=centre),
        codes,
        "logistic",
        penalty=penalty,
        sample_weight=weights / total,
        tol=1e-8,
    )
    return model.decide(test)[:, 0]


def _fit_balanced(classifier: Any, X: Data, codes: Integers, rng: np.random.Generator) -> Any:
    model = clone(classifier)
    order = shuffled_order(X, rng, codes)
    # A classifier that balances the classes by itself would do so twice.
    if has_fit_parameter(model, "sample_weight") and getattr(model, "class_weight", None) is None:
        weights = balanced_weights(codes[order])
        return model.fit(take_rows(X, order), codes[order], sample_weight=weights / weights.mean())
    fewest = np.bincount(codes).min()
    kept = np.column_stack([order[codes[order] == code][:fewest] for code in (0, 1)]).ravel()
    return model.fit(take_rows(X, kept), codes[kept])
