"""Conformal sets and intervals around a fitted linear model, against MAPIE's split conformal."""

from functools import partial

from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge

import domainshift as ds
from benchmarks import inputs
from benchmarks.case import Case

N_ROWS, WIDTH, N_TRAINED = 100_000, 50, 2000


def calls(has_classes, allows_for_shift):
    """Calibrate, and then answer as many rows. MAPIE ignores the domains and the target."""
    X, y, domains = inputs.labelled(2 * N_ROWS + N_TRAINED, WIDTH, n_classes=5)
    y = y if has_classes else y + X[:, 0]
    model = (LogisticRegression() if has_classes else Ridge()).fit(X[-N_TRAINED:], y[-N_TRAINED:])
    X, y, domains, new = X[:N_ROWS], y[:N_ROWS], domains[:N_ROWS], X[N_ROWS:-N_TRAINED]
    method = "predict_set" if has_classes else "predict_interval"

    def ours():
        kind = ds.ConformalClassifier if has_classes else ds.ConformalRegressor
        conformal = kind(FrozenEstimator(model), assume_held_out=True, target_domain="new")
        options = {"domains": domains, "X_target": new} if allows_for_shift else {}
        return getattr(conformal.fit(X, y, **options), method)(new)

    yield ours
    from mapie.classification import SplitConformalClassifier
    from mapie.regression import SplitConformalRegressor

    peer = SplitConformalClassifier if has_classes else SplitConformalRegressor
    yield lambda: getattr(peer(model, prefit=True).conformalize(X, y), method)(new)


CASES = [
    Case(
        f"`{name}`, {how}, {N_ROWS:,} × {WIDTH}",
        "MAPIE",
        partial(calls, name == "ConformalClassifier", aim is None),
        aim=aim,
    )
    for name in ("ConformalClassifier", "ConformalRegressor")
    for how, aim in (("source rows", 1), ("held-out domains and weights", None))
]
