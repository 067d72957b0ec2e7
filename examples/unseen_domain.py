"""Each domain held out in turn: MDAClassifier with its defaults, and with invariance=0."""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

import domainshift as ds

MODELS = {
    "logistic": ds.make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "RBF SVC": ds.make_pipeline(StandardScaler(), SVC()),
    "MDAClassifier": ds.MDAClassifier(),
    "invariance=0": ds.MDAClassifier(invariance=0),
}


def held_out_accuracy(X, y, domains):
    scores = {}
    for domain in np.unique(domains):
        rest, held = domains != domain, domains == domain
        scores[domain] = {
            name: 100 * model.fit(X[rest], y[rest], domains=domains[rest]).score(X[held], y[held])
            for name, model in MODELS.items()
        }
    table = pd.DataFrame(scores).T
    table.loc["mean"] = table.mean()
    return table.round(1).to_string()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a small part of the data")
step = 8 if parser.parse_args().quick else 1

surf = ds.datasets.fetch_office_caltech()
surf.X = normalize(surf.X, "l1")
reviews = ds.datasets.fetch_amazon_reviews(split="train")
tasks = {
    "Office-Caltech SURF": surf,
    "Four hospitals": ds.datasets.fetch_heart_disease(complete_rows=True),
    "Rotated digits": ds.datasets.load_rotated_digits(),
    "Amazon reviews, 500 a domain": {
        "X": reviews.X[::4].toarray(),
        "y": reviews.y[::4],
        "domains": reviews.domains[::4],
    },
}
for title, data in tasks.items():
    columns = (data[name][::step] for name in ("X", "y", "domains"))
    print(f"\n{title}\n{held_out_accuracy(*columns)}", flush=True)
