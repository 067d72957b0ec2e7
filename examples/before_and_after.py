"""Pictures of the Amazon and Office domains before and after mSDA and CORAL."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.preprocessing import StandardScaler, normalize

import domainshift as ds
from domainshift import plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="fewer features, and PCA for t-SNE")
quick = parser.parse_args().quick
Path("figures").mkdir(exist_ok=True)

reviews = ds.datasets.fetch_amazon_reviews(split="train")
common = np.argsort(-reviews.X.sum(axis=0))[: 100 if quick else 1000]
words = reviews.X[:, common].sign()
office = ds.datasets.fetch_office_caltech()
histograms = StandardScaler().fit_transform(np.sqrt(normalize(office.X, "l1")))

for name, data, X, source, target in [
    ("amazon", reviews, words, "books", "kitchen"),
    ("office", office, histograms[:, : 100 if quick else None], "amazon", "webcam"),
]:
    rows = np.flatnonzero(np.isin(data.domains, [source, target]))
    X, y, domains = X[rows], data.y[rows], data.domains[rows]
    for method, step in {"mSDA": ds.MSDA(3), "CORAL": ds.CORAL(target_domain=target)}.items():
        # The labels only colour the points.
        after = step.fit_transform(X, domains=domains)
        view = {"method": "pca" if quick else "tsne", "max_rows": 700}
        figure = plot.before_after(X, after, y, domains=domains, **view)[0, 0].figure
        figure.suptitle(f"{method}, {source} → {target}")
        figure.savefig(path := f"figures/{name}_{method.lower()}.png", dpi=110)
        plt.close(figure)
        print(path)
