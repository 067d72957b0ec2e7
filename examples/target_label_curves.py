"""How much each method gains from a few target labels, on Amazon reviews and on Parkinson's.

The baselines choose their penalty by cross-validation on their own training rows.
"""

import argparse
from itertools import permutations
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import domainshift as ds


def adapted_models(plain, prior, co_regularized, source, target, n_labels):
    """Each method that uses the labels of the first target rows, fitted."""
    X, y = target[0][:n_labels], target[1][:n_labels]
    labelled = {"X_target": X, "y_target": y}
    partly = np.where(np.arange(len(target[1])) < n_labels, target[1], np.nan)
    return {
        "target only": clone(plain).fit(X, y),
        "all": ds.make_pipeline(clone(plain)).fit(*source, **labelled),
        "PRIOR": prior().fit(*source, **labelled),
        "EasyAdapt": ds.make_pipeline(ds.EasyAdapt(), clone(plain)).fit(*source, **labelled),
        "co-regularised": co_regularized().fit(*source, **labelled),
        "EA++": co_regularized().fit(*source, X_target=target[0], y_target=partly),
    }


def curves(tasks, sizes, estimators, metric):
    """The mean score over the tasks, by method and number of labels."""
    records = []
    for source, target, (X_test, y_test) in tasks:
        source_only = clone(estimators[0]).fit(*source)
        for size in sizes:
            models = {
                "source only": source_only,
                **adapted_models(*estimators, source, target, size),
            }
            records += [
                (name, size, metric(y_test, m.predict(X_test))) for name, m in models.items()
            ]
    scores = pd.DataFrame(records, columns=["method", "target labels", "score"])
    return scores.pivot_table("score", "method", "target labels", sort=False)


def amazon_tasks(rng, quick):
    train = ds.datasets.fetch_amazon_reviews(split="train")
    test = ds.datasets.fetch_amazon_reviews(split="test")

    def rows(data, domain):
        order = rng.permutation(np.flatnonzero(data.domains == domain))[: 200 if quick else None]
        return data.X[order], data.y[order]

    for source, target in list(permutations(np.unique(train.domains), 2))[: 1 if quick else None]:
        yield rows(train, source), rows(train, target), rows(test, target)


def parkinsons_tasks(rng, quick):
    """Each subject against the rest: labels from the first half of their trial, scores after."""
    data = ds.datasets.fetch_parkinsons()
    X = scale(data.X)
    for subject in np.unique(data.domains)[: 1 if quick else None]:
        own = data.domains == subject
        early = data.test_time < np.median(data.test_time[own])
        parts = (~own, rng.permutation(np.flatnonzero(own & early)), own & ~early)
        yield [(X[rows], data.y[rows]) for rows in parts]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one small task of each kind")
    quick = parser.parse_args().quick
    rng = np.random.default_rng(0)
    logistic = LogisticRegression(solver="newton-cg", tol=1e-3)
    classifiers = (
        GridSearchCV(logistic, {"C": [0.01, 0.03, 0.1, 0.3, 1]}, cv=3, scoring="neg_log_loss"),
        ds.PriorClassifier,
        ds.CoRegularizedClassifier,
    )
    regressors = (RidgeCV(np.logspace(-2, 5, 8)), ds.PriorRegressor, ds.CoRegularizedRegressor)
    sizes = [50] if quick else [50, 200, 1000]
    accuracy = 100 * curves(amazon_tasks(rng, quick), sizes, classifiers, accuracy_score)
    print(accuracy.round(2), end="\n\n", flush=True)
    error = curves(parkinsons_tasks(rng, quick), [2, 8, 32], regressors, root_mean_squared_error)
    print(error.round(2))

    tables = {"Amazon, accuracy": accuracy, "Parkinson's, RMSE": error}
    figure, panels = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    for panel, (title, table) in zip(panels, tables.items(), strict=True):
        table.T.plot(ax=panel, title=title, logx=True, marker="o")
    Path("figures").mkdir(exist_ok=True)
    figure.savefig("figures/target_label_curves.png")


if __name__ == "__main__":
    main()
