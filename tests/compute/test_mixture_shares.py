import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from domainshift._compute.mixture_shares import share_factors
from oracles import assert_close, tolerance_of


@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (301, 17), (5003, 100), (40, 2500)])
def test_a_step_of_em_follows_the_formula(rng, dtype, instruction_set, shape):
    values, shares = rng.random(shape).astype(dtype), rng.random(shape[1])
    want = (values / (values @ shares)[:, None]).mean(axis=0)
    assert_close(got := share_factors(values, shares), want, tolerance_of(dtype))
    with threadpool_limits(1):
        assert np.array_equal(share_factors(values, shares), got)
