import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import minmax_scale, scale

from domainshift._features.column_units import choose_scales, scale_columns
from oracles import assert_close


def table(rng):
    """An income, an age, a rare flag, a common one, and a constant."""
    flags = rng.random((500, 2)) < [0.01, 0.6]
    numbers = [rng.lognormal(10, 1, 500), rng.normal(50, 10, 500)]
    return np.column_stack([*numbers, flags, np.full(500, 7.0)])


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_flags_and_constants_keep_their_values_and_the_rest_join_them(rng, convert, dtype):
    X = table(rng).astype(dtype)
    rows = convert(X)
    scaled = scale_columns(rows, choose_scales(rows, "auto"))
    assert (type(scaled), scaled.dtype) == (type(rows), dtype)
    scaled = sp.csr_array(scaled).toarray()
    assert_close(scaled[:, 2:], X[:, 2:], 1e-5)
    # For a normal column, the mean deviation is sqrt(2 / pi) standard ones.
    assert scaled[:, 1].std() == pytest.approx(np.sqrt(2 / np.pi) / 2, rel=0.03)
    assert 0.2 < scaled[:, 0].std() < 0.5


@pytest.mark.parametrize("prepare", [scale, minmax_scale, lambda X: X[:, :1], np.zeros_like])
def test_columns_on_one_scale_are_left_alone(rng, prepare):
    assert choose_scales(prepare(table(rng)), "auto") is None


def test_slowly_declining_principal_components_are_left_alone(rng):
    assert choose_scales(rng.normal(size=(500, 100)) / np.arange(1, 101) ** 0.7, "auto") is None


@pytest.mark.parametrize("width", [2, 3, 10])
@pytest.mark.parametrize("unit", [1e-2, 1e2])
def test_any_number_of_columns_in_another_unit_is_noticed(rng, width, unit):
    X = rng.normal(size=(100, width))
    for count in range(1, width):
        assert choose_scales(X * np.where(np.arange(width) < count, unit, 1), "auto") is not None


def test_a_bad_option_is_named(rng):
    with pytest.raises(ValueError, match="rescale must be"):
        choose_scales(table(rng), "yes")
