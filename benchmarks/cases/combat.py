"""ComBat with two covariates. The peers need `pip install neuroCombat neuroHarmonize scanpy`."""

import io
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd

import domainshift as ds
from benchmarks.case import Case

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


PEERS = [
    ("neuroCombat", neuro_combat, 15),
    ("neuroHarmonize", neuro_harmonize, 15),
    ("scanpy `pp.combat`", scanpy, 15),
    ("one read and one copy", read_and_copy, 1 / 2.5),
]
CASES = [
    Case(f"`ComBat.fit_transform`, {name}", against, partial(calls, shape, peer), aim)
    for name, shape in SHAPES.items()
    for against, peer, aim in PEERS
]
