"""A domain classifier that is fitted on all rows and kept, to weigh new ones."""

from typing import Any, NamedTuple

import numpy as np

from domainshift._compute.algebra import affine
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import stack
from domainshift._inputs.types import Floats, Mask, Matrix
from domainshift._models.fitting import copy_of, fit_clone
from domainshift._models.folds import shuffled_order
from domainshift._models.outputs import class_scores
from domainshift.distances.domain_classifier import (
    balance,
    balanced_weights,
    fit_standardised,
    standardise,
)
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
    model = fit_standardised(standardise(X, mean, scales), sides, balanced_weights(sides))
    centre = mean if isinstance(X, np.ndarray) else None
    return LinearOdds(centre, model.coef * scales[:, None], model.intercept)


def fit_balanced(classifier: Any, X: Matrix, is_target: Mask, rng: np.random.Generator) -> Any:
    """Fit a clone with the domains weighing the same, in the way that `domain_logits` does."""
    sides = is_target.astype(np.int64)
    order = shuffled_order(X, rng, sides)
    weights, is_surplus = balance(classifier, sides[order], np.zeros_like(sides))
    kept = order[~is_surplus]
    rows = stack(copy_of(take_rows(X, kept)), sides[kept], None)
    return fit_clone(classifier, rows, sample_weight=weights)
