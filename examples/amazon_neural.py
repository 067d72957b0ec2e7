"""Accuracy of the neural methods on the 12 pairs of Amazon review domains.

Each model gets 2,000 labelled source reviews and 2,000 unlabelled target reviews, and is scored on
the target's test reviews. SDA and mSDA are fitted once, without labels, on the training reviews of
all four domains. The full run takes minutes and several GB of memory.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import Binarizer
from sklearn.svm import LinearSVC

import domainshift as ds
from domainshift import neural


def methods(quick):
    """For each representation, its transformer and the classifiers that follow it."""
    steps = 30 if quick else "auto"
    dann = neural.DANNClassifier(n_steps=steps)
    plain = neural.DANNClassifier(n_steps=steps, strength=0)
    svm = GridSearchCV(LinearSVC(), {"C": np.logspace(-4, -1, 4)}, cv=3)
    return {
        "counts": (ds.make_pipeline("passthrough"), {"no adversary": [plain], "DANN": [dann]}),
        "SDA": (
            ds.make_pipeline(Binarizer(), neural.SDA(50 if quick else 1000, n_steps=steps)),
            {"SVM": [svm]},
        ),
        "mSDA": (
            ds.MSDA(),
            {"DANN": [dann]},
        ),
    }


def scores(reviews, transformer, classifiers):
    """Yield the classifier, the pair of domains and the accuracy in percent."""
    is_train = reviews.split == "train"
    features = transformer.fit_transform(reviews.X[is_train])
    y, domains = reviews.y[is_train], reviews.domains[is_train]
    names = np.unique(domains)
    for target in names:
        is_test = ~is_train & (reviews.domains == target)
        test_features = transformer.transform(reviews.X[is_test])
        for source in names[names != target]:
            rows = domains == source
            for name, steps in classifiers.items():
                model = ds.make_pipeline(*map(clone, steps))
                model.fit(features[rows], y[rows], X_target=features[domains == target])
                accuracy = model.score(test_features, reviews.y[is_test])
                yield name, f"{source} → {target}", 100 * accuracy


def load(quick):
    reviews = ds.datasets.fetch_amazon_reviews()
    reviews.X = reviews.X.astype(np.float32)
    if quick:
        rows = np.flatnonzero(np.isin(reviews.domains, ["books", "kitchen"]))[::5]
        reviews.update({name: reviews[name][rows] for name in ("X", "y", "domains", "split")})
        reviews.X = reviews.X[:, :200]
    return reviews


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on a small part")
    parser.add_argument("--features", nargs="+", choices=["counts", "SDA", "mSDA"])
    options = parser.parse_args()
    reviews, available = load(options.quick), methods(options.quick)

    columns = {}
    for features in options.features or available:
        for name, pair, accuracy in scores(reviews, *available[features]):
            columns.setdefault(f"{features} → {name}", {})[pair] = accuracy
    table = pd.DataFrame(columns).sort_index()
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
