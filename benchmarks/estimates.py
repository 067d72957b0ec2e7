"""`estimate_performance` on fifteen real tables and signals, against the usual estimates.

Usage: python -m benchmarks.estimates FOLDER [--seeds 0 1] [--tasks NAME ...] [--nannyml PYTHON]
FOLDER holds `shifts/`. NannyML needs an environment of its own, whose interpreter is PYTHON.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer

import domainshift as ds

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import shifts

# These did not set the prior, though they later shaped the design.
SET_ASIDE = ["bank_time", "wine_colour", "pbmc_chemistry", "bike_time", "salary_country"]
SCORERS = {"accuracy": "accuracy", "roc_auc": "roc_auc", "rmse": "neg_root_mean_squared_error"}


def measure(pair, name, model):
    """Errors and widths in points, or for RMSE in percent of the true value."""
    half, n_labels = len(pair.y) // 2, shifts.N_LABELS
    estimator = ds.PerformanceEstimator(model, scoring=name)
    estimator.fit(pair.X[half:], pair.y[half:], domains=pair.domains[half:])
    X, y, scorer = pair.X_target, pair.y_target, get_scorer(SCORERS[name])
    truth = abs(scorer(model, X[n_labels:], y[n_labels:]))
    unit = 100 if pair.classifies else 100 / truth
    known = [label if row < n_labels else None for row, label in enumerate(y)]
    row = {"truth": truth, "reference": unit * abs(estimator.reference_ - truth)}
    for end, found in (("", estimator.estimate(X)), (" 20", estimator.estimate(X, known))):
        row[f"ours{end}"] = unit * abs(found.value - truth)
        row[f"holds{end}"] = 100 * (found.low <= truth <= found.high)
        row[f"width{end}"] = unit * (found.high - found.low)
    if name != "roc_auc":
        row["20 alone"] = unit * abs(abs(scorer(model, X[:n_labels], y[:n_labels])) - truth)
    return row


def without_a_shift(pair, name, model):
    """The reference is cut into two sides of 1,000 rows, if it has that many."""
    if len(pair.y) < 4000:
        return {}
    X, y, old, new = pair.X, pair.y, slice(2000, 3000), slice(3000, 4000)
    found = ds.estimate_performance(
        model, X[old], y[old], X[new], domains=pair.domains[old], scoring=name
    )
    holds = found.low <= get_scorer(name)(model, X[new], y[new]) <= found.high
    return {"unshifted holds": 100 * holds, "unshifted width": 100 * (found.high - found.low)}


def outputs_for_nannyml(pair, model):
    half = len(pair.y) // 2
    return {
        "reference": model.predict_proba(pair.X[half:]).tolist(),
        "y": pd.Index(model.classes_).get_indexer(pair.y[half:]).tolist(),
        "target": model.predict_proba(pair.X_target).tolist(),
    }


def run(folder, tasks, seeds):
    """Return a row for each pair and metric, with what NannyML needs in those of accuracy."""
    rows, index = [], shifts.task_index(folder)
    for task in tasks or index.index:
        for seed in seeds:
            for pair in shifts.pairs(folder, task, seed):
                half = len(pair.y) // 2
                model = pair.boosted().fit(pair.X[:half], pair.y[:half])
                for name in sorted({pair.metric, "accuracy" if pair.classifies else "rmse"}):
                    rows.append({"metric": name, "task": task, **measure(pair, name, model)})
                    if name == "accuracy":
                        rows[-1] |= without_a_shift(pair, name, model)
                        rows[-1]["outputs"] = outputs_for_nannyml(pair, model)
    return pd.DataFrame(rows)


def with_nannyml(table, python):
    own = table[table.metric == "accuracy"]
    command = [python, Path(__file__).with_name("nannyml_cbpe.py")]
    given = json.dumps(own.outputs.tolist())
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True)
    value, low, high = np.transpose(json.loads(done.stdout))
    return table.assign(
        **{
            "CBPE": 100 * (own.truth - value).abs(),
            "CBPE holds": 100 * own.truth.between(low, high),
            "CBPE width": pd.Series(100 * (high - low), own.index),
        }
    )


def summarise(table):
    table = table.drop(columns=["truth", "outputs"], errors="ignore")
    for name, rows in table.groupby("metric"):
        tasks = rows.drop(columns="metric").groupby("task").mean().dropna(axis=1, how="all")
        is_aside = tasks.index.isin(SET_ASIDE)
        means = {"SET ASIDE": tasks[is_aside], "DESIGN": tasks[~is_aside], "ALL": tasks}
        means = pd.DataFrame({title: part.mean() for title, part in means.items()}).T
        print(f"\n{name}\n{pd.concat([tasks, means]).round(1).to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--nannyml", metavar="PYTHON")
    given = parser.parse_args()
    table = run(given.folder, given.tasks, given.seeds)
    summarise(with_nannyml(table, given.nannyml) if given.nannyml else table)
