"""Inputs that nothing was tuned to, each against its plain scikit-learn or NumPy equivalent."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from benchmarks import inputs
from benchmarks.table import printed
from benchmarks.table.harness import Case


def layouts(n_rows, n_features):
    X = inputs.dense(n_rows, n_features)
    return {
        "C order": X,
        "Fortran order": np.asfortranarray(X),
        "a frame": pd.DataFrame(X).add_prefix("x"),
        "float32": X.astype(np.float32),
    }


def gram_cases():
    tall, wide, counts = (
        inputs.dense(1700, 45),
        inputs.dense(300, 9000),
        inputs.counts(1700, 30_000),
    )
    pairs = {
        f"{kernel}, 1,700² × 45": (kernel, tall, tall[::-1].copy())
        for kernel in ("linear", "polynomial", "cosine", "laplacian")
    }
    pairs |= {
        "rbf, 300² × 9,000": ("rbf", wide, wide + 1),
        "rbf, 1 × 50,000 × 200": ("rbf", inputs.dense(1, 200), inputs.dense(50_000, 200)),
        "rbf, 200,000 × 10 × 30": ("rbf", inputs.dense(200_000, 30), inputs.dense(10, 30)),
        "rbf, Fortran order": (
            "rbf",
            *(np.asfortranarray(inputs.dense(1700, 300, seed=s)) for s in (0, 1)),
        ),
        "rbf, sparse, 1,700² × 30,000": ("rbf", counts, counts[::-1]),
        "laplacian, sparse": ("laplacian", counts, counts[:400]),
        "linear, sparse against dense": ("linear", counts, counts[:200].toarray()),
    }
    for name, (kernel, X, Y) in pairs.items():
        yield Case(
            f"`gram`, {name}",
            partial(ds.gram, X, Y, kernel=kernel, gamma=1e-3),
            "`pairwise_kernels`",
            partial(pairwise_kernels, X, Y, kernel, filter_params=True, gamma=1e-3),
        )


def moment_cases():
    shapes = {"2,000,000 × 5": inputs.dense(2_000_000, 5), "400 × 2,500": inputs.dense(400, 2500)}
    shapes |= {f"60,000 × 200, {name}": X for name, X in layouts(60_000, 200).items()}
    for name, X in shapes.items():
        ours = partial(lambda X: ds.moments(X).covariance, X)
        yield Case(f"`moments`, {name}", ours, "`numpy.cov`", partial(np.cov, X, rowvar=False))
    X, y, domains = inputs.labelled(60_000, 40, n_classes=50, n_domains=20)
    ours = partial(ds.scatter_matrices, X, y, domains=domains)
    peer = partial(printed.scatter_matrices, X, y, domains)
    yield Case("`scatter_matrices`, 50 classes, 20 domains", ours, "NumPy", peer)


def scale_each(X, domains):
    out = np.empty(X.shape)
    for domain in np.unique(domains):
        out[domains == domain] = StandardScaler().fit_transform(X[domains == domain])
    return out


def estimator_cases():
    names = np.array(["north", "south", "target"])[np.arange(60_000) % 3]
    for layout, X in layouts(60_000, 200).items():
        ours = partial(ds.DomainScaler().fit_transform, X, domains=names)
        yield Case(
            f"`DomainScaler`, 60,000 × 200, {layout}",
            ours,
            "`StandardScaler` on each",
            partial(scale_each, X, names),
        )
        rows = np.asarray(X)
        yield Case(
            f"`CORAL`, 60,000 × 200, {layout}",
            partial(ds.CORAL().fit_transform, X, domains=names),
            "NumPy",
            lambda rows=rows: [printed.coral(rows[names == n], rows[2::3]) for n in names[:2]],
        )

    X, y, domains = inputs.labelled(30_000, 300)
    ours = partial(ds.MDA(kernel="linear").fit_transform, X, y, domains=domains)
    peer = partial(LinearDiscriminantAnalysis(solver="eigen").fit_transform, X, y)
    yield Case("linear `MDA`, 30,000 × 300", ours, "`LinearDiscriminantAnalysis`", peer)
    yield Case(
        "`MSDA`, 30,000 × 300",
        partial(ds.MSDA().fit_transform, X),
        "NumPy",
        partial(printed.msda, X),
    )
    for n_rows, n_classes, n_domains in ((60, 3, 2), (1500, 30, 10)):
        X, y, domains = inputs.labelled(n_rows, 20, n_classes, n_domains)
        mda, ridge = ds.MDA(), KernelRidge(kernel="rbf")
        size = f"{n_rows:,} × 20, {n_classes} classes, {n_domains} domains"
        fits = partial(mda.fit, X, y, domains=domains), partial(ridge.fit, X, np.eye(n_classes)[y])
        yield Case(f"`MDA.fit`, {size}", fits[0], "`KernelRidge`", fits[1])
    mda, ridge = fits[0](), fits[1]()
    for n_rows in (1, 20_000):
        new = inputs.dense(n_rows, 20)
        yield Case(
            f"`MDA.transform`, {n_rows:,} rows",
            partial(mda.transform, new),
            "`KernelRidge`",
            partial(ridge.predict, new),
        )

    ours, peer = (
        ds.make_pipeline(ds.DomainScaler(), Ridge()),
        make_pipeline(StandardScaler(), Ridge()),
    )
    fits = partial(ours.fit, X, y, X_target=X[:50]), partial(peer.fit, X, y)
    yield Case("scaler and ridge in a pipeline, fit", fits[0], "scikit-learn's", fits[1])
    one_row = (partial(fit().predict, X[:1]) for fit in fits)
    yield Case("the same, one row predicted", next(one_row), "scikit-learn's", next(one_row))


def cases():
    for family in (gram_cases, moment_cases, estimator_cases):
        yield from family()
