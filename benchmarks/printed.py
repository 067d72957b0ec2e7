"""The papers' algorithms as printed, in NumPy."""

from itertools import combinations

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel


def scatter_matrices(features, y, domains):
    """Between, within, class discrepancy and domain discrepancy."""
    classes, sites = np.unique(y), np.unique(domains)
    means = np.array(
        [[features[(y == j) & (domains == s)].mean(0) for j in classes] for s in sites]
    )
    shares = np.array([[np.mean(y[domains == s] == j) for j in classes] for s in sites])
    centres = (shares[:, :, None] * means).sum(0) / shares.sum(0)[:, None]
    spread = (centres - shares.mean(0) @ centres) * np.sqrt(np.bincount(y) / len(y))[:, None]
    residuals = features - centres[y]
    class_gaps = np.array([a - b for a, b in combinations(centres, 2)])
    domain_gaps = np.concatenate([a - b for a, b in combinations(means, 2)])
    means_of = (gaps.T @ gaps / len(gaps) for gaps in (residuals, class_gaps, domain_gaps))
    return spread.T @ spread, *means_of


def mda(X, y, domains, gamma, alpha=100, eta=100, beta=0.5):
    K = rbf_kernel(X, gamma=gamma)
    P, Q, F, G = scatter_matrices(K, y, domains)
    centred = K - K.mean(0) - K.mean(1)[:, None] + K.mean()
    denominator = eta * G + alpha * Q + centred + 1e-5 * np.eye(len(X))
    return np.linalg.eig(np.linalg.solve(denominator, beta * F + (1 - beta) * P))


def denoiser(X, noise=0.5, ridge=1e-5):
    extended = np.column_stack([X, np.ones(len(X))])
    S = extended.T @ extended
    q = np.append(np.full(X.shape[1], 1 - noise), 1)
    Q = S * np.outer(q, q)
    np.fill_diagonal(Q, q * S.diagonal() + ridge * (q < 1))
    return np.linalg.solve(Q, (S * q[:, None])[:, :-1])


def msda(X, n_layers=5):
    layers = [X]
    for _ in range(n_layers):
        W = denoiser(layers[-1])
        layers.append(np.tanh(layers[-1] @ W[:-1] + W[-1]))
    return np.hstack(layers)


def covariance_power(X, exponent):
    covariance = np.cov(X, rowvar=False)
    values, vectors = np.linalg.eigh(covariance)
    return vectors * (values + values.mean()) ** exponent @ vectors.T


def coral(source, target):
    both = covariance_power(source, -0.5) @ covariance_power(target, 0.5)
    return (source - source.mean(0)) @ both + target.mean(0)


def mmd(X, Y, gamma):
    m, n = X.shape[0], Y.shape[0]
    within_x = (rbf_kernel(X, gamma=gamma).sum() - m) / (m * (m - 1))
    within_y = (rbf_kernel(Y, gamma=gamma).sum() - n) / (n * (n - 1))
    return within_x + within_y - 2 * rbf_kernel(X, Y, gamma=gamma).mean()


def mmd_test(X, Y, gamma, n_permutations):
    """One Gram matrix times a matrix of splits, drawn in the same quick way as ours."""
    m, n = X.shape[0], Y.shape[0]
    gram = rbf_kernel((sp if sp.issparse(X) else np).vstack([X, Y]), gamma=gamma)
    np.fill_diagonal(gram, 0)
    draws = np.random.default_rng(0).random((n_permutations + 1, m + n))
    draws[0] = np.arange(m + n)
    splits = (draws <= np.partition(draws, m - 1)[:, m - 1, None]).astype(float)
    sums = gram.sum(axis=1)
    first = np.einsum("ij,ij->i", splits @ gram, splits)
    across = splits @ sums - first
    second = sums.sum() - first - 2 * across
    statistics = first / (m * (m - 1)) + second / (n * (n - 1)) - 2 * across / (m * n)
    return np.mean(statistics >= statistics[0])
