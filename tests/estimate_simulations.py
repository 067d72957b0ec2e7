"""Seeded trials of how often the 90% interval of `estimate_performance` holds the true score.

The tests run a few. `python tests/estimate_simulations.py 200` prints the rates of that many.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

import domainshift as ds

OF_PREDICTIONS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "sensitivity": metrics.recall_score,
    "specificity": partial(metrics.recall_score, pos_label=0),
    "precision": metrics.precision_score,
    "f1": metrics.f1_score,
    "mae": metrics.mean_absolute_error,
    "rmse": metrics.root_mean_squared_error,
}
METRICS = ["roc_auc", *OF_PREDICTIONS]
# The target's move, the share of its rows that follow the opposite rule, and its labels.
SETTINGS = {
    "no shift": (0, 0, 0),
    "no shift, 20 labels": (0, 0, 20),
    "moved rows": (1, 0, 0),
    "moved rows, 20 labels": (1, 0, 20),
    "moved rows, new rule, 100 labels": (1, 0.3, 100),
    "new rule alone, 100 labels": (0, 0.3, 100),
}


def true_score(name, model, X, y):
    if name == "roc_auc":
        return metrics.roc_auc_score(y, model.decision_function(X))
    return OF_PREDICTIONS[name](y, model.predict(X))


def draw(rng, name, n_rows, move=0.0, flipped=0.0):
    X = rng.normal(size=(n_rows, 5)) + move * np.array([1, 0, 1, 0, 0])
    signal = (1.5 * X[:, 0] + X[:, 1]) * np.where(rng.random(n_rows) < flipped, -1, 1)
    if name in ("mae", "rmse"):
        return X, signal + rng.normal(size=n_rows) * np.exp(X[:, 2] / 4)
    return X, 1 * (rng.random(n_rows) < expit(signal - 0.7))


def fitted_model(rng, name):
    return (Ridge() if name in ("mae", "rmse") else LogisticRegression()).fit(*draw(rng, name, 500))


def first_labels(y, count):
    return np.where(np.arange(len(y)) < count, y, np.nan)


def trial(name, seed, n_rows=1000):
    """For each setting, whether the interval holds the truth, its width, and the value's error."""
    rng = np.random.default_rng(seed)
    model = fitted_model(rng, name)
    estimator = ds.PerformanceEstimator(model, scoring=name).fit(*draw(rng, name, n_rows))
    for setting, (move, flipped, n_labels) in SETTINGS.items():
        X, y = draw(rng, name, n_rows, move, flipped)
        found, truth = (
            estimator.estimate(X, first_labels(y, n_labels)),
            true_score(name, model, X, y),
        )
        holds = found.low <= truth <= found.high
        yield name, setting, holds, found.high - found.low, found.value - truth


def rates(names, n_trials, n_rows=1000):
    rows = [row for name in names for seed in range(n_trials) for row in trial(name, seed, n_rows)]
    table = pd.DataFrame(rows, columns=["metric", "setting", "holds", "width", "bias"])
    return table.groupby(["setting", "metric"], sort=False).mean()


if __name__ == "__main__":
    table = rates(sys.argv[2:] or METRICS, int(sys.argv[1]))
    for column in table:
        print(f"\n{column}\n{table[column].unstack(sort=False).round(3).to_string()}")
