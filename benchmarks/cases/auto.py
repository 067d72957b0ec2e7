"""The automatic choice of a method."""

from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from benchmarks import plain
from benchmarks.case import Case
from benchmarks.pairs import beside_one_linear_model


@config_context(enable_metadata_routing=True)
def fit_tca_pipeline(skada, X, y, sides):
    steps = StandardScaler(), skada.TransferComponentAnalysisAdapter(), LogisticRegression()
    skada.make_da_pipeline(*steps).fit(X, y, sample_domain=sides)


def on_surf(target):
    data = ds.datasets.fetch_office_caltech()
    X = data.X / data.X.sum(axis=1, keepdims=True)
    old, new = data.domains == "amazon", data.domains == target
    yield partial(ds.AutoAdaptClassifier().fit, X[old], data.y[old], X_target=X[new])
    sides = np.repeat([1, -2], [old.sum(), new.sum()])
    labels = np.concatenate([data.y[old], np.full(new.sum(), -1)])
    yield partial(fit_tca_pipeline, plain.skada(), np.vstack([X[old], X[new]]), labels, sides)


CASES = [
    *(
        Case(
            f"`AutoAdaptClassifier.fit`, SURF, amazon to {target}",
            "skada's TCA pipeline",
            partial(on_surf, target),
        )
        for target in ("caltech", "webcam")
    ),
    *beside_one_linear_model(ds.AutoAdaptClassifier(), is_linear=False),
]
