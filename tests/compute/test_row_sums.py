import numpy as np
import pytest
import scipy.sparse as sp

from domainshift._compute.row_sums import hessian_product, weighted_scatter, weighted_sums
from oracles import assert_close, tolerance_of

LAYOUTS = [np.asarray, np.asfortranarray, lambda X: X[::-1].copy()[::-1], sp.csr_array]


@pytest.mark.parametrize("shape", [(1, 1, 1), (5003, 19, 1), (700, 333, 3), (41, 600, 21)])
@pytest.mark.parametrize("density", [0.03, 0.25])
def test_sums_and_curvatures_follow_the_formulas(rng, dtype, instruction_set, shape, density):
    n, d, k = shape
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    direction, offset, diagonal, shares = (rng.random(size) for size in ((d, k), k, (n, k), (n, k)))
    extended, moved = np.column_stack([X, np.ones(n)]), X @ direction + offset
    curvatures = diagonal[:, :, None] * (np.eye(k) - shares[:, None, :])
    for layout in LAYOUTS:
        rows, close = layout(X.astype(dtype)), tolerance_of(dtype)
        assert_close(weighted_sums(rows, np.asfortranarray(shares)), extended.T @ shares, close)
        assert_close(weighted_scatter(rows, shares[:, 0]), X.T * shares[:, 0] @ X, close)
        got = hessian_product(rows, direction, offset, diagonal, shares)
        assert_close(got[0], moved, close)
        assert_close(got[1], extended.T @ np.einsum("ijk,ik->ij", curvatures, moved), close)
        got = hessian_product(rows, direction, offset, diagonal[:, :1], None)
        assert_close(got[1], extended.T @ (diagonal[:, :1] * moved), close)
