"""Seeded trials of how often the 90% interval of `estimate_performance` holds the true score.

The tests run a few. `python tests/estimate_simulations.py 200` prints the rates of that many.
"""

import sys
from functools import partial
from itertools import product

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
        found = estimator.estimate(X, first_labels(y, n_labels))
        yield name, setting, *outcome(found, true_score(name, model, X, y))


def outcome(found, truth):
    return found.low <= truth <= found.high, found.high - found.low, found.value - truth


def rates(names, n_trials, n_rows=1000):
    cases = product(names, range(n_trials))
    return means([row for name, seed in cases for row in trial(name, seed, n_rows)])


def means(rows):
    table = pd.DataFrame(rows, columns=["metric", "setting", "holds", "width", "bias"])
    return table.groupby(["setting", "metric"], sort=False).mean()


# The numbers of reference sites, their moves, the spread of their rules, and whether the model was
# trained on them or on as many others.
SITES = {
    "one rule": (6, 4, 0, True),
    "own rules": (6, 4, 1, True),
    "own rules, model from other sites": (6, 4, 1, False),
    "own rules, three sites": (3, 4, 1, True),
    "own rules, alike rows": (6, 0, 0.5, True),
    "own rules, alike rows, three sites": (3, 0, 0.5, True),
}


def trial_of_sites(name, setting, seed, n_new=4):
    """As `trial`, for new sites that are drawn as those of the reference were."""
    rng, (count, move, spread, is_familiar) = np.random.default_rng(seed), SITES[setting]
    site = np.repeat(np.arange(n_sites := 2 * count + n_new), 400)
    X = rng.normal(size=(len(site), n_sites + 1)) + move * np.eye(n_sites + 1)[site + 1]
    y = X[:, 0] + rng.normal(size=len(site)) / 2 + spread * rng.normal(size=n_sites)[site]
    model, y = (Ridge(), y) if name in ("mae", "rmse") else (LogisticRegression(), y > 0)
    is_even = np.arange(len(y)) % 2 == 0
    train, known = is_even & (site // count == 1 - is_familiar), ~is_even & (site < count)
    estimator = ds.PerformanceEstimator(model.fit(X[train], y[train]), scoring=name)
    estimator.fit(X[known], y[known], domains=site[known])
    for new in range(2 * count, n_sites):
        T, t = X[site == new], y[site == new]
        yield name, setting, *outcome(estimator.estimate(T), true_score(name, model, T, t))


def rates_of_sites(names, settings, n_trials):
    cases = product(names, settings, range(n_trials))
    return means([row for case in cases for row in trial_of_sites(*case)])


if __name__ == "__main__":
    names, n_trials = sys.argv[2:] or METRICS, int(sys.argv[1])
    usual = [name for name in ("accuracy", "rmse") if name in names]
    table = pd.concat([rates(names, n_trials), rates_of_sites(usual, SITES, n_trials)])
    for column in table:
        print(f"\n{column}\n{table[column].unstack(sort=False).round(3).to_string()}")
