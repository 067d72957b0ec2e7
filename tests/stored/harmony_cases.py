import numpy as np
import pandas as pd

import domainshift as ds
from stored.store import sites, sources, with_X


def cases():
    plain = sites(120)
    yield ds.Harmony(), "plain", plain
    yield ds.Harmony(ridge=1, theta=1, sigma=0.2), "float32", with_X(plain, np.float32)
    yield ds.Harmony(), "text-columns", with_X(plain, lambda X: pd.DataFrame(X).add_prefix("x"))
    yield ds.Harmony(), "one-cluster", sites(30)
    # The target is unknown to this one, so that a test can add it.
    yield ds.Harmony(), "sources", sources(plain)
