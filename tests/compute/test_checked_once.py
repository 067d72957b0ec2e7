"""A fit checks `X` once, and then only passes it down."""

import sys

import numpy as np
import pytest
from sklearn.base import clone

import domainshift as ds
from conventions import site_data
from domainshift._compute import sampling
from domainshift._inputs.matrices import check_matrix

FITS = [
    (ds.MDA(), "fit"),
    (ds.MDA(n_landmarks=20), "fit"),
    (ds.MDA(n_landmarks=20), "partial_fit"),
    (ds.MDAClassifier(bandwidths=1, n_landmarks=20), "fit"),
    (ds.MSDA(2), "fit_transform"),
    (ds.SCL(2), "fit"),
    (ds.CORAL(ridge=1.0), "fit"),
    (ds.CORAL(), "partial_fit"),
    (ds.DomainScaler(), "fit"),
    (ds.DomainScaler(), "partial_fit"),
    (ds.SubspaceAlignment(), "fit"),
    (ds.TCA(n_landmarks=20), "fit_transform"),
    (ds.JDA(max_iter=2), "fit"),
]


@pytest.mark.parametrize(("estimator", "method"), FITS, ids=str)
def test_the_rows_are_checked_once(estimator, method, monkeypatch):
    monkeypatch.setattr(sampling, "_RANKED_AT_ONCE", 50)  # as for millions of rows
    X, y, domains = site_data()
    called = []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
    try:
        getattr(clone(estimator), method)(X.astype(np.float32), y, domains=domains)
    finally:
        sys.setprofile(None)
    assert called.count(check_matrix.__code__) == 1
