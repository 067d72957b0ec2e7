"""The public fast functions."""

from functools import partial
from importlib import import_module

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import domainshift as ds
from benchmarks import inputs, plain, printed
from benchmarks.case import Case, survey
from benchmarks.plain import dense
from benchmarks.scenes import QUADRATIC_ROWS, SCENES

GAMMA = 1e-3
inverse_root = partial(printed.covariance_power, exponent=-0.5)


def large_gram(width, dtype):
    X, Y = (inputs.dense(5000, width, dtype, seed) for seed in (0, 1))
    return (partial(gram, X, Y, gamma=1 / width) for gram in (ds.gram, rbf_kernel))


def tuned_rbf(X, Y, gamma, library=np):
    """An expert's RBF kernel: the norms folded into one product, and exp in place."""
    x_norms, y_norms = (np.einsum("ij,ij->i", Z, Z) for Z in (X, Y))
    left = library.asarray(np.column_stack([2 * gamma * X, -gamma * x_norms, np.ones(len(X))]))
    right = library.asarray(np.column_stack([Y, np.ones(len(Y)), -gamma * y_norms]))
    product = left @ right.T
    return library.exp(product, out=product)


def gram_beside(peer, width):
    X, Y = (inputs.dense(5000, width, seed=seed) for seed in (0, 1))
    yield partial(ds.gram, X, Y, gamma=1 / width)
    if peer == "the product alone":
        yield partial(np.matmul, X, Y.T)
    else:
        yield partial(tuned_rbf, X, Y, 1 / width, import_module("torch") if "Torch" in peer else np)


def wide_gram():
    X = inputs.dense(300, 20_000)
    return partial(ds.gram, X), partial(np.matmul, X, X.T)


def covariance(n, width, order):
    X = np.asarray(inputs.dense(n, width), order=order)
    return lambda: ds.moments(X).covariance, partial(np.cov, X.T)


def large_coral(n, m, width):
    source, target = inputs.dense(n, width), inputs.dense(m, width, seed=1)
    target += target[:, :1]  # Without a real difference of covariances, ours would skip the map.
    yield partial(ds.coral, source, target)
    stacked, sides = np.vstack([source, target]), np.repeat([1, -1], [n, m])
    yield partial(plain.skada().CORALAdapter().fit_transform, stacked, sample_domain=sides)


def coral_flops(n, m, width):
    return width * (n * min(n, width) + m * min(m, width) + 2 * n * min(width, 2 * (n + m)))


def small_calls():
    """Calls so short that the checks of the input show. The arrays take a few kilobytes."""
    X, y, domains = inputs.labelled(100, 10, n_classes=3, n_domains=2)
    Y, V = inputs.dense(100, 10, seed=1), inputs.dense(100, 3)
    Y += Y[:, :1]
    return {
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
        "whitening_matrix": (lambda: ds.whitening_matrix(X), lambda: inverse_root(X)),
        "marginalized_denoiser": (lambda: ds.marginalized_denoiser(X), lambda: printed.denoiser(X)),
        "coral": (lambda: ds.coral(X, Y), lambda: printed.coral(X, Y)),
    }


def gram(kernel, scene):
    X, Y = scene.new.head(20 * QUADRATIC_ROWS).X, scene.target.head(500).X
    yield partial(ds.gram, X, Y, kernel=kernel, gamma=GAMMA)
    yield partial(pairwise_kernels, X, Y, kernel, filter_params=True, gamma=GAMMA)


def gram_dot(scene):
    X, Y = scene.new.X, scene.target.head(500).X
    V = np.ones((Y.shape[0], 3))
    return partial(ds.gram_dot, X, Y, V, gamma=GAMMA), lambda: rbf_kernel(X, Y, gamma=GAMMA) @ V


def scatter_matrices(scene):
    X, y, domains = scene.X, scene.y, scene.domains
    yield partial(ds.scatter_matrices, X, y, domains=domains)
    yield lambda: printed.scatter_matrices(dense(X), y, np.unique(domains, return_inverse=True)[1])


def coral(scene):
    X, Y = scene.source.X, scene.target.X
    return partial(ds.coral, X, Y), lambda: printed.coral(dense(X), dense(Y))


def of_rows(ours, peer):
    return lambda scene: (partial(ours, scene.X), lambda: peer(dense(scene.X)))


CASES = [
    *(
        Case(
            f"`gram`, RBF, 5,000 × 5,000 × {width}, float64",
            peer,
            partial(gram_beside, peer, width),
            aim,
        )
        for peer, aims in (
            ("tuned NumPy", (1, 1, 1)),
            ("tuned PyTorch", (1, 1, 1)),
            ("the product alone", (None, 0.9, 0.92)),
        )
        for width, aim in zip((8, 64, 768), aims, strict=True)
    ),
    Case("`gram`, RBF, 300 × 20,000 with itself", "the product alone", wide_gram, 0.9),
    *(
        Case(
            f"`moments`, {n:,} × {width}, {order} order",
            "`numpy.cov`",
            partial(covariance, n, width, order),
            aim,
        )
        for n, width, aim in ((2100, 50, 1.5), (200_000, 128, 2), (3000, 768, 1.2))
        for order in ("C", "F")
    ),
    *(
        Case(
            f"`gram`, RBF, 5,000 × 5,000 × {width}, {dtype.__name__}",
            "`rbf_kernel`",
            partial(large_gram, width, dtype),
            aim,
            flops=2 * 5000**2 * width,
            dtype=dtype,
        )
        for dtype, aims in ((np.float64, (4, 3, 1.3)), (np.float32, (6, 5, 2.5)))
        for width, aim in zip((8, 64, 768), aims, strict=True)
    ),
    *(
        Case(
            "`coral`, {:,} + {:,} × {:,}".format(*shape),
            "skada `CORALAdapter`",
            partial(large_coral, *shape),
            aim,
            flops=coral_flops(*shape),
        )
        for *shape, aim in (
            (100_000, 100_000, 128, 5),
            (958, 295, 800, 2.2),
            (10_000, 10_000, 768, 2),
            (1000, 1000, 4096, 30),
        )
    ),
    *(
        Case(
            f"`{name}`, 100 × 10",
            "`rbf_kernel`" if "gram" in name else "NumPy",
            partial(iter, calls),
        )
        for name, calls in small_calls().items()
    ),
    *(
        case
        for kernel in ("linear", "rbf", "laplacian", "polynomial", "cosine")
        for case in survey(
            f"`gram`, {kernel}", "`pairwise_kernels`", partial(gram, kernel), scenes=SCENES
        )
    ),
    *survey("`gram_dot`", "`rbf_kernel`", gram_dot, scenes=SCENES),
    *survey(
        "`moments`",
        "`numpy.cov`",
        of_rows(lambda X: ds.moments(X).covariance, lambda X: np.cov(X.T)),
    ),
    *survey("`scatter_matrices`", "NumPy", scatter_matrices),
    *survey("`whitening_matrix`", "NumPy", of_rows(ds.whitening_matrix, inverse_root)),
    *survey(
        "`marginalized_denoiser`", "NumPy", of_rows(ds.marginalized_denoiser, printed.denoiser)
    ),
    *survey("`coral`", "NumPy", coral),
]
