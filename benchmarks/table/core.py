"""Gram matrices, MDA, CORAL and mSDA."""

from functools import partial

import numpy as np
from skada import CORALAdapter
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import domainshift as ds
from benchmarks import inputs, printed
from benchmarks.table.harness import Case


def gram_cases():
    for dtype, targets in ((np.float64, (4, 3, 1.3)), (np.float32, (6, 5, 2.5))):
        for width, target in zip((8, 64, 768), targets, strict=True):
            X, Y = (inputs.dense(5000, width, dtype, seed) for seed in (0, 1))
            yield Case(
                f"`gram`, RBF, 5,000 × 5,000 × {width}, {dtype.__name__}",
                partial(ds.gram, X, Y, gamma=1 / width),
                "`rbf_kernel`",
                partial(rbf_kernel, X, Y, gamma=1 / width),
                target,
                2 * 5000**2 * width,
                dtype,
            )


def mda_cases():
    X, y, domains = inputs.labelled(2000, 64)
    work, gamma = "`MDA.fit`, 2,000 × 64, 10 classes, 4 domains", 1 / 256
    fit = partial(ds.MDA().fit, X, y, domains=domains)
    flops = 2000**3 / 3 + 2000**2 * 64
    yield Case(
        work, fit, "the paper in NumPy", partial(printed.mda, X, y, domains, gamma), 50, flops
    )
    ridge = partial(KernelRidge(kernel="rbf", gamma=gamma).fit, X, np.eye(10)[y])
    yield Case(work, fit, "`KernelRidge.fit`", ridge, 2, flops)

    search = partial(ds.MDAClassifier().fit, X, y, domains=domains)
    settings = search().scores_[["gamma", "compactness", "invariance"]].to_dict("records")

    def one_by_one():
        for held_out in range(4):
            rest = domains != held_out
            for setting in settings:
                ds.MDA(**setting).fit(X[rest], y[rest], domains=domains[rest])

    work = f"`MDAClassifier.fit`, the same, {len(settings)} settings"
    yield Case(
        work,
        search,
        "an `MDA.fit` per setting and fold",
        one_by_one,
        5,
        (48 * 1500**3 + 3 * 2000**3) / 3,
    )


def coral_cases():
    shapes = (
        (100_000, 100_000, 128, 5),
        (958, 295, 800, 2),
        (10_000, 10_000, 768, 2),
        (1000, 1000, 4096, 25),
    )
    for n, m, width, target in shapes:
        source, other = inputs.dense(n, width), inputs.dense(m, width, seed=1)
        other += other[:, :1]  # without a real difference of covariances, ours would skip the map
        stacked, sides = np.vstack([source, other]), np.repeat([1, -1], [n, m])
        scatter = sum(rows * width * min(rows, width) for rows in (n, m))
        yield Case(
            f"`coral`, {n:,} + {m:,} × {width:,}",
            partial(ds.coral, source, other),
            "skada `CORALAdapter`",
            partial(CORALAdapter().fit_transform, stacked, sample_domain=sides),
            target,
            scatter + 2 * n * width * min(width, 2 * (n + m)),
        )


def msda_cases():
    reviews = ds.datasets.fetch_amazon_reviews(split="train")
    X = reviews.X[np.isin(reviews.domains, ["books", "kitchen"])]
    peer = partial(printed.msda, X.astype(np.float64).toarray())
    for dtype, target in ((np.float64, 2.5), (np.float32, 5)):
        yield Case(
            f"`MSDA.fit_transform`, 4,000 reviews × 5,000, 5 layers, {dtype.__name__}",
            partial(ds.MSDA().fit_transform, X.astype(dtype)),
            "the paper in NumPy, float64",
            peer,
            target,
            5000**3 + 4 * (3 * 4000**2 * 5000 + 4000**3 / 3),
            dtype,
        )


def small_cases():
    X, y, domains = inputs.labelled(100, 10, n_classes=3, n_domains=2)
    Y, V = inputs.dense(100, 10, seed=1), inputs.dense(100, 3)
    Y += Y[:, :1]
    pairs = {
        "gram": (lambda: ds.gram(X, Y, gamma=0.1), lambda: rbf_kernel(X, Y, gamma=0.1)),
        "gram_dot": (
            lambda: ds.gram_dot(X, Y, V, gamma=0.1),
            lambda: rbf_kernel(X, Y, gamma=0.1) @ V,
        ),
        "moments": (lambda: ds.moments(X).covariance, lambda: (X.mean(0), np.cov(X.T))),
        "scatter_matrices": (
            lambda: ds.scatter_matrices(X, y, domains=domains),
            lambda: printed.scatter_matrices(X, y, domains),
        ),
        "whitening_matrix": (
            lambda: ds.whitening_matrix(X),
            lambda: printed.covariance_power(X, -0.5),
        ),
        "marginalized_denoiser": (lambda: ds.marginalized_denoiser(X), lambda: printed.denoiser(X)),
        "coral": (lambda: ds.coral(X, Y), lambda: printed.coral(X, Y)),
    }
    for name, (ours, peer) in pairs.items():
        yield Case(f"`{name}`, 100 × 10", ours, "`rbf_kernel`" if "gram" in name else "NumPy", peer)


def cases():
    for family in (gram_cases, mda_cases, coral_cases, msda_cases, small_cases):
        yield from family()
