import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from domainshift._compute.kernels import Kernel
from domainshift._compute.packed_gram import PackedGram
from oracles import assert_close


@pytest.mark.parametrize("convert", [np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize(("name", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "cityblock")])
@pytest.mark.parametrize("n_rows", [1, 240, 487])
def test_products_match_the_whole_matrix(
    rng, dtype, instruction_set, n_rows, name, metric, convert
):
    X = rng.poisson(0.08, (n_rows, 40)).astype(dtype)
    gram = PackedGram(Kernel(name, 0.1).up_to_a_constant(), convert(X), "")
    want = np.expm1(-0.1 * cdist(X, X, metric))
    for width in (1, 7, 70):
        V = rng.normal(size=(n_rows, width))
        assert_close(gram.dot(V), want @ V, 1e-5)


def test_neither_the_origin_nor_the_threads_matter(rng):
    X, V = rng.normal(size=(900, 5)), rng.normal(size=(900, 3))
    products = []
    for count in (1, 2):
        with threadpool_limits(count):
            products.append(PackedGram(Kernel("rbf", 0.1), X + 1e8, "").dot(V))
    np.testing.assert_array_equal(*products)
    assert_close(products[0], np.exp(-0.1 * cdist(X, X, "sqeuclidean")) @ V, 1e-5)
