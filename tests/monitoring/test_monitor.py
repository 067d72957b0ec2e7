"""The monitor: its findings, its rates, late labels, and that a refusal changes nothing."""

import copy
import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.stats import ks_2samp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression

import domainshift as ds
from benchmarks.alarms import gaussian
from conventions import Conventions, dense
from stored import monitor_cases


def table(n_rows, rng, move=0.0):
    return pd.DataFrame(
        {
            "amount": rng.lognormal(move, size=n_rows),
            "gaps": np.where(rng.random(n_rows) < 0.1 + move / 4, np.nan, rng.random(n_rows)),
            "count": rng.poisson(2 + move, n_rows),
            "flag": rng.random(n_rows) < 0.3 + move / 4,
            "nullable": pd.array(rng.choice([1, 2, 5, None], n_rows), "Int64"),
            "ward": rng.choice(["a", "b", None], n_rows, p=[0.6 - move / 3, 0.3 + move / 3, 0.1]),
            "level": pd.Categorical(rng.integers(3 + round(move), size=n_rows)),
            "born": pd.to_datetime(rng.normal(3000 * move, 3000, n_rows), unit="D", utc=True),
            "same": 1.5,
        }
    )


def labelled(n_rows, rng, spread=1.0):
    X = rng.normal(size=(n_rows, 3)) * [spread, 1, 1]
    return X, np.where(4 * X[:, 0] > rng.logistic(size=n_rows), "yes", "no")


@pytest.fixture
def monitor(rng):
    return ds.ShiftMonitor(LogisticRegression().fit(*labelled(500, rng))).fit(*labelled(800, rng))


class TestShiftMonitor(Conventions):
    estimator = ds.ShiftMonitor()
    takes_gaps = True
    tolerance = 1e-5
    expected_failures = {  # noqa: RUF012
        "check_fit1d": "one column may come as a vector, as in the shift report",
        "check_n_features_in_after_fitting": "its 15 rows are too few",
        "check_complex_data": "its 10 rows are too few",
        "check_estimators_empty_data_messages": "its 12 rows are too few",
        "check_fit2d_1feature": "its 10 rows are too few",
    }
    # Its one answer is about a whole batch, and infinity is a finding and no fault.
    test_a_row_does_not_depend_on_its_batch = test_float32_stays_float32 = None
    test_bad_input_is_refused_and_loses_nothing = None

    def output(self, model, X, domains):
        """The columns' effects. Distances differ for sparse rows, which are not rescaled."""
        moved = (X if isinstance(X, pd.DataFrame) else dense(X)) + 3
        return np.sort(copy.deepcopy(model).update(moved).features["effect"])


@pytest.mark.parametrize("convert", [pd.DataFrame, lambda X: X.astype({"ward": "string"})])
def test_columns_are_judged_as_in_the_shift_report(convert, rng):
    reference, batch = convert(table(1500, rng)), convert(table(400, rng, move=1))
    found = ds.ShiftMonitor(horizon=1).fit(reference).update(batch[batch.columns[::-1]])
    expected = ds.shift_report(reference, batch).features.query("moved").drop(columns="moved")
    assert set(found.moved) == {"amount", "gaps", "count", "flag", "ward", "level", "born"}
    pd.testing.assert_frame_equal(found.features, expected)


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("sizes", [(3000, 200), (200, 3000)])
def test_the_effect_is_scipys_statistic_on_all_rows(decimals, sizes, rng):
    reference, batch = (
        rng.normal(mean, 1, (n, 6)).round(decimals) for mean, n in zip((0, 1), sizes, strict=True)
    )
    found = ds.ShiftMonitor(max_rows=50).fit(reference).update(batch).features.sort_index()
    np.testing.assert_allclose(found["effect"], ks_2samp(reference, batch).statistic)


def test_the_rate_of_false_alarms_holds_for_the_stream(rng):
    """A level of 30% for each batch would give an alarm in most of these streams."""
    alarms = []
    for _ in range(30):
        reference, batches = gaussian(150, 40, 2, rng, n_batches=6)
        monitor = ds.ShiftMonitor(false_alarm_rate=0.3, horizon=6).fit(reference)
        alarms.append(any(monitor.update(batch).alarm for batch in batches))
    assert 0 < np.mean(alarms) <= 0.3


def test_the_horizon_and_the_rate_set_the_level(rng):
    reference, batch = rng.normal(size=(2, 400, 1))
    batch += reference.mean() - batch.mean() + 0.3
    settings = {"horizon": 1}, {"horizon": 10**5}, {"horizon": 1, "false_alarm_rate": 1e-6}
    found = [ds.ShiftMonitor(**s, max_rows=20).fit(reference).update(batch).moved for s in settings]
    assert found == [[0], [], []]


@pytest.mark.parametrize("seed", range(3))
def test_half_a_deviation_in_one_of_twenty_columns_is_caught(seed):
    reference, batches = gaussian(1000, 200, 20, np.random.default_rng(seed), 3, move=0.5)
    monitor = ds.ShiftMonitor().fit(reference)
    assert {column for batch in batches for column in monitor.update(batch).moved} == {0}


def test_a_change_in_dependence_alone_raises_an_alarm(rng):
    reference, batch = rng.normal(size=(2, 300, 2))
    result = ds.ShiftMonitor().fit(reference).update(batch[:, [0, 0]])
    assert (result.alarm, result.moved) == (True, [])
    assert result.pvalue <= 0.05 / 20 / 2
    assert "as a whole" in repr(result)


@pytest.mark.parametrize("store", [np.float32, lambda X: X.round(2), lambda X: X + 0.1 - 0.1])
def test_storage_is_not_drift_on_either_side(store, rng):
    X = np.column_stack([rng.choice([0.1, 0.2, 0.3], 8000), rng.random(8000)])
    for reference, batch in ((X[:4000], store(X[4000:])), (store(X[:4000]), X[4000:])):
        assert not ds.ShiftMonitor(max_rows=100).fit(reference).update(batch).alarm


@pytest.mark.parametrize(
    ("fault", "change"),
    [(np.nan, "is missing in"), (np.inf, "is infinite"), (-999, "-999|below"), ("$1", "text like")],
)
def test_a_broken_column_is_named(fault, change, rng):
    reference, batch = (pd.DataFrame(X).add_prefix("x") for X in rng.normal(size=(2, 300, 3)))
    batch["x1"] = [fault] * 30 + batch["x1"].tolist()[30:]
    result = ds.ShiftMonitor().fit(reference).update(batch)
    assert result.moved == ["x1"]
    assert result.features["change"].str.contains(change).all()


def test_a_constant_column_is_watched_and_an_ignored_one_is_not(rng):
    batch = table(200, rng).assign(same=2.0, count=99)
    assert ds.ShiftMonitor(ignore=["count"]).fit(table(300, rng)).update(batch).moved == ["same"]


def test_counters_and_timestamps_are_named_and_raise_no_alarm(rng):
    rows = pd.DataFrame({"x": rng.normal(size=310), "line": np.arange(310)})
    rows = rows.assign(key=rows["line"].map("k{}".format), at=pd.date_range("2024", periods=310))
    result = ds.ShiftMonitor().fit(rows[:300]).update(rows[300:])
    assert (result.alarm, result.untested) == (False, ["line", "key", "at"])
    assert "Not tested: 'line', 'key', 'at'" in " ".join(repr(result).split())


def test_copies_of_a_row_count_once(rng):
    monitor = ds.ShiftMonitor().fit(rng.normal(size=(300, 5)))
    batches = np.repeat(rng.normal(size=(4, 40, 5)), 8, axis=1)
    assert not any(monitor.update(batch).alarm for batch in batches)
    assert monitor.update(batches[0] + 2).alarm


@pytest.mark.parametrize(("column", "groups"), [("patient_id", None), ("who", "who")])
def test_groups_count_once(column, groups, rng):
    def visits(first, move=0):
        who = np.repeat(np.arange(30), 10)
        X = rng.normal(move, size=(30, 3))[who] + 0.1 * rng.normal(size=(300, 3))
        return pd.DataFrame(X).add_prefix("x").assign(**{column: first + who})

    monitor = ds.ShiftMonitor(groups=groups).fit(visits(0))
    calm = monitor.update(visits(100))
    assert (calm.alarm, calm.grouped_by, calm.untested) == (False, column, [])
    assert monitor.update(visits(200, move=2)).moved
    with pytest.raises(ValueError, match="too few for any test"):
        ds.ShiftMonitor(groups=column).fit(visits(0)).update(visits(300)[:20])


def test_texts_sparse_rows_and_polars(rng):
    def texts(words):
        return [" ".join(rng.choice(words.split(), 8)) for _ in range(150)]

    monitor = ds.ShiftMonitor().fit(texts("a good and fine old book"))
    found = [monitor.update(texts(f"a good and fine old {w}")).alarm for w in ("book", "film")]
    assert found == [False, True]
    counts = rng.poisson(0.5, (2, 300, 6))
    monitor = ds.ShiftMonitor().fit(sp.csr_array(counts[0]))
    assert monitor.update(sp.coo_matrix(counts[1] * [1, 1, 0, 1, 1, 1])).moved == [2]
    assert not monitor.update(counts[1]).alarm
    rows = {"x": rng.normal(size=200), "ward": rng.choice(["a", "b"], 200).tolist()}
    monitor = ds.ShiftMonitor().fit(pl.DataFrame(rows))
    assert monitor.update(pd.DataFrame(rows).assign(ward="c")).moved == ["ward"]


def test_a_move_is_harmful_only_if_the_score_falls(monitor, rng):
    batches = labelled(800, rng), labelled(800, rng, spread=1.5), labelled(800, rng, spread=0.2)
    results = [monitor.update(X) for X, _ in batches]
    assert [(r.alarm, r.harmful) for r in results] == [(False, False), (True, False), (True, True)]
    assert results[2].estimate == monitor.estimator_.estimate(batches[2][0])
    lenient = clone(monitor).set_params(tolerance=0.5).fit(*labelled(800, rng))
    assert lenient.update(batches[2][0]).harmful is False
    assert ds.ShiftMonitor().fit(batches[0][0]).update(batches[2][0]).harmful is None


def test_noise_in_a_few_labels_is_not_harm(monitor, rng):
    results = [monitor.update(*labelled(30, rng)) for _ in range(20)]
    assert any(r.estimate.value < 0.95 * r.estimate.reference for r in results)
    assert not any(r.harmful for r in results)


def test_a_regressor_is_harmed_when_its_error_rises(rng):
    X, noise = rng.normal(size=(4, 300, 2)), rng.normal(size=(4, 300))
    y = X[:, :, 0] + noise * [[1], [1], [0.5], [2]]
    model = FrozenEstimator(LinearRegression().fit(X[0], y[0]))
    monitor = ds.ShiftMonitor(model, scoring="mae").fit(X[1], y[1])
    assert [monitor.update(X[j], y[j]).harmful for j in (2, 3)] == [False, True]


@pytest.mark.parametrize("way", ["name", "report", "rows", "rows and name"])
def test_late_labels_reach_their_batch(way, monitor, rng):
    X, y = labelled(300, rng)
    y, given = np.where(y == "yes", "no", "yes"), X.copy()
    before = monitor.update(given, name=np.datetime64("2024-05-01"))
    given[:] = 0
    monitor.update(labelled(300, rng)[0])
    monitor = pickle.loads(pickle.dumps(monitor))
    after = {
        "name": lambda: monitor.add_labels(pd.Timestamp("2024-05-01"), y),
        "report": lambda: monitor.add_labels(before, y),
        "rows": lambda: monitor.add_labels(X[::-1], y[::-1]),
        "rows and name": lambda: monitor.add_labels(X.round(9), y, name=before.name),
    }[way]()
    assert (before.harmful, after.harmful, after.alarm) == (False, True, False)
    assert after.estimate.value == pytest.approx(np.mean(monitor.model.predict(X) == y))
    assert monitor.history_[["n_labels", "harmful"]].to_numpy().tolist() == [[300, 1], [0, 0]]


def test_only_the_latest_rows_are_kept(monitor, rng):
    monitor.set_params(keep_batches=2).fit(*labelled(200, rng))
    batches, sizes = [labelled(500, rng) for _ in range(5)], []
    for X, _ in batches:
        monitor.update(X)
        sizes.append(len(pickle.dumps(monitor)))
    assert sizes[4] - sizes[1] < X.nbytes / 4
    with pytest.raises(ValueError, match="no longer kept"):
        monitor.add_labels(3, batches[2][1])
    some = [*batches[2][1][:20], *[None] * 480]
    assert monitor.add_labels(batches[2][0], some).name == 3
    assert monitor.history_["n_labels"].tolist() == [0, 0, 20, 0, 0]


def test_the_model_gets_the_columns_that_it_knows(rng):
    X, y = labelled(900, rng)
    X = pd.DataFrame(X, columns=["a", "b", "month"])
    model = LogisticRegression().fit(X[:300], y[:300])
    X, stored = X.assign(visit=np.arange(900) // 2), pickle.dumps(model)
    monitor = ds.ShiftMonitor(model, groups="visit", ignore=["month"]).fit(X[300:600], y[300:600])
    batch = X[600:].assign(month=5.0)
    result = monitor.update(batch.iloc[:, ::-1], y[600:])
    assert not result.alarm
    assert result.estimate.value == pytest.approx(model.score(batch.iloc[:, :3], y[600:]))
    assert pickle.dumps(model) == stored


def test_a_pickled_monitor_goes_on_as_the_original(rng):
    monitor = ds.ShiftMonitor(random_state=None).fit(table(300, rng))
    monitor.update(table(100, rng, move=1))
    stored = pickle.dumps(monitor)
    assert b"domainshift." not in stored
    assert b"pandas" not in stored
    restored, batch = pickle.loads(stored), table(100, rng)
    for one in (monitor, restored):
        one.update(batch)
    pd.testing.assert_frame_equal(restored.history_, monitor.history_)
    assert restored.to_html() == monitor.to_html()
    assert restored.fit(batch).history_.empty


@pytest.mark.parametrize("branch", ["model", "frame", "groups", "sparse"])
def test_a_stored_monitor_goes_on(branch):
    path = next((Path(__file__).parents[1] / "stored").glob(f"*/ShiftMonitor-{branch}.pickle.gz"))
    monitor = pickle.loads(gzip.decompress(path.read_bytes()))[0]
    X, y, domains = next(case[2] for case in monitor_cases.cases() if case[1] == branch)
    again, before = monitor.update(X[domains == "target"]), monitor.reports_[1]
    assert again.moved == before.moved != []
    assert again.mmd == pytest.approx(before.mmd, 1e-4)
    assert "The latest batch (3)" in monitor.to_html()
    if branch == "model":
        assert again.estimate.value == pytest.approx(before.estimate.value)
        assert monitor.add_labels("moved", y[domains == "target"]).estimate.n_labels == 50


def test_a_refusal_leaves_the_monitor_as_it_was(monitor, rng):
    X, y = labelled(100, rng)
    monitor.update(X, name="first")
    stored, gap = pickle.dumps(monitor), np.where(X > 2, np.nan, X)
    calls = [
        (lambda: monitor.fit(X[:19], y[:19]), "19 sample.*at least 20"),
        (lambda: monitor.fit(X), "needs y"),
        (lambda: monitor.fit(X, y[1:]), "99.*100"),
        (lambda: monitor.update(X[:1]), "1 sample.*at least 4"),
        (lambda: monitor.update(X[:, :2]), "2 features.*3"),
        (lambda: monitor.update(gap), "NaN"),
        (lambda: monitor.update(X + 1j), "Complex"),
        (lambda: monitor.update(X, y[1:]), "y has 99 values for 100"),
        (lambda: monitor.update(X, name="first"), "already"),
        (lambda: monitor.update(X, name=[1]), "name must be"),
        (lambda: monitor.add_labels("second", y), "the latest are 'first'"),
        (lambda: monitor.add_labels(X + 1, y), "No batch in the history"),
        (lambda: monitor.add_labels(X[:50], y[:50], name="first"), "had 100 rows"),
        (lambda: monitor.add_labels("first", y[:50]), "50 values for 100"),
        (lambda: monitor.add_labels("first", None), "y is None"),
        (lambda: monitor.add_labels("first", 1 * (y == "yes")), "'no', 'yes'"),
        (lambda: monitor.to_html(3), "path must be"),
    ]
    for call, cause in calls:
        with pytest.raises(ValueError, match=cause):
            call()
        assert pickle.dumps(monitor) == stored


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"false_alarm_rate": 1}, "false_alarm_rate"),
        ({"horizon": 0}, "horizon"),
        ({"tolerance": -0.1}, "tolerance"),
        ({"max_rows": 3}, "max_rows"),
        ({"keep_batches": -1}, "keep_batches"),
        ({"scoring": "rmse"}, "rmse"),
        ({"scoring": "f1", "model": None}, "needs a model"),
        ({"model": LogisticRegression()}, "fitted"),
        ({"groups": "who"}, "groups must name a column"),
        ({"ignore": [7]}, "ignore must name a column"),
        ({"ignore": [0, 1, 2]}, "no column to watch"),
    ],
)
def test_bad_settings_are_refused(settings, cause, monitor, rng):
    with pytest.raises(ValueError, match=cause):
        monitor.set_params(**settings).fit(*labelled(100, rng))
    assert monitor.update(labelled(100, rng)[0]).estimate.metric == "accuracy"


def test_other_columns_and_labels_without_a_model_are_refused(rng):
    monitor, batch = ds.ShiftMonitor().fit(table(100, rng)), table(50, rng)
    with pytest.raises(ValueError, match="lacks 'ward' and adds 'room'"):
        monitor.update(batch.rename(columns={"ward": "room"}))
    for call in (monitor.update, monitor.add_labels):
        with pytest.raises(ValueError, match="need a model"):
            call(batch, np.ones(50))
    assert monitor.history_.empty
    with pytest.raises(ValueError, match="several columns named 'ward'"):
        monitor.fit(batch[["ward", "ward"]])


def test_the_plot_shows_the_history(monitor, rng):
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    with pytest.raises(ValueError, match="no batch"):
        monitor.plot()
    for name, spread in ((r"$\oops$", 1), ("June", 0.2)):
        monitor.update(labelled(500, rng, spread)[0], name=name)
    ax = monitor.plot()
    ax.figure.canvas.draw()
    marks = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    first, second = monitor.history_["estimate"]
    assert (marks["no alarm"], marks["harmful"]) == ([[0, first]], [[1, second]])
    plt.close("all")


@pytest.mark.parametrize("spelling", ["Yes", "yes "])
def test_a_respelt_class_is_refused_wherever_a_fitted_model_is_scored(monitor, rng, spelling):
    X, y = labelled(200, rng)
    y = np.where((y == "yes") & (np.arange(200) < 50), spelling, y)
    frozen = FrozenEstimator(monitor.model)
    for call in (
        lambda: monitor.update(X, y),
        lambda: ds.estimate_performance(frozen, X, y, X),
        lambda: ds.shift_report(X, X + 1, y_source=y, model=frozen),
        lambda: ds.ConformalClassifier(frozen).fit(X, y),
    ):
        with pytest.raises(ValueError, match=f"{spelling!r}, where the model predicts 'yes'"):
            call()


def test_labels_of_a_new_class_are_named_and_count_as_mistakes(monitor, rng):
    X, y = labelled(200, rng)
    report = monitor.update(X, y := np.where(np.arange(200) < 30, "pending", y))

    assert report.estimate.value == pytest.approx(np.mean(monitor.model.predict(X) == y))
    for text in (repr(report), repr(report.estimate)):
        assert "predicts 'pending', so the rows with such a label (30)" in " ".join(text.split())


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_either_class_can_be_the_positive_one(monitor, rng, positive):
    (X, y), model = labelled(200, rng), monitor.model
    is_true, is_called = np.asarray(y) == positive, model.predict(X) == positive
    expected = {
        "sensitivity": is_called[is_true].mean(),
        "specificity": 1 - is_called[~is_true].mean(),
        "precision": is_true[is_called].mean(),
    }
    for scoring, value in expected.items():
        found = ds.ShiftMonitor(model, scoring=scoring, pos_label=positive).fit(X, y).update(X, y)
        assert (found.estimate.value, found.estimate.reference) == pytest.approx((value, value))
        assert found.estimate.positive_class == positive
    with pytest.raises(ValueError, match="which of 'no', 'yes' is positive; pass pos_label"):
        ds.estimate_performance(model, X, y, X, scoring="f1")


def test_the_positive_class_is_named_where_the_metric_has_one(monitor, rng):
    (X, y), model = labelled(200, rng), monitor.model
    batch = ds.ShiftMonitor(model, scoring="sensitivity", pos_label="yes").fit(X, y).update(X)
    report = ds.shift_report(
        X, X + 1, y_source=y, model=model, scoring="precision", pos_label="yes"
    )

    for result in (batch, report):
        assert "The positive class is 'yes'." in " ".join(repr(result).split())
    assert monitor.update(X).estimate.positive_class is None


def test_a_batch_that_the_model_cannot_read_is_refused_with_its_error(rng):
    frame = pd.DataFrame({"x": rng.normal(size=100), "ward": pd.Categorical(["a", "b"] * 50)})

    class NeedsCategories:
        def predict(self, X):
            return X["ward"].cat.codes.to_numpy(float)

    monitor = ds.ShiftMonitor(NeedsCategories()).fit(frame, frame["x"])
    with pytest.raises(ValueError, match=r"model cannot predict.*dtypes.*AttributeError: Can only"):
        monitor.update(frame.astype({"ward": str}))
    assert monitor.history_.empty


def test_late_labels_of_only_some_rows_are_refused_with_a_remedy_that_works(monitor, rng):
    X, y = labelled(100, rng)
    batch, some = pd.DataFrame(X), pd.Series(y).sample(30, random_state=0)
    monitor.update(batch)

    with pytest.raises(ValueError, match=r"30 values for 100 rows.*y.reindex\(batch.index\)"):
        monitor.add_labels(1, some)
    assert monitor.add_labels(1, some.reindex(batch.index)).estimate.n_labels == 30


def test_a_default_name_passes_over_those_that_are_taken(monitor, rng):
    X, _ = labelled(50, rng)
    assert [monitor.update(X, name=name).name for name in (2, None, None)] == [2, 3, 4]
