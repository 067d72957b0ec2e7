import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from domainshift._inputs.domains import check_domains
from domainshift._inputs.labels import check_classes, check_responses


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([1, None, -1], [-1, 1]),
        ([1, np.nan, -1], [-1, 1]),
        (np.array([1, np.nan, -1]), [-1.0, 1.0]),
        (pd.array([1, pd.NA, -1]), [-1, 1]),
        (pl.Series([1, None, -1]), [-1, 1]),
        ([True, None, False], [False, True]),
        (["b", np.nan, "a"], ["a", "b"]),
        (pd.Series(["b", None, "a"], index=[9, 3, 5]), ["a", "b"]),
        (pd.Categorical(["b", None, "a"], categories=["z", "b", "a"]), ["a", "b"]),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), ["a", "b"]),
        (["b", "", "a"], ["a", "b"]),
        ([1, " ", -1], [-1, 1]),
        (np.array(["b", " ", "a"]), ["a", "b"]),
        (pd.Series(["b", "", "a"], dtype="string"), ["a", "b"]),
        (pd.DataFrame({"y": ["b", None, "a"]}), ["a", "b"]),
    ],
)
def test_missing_labels_and_the_type_of_the_rest(y, classes):
    names, codes = check_classes(y, 3)
    assert list(codes) == [1, -1, 0]
    assert repr(names.tolist()) == repr(classes)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.array(["a", np.nan, "b"]), "the text 'nan'"),
        ([1, "a", 2], "mixes"),
        ([0.5, 1, 2], "continuous"),
        ([0, 1, np.inf], "continuous"),
        ([None] * 3, "no labels"),
        (["a"] * 3, "one class, 'a'"),
        (np.eye(3), "1d"),
        ([0, 1], "2 values for 3 rows"),
        (None, "requires y"),
    ],
)
def test_bad_labels(y, cause):
    with pytest.raises(ValueError, match=cause):
        check_classes(y, 3)


def test_responses():
    np.testing.assert_array_equal(check_responses([1, None, 2.5], 3), [1, np.nan, 2.5])
    for y, cause in ((["1", "a", "2"], "numbers"), ([0, 1, np.inf], "infinity")):
        with pytest.raises(ValueError, match=cause):
            check_responses(y, 3)


@pytest.mark.parametrize(
    ("domains", "names", "codes"),
    [
        (None, ["source"], [0, 0, 0]),
        (np.int64(4), [4], [0, 0, 0]),
        (["target", 10, 2], [2, 10, "target"], [2, 1, 0]),
        (np.array([-1, 10**9, -1]), [-1, 10**9], [0, 1, 0]),
        (pd.Categorical(["y", "x", "y"]), ["x", "y"], [1, 0, 1]),
    ],
)
def test_domains_keep_their_names(domains, names, codes):
    found = check_domains(domains, 3)
    assert (repr(found.names), list(found.codes)) == (repr(names), codes)


@pytest.mark.parametrize("nothing", [None, "", "  "])
def test_a_row_without_a_domain_is_refused(nothing):
    with pytest.raises(ValueError, match="missing for row 1"):
        check_domains(["a", nothing, "b"], 3)


@pytest.mark.parametrize("check", [check_domains, check_classes])
def test_names_that_look_like_slips_are_pointed_out(check):
    with pytest.warns(UserWarning, match="'New York ' and 'new york'"):
        assert len(check(["new york", "New York ", "Oslo"], 3).names) == 3
    with warnings.catch_warnings(action="error"):
        assert len(check(["a", "A", "b"], 3).names) == 3


def test_a_list_in_each_row_is_refused_by_name():
    with pytest.raises(ValueError, match="y should hold one number or name a row"):
        check_classes(pd.Series([["a"], ["a", "b"]]), 2)
