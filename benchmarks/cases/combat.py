"""ComBat with two covariates. The peers need `pip install neuroCombat neuroHarmonize scanpy`."""

import io
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import domainshift as ds
from benchmarks import plain
from benchmarks.case import Case, survey_estimator
from benchmarks.pairs import by_domain, survey_step

SHAPES = {
    "1,000 × 20,000, 10 sites": (1000, 20_000, 10),
    "20,000 × 200, 20 sites": (20_000, 200, 20),
}


def study(n_rows, n_features, n_sites):
    """The features, and a frame of each row's site, age and sex."""
    rng = np.random.default_rng(0)
    site = rng.integers(n_sites, size=n_rows)
    kept = np.c_[rng.uniform(20, 80, n_rows), rng.integers(2, size=n_rows)]
    X = rng.normal(size=(n_rows, n_features)) * rng.uniform(0.7, 1.4, (n_sites, n_features))[site]
    X += rng.normal(size=(n_sites, n_features))[site] + kept @ rng.normal(size=(2, n_features)) / 20
    return X, pd.DataFrame({"SITE": site, "age": kept[:, 0], "sex": kept[:, 1]})


def neuro_combat(X, people):
    from neuroCombat import neuroCombat

    def call():
        with redirect_stdout(io.StringIO()):
            return neuroCombat(X.T, people, "SITE", ["sex"], ["age"])["data"].T

    return call


def neuro_harmonize(X, people):
    from neuroHarmonize import harmonizationLearn

    return lambda: harmonizationLearn(X, people)[1]


def scanpy(X, people):
    import scanpy as sc

    cells = sc.AnnData(X, people.astype({"SITE": "category"}).rename(index=str))
    return partial(sc.pp.combat, cells, "SITE", covariates=["age", "sex"], inplace=False)


def read_and_copy(X, people):
    """The least that a fit and a transform must do to memory. BLAS reads it the fastest."""
    ones = np.ones(X.shape[1])
    return lambda: (X @ ones, X.copy())


def calls(shape, peer):
    X, people = study(*shape)
    rows = np.c_[people[["age", "sex"]], X].copy(order="C")
    yield partial(ds.ComBat([0, 1]).fit_transform, rows, domains=people["SITE"])
    yield peer(X, people)


def frame_and_array(shape):
    X, people = study(*shape)
    rows = np.c_[people[["age", "sex"]], X].copy(order="C")
    fit = partial(ds.ComBat([0, 1]).fit_transform, domains=people["SITE"])
    return partial(fit, pd.DataFrame(rows)), partial(fit, rows)


class PlainComBat(plain.Step):
    """The paper in NumPy, with so many leading columns as covariates."""

    def __init__(self, n_kept, n_steps=10):
        self.n_kept, self.n_steps = n_kept, n_steps

    def fit(self, X, domains):
        X, sites = plain.dense(X), plain.rows_by_domain(domains)
        design = np.column_stack([X[:, : self.n_kept], *sites.values()]).astype(X.dtype)
        X, sizes = X[:, self.n_kept :], design[:, self.n_kept :].sum(axis=0)[:, None]
        solved = np.linalg.solve(design.T @ design, design.T @ X)
        self.coef, means = solved[: self.n_kept], solved[self.n_kept :]
        squares = design[:, self.n_kept :].T @ (X - design @ solved) ** 2
        self.intercept = (sizes * means).sum(axis=0) / len(X)
        self.scale = np.sqrt(squares.sum(axis=0) / len(X)) + 1e-12
        gamma, variances = (
            (means - self.intercept) / self.scale,
            squares / self.scale**2 / (sizes - 1),
        )
        self.gamma, variances = self.shrunk(gamma, variances, sizes)
        self.delta, self.sites = np.sqrt(variances), pd.Index(sites)
        return self

    def shrunk(self, gamma, variances, n):
        mean, spread, m, v = (
            moment(part, axis=1, keepdims=True)
            for part in (gamma, variances)
            for moment in (np.mean, np.var)
        )
        shape, rate, shift, new = 2 + m**2 / v, m + m**3 / v, gamma, variances
        for _ in range(self.n_steps):
            shift = (n * spread * gamma + new * mean) / (n * spread + new)
            new = (rate + ((n - 1) * variances + n * (gamma - shift) ** 2) / 2) / (
                n / 2 + shape - 1
            )
        return shift, new

    def expected(self, X):
        return X[:, : self.n_kept] @ self.coef + self.intercept

    def transform(self, X, domains):
        X, codes = np.array(plain.dense(X)), self.sites.get_indexer(domains)
        features, expected = X[:, self.n_kept :], self.expected(X)
        features -= expected + (self.gamma * self.scale)[codes]
        features /= self.delta[codes]
        features += expected
        return X


class PlainCovBat(PlainComBat):
    def fit(self, X, domains):
        super().fit(X := plain.dense(X), domains)
        residuals = super().transform(X, domains)[:, self.n_kept :] - self.expected(X)
        self.pca = PCA(0.95, svd_solver="covariance_eigh" if len(X) > X.shape[1] else "full")
        self.scores = PlainComBat(0, 0).fit(self.pca.fit_transform(residuals / self.scale), domains)
        return self

    def transform(self, X, domains):
        X = super().transform(X, domains)
        scores = self.pca.transform((X[:, self.n_kept :] - self.expected(X)) / self.scale)
        change = self.scores.transform(scores, domains) - scores
        X[:, self.n_kept :] += change @ (self.pca.components_ * self.scale)
        return X


PEERS = [
    ("neuroCombat", neuro_combat, 15),
    ("neuroHarmonize", neuro_harmonize, 15),
    ("scanpy `pp.combat`", scanpy, 15),
    ("one read and one copy", read_and_copy, 1 / 2.5),
]
covbat = partial(by_domain, ds.ComBat([0, 1], covariance=0.95), PlainCovBat(2))
CASES = [
    *(
        Case(f"`ComBat.fit_transform`, {name}", against, partial(calls, shape, peer), aim)
        for name, shape in SHAPES.items()
        for against, peer, aim in PEERS
    ),
    *(
        Case(
            f"`ComBat.fit_transform`, {name}, a frame",
            "an array",
            partial(frame_and_array, shape),
            None,
        )
        for name, shape in SHAPES.items()
    ),
    *survey_step("`ComBat`", "NumPy", ds.ComBat([0, 1]), PlainComBat(2)),
    *survey_estimator("`ComBat` as CovBat", "transform", "NumPy and `PCA`", covbat),
]
