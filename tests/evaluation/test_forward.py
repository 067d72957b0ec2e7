import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import domainshift as ds

RNG = np.random.default_rng(0)
X, PERIOD = RNG.normal(size=(80, 3)), np.repeat(np.arange(4), 20)
Y = X[:, 0] * PERIOD + RNG.normal(size=80)
MONTHS = ["Jan", "Feb", "Mar", "Apr"]


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ([-1, 2, 10, 11], "forward"),
        (["week 8", "week 9", "week 10", "week 11"], "forward"),
        (["2023-9", "2023-12", "2024-1", "2024-2"], "forward"),
        (pd.period_range("2023-11", periods=4, freq="M"), "forward"),
        (pd.date_range("2023-11-01", periods=4), "forward"),
        (pd.Categorical(MONTHS, [*MONTHS, "May"], ordered=True), "forward"),
        (MONTHS, MONTHS),
    ],
)
def test_it_is_scikit_learns_time_series_split(names, order):
    frame = pd.DataFrame(X).add_prefix("x").assign(when=pd.Series(names).take(PERIOD).array)
    mixed = RNG.permutation(80)
    result = ds.compare(
        {"ridge": Ridge()}, frame.iloc[mixed], Y[mixed], domains="when", order=order
    )
    expected = cross_val_score(Ridge(), X, Y, cv=TimeSeriesSplit(3))
    np.testing.assert_allclose(result.table().loc["ridge"], expected)
    assert result.order == list(names)
    assert "from earlier domains" in str(result)


def test_pairs_run_forward_only():
    result = ds.compare({"ridge": Ridge()}, X, Y, domains=PERIOD % 3, order="forward", pairs=True)
    assert list(result.table()) == ["0 → 1", "0 → 2", "1 → 2"]


def test_later_rows_are_not_shown_even_without_labels():
    seen = []

    class Spy(DummyRegressor):
        takes_unlabelled_rows = True

        def fit(self, X, y, domains=None):
            seen.append(set(domains))
            return super().fit(X, np.zeros(len(X)))

    y = np.where(PERIOD % 3, Y, np.nan)
    ds.compare({"spy": Spy()}, X, y, domains=PERIOD, order="forward", baseline=Ridge())
    assert seen == [{0, 1}]


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        (MONTHS, {"order": "forward"}, "which of .* comes first"),
        (["Q3 2023", "Q4 2023", "Q1 2024", "Q2 2024"], {"order": "forward"}, "comes first"),
        (MONTHS, {"order": MONTHS[1:]}, "each of"),
        (MONTHS, {"order": "backward"}, "order must be"),
        (MONTHS, {"order": MONTHS, "targets": "Jan"}, "before them"),
    ],
)
def test_an_unclear_order_is_refused(names, options, cause):
    with pytest.raises(ValueError, match=cause):
        ds.compare({"ridge": Ridge()}, X, Y, domains=np.array(names)[PERIOD], **options)
