"""How often the disagreement bound holds on real shifts, and how far above the true error it is.

Logistic regression is fitted on some source rows, and the bound gets the others and the unlabelled
target rows. Target labels only score the result.
"""

import argparse
from itertools import permutations

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import domainshift as ds

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="one pair of domains from each set")
parser.add_argument("--seed", type=int, default=0, help="sets the split of the source rows")
arguments = parser.parse_args()

reviews = ds.datasets.fetch_amazon_reviews(split="train")
photos = ds.datasets.fetch_office_caltech()
photos.X = normalize(photos.X, "l1")
linear = LogisticRegression(C=0.1, max_iter=1000)
tasks = {
    "Amazon": (reviews, linear),
    "SURF": (photos, make_pipeline(StandardScaler(), linear)),
    "hospitals, all 13": (
        ds.datasets.fetch_heart_disease(),
        make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), linear),
    ),
    "hospitals, complete 10": (
        ds.datasets.fetch_heart_disease(complete_rows=True),
        make_pipeline(StandardScaler(), linear),
    ),
}


def splits(name, domains):
    """Pairs of domains; each hospital is too small a source, so it is the others' target."""
    names = sorted(set(domains))
    if name.startswith("hospitals"):
        return [(f"others -> {new}", domains != new, domains == new) for new in names]
    return [
        (f"{old} -> {new}", domains == old, domains == new) for old, new in permutations(names, 2)
    ]


rng, results = np.random.default_rng(arguments.seed), {}
for name, (data, model) in tasks.items():
    for pair, old, new in splits(name, data.domains)[: 1 if arguments.quick else None]:
        train, held_out = np.array_split(rng.permutation(np.flatnonzero(old)), 2)
        model.fit(data.X[train], data.y[train])
        bound = ds.bounds.disagreement(model, data.X[held_out], data.y[held_out], data.X[new])
        error = 1 - model.score(data.X[new], data.y[new])
        results[name, pair] = {**bound.terms, "bound": bound.value, "target error": error}

table = pd.DataFrame(results).T
print(table.round(3).to_string(), end="\n\n")
table["holds"], table["below 1"] = table["target error"] <= table["bound"], table["bound"] < 1
summary = table.groupby(level=0, sort=False).agg(
    {"holds": ["size", "sum"], "below 1": "sum", "bound": "mean", "target error": "mean"}
)
summary.columns = ["tasks", "holds", "below 1", "mean bound", "mean target error"]
print(summary.round(3).to_string())
