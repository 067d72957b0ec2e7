"""A domain classifier that is fitted on all rows and kept, to weigh new ones."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from domainshift._compute.algebra import affine, rescale
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import stack
from domainshift._inputs.types import Floats, Mask, Matrix
from domainshift._linear.solver import Design, fit_linear
from domainshift._models.fitting import copy_of, fit_clone
from domainshift._models.folds import shuffled_order
from domainshift._models.outputs import class_scores
from domainshift.distances.domain_classifier import LOGIT_VARIANCE, balanced_weights
from domainshift.primitives.moments import means_and_variances, standardising_scales


class LinearOdds(NamedTuple):
    """The log-odds `(X - centre) @ coef + intercept`."""

    centre: Floats | None
    coef: Floats
    intercept: Floats


class Odds(NamedTuple):
    """Our linear model or else the user's classifier, and the slope that calibrates it."""

    linear: LinearOdds | None
    classifier: Any
    slope: float

    def logs(self, X: Matrix) -> Floats:
        if self.linear is None:
            scores = class_scores(self.classifier, copy_of(X))
            return self.slope * (scores[:, 1] - scores[:, 0])
        centre, coef, intercept = self.linear
        return self.slope * affine(X, coef, centre=centre, offset=intercept)[:, 0]


def fit_linear_odds(X: Matrix, is_target: Mask) -> LinearOdds:
    """Fit the model that `domain_logits` fits in each fold by default."""
    [mean], [variance] = means_and_variances(X)
    scales, sides = standardising_scales(variance), is_target.astype(np.int64)
    if isinstance(X, np.ndarray):
        centre, design = mean, Design(rescale(X, mean, scales), centre=np.zeros(len(mean)))
    else:
        centre, design = None, Design(X.multiply(scales.astype(X.dtype)).tocsr())
    total = (weights := balanced_weights(sides)).sum()
    penalty = X.shape[1] / (2 * LOGIT_VARIANCE * total)
    model = fit_linear(
        design, sides, "logistic", penalty=penalty, sample_weight=weights / total, tol=1e-8
    )
    return LinearOdds(centre, model.coef * scales[:, None], model.intercept)


def fit_balanced(classifier: Any, X: Matrix, is_target: Mask, rng: np.random.Generator) -> Any:
    """Fit a clone with the domains weighing the same, in the way that `domain_logits` does."""
    order, weights = shuffled_order(X, rng, is_target.astype(np.int64)), None
    sides = is_target[order].astype(np.int64)
    balances = getattr(classifier, "class_weight", None) is not None
    if has_fit_parameter(classifier, "sample_weight") and not balances:
        weights = balanced_weights(sides) / balanced_weights(sides).mean()
    else:
        rank = np.where(sides, sides.cumsum(), (1 - sides).cumsum())
        order, sides = (part[rank <= np.bincount(sides).min()] for part in (order, sides))
    rows = stack(copy_of(take_rows(X, order)), sides, None)
    return fit_clone(classifier, rows, sample_weight=weights)
