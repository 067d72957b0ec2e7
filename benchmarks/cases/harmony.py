"""Harmony and LISI against harmonypy 2, each with its own defaults, and against NumPy."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import domainshift as ds
from benchmarks import plain
from benchmarks.case import Case, survey
from benchmarks.pairs import survey_step
from benchmarks.scenes import QUADRATIC_ROWS

N_ROUNDS = 3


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


class PlainHarmony(plain.Step):
    """`N_ROUNDS` rounds in NumPy, from ten steps of k-means on a sample."""

    def fit(self, X, domains):
        self.fit_transform(X, domains)
        return self

    def fit_transform(self, X, domains):
        X, batches = plain.dense(X), plain.rows_by_domain(domains)
        self.mean, self.rounds = X.mean(axis=0), []
        parts = moved = {name: X[rows] - self.mean for name, rows in batches.items()}
        start = KMeans(min(len(X) // 30, 100), max_iter=10, random_state=0)
        centres = start.fit(normalize(X[:10_000] - self.mean)).cluster_centers_
        for _ in range(N_ROUNDS):
            directions = normalize(centres)
            members, factors = self.memberships(moved, directions)
            counts = np.array([own.sum(axis=0) for own in members])[..., None]
            sums = np.array(
                [own.T @ part for own, part in zip(members, parts.values(), strict=True)]
            )
            centres = (sums / (counts + 1)).sum(axis=0) / (counts / (counts + 1)).sum(axis=0)
            shifts = dict(zip(parts, (sums - counts * centres) / (counts + 1), strict=True))
            moved = {n: parts[n] - own @ shifts[n] for n, own in zip(parts, members, strict=True)}
            self.rounds.append((directions, dict(zip(parts, factors, strict=True)), shifts))
        out = np.empty_like(X)
        for name, rows in batches.items():
            out[rows] = moved[name] + self.mean
        return out

    @staticmethod
    def affinities(rows, directions):
        return np.exp(20 * (normalize(rows) @ directions.T - 1))

    def memberships(self, parts, directions):
        near = [self.affinities(part, directions) for part in parts.values()]
        sizes = np.array([[len(own)] for own in near], directions.dtype)
        factors = np.ones((len(near), len(directions)), directions.dtype)
        for _ in range(4):
            counts = factors * [(1 / (own @ f)) @ own for own, f in zip(near, factors, strict=True)]
            expected = sizes * counts.sum(axis=0) / sizes.sum()
            factors = np.sqrt(factors) * (2 * expected + 1) / (counts + expected + 1)
        return [own * f / (own @ f)[:, None] for own, f in zip(near, factors, strict=True)], factors

    def transform(self, X, domains):
        X = np.array(plain.dense(X))
        for name, rows in plain.rows_by_domain(domains).items():
            part = moved = X[rows] - self.mean
            for directions, factors, shifts in self.rounds:
                members = self.affinities(moved, directions) * factors[name]
                moved = part - members @ shifts[name] / members.sum(axis=1, keepdims=True)
            X[rows] = moved + self.mean
        return X


def plain_lisi(X, labels):
    """scikit-learn's neighbours, and twenty steps of bisection for all rows at once."""
    distances, nearest = NearestNeighbors(n_neighbors=89).fit(X).kneighbors()
    distances -= distances[:, :1]
    log_rates = np.zeros((len(distances), 1))
    for step in 4 / 2 ** np.arange(20):
        weights = np.exp(-(scaled := np.exp(log_rates) * distances))
        totals = weights.sum(axis=1)
        entropy = np.log(totals) + np.einsum("ij,ij->i", weights, scaled) / totals
        log_rates += step * np.sign(entropy - np.log(30))[:, None]
    codes, names = pd.factorize(labels)
    cells = np.arange(len(codes))[:, None] * len(names) + codes[nearest]
    shares = np.bincount(cells.ravel(), weights.ravel(), len(codes) * len(names))
    return totals**2 / (shares.reshape(len(codes), -1) ** 2).sum(axis=1)


def mixing(scene):
    scene = scene.head(QUADRATIC_ROWS)
    return partial(ds.lisi, scene.X, scene.domains), partial(plain_lisi, scene.X, scene.domains)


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
    *survey_step("`Harmony`", "NumPy", ds.Harmony(max_iter=N_ROUNDS, tol=None), PlainHarmony()),
    *survey("`lisi`", "`NearestNeighbors` and NumPy", mixing),
]
