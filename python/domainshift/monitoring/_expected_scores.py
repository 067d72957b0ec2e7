"""Scores of a model against beliefs about the labels, and what each label would add to them.

A belief has one row for each row of data. For a classifier it holds the probability of each class,
and for a regressor the expected loss. A known label is a belief without doubt.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from domainshift._inputs.types import Array, Floats

_NO_LOSS = 1e-200


class Answers(NamedTuple):
    """A model's predictions, as codes or numbers, and its `class_scores`, if it has classes."""

    predicted: Array
    scores: Floats

    def take(self, rows: Array) -> "Answers":
        return Answers(self.predicted[rows], self.scores[rows])


class Score(NamedTuple):
    """A value, and its gradient with respect to the beliefs, times the number of rows."""

    value: float
    slopes: Floats

    def influences(self, beliefs: Floats) -> Floats:
        """What each row adds to the value. Their variance over their number is the value's."""
        parts = np.einsum("ij,ij->i", self.slopes, beliefs)
        return parts - parts.mean()


def _ratio(above: Floats, below: Floats, beliefs: Floats) -> Score:
    total = float(np.sum(below * beliefs)) / len(beliefs)
    if total == 0:
        return Score(np.nan, np.zeros(beliefs.shape))
    value = float(np.sum(above * beliefs)) / len(beliefs) / total
    return Score(value, (above - value * below) / total + np.zeros(beliefs.shape))


def _hits(answers: Answers) -> Floats:
    return 1.0 * (answers.predicted[:, None] == np.arange(answers.scores.shape[1]))


def _accuracy(answers: Answers, beliefs: Floats) -> Score:
    return _ratio(_hits(answers), np.ones(1), beliefs)


def _of_class(name: str, code: int) -> Callable[[Answers, Floats], Score]:
    def score(answers: Answers, beliefs: Floats) -> Score:
        is_true, is_called = 1.0 * (np.arange(beliefs.shape[1]) == code), _hits(answers)[:, [code]]
        below = {"recall": is_true, "precision": is_called, "f1": (is_true + is_called) / 2}[name]
        return _ratio(is_true * is_called, below, beliefs)

    return score


def _balanced_accuracy(answers: Answers, beliefs: Floats) -> Score:
    hits, shares = _hits(answers), beliefs.mean(axis=0)
    inverse = np.divide(1, shares, out=np.zeros(len(shares)), where=shares > 0)
    recalls, n_present = (hits * beliefs).mean(axis=0) * inverse, np.count_nonzero(shares)
    return Score(float(recalls.sum() / n_present), (hits - recalls) * inverse / n_present)


def _roc_auc(answers: Answers, beliefs: Floats) -> Score:
    """For more than two classes, the mean of each class that occurs against the rest."""
    n_rows, n_classes = beliefs.shape
    odds = answers.scores[:, 1] - answers.scores[:, 0]
    values, slopes = [], np.zeros(beliefs.shape)
    for code in range(n_classes) if n_classes > 2 else [1]:
        ranking = answers.scores[:, code] if n_classes > 2 else odds
        ranks = np.unique(ranking, return_inverse=True)[1]
        others = np.arange(n_classes) != code
        own, rest = (np.bincount(ranks, b) for b in (beliefs[:, code], beliefs[:, others].sum(1)))
        if own.any() and rest.any():
            beaten = (np.cumsum(rest) - rest / 2) / rest.sum()
            beating = 1 - (np.cumsum(own) - own / 2) / own.sum()
            values.append(value := own @ beaten / own.sum())
            slopes[:, code] += (beaten[ranks] - value) * n_rows / own.sum()
            slopes[:, others] += (beating[ranks, None] - value) * n_rows / rest.sum()
    return Score(float(np.mean(values)), slopes / len(values)) if values else Score(np.nan, slopes)


def _mean_loss(answers: Answers, beliefs: Floats) -> Score:
    return Score(float(beliefs.mean()), np.ones(beliefs.shape))


class Metric(NamedTuple):
    name: str
    title: str
    score: Callable[[Answers, Floats], Score]
    # A regressor's score is this root of the mean of this power of its errors. 0 for a classifier.
    power: int = 0
    # The code of the positive class, if the metric has one.
    positive: int | None = None
    # Why it may have no value.
    undefined: str = ""

    def truth(self, answers: Answers, y: Array) -> Floats:
        """The beliefs that labels give. A classifier's are codes."""
        if self.power:
            return np.abs(y - answers.predicted)[:, None] ** self.power
        return 1.0 * (y[:, None] == np.arange(answers.scores.shape[1]))

    def stabilised(self, value: float, worth: float = np.inf) -> float:
        """Map a value to the scale on which its noise does not depend on it, and more is better.

        Given the rows that it is worth, this also removes the map's bias, which moves a rate off 0
        and 1 (Anscombe 1948).
        """
        if self.power:
            return float(-(np.log(np.maximum(value, _NO_LOSS)) + 0.5 / worth) / self.power)
        rate = (np.clip(value, 0, 1) + 0.375 / worth) / (1 + 0.75 / worth)
        return float(np.arcsin(np.sqrt(rate)))

    def restored(self, point: float) -> float:
        """The score, as users know it, at a point of that scale."""
        if self.power:
            error = float(np.exp(-point))
            return error if error**self.power > np.sqrt(_NO_LOSS) else 0.0
        return float(np.sin(np.clip(point, 0, np.pi / 2)) ** 2)

    def rooted(self, value: float) -> float:
        """The score, as users know it, from a value of `score`."""
        return float(value ** (1 / (self.power or 1)))

    def noise(self, worth: float) -> float:
        """The variance on that scale of a value that is worth so many rows."""
        return 1 / (worth * (self.power or 2) ** 2)

    def worth(self, answers: Answers, beliefs: Floats) -> float:
        """The number of coin flips, or of exponential losses, whose mean is as noisy as the value.

        For accuracy these are all rows, and for sensitivity the positive ones.
        """
        n_rows, n_classes = beliefs.shape
        if self.power:
            # A few more rows with normal errors keep a handful of alike losses from seeming exact.
            squares = np.sum((beliefs / (beliefs.mean() or 1) - 1) ** 2)
            normal = 2 if self.power == 2 else np.pi / 2 - 1
            return float(n_rows * (n_rows + 3) / (squares + 4 * normal))
        # With one more row's worth of doubt, a perfect value has a variance too.
        beliefs = (n_rows * beliefs + 1 / n_classes) / (n_rows + 1)
        value, slopes = self.score(answers, beliefs)
        if (variance := np.sum(beliefs * slopes**2) / n_rows**2) > 1e-20:
            return float(value * (1 - value) / variance)
        # The predictions are all alike, and fix the value whatever the labels are.
        return float(beliefs.sum(axis=0).min())


def metrics(positive: int = 1) -> dict[str, Metric]:
    """Return the metrics by name. Those of two classes take the one with this code as positive."""
    of_two_classes = [
        ("sensitivity", "sensitivity", _of_class("recall", positive), "no row is positive"),
        ("specificity", "specificity", _of_class("recall", 1 - positive), "no row is negative"),
        (
            "precision",
            "precision",
            _of_class("precision", positive),
            "no row is predicted positive",
        ),
        ("f1", "F1", _of_class("f1", positive), "no row is positive, or predicted to be"),
    ]
    found = [
        Metric("accuracy", "accuracy", _accuracy),
        Metric("balanced_accuracy", "balanced accuracy", _balanced_accuracy),
        Metric("roc_auc", "AUC", _roc_auc, undefined="all rows are of one class"),
        *(
            Metric(name, title, score, 0, positive, why)
            for name, title, score, why in of_two_classes
        ),
        Metric("mae", "MAE", _mean_loss, power=1),
        Metric("rmse", "RMSE", _mean_loss, power=2),
    ]
    return {metric.name: metric for metric in found}


METRICS = metrics()
