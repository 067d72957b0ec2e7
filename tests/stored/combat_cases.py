"""A ComBat for each branch of its state."""

import numpy as np
import pandas as pd

import domainshift as ds
from stored.store import sites, sources, with_X


def cases():
    plain = sites()
    named = with_X(plain, lambda X: pd.DataFrame(X).add_prefix("x").assign(x1=X[:, 1] > 0))
    gaps = with_X(plain, lambda X: np.where((X > 2) & (np.arange(4) > 0), np.nan, X))
    yield ds.ComBat(), "plain", plain
    yield ds.ComBat(0, mean_only=True, shrink=False), "float32", with_X(plain, np.float32)
    yield ds.ComBat(categorical="x1", smooth="x0", reference="a"), "terms", named
    yield ds.ComBat(0), "gaps", gaps
    yield ds.ComBat(0, covariance=0.9), "covariance", plain
    yield ds.ComBat(0), "moments", plain, "fit_moments"
    yield ds.ComBat(reference="target"), "awaits-reference", sources(plain), "partial_fit"
