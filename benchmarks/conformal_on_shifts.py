"""Coverage and size of 90% conformal sets and intervals on real shifts.

The folder holds `shifts/`, with one file for each task and their index. A boosted model is fitted
on half of the source, and the other half calibrates. Nothing is scored on the first 20 target rows,
whose labels one column gets. Sizes are relative to those from calibrating on all of the target's
own labels.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator

import domainshift as ds

SOURCE_ROWS, TARGET_ROWS, N_LABELS = 4000, 1500, 20


def splits(folder, task, seed):
    table = pd.read_csv(folder / "shifts" / f"{task.name}.csv.gz").sample(frac=1, random_state=seed)
    y, domains = table.pop("target").to_numpy(), table.pop("domain").to_numpy()
    X = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    for name in task.targets.split(";"):
        old = np.flatnonzero(domains < name if task.ordered else domains != name)[:SOURCE_ROWS]
        new = np.flatnonzero(domains == name)[:TARGET_ROWS]
        yield X.iloc[old], y[old], domains[old], X.iloc[new], y[new]


def of_sets(sets, classes, y):
    return (sets & (y[:, None] == classes)).any(axis=1).mean(), sets.sum(axis=1).mean()


def of_intervals(ends, y):
    return np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])), np.diff(ends).mean()


def ours(model, X_new, y_new):
    if hasattr(model, "predict_set"):
        return of_sets(model.predict_set(X_new), model.classes_, y_new)
    return of_intervals(model.predict_interval(X_new), y_new)


class ByRowNumber(BaseEstimator):
    """MAPIE probes a model with a row of zeros, which categories refuse, so it gets row numbers."""

    def __init__(self, model, X):
        self.model, self.X, self.fitted_ = model, X, True
        if hasattr(model, "classes_"):
            self.classes_ = model.classes_

    def fit(self, numbers, y):
        return self

    def predict(self, numbers):
        return self.model.predict(self.X.iloc[np.ravel(numbers)])

    def predict_proba(self, numbers):
        return self.model.predict_proba(self.X.iloc[np.ravel(numbers)])


def mapie(model, X, y, X_new, y_new):
    view = ByRowNumber(model, pd.concat([X, X_new]))
    old, new = np.split(np.arange(len(y) + len(y_new))[:, None], [len(y)])
    if hasattr(model, "classes_"):
        known = np.isin(y, model.classes_)
        peer = SplitConformalClassifier(view, prefit=True).conformalize(old[known], y[known])
        return of_sets(peer.predict_set(new)[1][:, :, 0], model.classes_, y_new)
    peer = SplitConformalRegressor(view, prefit=True).conformalize(old, y)
    return of_intervals(peer.predict_interval(new)[1][:, :, 0], y_new)


def results(has_classes, X, y, domains, X_target, y_target):
    boosted = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    half, scored = len(y) // 2, (X_target[N_LABELS:], y_target[N_LABELS:])
    model = boosted(random_state=0).fit(X[:half], y[:half])
    X, y, domains = X[half:], y[half:], domains[half:]
    kind = ds.ConformalClassifier if has_classes else ds.ConformalRegressor
    # The rows are held out by construction, so that check would only take time.
    conformal = kind(FrozenEstimator(model), assume_held_out=True)
    few = {"X_target": X_target[:N_LABELS], "y_target": y_target[:N_LABELS]}
    found = {
        "MAPIE": mapie(model, X, y, *scored),
        "ours": ours(conformal.fit(X, y, domains=domains, X_target=X_target), *scored),
        "20 labels": ours(conformal.fit(X, y, **few), *scored),
    }
    _, own_size = ours(conformal.fit(*scored, domains="target"), *scored)
    return {("coverage", name): 100 * share for name, (share, _) in found.items()} | {
        ("size", name): size / own_size for name, (_, size) in found.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", help="by default all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    options = parser.parse_args()
    table = {}
    for task in pd.read_csv(options.folder / "shifts" / "index.csv").itertuples():
        if task.name in (options.tasks or [task.name]):
            found = [
                results(task.kind == "classification", *split)
                for seed in options.seeds
                for split in splits(options.folder, task, seed)
            ]
            table[task.name] = pd.DataFrame(found).mean()
    table = pd.DataFrame(table)
    print(table.assign(mean=table.mean(axis=1)).T.round(2).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
