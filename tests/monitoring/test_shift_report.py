import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.stats import fisher_exact, ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import domainshift as ds
from domainshift.monitoring._moved_features import holm, share_pvalues

pytestmark = pytest.mark.filterwarnings("error")
WORDS = ["the", "a", "of", "and", "good", "dull", "long", "plot", "blade"]


def messy(seed, moved, n=300):
    rng = np.random.default_rng(seed)
    days = pd.to_timedelta(rng.integers(300, size=n), "D")
    return pd.DataFrame(
        {
            "patient_id": rng.integers(50, size=n) + 100 * seed,
            "row": np.arange(n) + n * seed,
            "key": [f"k{seed}-{i}" for i in range(n)],
            "constant": 1,
            "empty": None,
            "recorded": pd.Timestamp(2020 + seed, 1, 1) + days,
            "still": np.where(rng.random(n) < 0.1, np.inf, rng.normal(size=n)),
            "wait": pd.to_timedelta(rng.integers(30, size=n), "h"),
            "tags": [["x", str(tag)] for tag in rng.integers(2, size=n)],
            "mean": rng.normal(2 * moved, size=n),
            "spread": rng.normal(0, 1 + 3 * moved, n),
            "gaps": np.where(rng.random(n) < 0.05 + moved / 2, np.nan, rng.normal(size=n)),
            "flag": rng.random(n) < 0.2 + 0.3 * moved,
            "ward": pd.Categorical(rng.choice(["a", "b", "c"][: 2 + moved], n)),
            "born": (pd.Timestamp(1960, 1 + 5 * moved, 1) + days).strftime("%Y-%m-%d"),
            "note": [" ".join(rng.choice(WORDS[: 8 + moved], 6)) for _ in range(n)],
        }
    )


def classes(rng, mix, n=600):
    y = rng.choice(len(mix), n, p=mix)
    return rng.normal(size=(n, 4)) + 2.5 * np.eye(4)[y], np.array(list("abc"))[y]


def test_a_messy_frame():
    source, target = messy(0, False), messy(1, True)
    before = source.copy()
    report = ds.shift_report(source, target[target.columns[::-1]])
    pd.testing.assert_frame_equal(source, before)
    assert report.left_out == {
        **dict.fromkeys(["patient_id", "row", "key"], "identifier"),
        "constant": "constant",
        "empty": "all missing",
        "recorded": "dates that do not overlap",
    }
    features = report.features
    assert set(features.index[~features["moved"]]) == {"still", "wait", "tags"}
    assert features.index[0] == "mean"
    starts = {"gaps": "is missing", "ward": "is 'c'", "note": "has 'blade'", "spread": "quartiles"}
    assert all(features["change"][name].startswith(start) for name, start in starts.items())
    assert (report.shifted, report.subsampled, report.bound) == (True, False, None)
    assert "'gaps'" in report.advice
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_identifiers_and_timestamps_are_no_shift():
    report = ds.shift_report(messy(0, False), messy(1, False))
    assert not report.shifted
    assert report.proxy_a_distance < 0.3
    assert str(report).startswith("No clear shift")


def plain(value):
    """Older polars does not know pandas's own types."""
    if isinstance(value, pd.Timedelta):
        return value.to_pytimedelta()
    return None if value is pd.NA or value is pd.NaT else value


def test_order_and_kind_of_frame_do_not_matter():
    frames = messy(0, False), messy(1, True)
    want = ds.shift_report(*frames, max_rows=100)
    polars = [
        pl.DataFrame({name: list(map(plain, frame[name])) for name in frame}, strict=False)
        for frame in frames
    ]
    for given in (
        [f.sample(frac=1, random_state=0) for f in frames],
        polars,
        (frames[0], polars[1]),
    ):
        found = ds.shift_report(*given, max_rows=100)
        assert str(found) == str(want)
        assert found.mmd == pytest.approx(want.mmd)


def test_numbers_read_as_text_are_still_numbers(rng):
    source, target = rng.integers(100, size=(2, 200))
    spelled = ["?" if i < 20 else str(value) for i, value in enumerate(target)]
    report = ds.shift_report(pd.DataFrame({"age": source}), pd.DataFrame({"age": spelled}))
    assert report.features["change"]["age"] == "is missing or text like '?' in 0.0% -> 10.0%"


def test_one_wild_value_does_not_hide_a_shift(rng):
    source, target = rng.normal(size=(300, 1)), rng.normal(2, size=(300, 1))
    source[0] = 1e300
    assert ds.shift_report(source, target).proxy_a_distance > 1.1


def test_names_stay_text(rng):
    names = ["<script>alert(1)</script>", '"><img src=x>', "\x1b[2J{0}\n", "w" * 500]
    source = pd.DataFrame(rng.normal(size=(80, 4)), columns=names).assign(**{"<hr>": 0})
    target = (source + 3).assign(**{"<hr>": 0})
    y = np.repeat(["<i>", "<u>"], 40)
    report = ds.shift_report(source, target, y_source=y, model=LogisticRegression())
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(report._repr_html_())
    assert tags == {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"}
    assert {*names[:2], "<i>", "<u>"} <= set(texts)
    assert all(line.isprintable() and len(line) <= 100 for line in str(report).split("\n"))
    assert set(report.features.index) == set(names)


def test_effects_and_pvalues_match_scipy(rng):
    X, Y = rng.normal(size=(500, 3)), rng.normal([0, 0.2, 0.3], size=(400, 3))
    found = ds.shift_report(X, Y).features.sort_index()
    tests = [ks_2samp(x, y) for x, y in zip(X.T, Y.T, strict=True)]
    assert list(found["effect"]) == pytest.approx([test.statistic for test in tests])
    want = holm(np.array([test.pvalue for test in tests]))
    assert list(found["pvalue"]) == pytest.approx(want, rel=0.25)
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    for a, b in [(3, 12), (300, 20), (0, 2), (990, 60)]:
        exact = 2 * min(
            fisher_exact([[a, 1000 - a], [b, 100 - b]], side).pvalue for side in ("less", "greater")
        )
        pvalue = share_pvalues(np.array([[a], [b]]), np.array([1000, 100]))[0]
        assert exact / 1.5 < pvalue < exact * 2


def test_false_alarms_are_rare(rng):
    def rows(n):
        return np.column_stack([rng.normal(size=n), rng.poisson(0.3, n), rng.random(n) < 0.1])

    assert np.mean([ds.shift_report(rows(50), rows(30)).shifted for _ in range(100)]) <= 0.08


def test_sparse_counts(rng):
    X, Y = rng.poisson(0.05, (2, 500, 30))
    Y[:, 7], X[:, 3], Y[:, 3] = rng.poisson(0.4, 500), 0, 0
    report = ds.shift_report(sp.csr_matrix(X), sp.coo_array(Y))
    pd.testing.assert_frame_equal(report.features, ds.shift_report(X, Y).features)
    assert list(report.features.query("moved").index) == [7]
    assert report.left_out == {3: "constant"}


def test_subsampling_is_said_and_spares_the_features(rng):
    X, Y = rng.normal(size=(20_000, 2)), rng.normal([0.08, 0], size=(20_000, 2))
    report = ds.shift_report(X, Y, max_rows=200)
    assert report.subsampled
    assert "Subsampled to 200 + 200 rows" in str(report)
    assert list(report.features.query("moved").index) == [0]


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
def test_label_shift(rng, model):
    (X, y), (T, y_target) = classes(rng, [0.5, 0.3, 0.2]), classes(rng, [0.1, 0.2, 0.7])
    report = ds.shift_report(X, T, y_source=y, model=model)
    assert not hasattr(model, "coef_")
    assert report.class_mix["target"].to_dict() == pytest.approx(
        {"a": 0.1, "b": 0.2, "c": 0.7}, abs=0.05
    )
    assert np.mean(LogisticRegression().fit(X, y).predict(T) != y_target) < report.bound.value < 1
    assert "LabelShiftClassifier" in report.advice
    other = ds.shift_report(X, T + np.array([0, 0, 0, 2]), y_source=y, model=model)
    assert "column 3" in other.advice or "LabelShift" not in other.advice
    assert "may be far off" in str(other)


def test_training_rows_are_never_scored(rng):
    X, y = rng.normal(size=(400, 3)), rng.integers(2, size=400)
    report = ds.shift_report(X, X + 0.01, y_source=y, model=KNeighborsClassifier(1).fit(X, y))
    assert report.source_error == pytest.approx(0.5, abs=0.1)
    assert report.bound.value > 0.5


def test_a_rare_class_and_unlabelled_rows(rng):
    X, y = classes(rng, [0.5, 0.5], 300)
    y = ["A", *y[1:200], *[None] * 100]
    report = ds.shift_report(X, X[::2] + 0.1, y_source=y, model=LogisticRegression(), max_rows=120)
    assert report.class_mix["source"]["A"] == 1 / 200
    assert report.class_mix["target"].sum() == pytest.approx(1)
    assert report.source_error < 0.1


def test_the_model_gets_the_rows_as_they_came():
    source, target = messy(0, False), messy(1, True)
    numbers, trees = ["mean", "gaps", "ward"], HistGradientBoostingClassifier(max_iter=5)
    report = ds.shift_report(
        source[numbers], target[numbers], y_source=source["mean"] > 0, model=trees
    )
    assert report.source_error < 0.05
    words, y = make_pipeline(CountVectorizer(), LinearSVC()), source["note"].str.contains("good")
    report = ds.shift_report(list(source["note"]), list(target["note"]), y_source=y, model=words)
    assert report.source_error < 0.05
    assert list(report.features.index) == ["text"]


def test_a_model_that_adapts_gets_target_rows_and_domains(rng):
    (X, y), (T, _) = classes(rng, [0.5, 0.5]), classes(rng, [0.5, 0.5])
    sites = np.repeat(["p", "q"], 300)
    X[300:, 0] += 20
    model = ds.make_pipeline(ds.DomainScaler(), LogisticRegression())
    assert ds.shift_report(X, T, y_source=y, model=model, domains=sites).source_error < 0.08
    source, target = (pd.DataFrame(Z, columns=list("abcd")) for Z in (X, T))
    model.set_params(domain_column="site")
    for given in (target, target.assign(site="new")):
        report = ds.shift_report(source.assign(site=sites), given, y_source=y, model=model)
        assert report.source_error < 0.08
        assert "site" not in report.features.index


def test_a_regressor_gets_the_rest_of_the_report(rng):
    X = rng.normal(size=(50, 2))
    report = ds.shift_report(X, X + 3, y_source=X[:, 0], model=Ridge())
    assert (report.shifted, report.bound) == (True, None)
    assert "Estimated RMSE" in str(report)
    gaps = ds.shift_report(X, np.where(X > 1, np.nan, X), y_source=X[:, 0], model=Ridge())
    assert gaps.estimate is None
    assert "The model failed on these rows: Input X contains NaN" in str(gaps)


def test_nothing_to_compare():
    assert "No column" in ds.shift_report(np.ones((9, 2)), np.ones((9, 2))).advice


def test_refusals(rng):
    X, y = classes(rng, [0.5, 0.5], 40)
    model, frame = LogisticRegression(), pd.DataFrame(X, columns=list("abcd"))
    for arguments, message in [
        ({"X_target": X[:3]}, "X_target has 3 sample"),
        ({"X_target": X[:, :2]}, "X_source has 4 features, but X_target has 2"),
        ({"X_source": frame, "X_target": frame.drop(columns="b")}, "lacks 'b'"),
        ({"X_target": "target.csv"}, "X_target must hold rows"),
        ({"delta": 1}, "delta must be"),
        ({"max_rows": 1}, "max_rows must be"),
        ({"model": model}, "without y_source"),
        ({"model": "linear", "y_source": y}, "model must be"),
        ({"model": model, "y_source": y[1:]}, "y_source has 39 values"),
        ({"model": model, "y_source": [1] + [0] * 39}, "cross-fitting needs"),
    ]:
        with pytest.raises(ValueError, match=message):
            ds.shift_report(**{"X_source": X, "X_target": X} | arguments)
