from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp

import domainshift as ds
import oracles
from oracles import assert_close, tolerance_of


@pytest.mark.parametrize("noise", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("shape", [(1, 1), (200, 7), (30, 200), (900, 420), (300, 520)])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_matches_the_printed_form(rng, dtype, shape, noise, convert):
    X = rng.poisson(0.05 if shape[0] > 200 else 1, size=shape).astype(float)
    X[0], X[:, 1:2] = X[0] + 1, 0
    got = ds.marginalized_denoiser(convert(X.astype(dtype)), noise=noise)
    assert got.dtype == dtype
    assert_close(got, oracles.denoiser(X, noise), tolerance_of(dtype))


def test_is_least_squares_over_every_corruption(rng):
    X, masks = rng.normal(1, size=(20, 3)), np.array(list(product([0, 1], repeat=3)))
    roots = np.sqrt(np.where(masks, 0.7, 0.3).prod(axis=1))
    inputs = np.vstack(
        [r * np.column_stack([X * m, np.ones(20)]) for m, r in zip(masks, roots, strict=True)]
    )
    want = np.linalg.lstsq(inputs, np.vstack([root * X for root in roots]))[0]
    assert_close(ds.marginalized_denoiser(X, noise=0.3, ridge=0), want)


@pytest.mark.parametrize(
    "options", [{"noise": 1}, {"noise": -0.1}, {"ridge": -1}, {"ridge": 0, "noise": 0}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ds.marginalized_denoiser(np.eye(3), **options)
