import numpy as np
import pytest
import scipy.sparse as sp

from domainshift.primitives import algebra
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
        convert(X.astype(dtype)), matrix, centre=centre, offset=offset, squash=True
    )
    assert_close(got, np.tanh((X - centre) @ matrix + offset), tolerance_of(dtype))
