"""Office-Caltech SURF, 12 source-to-target pairs, with and without CORAL.

Rows are divided by their sums and each domain is standardised by itself, as is usual for this set.
"""

import argparse
from itertools import permutations

import pandas as pd
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

import domainshift as ds

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a small part of the data")
step = 8 if parser.parse_args().quick else 1

data = ds.datasets.fetch_office_caltech()
X, y, domains = normalize(data.X, "l1")[::step], data.y[::step], data.domains[::step]
svm = SVC(kernel="linear")
steps = {"1-NN": [KNeighborsClassifier(1)], "SVM": [svm], "CORAL, SVM": [ds.CORAL(), svm]}

scores = {}
for source, target in permutations(sorted(set(domains)), 2):
    old, new = domains == source, domains == target
    row = scores[f"{source} -> {target}"] = {}
    for name, rest in steps.items():
        model = clone(ds.make_pipeline(ds.DomainScaler(), *rest))
        row[name] = 100 * model.fit(X[old], y[old], X_target=X[new]).score(X[new], y[new])

table = pd.DataFrame(scores).T
table.loc["mean"] = table.mean()
print(table.round(1).to_string())
