import numpy as np
import pandas as pd

import domainshift as ds
from stored.store import counts, sites, small_mda, with_X


class ShiftMonitor(ds.ShiftMonitor):
    """Its `fit` gives a real monitor with a history: one calm batch, and one that has moved."""

    def fit(self, X, y, *, domains):
        monitor, is_old = ds.ShiftMonitor(**self.get_params(deep=False)), domains != "target"
        monitor.fit(X[is_old], y[is_old])
        monitor.update(X[domains == "a"])
        monitor.update(X[~is_old], name="moved")
        if self.model is not None:
            monitor.add_labels(1, y[domains == "a"])
        return monitor


def mixed(X):
    rows = np.arange(len(X))
    return (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(
            ward=np.where(X[:, 0] > 0, "east", None),
            level=pd.Categorical(rows % 3),
            day=pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rows % 9, "D"),
            visit=rows // 2,
        )
    )


def cases():
    moved = sites(150, move=3)
    training = tuple(part[moved[2] == "b"] for part in moved)
    model = small_mda().fit(training[0] + 0.1, training[1])
    yield ShiftMonitor(model), "model", moved
    yield ShiftMonitor(ignore=["visit"]), "frame", with_X(moved, mixed)
    yield ShiftMonitor(groups="visit"), "groups", with_X(moved, mixed)
    yield ShiftMonitor(), "sparse", counts(n_rows=150, n_features=8, move=3)
