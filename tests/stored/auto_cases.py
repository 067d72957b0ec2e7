"""The automatic estimators, and the public estimators that they are made of."""

import numpy as np

import domainshift as ds
from stored.store import sites, unlabelled


def cases():
    X, y, domains = moved = sites(90, move=3, gap=1)
    yield ds.SelfTrainedRidgeClassifier(), "standard", unlabelled(moved)
    yield ds.PseudoLabelClassifier(4), "centres", unlabelled(moved)
    yield ds.ColumnAligner(by_class=True), "classes", unlabelled(moved)
    kernel = ds.learners.LandmarkRidgeClassifier(8)
    own = ds.learners.BlendClassifier([kernel, ds.learners.ShrunkenRidgeClassifier()])
    yield ds.AutoAdaptClassifier(own, assume="measurement"), "own-models", unlabelled(moved, 12)
    responses = np.where(domains == "target", np.nan, y + X[:, 0])
    kernel = ds.learners.LandmarkRidgeRegressor(8)
    yield ds.AutoAdaptRegressor(kernel, assume="measurement"), "own-model", (X, responses, domains)
    yield ds.AutoAdaptRegressor(), "trees", (X, responses, domains)
    gaps = np.where(X > 2.5, np.nan, X)
    yield ds.AutoAdaptRegressor(kernel), "encoded", (gaps, responses, domains)
