"""Subspace methods and reweighting beside no adaptation, all at their defaults.

Prints the mean accuracy on target rows, which each method saw without their labels.
"""

import argparse
import warnings
from itertools import permutations

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import Normalizer, StandardScaler

import domainshift as ds

LOGISTIC = LogisticRegression(max_iter=1000)
HEADS = {"logistic": LOGISTIC, "1-NN": KNeighborsClassifier(1)}


def pairs(data):
    X, y, domains = data.X, data.y, data.domains
    for names in permutations(np.unique(domains), 2):
        source, target = (domains == name for name in names)
        yield X[source], y[source], X[target], y[target]


def hospitals():
    data = ds.datasets.fetch_heart_disease()
    for name in np.unique(data.domains):
        target = data.domains == name
        yield data.X[~target], data.y[~target], data.X[target], data.y[target]


def rarer_classes(X, y, n_draws):
    """One domain split at random, with each class of the target thinned by a random factor."""
    for seed in range(n_draws):
        rng = np.random.default_rng(seed)
        source = rng.random(len(y)) < 0.5
        shares = rng.dirichlet(np.full(y.max() + 1, 0.5))
        target = ~source & (rng.random(len(y)) < (shares / shares.max())[y])
        yield X[source], y[source], X[target], y[target]


def after_adapters(adapters, preparation, X, y, X_target, y_target):
    """The accuracy of each of `HEADS` on the rows that each adapter returns."""
    scores = {}
    for name, adapter in adapters.items():
        rows = ds.make_pipeline(*preparation, adapter).fit_transform(X, y, X_target=X_target)
        for head, model in HEADS.items():
            fitted = clone(model).fit(rows[: len(y)], y)
            scores[f"{name}, {head}"] = fitted.score(rows[len(y) :], y_target)
    return scores


def accuracies(preparation, X, y, X_target, y_target):
    adapters = {"none": "passthrough"}
    adapters |= {method.__name__: method() for method in (ds.SubspaceAlignment, ds.TCA, ds.JDA)}
    scores = after_adapters(adapters, preparation, X, y, X_target, y_target)
    reweighting = {
        "classifier weights": (ds.ImportanceWeights(), LOGISTIC),
        "uLSIF weights": (ds.ImportanceWeights("ulsif"), LOGISTIC),
        "label shift by EM": (ds.LabelShiftClassifier(LOGISTIC),),
        "label shift by confusion": (ds.LabelShiftClassifier(LOGISTIC, method="confusion"),),
    }
    for name, steps in reweighting.items():
        model = ds.make_pipeline(*preparation, *steps).fit(X, y, X_target=X_target)
        scores[f"{name}, logistic"] = model.score(X_target, y_target)
    return scores


def tasks(quick):
    scaled = [SimpleImputer(), StandardScaler()]
    yield "hospitals", scaled, hospitals()
    if quick:
        return
    photos = ds.datasets.fetch_office_caltech()
    yield "SURF", [Normalizer("l1"), StandardScaler()], pairs(photos)
    yield "MNIST/USPS", [Normalizer()], pairs(ds.datasets.fetch_mnist_usps())
    caltech = photos.domains == "caltech"
    thinned = rarer_classes(photos.X[caltech], photos.y[caltech], 5)
    yield "Caltech, label shift", [Normalizer("l1"), StandardScaler()], thinned


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the hospitals only")
    warnings.filterwarnings("ignore", "The source and the target do not overlap")
    table = {
        name: pd.DataFrame([accuracies(preparation, *split) for split in splits]).mean()
        for name, preparation, splits in tasks(parser.parse_args().quick)
    }
    print((100 * pd.DataFrame(table)).round(1).to_string())


if __name__ == "__main__":
    main()
