from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import domainshift as ds
from domainshift._inputs.matrices import check_matrix, to_dense

CLEAN = np.array([[1.0, 0.0], [0.0, 4.0], [1.0, 6.0]])
PRIMITIVES = [
    ds.gram,
    ds.moments,
    ds.whitening_matrix,
    ds.marginalized_denoiser,
    lambda X: ds.gram_dot(CLEAN, X, np.ones(3)),
    lambda X: ds.coral(CLEAN, X),
    lambda X: ds.scatter_matrices(X, [0, 1, 1]),
]


def unaligned():
    rows = np.frombuffer(bytearray(49), np.float64, offset=1).reshape(3, 2)
    rows[:] = CLEAN
    return rows


def corrupt_csr():
    matrix = sp.csr_array(CLEAN)
    matrix.indices[0] = 10**6
    return matrix


@pytest.mark.parametrize(
    "X",
    [
        CLEAN.astype(">f8"),
        CLEAN.astype(np.float16),
        CLEAN.astype(np.uint8),
        CLEAN.astype(object),
        np.ma.MaskedArray(CLEAN),
        unaligned(),
        sp.lil_array(CLEAN),
        sp.csr_array(([1, 1, 3, 6, 1], [0, 1, 1, 1, 0], [0, 1, 3, 5])),
        pd.DataFrame(CLEAN).convert_dtypes(),
        pd.DataFrame(CLEAN).astype({0: bool, 1: "category"}),
        pd.DataFrame(CLEAN).astype(pd.SparseDtype(float, 0)),
        pd.DataFrame(CLEAN).astype(pd.SparseDtype(float, 1)),
        pd.DataFrame(CLEAN).map(Decimal),
        pl.DataFrame({"a": [True, False, True], "b": [0, 4, 6]}),
    ],
)
def test_other_forms_equal_the_clean_one(X):
    checked = check_matrix(X)
    assert checked.dtype == np.float64
    np.testing.assert_array_equal(to_dense(checked), CLEAN)
    np.testing.assert_allclose(ds.gram(X, kernel="linear"), CLEAN @ CLEAN.T)


def test_unsorted_sparse_input_is_not_modified():
    X = sp.csr_array(([1, 3, 6, 1], [1, 1, 1, 0], [0, 2, 4]))
    ds.gram(X)
    assert (list(X.indices), list(X.data)) == ([1, 1, 1, 0], [1, 3, 6, 1])


@pytest.mark.parametrize("primitive", PRIMITIVES)
@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.where(CLEAN == 4, np.nan, CLEAN), "NaN, first in row 1, column 1"),
        (sp.csr_array(np.where(CLEAN == 6, -np.inf, CLEAN)), "infinity in row 2, column 1"),
        (np.ma.masked_equal(CLEAN, 4), "NaN"),
        (pd.DataFrame({"a": [1, 2, 3], "b": pd.array([1, None, 2])}), "NaN.*column 'b'"),
        (pl.DataFrame({"a": [1, 2, 3], "b": [1, None, 2]}), "NaN.*column 'b'"),
        ([[1, None], [1, 2], [3, pd.NA]], "NaN"),
        (CLEAN * 1e200, "too large"),
        (np.float32(CLEAN * 1e20), "too large"),
        (CLEAN[:0], "0 sample"),
        (CLEAN[:, :0], "0 feature"),
        (CLEAN[0], "Reshape"),
        (CLEAN * 1j, "Complex"),
        ([[1, 2], [3]], "table of numbers"),
        (pd.DataFrame({"a": [1, 2, 3], "sex": ["f", "m", "f"]}), "not numbers: 'sex'"),
        (pd.DataFrame({"a": 1, "day": pd.date_range("2020", periods=3)}), "not numbers: 'day'"),
        (corrupt_csr(), "not a valid sparse"),
        (
            sp.csr_array((np.zeros(0), np.zeros(0, "i4"), [0, 10**7, 0]), shape=(2, 3)),
            "not a valid sparse",
        ),
        ("data.csv", "must be an array"),
    ],
)
def test_bad_rows_are_refused_with_the_cause(primitive, X, cause):
    with pytest.raises(ValueError, match=cause):
        primitive(X)


@pytest.mark.parametrize(
    "frame",
    [
        lambda X: pd.DataFrame({"v": list(X)}),
        lambda X: pd.DataFrame({"v": [None, *X[1:].tolist()]}),
        lambda X: pl.DataFrame({"v": X}),
    ],
)
def test_a_column_of_vectors_is_refused_with_the_way_out(rng, frame):
    X = rng.normal(size=(30, 4))
    for call in (ds.mmd, ds.shift_report):
        with pytest.raises(ValueError, match=r"'v' holds a vector.*numpy.stack"):
            call(frame(X), frame(X + 5))


def test_integer_labels_are_matched_between_two_frames(rng):
    first, second = (pd.DataFrame(rng.normal(size=(30, 3)), columns=[7, 3, 5]) for _ in range(2))
    reordered = second[[5, 7, 3]]
    reordered.columns = pd.Index(list(reordered.columns.to_numpy()), dtype=object)
    assert ds.mmd(first, reordered) == ds.mmd(first, second)
    merged = ds.moments(first) + ds.moments(reordered)
    np.testing.assert_allclose(merged.covariance, pd.concat([first, second]).cov())
