import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

import domainshift as ds
from conventions import Conventions
from oracles import assert_close

SIDES = np.repeat(["old", "target"], 3000)


class TestColumnAligner(Conventions):
    estimator = ds.ColumnAligner()
    target = "unlabelled"
    takes_gaps = True


def test_it_undoes_gains_and_offsets_despite_gaps_and_a_stray_value(rng):
    X = rng.gamma(3, size=(3000, 3))
    moved = X * [2, 0.5, 1] + [9, 0, -4]
    moved[:30, 0], moved[30, 1] = np.nan, 99999
    found = ds.ColumnAligner().fit(np.r_[X, moved], domains=SIDES).transform(moved)
    assert np.isnan(found[:30, 0]).all()
    np.testing.assert_allclose(found[31:], X[31:], atol=0.1)
    centred = ds.ColumnAligner(gain=0).fit(np.r_[X, moved], domains=SIDES)
    np.testing.assert_array_equal(centred.gains_, 1)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_only_continuous_columns_move(rng, convert):
    columns = {
        "ward": ["a", "b"] * 3000,
        "grade": rng.integers(5, size=6000) + (SIDES == "target"),
        "claims": rng.gamma(2, size=6000) * (rng.random(6000) < 0.2),
        "pulse": rng.integers(50, 90, 6000) + 30 * (SIDES == "target"),
    }
    found = ds.ColumnAligner().fit_transform(convert(columns), domains=SIDES)
    assert type(found) is convert
    for name in ("ward", "grade", "claims"):
        assert list(found[name]) == list(columns[name])
    assert found["pulse"].mean() == pytest.approx(69.5, abs=0.5)


def test_differences_of_class_mix_are_kept(rng):
    shares = {"a": 0.2, "b": 0.8, "target": 0.5}
    y = np.concatenate([rng.random(3000) < share for share in shares.values()])
    clean, domains = rng.normal(size=(9000, 2)) + 4 * y[:, None], np.repeat(list(shares), 3000)
    X = clean + np.repeat([[3, -2], [-3, 2], [7, 7]], 3000, axis=0)
    labels = np.where(domains == "target", np.nan, y)
    found = ds.ColumnAligner(by_class=True).fit_transform(X, labels, domains=domains)
    for label in (0, 1):
        means = [found[(domains == name) & (y == label)].mean(axis=0) for name in shares]
        assert np.ptp(means, axis=0).max() < 0.25


def test_it_stands_before_a_frozen_model_only_if_the_sources_stay(rng):
    X = rng.normal(size=(500, 2))
    frozen = FrozenEstimator(LinearRegression().fit(X, X[:, 0]))
    model = ds.make_pipeline(ds.ColumnAligner(align_sources=False), frozen)
    assert_close(model.fit(X, X[:, 0], X_target=X + 50).predict(X + 50), X[:, 0], 1e-4)
    with pytest.raises(ValueError, match="frozen"):
        ds.make_pipeline(ds.ColumnAligner(), frozen).fit(X, X[:, 0], X_target=X + 50)


def test_a_frame_of_mixed_number_types_moves_as_its_array_does(rng):
    X = rng.integers(100, size=(6000, 6)) * np.arange(1.0, 7) + 40 * (SIDES == "target")[:, None]
    frame = pd.DataFrame(X).astype({0: int, 2: int, 3: "Int64", 5: int})
    found, expected = (ds.ColumnAligner().fit_transform(v, domains=SIDES) for v in (frame, X))
    assert_close(found.to_numpy(float), expected, 1e-12)


def test_a_frame_keeps_its_order_index_and_types_and_shares_no_memory(rng):
    X = pd.DataFrame(rng.normal(size=(6000, 2)) + (SIDES == "target")[:, None], np.arange(6000) % 7)
    X.insert(0, "ward", pd.Categorical(SIDES))
    X.insert(2, "grade", np.arange(6000) % 3)
    before, aligner = X.copy(), ds.ColumnAligner().fit(X, domains=SIDES)
    moved = aligner.transform(X, domains=SIDES)
    pd.testing.assert_series_equal(moved.dtypes, X.dtypes)
    pd.testing.assert_frame_equal(moved[["ward", "grade"]], X[["ward", "grade"]])
    assert_close(
        moved[[0, 1]].iloc[-1], X[[0, 1]].iloc[-1] * aligner.gains_[1] + aligner.offsets_[1]
    )
    moved.iloc[0, 1:] = 9
    pd.testing.assert_frame_equal(X, before)


def test_a_table_with_no_column_to_move_passes_through(rng):
    X, y = rng.integers(3, size=(6000, 2)), rng.integers(2, size=6000)
    aligner = ds.ColumnAligner(by_class=True).fit(X, y, domains=SIDES)
    assert np.array_equal(aligner.transform(X, domains=SIDES), X)


def test_a_fit_without_classes_leaves_no_earlier_class_mix(rng):
    X, y, domains = rng.normal(size=(80, 2)), np.arange(80) % 2, np.repeat(["a", "target"], 40)
    step = ds.ColumnAligner(by_class=True).fit(X, y, domains=domains)
    assert step.class_mix_.sum() == pytest.approx(1)
    assert not hasattr(step.set_params(by_class=False).fit(X, domains=domains), "class_mix_")
