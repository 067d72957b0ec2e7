"""Sentiment from raw Amazon reviews, with SCL features and no target labels."""

import argparse
from itertools import permutations

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import domainshift as ds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one pair, on a tenth of the reviews")
    quick = parser.parse_args().quick
    data, kept = ds.datasets.fetch_amazon_text(), slice(None, None, 10 if quick else 1)
    y, domains = data.y[kept], data.domains[kept]
    words = CountVectorizer(ngram_range=(1, 2), min_df=5, binary=True, dtype=np.float32)
    counts = words.fit_transform(data.X[kept])
    classifier = GridSearchCV(LogisticRegression(solver="liblinear"), {"C": [0.01, 0.1, 1]}, cv=3)
    methods = {
        "words alone": [],
        "SCL, frequency": [ds.SCL(pivots="frequency")],
        "SCL, mutual information": [ds.SCL(pivots="mutual_information")],
    }

    scores = {}
    for source, target in list(permutations(np.unique(domains), 2))[: 1 if quick else None]:
        is_source, is_target = domains == source, domains == target
        totals = np.asarray(counts[is_source | is_target].sum(axis=0)).ravel()
        X = counts[:, np.argsort(-totals, kind="stable")[: 1000 if quick else 10_000]]
        scored = is_target & ~np.isnan(y)
        scores[f"{source} to {target}"] = {
            name: ds.make_pipeline(*steps, classifier)
            .fit(X[is_source], y[is_source], X_target=X[is_target])
            .score(X[scored], y[scored])
            for name, steps in methods.items()
        }
    table = 100 * pd.DataFrame(scores).T
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
