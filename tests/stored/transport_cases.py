"""The stored cases of optimal transport."""

import numpy as np

import domainshift as ds
from stored.store import counts, sites, small_mda, unlabelled, with_X


def cases():
    plain, words = unlabelled(sites()), unlabelled(counts())
    yield ds.OptimalTransport(), "plain", plain
    yield ds.OptimalTransport(rho=0.1), "float32", with_X(plain, np.float32)
    yield ds.OptimalTransport(direction="to_source"), "to-source-sparse", words
    yield ds.OptimalTransport(class_penalty=0.01), "classes", plain
    yield ds.OptimalTransport(direction="to_source", class_penalty=0.01), "classes-sparse", words
    yield ds.JDOTClassifier(small_mda()), "plain", unlabelled(sites(n_classes=3), 3)
    X, y, domains = sites()
    yield ds.JDOTRegressor(ds.IRMRegressor()), "plain", (X, np.where(y, np.nan, y), domains)
