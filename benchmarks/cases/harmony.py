"""Harmony and LISI against harmonypy 2, each with its own defaults."""

from functools import partial

import numpy as np
import pandas as pd

import domainshift as ds
from benchmarks.case import Case


def cells(n_rows, dtype=np.float32, width=50, n_types=15, n_batches=8):
    """Components of cells, their types and batches. Each batch has its own mix and shifts."""
    rng = np.random.default_rng(0)
    batches = rng.integers(n_batches, size=n_rows)
    mixes = rng.dirichlet(np.full(n_types, 2.0), n_batches)
    types = np.empty(n_rows, int)
    for batch, mix in enumerate(mixes):
        types[batches == batch] = rng.choice(n_types, np.sum(batches == batch), p=mix)
    means = 2 * rng.normal(size=(n_types, width)) + 0.6 * rng.normal(size=(n_batches, 1, width))
    means += 0.3 * rng.normal(size=means.shape)
    X = rng.standard_normal((n_rows, width), dtype) + means.astype(dtype)[batches, types]
    X *= (1 + np.arange(width, dtype=dtype)) ** -0.5
    return X - X.mean(axis=0, dtype=float).astype(dtype), types, batches


def harmonypy(X, batches):
    from harmonypy import run_harmony

    return run_harmony(X, pd.DataFrame({"batch": batches}), "batch", verbose=False).Z_corr


def harmony(n_rows, dtype):
    X, _, batches = cells(n_rows, dtype)
    yield partial(ds.Harmony().fit_transform, X, domains=batches)
    yield partial(harmonypy, X, batches)


def lisi(n_rows, width):
    X, _, batches = cells(n_rows, np.float64, width)
    yield partial(ds.lisi, X, batches)
    from harmonypy import compute_lisi

    yield partial(compute_lisi, X, pd.DataFrame({"batch": batches}), ["batch"])


CASES = [
    *(
        Case(
            f"`Harmony.fit_transform`, {n_rows:,} × 50, {dtype.__name__}",
            "harmonypy",
            partial(harmony, n_rows, dtype),
            aim=5,
        )
        for n_rows in (30_000, 200_000)
        for dtype in (np.float32, np.float64)
    ),
    *(
        Case(f"`lisi`, {n_rows:,} × {width}", "harmonypy", partial(lisi, n_rows, width))
        for n_rows, width in ((30_000, 50), (30_000, 2))
    ),
]
