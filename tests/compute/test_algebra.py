from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

from domainshift._compute import algebra
from oracles import assert_close, tolerance_of


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1),
        (5, 0, 3),
        (0, 4, 3),
        (1, 300, 7),
        (5, 700, 203),
        (203, 70, 1),
        (20, 600, 1100),
        (530, 4200, 33),
        (300, 1, 1),
        (19, 77, 2),
        (50, 2001, 7),
        (3, 130, 45),
    ],
)
def test_multiply_in_any_layout(rng, dtype, instruction_set, shape):
    a, b = rng.normal(size=shape[:2]).astype(dtype), rng.normal(size=shape[1:]).astype(dtype)
    for layout in (np.asarray, np.asfortranarray, lambda m: np.repeat(m, 2, axis=1)[:, ::2]):
        assert_close(algebra.multiply(layout(a), layout(b)), a @ b, tolerance_of(dtype))
        assert_close(algebra.outer_product(layout(a)), a @ a.T, tolerance_of(dtype))


@pytest.mark.parametrize(("n", "k"), [(1, 1), (65, 3), (700, 20), (530, 400)])
def test_cholesky_solves(rng, dtype, n, k):
    root, b = rng.normal(size=(n, n)), rng.normal(size=(n, k))
    a = root @ root.T / n + np.eye(n)
    factor = algebra.cholesky(a.astype(dtype))
    assert_close(np.tril(factor), np.linalg.cholesky(a), tolerance_of(dtype))
    assert_close(algebra.solve_cholesky(factor, b), np.linalg.solve(a, b), tolerance_of(dtype))


def test_cholesky_refuses_an_indefinite_matrix():
    with pytest.raises(ValueError, match="positive definite"):
        algebra.cholesky(np.diag([1.0] * 399 + [-1.0]))


@pytest.mark.parametrize("width", [1, 21, 300])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_affine_with_tanh(rng, dtype, instruction_set, width, convert):
    X, matrix = rng.poisson(0.03, size=(250, 1100)), rng.normal(size=(1100, width)) / 3
    centre, offset = rng.normal(size=1100) / 9, rng.normal(size=width)
    got = algebra.affine(
        convert(X.astype(dtype)), matrix, centre=centre, offset=offset, apply_tanh=True
    )
    assert_close(got, np.tanh((X - centre) @ matrix + offset), tolerance_of(dtype))


@pytest.mark.parametrize(("n", "rank"), [(1, 1), (5, 0), (96, 96), (97, 96), (310, 40), (401, 401)])
def test_pivoted_cholesky_finds_the_rank(rng, dtype, instruction_set, n, rank):
    root = np.linalg.qr(rng.normal(size=(n, n)))[0][:, :rank] * rng.uniform(1, 2, rank)
    a = root @ root.T
    factor, order = algebra.pivoted_cholesky(a.astype(dtype), 1e-4)
    assert factor.shape == (n, rank)
    assert not np.triu(factor, 1).any()
    assert (np.diff(factor.diagonal()) <= 1e-6).all()
    np.testing.assert_allclose(factor @ factor.T, a[np.ix_(order, order)], atol=tolerance_of(dtype))


def with_spectrum(rng, values):
    vectors = np.linalg.qr(rng.normal(size=(len(values),) * 2))[0]
    return vectors * values @ vectors.T


def tridiagonal(diagonal, beside):
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)


HARD_MATRICES = {
    "random": lambda rng, n: (a := rng.normal(size=(n, n))) + a.T,
    "huge": lambda rng, n: with_spectrum(rng, rng.normal(size=n)) * 1e290,
    "tiny": lambda rng, n: with_spectrum(rng, rng.normal(size=n)) * 1e-280,
    "low rank": lambda rng, n: (a := rng.normal(size=(n, 7))) @ a.T,
    "graded": lambda rng, n: with_spectrum(rng, np.logspace(-20, 0, n)),
    "clusters": lambda rng, n: with_spectrum(rng, np.arange(n) % 3 + 1e-13 * rng.random(n)),
    "zero": lambda rng, n: np.zeros((n, n)),
    "diagonal": lambda rng, n: np.diag(rng.normal(size=n)),
    "equal halves": lambda rng, n: tridiagonal(np.full(n + 1, 2.0), -np.ones(n)),
    "glued": lambda rng, n: tridiagonal(
        np.abs(np.arange(n) % 21 - 10.0), np.where(np.arange(1, n) % 21, 1, 1e-8)
    ),
    "one link": lambda rng, n: tridiagonal(np.arange(n) / 9, np.arange(1, n) == n // 2),
    "a link of equals": lambda rng, n: tridiagonal(np.ones(n), np.arange(1, n) == n // 2),
}


@pytest.mark.parametrize(
    ("kind", "n"), [*product(HARD_MATRICES, [203, 611]), ("random", 2003), ("low rank", 1601)]
)
def test_hard_eigendecompositions(rng, kind, n):
    a = HARD_MATRICES[kind](rng, n)
    [(values, vectors)] = algebra.eigendecompose([a.copy()])
    want = np.linalg.eigvalsh(a)
    size = np.abs(want).max() or 1
    assert np.abs(values - want).max() < 1e-13 * size
    assert np.abs(vectors @ vectors.T - np.eye(len(a))).max() < 1e-13
    assert np.abs(vectors @ a - values[:, None] * vectors).max() < 1e-13 * size


@pytest.mark.parametrize("sizes", [(), (1, 31, 32, 300, 77), (250, 520, 90, 310), (510, 40, 530)])
def test_eigendecompositions_side_by_side(rng, sizes, monkeypatch):
    monkeypatch.setattr(algebra, "_LAPACK_SIDE_BY_SIDE", 500)
    matrices = [with_spectrum(rng, np.arange(n) - 3.0) for n in sizes]
    found = algebra.eigendecompose([a.copy() for a in matrices])
    for a, (values, vectors) in zip(matrices, found, strict=True):
        assert_close(values, np.arange(len(a)) - 3.0)
        assert_close(vectors.T * values @ vectors, a)


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sp.csr_array])
def test_chosen_rows_are_mapped_where_they_lie(rng, dtype, convert):
    X, matrix = rng.poisson(0.05, size=(900, 70)), rng.normal(size=(70, 70))
    rows, (mapped, copied) = rng.permutation(900)[:450], np.full((2, 900, 70), 7, dtype)
    algebra.affine(convert(X.astype(dtype)), matrix, centre=np.ones(70), out=mapped, rows=rows)
    algebra.copy_dense(convert(X.astype(dtype)), copied, rows)
    is_chosen = np.isin(np.arange(900), rows)[:, None]
    assert_close(mapped, np.where(is_chosen, (X - 1) @ matrix, 7), tolerance_of(dtype))
    np.testing.assert_array_equal(copied, np.where(is_chosen, X, 7))


@pytest.mark.parametrize(("n_given", "n_classes"), [(1, 2), (5, 5)])
def test_probabilities_over_models(rng, dtype, instruction_set, n_given, n_classes):
    logits = (rng.normal(size=(131, n_given, 37)) * np.logspace(-1, 3, 37)).astype(dtype)
    each = softmax(np.pad(logits, [(0, 0), (n_classes - n_given, 0), (0, 0)]), axis=1)
    for deviations, want in ((False, each.mean(axis=2)), (True, each.std(axis=2))):
        out = np.empty((131, n_classes), dtype)
        algebra.summarise_softmax(logits, out, deviations=deviations)
        assert_close(out, want, tolerance_of(dtype))
