import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

from domainshift._models.folds import stratified_folds


def folds_of(X, strata):
    return stratified_folds(X, strata, 5, np.random.default_rng(0))


@pytest.mark.parametrize(
    "container", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sp.csr_array]
)
def test_numbers_get_the_same_folds_in_any_container(rng, container):
    X, strata = rng.integers(1000, size=(50, 3)), np.arange(50) // 10
    found = folds_of(container(X), strata)
    assert list(found) == list(folds_of(X.astype(float), strata))
    assert (np.bincount(5 * strata + found) == 2).all()


def test_texts_and_gaps_get_the_same_folds_in_any_order(rng):
    texts, strata = [f"text {i}" for i in range(30)], np.arange(30) % 2
    gaps = np.c_[rng.normal(size=30), np.full(30, np.nan)]
    for X in (texts, gaps, pd.DataFrame({"a": texts, "b": [[1]] * 30})):
        assert list(folds_of(X[::-1], strata[::-1])[::-1]) == list(folds_of(X, strata))
