"""The automatic estimators on fifteen real tables and signals, against plain models.

Usage: python -m benchmarks.shifts FOLDER [--seeds 0 1 2] [--tasks NAME ...]
FOLDER holds `shifts/`, with one file for each task and their index.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd
from sklearn.frozen import FrozenEstimator

import domainshift as ds

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import shifts


def measure(pair):
    """Gains in points, or for regression ratios of RMSE."""
    kind = ds.AutoAdaptClassifier if pair.classifies else ds.AutoAdaptRegressor

    def gain(outputs, reference):
        ours, theirs = pair.score(outputs), pair.score(reference)
        return ours - theirs if pair.classifies else ours / theirs

    linear, boosted = (pair.outputs(m.fit(pair.X, pair.y)) for m in (pair.linear(), pair.boosted()))
    plain, auto = (linear + boosted) / 2, pair.outputs(model := pair.fit(kind()))
    half = len(pair.y) // 2
    deployed = pair.boosted().fit(pair.X[:half], pair.y[:half])
    rest = pair._replace(X=pair.X[half:], y=pair.y[half:], domains=pair.domains[half:])
    frozen = rest.fit(kind(FrozenEstimator(deployed)))
    row = {
        "Plain": pair.score(plain),
        "no labels": gain(auto, plain),
        "over own unadapted": gain(auto, pair.outputs(model.unadapted_, model.encoder_)),
        "20 labels": gain(pair.outputs(pair.fit(kind(), shifts.N_LABELS)), plain),
        "frozen": gain(pair.outputs(frozen), pair.outputs(deployed)),
    }
    if pair.classifies:
        row["worst"] = max(gain(auto, linear), gain(auto, plain))
        row["log loss"], row["Plain's log loss"] = pair.log_loss(auto), pair.log_loss(plain)
    return row


def summarise(rows, index):
    by_pair = pd.DataFrame(rows).drop(columns="seed").groupby(["task", "target"]).mean()
    by_task = by_pair.groupby("task").mean().assign(worst=by_pair["worst"].groupby("task").min())
    index = index.loc[by_task.index]
    family = index.family.where(index.family == "table", "signal")
    family = family.where(index.kind == "classification", "regression")
    means = by_task.groupby(family).mean().assign(worst=by_task["worst"].groupby(family).min())
    return pd.concat([by_task, means]).round(2).to_string()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tasks", nargs="+")
    given = parser.parse_args()
    index = shifts.task_index(given.folder)
    rows = [
        {"task": task, "target": pair.target, "seed": seed, **measure(pair)}
        for task in given.tasks or index.index
        for seed in given.seeds
        for pair in shifts.pairs(given.folder, task, seed)
    ]
    print(summarise(rows, index))
