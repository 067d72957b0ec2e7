"""Seeded inputs for the benchmarks."""

import numpy as np
import scipy.sparse as sp


def dense(n_rows, n_features, dtype=np.float64, seed=0):
    """Gaussian rows with a few correlated directions."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n_rows, n_features), dtype)
    rows += (
        rng.standard_normal((n_rows, 4), dtype) @ rng.standard_normal((4, n_features), dtype) / 2
    )
    return rows


def counts(n_rows, n_features, dtype=np.float64, per_row=100, seed=0):
    """Sparse word counts with Zipf-like frequencies."""
    rng = np.random.default_rng(seed)
    shares = 1 / (np.arange(n_features) + 20)
    columns = rng.choice(n_features, n_rows * per_row, p=shares / shares.sum())
    rows, columns = np.repeat(np.arange(n_rows, dtype=np.int32), per_row), columns.astype(np.int32)
    return sp.csr_array((np.ones(len(rows), dtype), (rows, columns)), shape=(n_rows, n_features))


def labelled(n_rows, n_features, n_classes=10, n_domains=4, dtype=np.float64, seed=0):
    """Rows, classes and domains, with an offset for each class and each domain."""
    rng = np.random.default_rng(seed + 1)
    y, domains = rng.integers(n_classes, size=n_rows), rng.integers(n_domains, size=n_rows)
    X = dense(n_rows, n_features, dtype, seed)
    X += rng.standard_normal((n_classes, n_features), dtype)[y] / 3
    X += rng.standard_normal((n_domains, n_features), dtype)[domains] / 3
    return X, y, domains
