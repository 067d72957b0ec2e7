"""The time of `fit` on ten times the rows, as a multiple. `python -m benchmarks.suite.scaling`."""

import warnings

import numpy as np
from sklearn.base import is_regressor
from sklearn.linear_model import LogisticRegression

import domainshift as ds
from benchmarks import inputs
from benchmarks.table.harness import best_seconds

N_ROWS = 5000
# Kernel methods are linear in the rows once they use landmarks.
OPTIONS = {
    "MDA": {"n_landmarks": 300},
    "MDAClassifier": {"n_landmarks": 100},
    "TCA": {"n_landmarks": 300},
    "JDA": {"n_landmarks": 300},
    "SCL": {"n_components": 5, "n_pivots": 20},
    "LabelShiftClassifier": {"estimator": LogisticRegression()},
}
COMPOSITES = ("DomainPipeline", "DomainSearchCV", "LabelledOnly")
ESTIMATORS = [
    name for name in ds.__all__ if hasattr(getattr(ds, name), "fit") and name not in COMPOSITES
]


def fit_seconds(name, n_rows):
    model = getattr(ds, name)(**OPTIONS.get(name, {}))
    X, y, sites = inputs.labelled(n_rows, 20, n_classes=2)
    y = y + X[:, 0] if is_regressor(model) else y.astype(float)
    y[np.flatnonzero(sites == 0)[32:]] = np.nan
    X = inputs.counts(n_rows, 500, per_row=20) if name == "SCL" else X
    domains = np.array(["target", "a", "b", "c"])[sites]
    return best_seconds(lambda: model.fit(X, y, domains=domains), budget=0.2)


class TenTimesTheRows:
    params = ESTIMATORS
    param_names = ("estimator",)
    timeout = 300

    def track_ratio(self, name):
        return fit_seconds(name, 10 * N_ROWS) / fit_seconds(name, N_ROWS)

    track_ratio.unit = "ratio"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in ESTIMATORS:
        small, large = fit_seconds(name, N_ROWS), fit_seconds(name, 10 * N_ROWS)
        print(f"{name}: {small:.3f} s, then {large:.3f} s, {large / small:.1f}×", flush=True)
