"""The core formulas, written plainly and sharing no code with the product."""

from itertools import combinations

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist, pdist


def assert_close(got, want, tolerance=1e-8):
    """Equal to within `tolerance`, relative to the largest expected value."""
    want = np.asarray(want, dtype=float)
    assert np.shape(got) == want.shape
    scale = np.abs(want).max(initial=0) or 1
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, equal_nan=False)


def tolerance_of(dtype):
    return 1e-3 if dtype == np.float32 else 1e-8


def median_gamma(X, metric="sqeuclidean"):
    distances = pdist(X, metric)
    return 1 / np.median(distances[distances > 0])


def gram(X, Y, kernel="rbf", gamma=1.0, degree=3, coef0=1.0):
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    if kernel in ("rbf", "laplacian"):
        return np.exp(-gamma * cdist(X, Y, "sqeuclidean" if kernel == "rbf" else "cityblock"))
    if kernel == "cosine":
        X, Y = (Z / np.maximum(np.linalg.norm(Z, axis=1, keepdims=True), 1e-300) for Z in (X, Y))
    return (gamma * X @ Y.T + coef0) ** degree if kernel == "polynomial" else X @ Y.T


def scatter_matrices(X, y, domains):
    """Between, within, class discrepancy and domain discrepancy."""
    classes, sites = sorted(set(y)), sorted(set(domains))
    cells = [(s, j) for s in sites for j in classes if ((domains == s) & (y == j)).any()]
    mean = {(s, j): X[(domains == s) & (y == j)].mean(axis=0) for s, j in cells}
    share = {(s, j): np.mean(y[domains == s] == j) for s, j in cells}
    total = {j: sum(share[s, k] for s, k in cells if k == j) for j in classes}
    u = {j: sum(share[s, k] * mean[s, k] for s, k in cells if k == j) / total[j] for j in classes}
    overall = sum(total[j] / len(sites) * u[j] for j in classes)

    def mean_outer(vectors):
        vectors = np.reshape(vectors, (-1, X.shape[1]))
        return vectors.T @ vectors / max(len(vectors), 1)

    return (
        mean_outer([u[j] - overall for j in y]),
        mean_outer([x - u[j] for x, j in zip(X, y, strict=True)]),
        mean_outer([u[a] - u[b] for a, b in combinations(classes, 2)]),
        mean_outer([mean[a] - mean[b] for a, b in combinations(cells, 2) if a[1] == b[1]]),
    )


def kernel_features(X, new, basis, **kernel):
    """Explicit features of both sets of rows, in the span of the basis rows."""
    values, vectors = np.linalg.eigh(gram(basis, basis, **kernel))
    kept = values > 1e-13 * values[-1]
    return [gram(Z, basis, **kernel) @ vectors[:, kept] / np.sqrt(values[kept]) for Z in (X, new)]


def mda(features, y, domains, new, compactness=100, invariance=100, balance=0.5):
    """Eigenvalues, and the projections (up to sign) of the training features and of new ones."""
    P, Q, F, G = scatter_matrices(features, y, domains)
    denominator = invariance * G + compactness * Q + np.eye(len(Q))
    values, vectors = scipy.linalg.eigh(balance * F + (1 - balance) * P, denominator)
    leading = slice(-1, -len(set(y)), -1)
    return values[leading], *((Z - features.mean(0)) @ vectors[:, leading] for Z in (features, new))


def denoiser(X, noise=0.5, ridge=1e-5, targets=None):
    extended = np.column_stack([X, np.ones(len(X))])
    S, q = extended.T @ extended, np.append(np.full(X.shape[1], 1 - noise), 1)
    Q = S * np.outer(q, q)
    np.fill_diagonal(Q, q * S.diagonal() + np.append(np.full(X.shape[1], ridge), 0))
    return np.linalg.solve(Q, q[:, None] * extended.T @ (X if targets is None else targets))


def msda(X, new, n_layers, noise=0.5):
    layers = [new]
    for _ in range(n_layers):
        W = denoiser(X, noise)
        X, new = (np.tanh(Z @ W[:-1] + W[-1]) for Z in (X, new))
        layers.append(new)
    return np.hstack(layers)


def covariance_power(X, ridge, exponent):
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(X.T)) + ridge * np.eye(X.shape[1]))
    kept = values > 1e-11 * values[-1]
    return vectors[:, kept] * values[kept] ** exponent @ vectors[:, kept].T


def average_variance(*samples):
    return np.mean([sample.var(axis=0, ddof=1).mean() for sample in samples])


def coral(source, target, ridge, new=None):
    both = covariance_power(source, ridge, -0.5) @ covariance_power(target, ridge, 0.5)
    return ((source if new is None else new) - source.mean(0)) @ both + target.mean(0)
