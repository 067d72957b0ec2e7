"""Optimal transport beside no adaptation, on the tasks of transfer_methods.py.

Prints the mean accuracy on target rows, which each method saw without their labels.
"""

import argparse

import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from transfer_methods import HEADS, after_adapters, pairs, tasks

import domainshift as ds

ADAPTERS = {
    "none": "passthrough",
    "to the target": ds.OptimalTransport(),
    "to the source": ds.OptimalTransport(direction="to_source"),
    "to the source, keep_spread=False": ds.OptimalTransport(
        direction="to_source", keep_spread=False
    ),
    "rho=0.1": ds.OptimalTransport(rho=0.1),
    "class_penalty=0.01": ds.OptimalTransport(class_penalty=0.01),
}


def accuracies(preparation, X, y, X_target, y_target):
    scores = after_adapters(ADAPTERS, preparation, X, y, X_target, y_target)
    for head, model in HEADS.items():
        jdot = ds.make_pipeline(*preparation, ds.JDOTClassifier(model))
        scores[f"JDOT, {head}"] = jdot.fit(X, y, X_target=X_target).score(X_target, y_target)
    return scores


def regression_errors(X, y, X_target, y_target):
    models = {
        "none": [Ridge()],
        "to the target": [ds.OptimalTransport(), Ridge()],
        "JDOT": [ds.JDOTRegressor(Ridge())],
    }
    errors = {}
    for name, steps in models.items():
        model = ds.make_pipeline(StandardScaler(), *steps).fit(X, y, X_target=X_target)
        errors[name] = abs(model.predict(X_target) - y_target).mean()
    return errors


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="the smaller tasks only")
table = {
    name: pd.DataFrame([accuracies(preparation, *split) for split in splits]).mean()
    for name, preparation, splits in tasks(parser.parse_args().quick)
}
print((100 * pd.DataFrame(table)).round(1).to_string())
print("\nMean absolute error on Parkinson's scores, each sex from the other")
sexes = pairs(ds.datasets.fetch_parkinsons(domain="sex"))
print(pd.DataFrame([regression_errors(*split) for split in sexes]).mean().round(1).to_string())
