"""Weights, linear maps and TrAdaBoost before a linear model, on real shifts.

The folder holds `shifts/`, with one file for each task and their index. Each target domain is
adapted to in turn, with one seed. Nothing is scored on its first 20 rows, whose labels the methods
"with labels" get.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import domainshift as ds

SOURCE_ROWS, TARGET_ROWS, N_LABELS = 4000, 1500, 20


def splits(folder, task):
    table = pd.read_csv(folder / "shifts" / f"{task.name}.csv.gz").sample(frac=1, random_state=0)
    for name in task.targets.split(";"):
        is_source = table.domain < name if task.ordered else table.domain != name
        source, target = table[is_source][:SOURCE_ROWS], table[table.domain == name][:TARGET_ROWS]
        X, X_target = (part.drop(columns=["domain", "target"]) for part in (source, target))
        columns = make_column_transformer(
            (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        prepare = make_pipeline(columns, StandardScaler()).fit(X)
        y, y_target = source.target.to_numpy(), target.target.to_numpy()
        yield prepare.transform(X), y, prepare.transform(X_target), y_target


def scores(task, only, X, y, X_target, y_target):
    """Sources are pooled."""
    has_classes = task.kind == "classification"
    linear = LogisticRegression(max_iter=200) if has_classes else Ridge()
    steps = {"none": "passthrough", "CORAL": ds.CORAL(), "LinearMonge": ds.LinearMonge()}
    steps |= {name: ds.ImportanceWeights(name) for name in ("classifier", "ulsif", "kliep", "kmm")}
    models = {name: ds.make_pipeline(step, linear) for name, step in steps.items()}
    with_labels = {"pooled": ds.make_pipeline(linear)}
    if has_classes:
        with_labels["TrAdaBoost"] = ds.TrAdaBoostClassifier(linear)
        with_labels["hard votes"] = ds.TrAdaBoostClassifier(linear, voting="hard")
        with_labels["co-regularised"] = ds.CoRegularizedClassifier()
    else:
        with_labels["TrAdaBoost"] = ds.TrAdaBoostRegressor(linear)
        with_labels["co-regularised"] = ds.CoRegularizedRegressor()
    scorer = get_scorer(task.metric if has_classes else "neg_root_mean_squared_error")
    found = {}
    for name, model in (models | with_labels).items():
        if only and name not in ("none", *only):
            continue
        if name in with_labels:
            model.fit(X, y, X_target=X_target[:N_LABELS], y_target=y_target[:N_LABELS])
        else:
            model.fit(X, y, X_target=X_target)
        found[name] = scorer(model, X_target[N_LABELS:], y_target[N_LABELS:])
    found = pd.Series(found)
    return 100 * found if has_classes else found / found["none"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kind", choices=["classification", "regression"])
    parser.add_argument("--only", nargs="+", help='the columns to compute beside "none"')
    options = parser.parse_args()
    table = {}
    for task in pd.read_csv(options.folder / "shifts" / "index.csv").itertuples():
        if task.kind == options.kind:
            found = [scores(task, options.only, *split) for split in splits(options.folder, task)]
            table[task.name] = pd.DataFrame(found).mean()
    table = pd.DataFrame(table)
    print(table.assign(mean=np.mean(table, axis=1)).T.round(2).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
