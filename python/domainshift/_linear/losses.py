"""The losses of linear models, with their derivatives in the decision values."""

from typing import NamedTuple

import numpy as np

from domainshift._inputs.types import Array, Floats


class LossTerms(NamedTuple):
    """Each row's loss (n,), and its first and second derivatives in the decision values (n, k).

    For the multinomial loss `curvature` holds the probabilities p, which stand for diag(p) - p p'.
    For the squared loss it has one column, which serves all.
    """

    values: Floats
    slopes: Floats
    curvature: Floats
    is_softmax: bool = False

    def times(self, change: Floats) -> Floats:
        """How the slopes move when the decision values move by `change`."""
        if self.is_softmax:
            change = change - np.einsum("ik,ik->i", self.curvature, change)[:, None]
        return self.curvature * change

    def mean_curvature(self) -> Floats:
        """One number a row that stands in for its second derivatives."""
        width = self.curvature.shape[1]
        if not self.is_softmax:
            return self.curvature[:, 0] if width == 1 else self.curvature.mean(axis=1)
        return np.einsum("ik,ik->i", self.curvature, 1 - self.curvature) / max(width - 1, 1)


def loss_terms(loss: str, decisions: Floats, y: Array) -> LossTerms:
    """A loss at decision values of shape (n, k).

    - `"squared"`: (z - y)^2, summed over the k columns of `y`.
    - `"logistic"`, `"modified_huber"`: `y` is 0 or 1, with one column for each of z.
    - `"multinomial"`: `y` holds class codes below k.
    """
    if loss == "multinomial":
        return _multinomial(decisions, y)
    return _BY_COLUMN[loss](decisions, y.reshape(len(y), -1))


def class_loss(n_classes: int) -> tuple[str, int]:
    """The log-loss for so many classes, and how many decision values it needs."""
    return ("logistic", 1) if n_classes == 2 else ("multinomial", n_classes)


def class_logits(decisions: Floats, axis: int = -1) -> Floats:
    """One logit for each class along an axis; a single decision value is the second's."""
    if decisions.shape[axis] > 1:
        return decisions
    return np.concatenate([np.zeros_like(decisions), decisions], axis=axis)


def _squared(decisions: Floats, y: Array) -> LossTerms:
    errors = decisions - y
    return LossTerms(np.einsum("ik,ik->i", errors, errors), 2 * errors, np.full((len(y), 1), 2.0))


def _logistic(decisions: Floats, y: Array) -> LossTerms:
    signs = 1 - 2 * y.astype(decisions.dtype)
    against = signs * decisions
    odds = np.exp(-np.abs(against))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    values = np.log1p(odds) + np.maximum(against, 0)
    slopes = signs * np.where(against > 0, likelier, rarer)
    return LossTerms(np.einsum("ik->i", values), slopes, likelier * rarer)


def _modified_huber(decisions: Floats, y: Array) -> LossTerms:
    signs = 1 - 2 * y.astype(decisions.dtype)
    shortfall = 1 + signs * decisions
    capped = np.clip(shortfall, 0, 2)
    values = np.einsum("ik,ik->i", capped, 2 * shortfall - capped)
    return LossTerms(values, 2 * signs * capped, (capped == shortfall) * decisions.dtype.type(2))


def _multinomial(decisions: Floats, y: Array) -> LossTerms:
    # Classes along the first axis, where NumPy reduces a few of them quickly.
    shifted = np.array(decisions.T, order="C")
    shifted -= shifted.max(axis=0)
    probabilities = np.exp(shifted)
    totals = probabilities.sum(axis=0)
    probabilities /= totals
    rows = np.arange(len(y))
    slopes = probabilities.copy()
    slopes[y, rows] -= 1
    return LossTerms(np.log(totals) - shifted[y, rows], slopes.T, probabilities.T, True)


_BY_COLUMN = {"squared": _squared, "logistic": _logistic, "modified_huber": _modified_huber}
