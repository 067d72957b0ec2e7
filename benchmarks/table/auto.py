"""The automatic choice of a method."""

from functools import partial

import numpy as np
from skada import TransferComponentAnalysisAdapter, make_da_pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from benchmarks.table.harness import Case

NEEDS_ROUTING = True


def cases():
    data = ds.datasets.fetch_office_caltech()
    X = data.X / data.X.sum(axis=1, keepdims=True)
    for source, target in (("amazon", "caltech"), ("amazon", "webcam")):
        old, new = data.domains == source, data.domains == target
        sides = np.repeat([1, -2], [old.sum(), new.sum()])
        labels = np.concatenate([data.y[old], np.full(new.sum(), -1)])
        peer = make_da_pipeline(
            StandardScaler(), TransferComponentAnalysisAdapter(), LogisticRegression()
        )
        yield Case(
            f"`AutoAdaptClassifier.fit`, SURF, {source} to {target}",
            partial(ds.AutoAdaptClassifier().fit, X[old], data.y[old], X_target=X[new]),
            "skada's TCA pipeline",
            partial(peer.fit, np.vstack([X[old], X[new]]), labels, sample_domain=sides),
        )
