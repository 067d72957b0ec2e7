"""Seeded inputs for the benchmarks."""

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler

import domainshift as ds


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


def two_samples(n_rows, n_features):
    return dense(n_rows, n_features), dense(n_rows, n_features, seed=1) + 0.05


def gaussian_pair(n_rows, n_features):
    """Stacked rows, and skada's codes for their domains: 1 for the source, -1 for the target."""
    return np.vstack(two_samples(n_rows // 2, n_features)), np.repeat([1, -1], n_rows // 2)


def surf_pair(source, target):
    """The same for two domains of Office-Caltech, standardised."""
    data = ds.datasets.fetch_office_caltech()
    parts = [data.X[data.domains == name] for name in (source, target)]
    X = np.vstack(parts)
    X = StandardScaler().fit_transform(X / X.sum(axis=1, keepdims=True))
    return X, np.repeat([1, -1], list(map(len, parts)))


def reviews():
    """The word counts and labels of 2,000 reviews of books, and then 2,000 of kitchen goods."""
    data = ds.datasets.fetch_amazon_reviews(split="train")
    rows = np.isin(data.domains, ["books", "kitchen"])
    X = data.X[rows]
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, data.y[rows]
