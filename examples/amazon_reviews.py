"""Amazon reviews, 12 source-to-target pairs: no adaptation, CORAL, mSDA, and mSDA then CORAL.

Features are learnt on the training rows of both domains, a linear SVM on the source's labels, and
accuracy is measured on the target's test rows. C is chosen on source rows alone.
"""

import argparse
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import domainshift as ds

DOMAINS = ["books", "dvd", "electronics", "kitchen"]


def linear_svm(X, y):
    """Return a predict function. With rows far fewer than columns, the Gram matrix is quickest."""
    search = GridSearchCV(SVC(kernel="precomputed"), {"C": np.logspace(-3, 1, 9)})
    svm = search.fit(ds.gram(X, kernel="linear"), y).best_estimator_
    weights = X[svm.support_].T @ svm.dual_coef_[0].astype(X.dtype)
    return lambda rows: svm.classes_[(rows @ weights + svm.intercept_ > 0).astype(int)]


class Reviews:
    def __init__(self, quick, binary=False):
        data = ds.datasets.fetch_amazon_reviews()
        X = (data.X > 0 if binary else data.X).astype(np.float32)
        step, width = (20, 200) if quick else (1, 5000)
        self.X, self.y = {}, {}
        for domain in DOMAINS:
            for split in ("train", "test"):
                rows = np.flatnonzero((data.domains == domain) & (data.split == split))[::step]
                self.X[domain, split], self.y[domain, split] = X[rows][:, :width], data.y[rows]
        self.all_train = X[data.split == "train"][::step, :width]

    def accuracy(self, predict, target, features):
        return 100 * np.mean(predict(features) == self.y[target, "test"])


def pair_table(reviews, **settings):
    scores = {}
    for pair in combinations(DOMAINS, 2):
        raw = {key: rows for key, rows in reviews.X.items() if key[0] in pair}
        stacked = np.vstack([raw[domain, "train"].toarray() for domain in pair])
        msda = ds.MSDA(**settings)
        halves = np.split(msda.fit_transform(stacked), 2)
        denoised = {(domain, "train"): half for domain, half in zip(pair, halves, strict=True)}
        denoised |= {(domain, "test"): msda.transform(raw[domain, "test"]) for domain in pair}
        for source, target in (pair, pair[::-1]):
            row = scores[f"{source} -> {target}"] = {}
            for plain, aligned, X in (("none", "CORAL", raw), ("mSDA", "mSDA, CORAL", denoised)):
                rows = X[source, "train"]
                for name, train in ((plain, rows), (aligned, ds.coral(rows, X[target, "train"]))):
                    predict = linear_svm(train, reviews.y[source, "train"])
                    row[name] = reviews.accuracy(predict, target, X[target, "test"])
    table = pd.DataFrame(scores).T.sort_index()
    return pd.concat([table, table.mean().to_frame("mean").T])


def shared_msda(reviews, noise, depths):
    """Mean accuracy by depth, with one mSDA for all pairs. Its first layers are a shallower one."""
    msda = ds.MSDA(max(depths), noise=noise).fit(reviews.all_train)
    widths = {depth: (depth + 1) * msda.n_features_in_ for depth in depths}
    models, scores = {}, {depth: [] for depth in depths}
    for source in DOMAINS:
        X, y = msda.transform(reviews.X[source, "train"]), reviews.y[source, "train"]
        models |= {(source, depth): linear_svm(X[:, : widths[depth]], y) for depth in depths}
    for target in DOMAINS:
        X = msda.transform(reviews.X[target, "test"])
        for (source, depth), predict in models.items():
            if source != target:
                scores[depth].append(reviews.accuracy(predict, target, X[:, : widths[depth]]))
    return {depth: np.mean(values) for depth, values in scores.items()}


def show(title, table):
    print(f"\n{title}\n{table.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small part of the data")
    quick = parser.parse_args().quick
    counts = Reviews(quick)
    show("Counts, 5 layers, noise 0.5", pair_table(counts))
    sweep = {noise: shared_msda(counts, noise, (1, 3, 5)) for noise in (0.5, 0.7, 0.9)}
    title = "One mSDA fitted on all four domains: mean accuracy by layers and noise"
    show(title, pd.DataFrame(sweep).rename_axis(index="layers", columns="noise"))
    binary = Reviews(quick, binary=True)
    show("Binary features, 4 layers, noise 0.8", pair_table(binary, n_layers=4, noise=0.8))
