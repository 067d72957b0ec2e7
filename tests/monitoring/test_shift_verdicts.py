"""A report's verdict, bound and advice on data as people have it, and their rates in simulation."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

import domainshift as ds
import simulations

pytestmark = pytest.mark.filterwarnings("error")


def beside_noise(rng, source, target, name="c"):
    return [
        pd.DataFrame({"noise": rng.normal(size=len(values)), name: values})
        for values in (source, target)
    ]


TENTHS = np.resize([0.1, 0.2, 0.3], 300)
FLAGS = np.resize([1, 0, 0, np.nan], 300)
AS_OBJECTS = pd.Series(FLAGS).map({1: True, 0: False}).astype(object)
SEVENTHS = np.where(np.arange(300) % 2, 1, np.arange(300)) / 7


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (TENTHS, np.float32(TENTHS)),
        (TENTHS, np.float32(TENTHS).astype(float)),
        (TENTHS, np.float16(TENTHS)),
        (np.full(300, 0.3), np.full(300, 0.1 + 0.2)),
        (np.full(300, 0.3), np.full(300, float(np.float32(0.3)))),
        (TENTHS - 0.3, np.where(TENTHS == 0.3, 0.1 + 0.2, TENTHS) - 0.3),
        (1e8 + SEVENTHS, np.float32(1e8 + SEVENTHS)),
        (SEVENTHS, SEVENTHS.round(2)),
        (SEVENTHS, [f"{value:.4f}" for value in SEVENTHS]),
        (AS_OBJECTS, FLAGS),
        (AS_OBJECTS.astype("boolean"), FLAGS),
        (AS_OBJECTS.astype("category"), FLAGS),
        (AS_OBJECTS.map({True: "TRUE", False: "FALSE"}), FLAGS),
    ],
)
def test_storage_and_rounding_are_no_shift(rng, source, target):
    for pair in ((source, target), (target, source)):
        report = ds.shift_report(*beside_noise(rng, *pair))
        assert "c" in report.left_out or report.features["effect"]["c"] < 0.02
        assert not report.untested


def test_a_sparse_float32_copy_is_no_shift():
    X = sp.csr_array(np.column_stack([TENTHS, np.arange(300) % 2]))
    assert ds.shift_report(X, X.astype(np.float32)).features["effect"].max() == 0


@pytest.mark.parametrize(("centre", "unit"), [(1e9, 1), (0, 1e-30), (1e300, 1e298)])
def test_a_small_real_change_is_not_rounded_away(rng, centre, unit):
    source, target = centre + unit * rng.normal([[0], [1]], size=(2, 300))
    assert ds.shift_report(*beside_noise(rng, source, target)).features["moved"]["c"]


@pytest.mark.parametrize(
    ("value", "words"),
    [(np.inf, "infinite"), (-np.inf, "infinite"), (np.nan, "missing"), (-999, "below")],
)
def test_a_few_broken_values_are_flagged(rng, value, words):
    source, target = rng.normal(size=(2, 1000))
    target[:30] = value
    report = ds.shift_report(*beside_noise(rng, source, target))
    assert report.shifted
    assert words in report.features["change"]["c"]
    assert "Keep your model" not in str(report)


def test_what_cannot_be_tested_is_named_in_the_verdict(rng):
    prices, days = rng.uniform(500, 3000, (2, 400)) * [[1], [4.5]], rng.integers(3000, size=400)
    for source, target in (
        [[f"{price:,.2f}" for price in side] for side in prices],
        [[f"${price:.2f}" for price in side] for side in prices],
        [[f"SKU-{side}{i}" for i in range(400)] for side in "ab"],
        [pd.Timestamp(year, 1, 1) + pd.to_timedelta(days, "D") for year in (1970, 2015)],
    ):
        report = ds.shift_report(*beside_noise(rng, source, target))
        assert report.untested == ["c"]
        assert "Not tested: 'c'" in str(report).split("\n\n")[0].replace("\n", " ")
        assert "Keep your model" not in str(report)


@pytest.mark.parametrize(
    ("name", "spell", "n_source", "target"),
    [
        ("store_id", int, 30, range(3)),
        ("store_id", "s{}".format, 30, range(3)),
        ("store_id", int, 30, range(30, 33)),
        ("sku", "k{}".format, 400, range(400, 800)),
    ],
)
def test_codes_that_repeat_are_compared(rng, name, spell, n_source, target):
    source = list(map(spell, rng.integers(n_source, size=600)))
    frames = beside_noise(rng, source, list(map(spell, rng.choice(target, 600))), name)
    assert ds.shift_report(*frames).features["moved"][name]
    same = beside_noise(rng, source, list(map(spell, rng.integers(n_source, size=600))), name)
    assert not ds.shift_report(*same).features["moved"][name]


@pytest.mark.parametrize("case", simulations.FALSE_ALARMS)
def test_false_alarms_keep_to_their_rate(case):
    assert simulations.rate(simulations.FALSE_ALARMS[case], 30) <= 4 / 30


def test_every_row_twice_gives_the_report_of_the_rows(rng):
    X, Y = rng.normal(size=(200, 3)), rng.normal([0, 0, 0.5], size=(150, 3))
    once, twice = ds.shift_report(X, Y), ds.shift_report(np.tile(X, (2, 1)), np.tile(Y, (2, 1)))
    pd.testing.assert_frame_equal(twice.features, once.features)
    assert (twice.pvalue, twice.n_source) == (once.pvalue, 400)
    assert "rests on 350 independent" in str(twice)


def test_many_equal_rows_are_a_shift_and_no_copies(rng):
    X, Y = rng.normal(size=(2, 400, 3))
    Y[:100] = 0
    assert ds.shift_report(X, Y).features["moved"].all()


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray, sp.csr_array])
def test_a_shift_is_found_in_grouped_rows(container):
    rng = np.random.default_rng(1)
    (X, ours), (Y, theirs) = (simulations.visits(rng, 20) for _ in range(2))
    Y[:, 1] += 2
    report = ds.shift_report(container(X), container(Y), groups=(ours, theirs))
    assert list(report.features.query("moved").index) == [1]
    assert report.pvalue < 0.01


def test_groups_may_be_a_column_that_the_model_does_not_see(rng):
    frames = []
    for side in "ab":
        X, groups = simulations.visits(rng, 30, spread=0.05)
        frames.append(pd.DataFrame(X).add_prefix("x").assign(who=[f"{side}{g}" for g in groups]))
    y = frames[0].groupby("who")["x0"].transform(lambda _: rng.integers(2))
    model = Pipeline([("model", KNeighborsClassifier(1))])
    report = ds.shift_report(*frames, y_source=y, model=model, groups="who")
    assert report.source_error > 0.3  # a patient's other visits would give the label away
    assert "grouped by 'who'" in str(report).replace("\n", " ")
    assert "who" not in report.features.index


def test_bad_groups_are_refused(rng):
    X = rng.normal(size=(12, 2))
    for groups, message in (
        (np.arange(12), "must be a pair"),
        ((np.arange(12), np.arange(11)), "11 values for 12 rows"),
        ((np.arange(12), [None] * 12), "missing for row 0"),
        ((np.arange(12) % 3, np.arange(12) % 3), "too few"),
        ("patient", "must be a frame with the column 'patient'"),
    ):
        with pytest.raises(ValueError, match=message):
            ds.shift_report(X, X, groups=groups)


def test_parkinsons_subjects_split_at_random(real_data):
    frame = pd.read_csv(real_data / "parkinsons_telemonitoring.csv")
    alarms = []
    for seed in range(6):
        chosen = frame["subject#"].isin(1 + np.random.default_rng(seed).permutation(42)[:21])
        report = ds.shift_report(frame[chosen], frame[~chosen], max_rows=400)
        assert report.grouped_by == "subject#"
        alarms.append(report.shifted)
    assert sum(alarms) <= 1


def test_the_bound_holds_under_label_shift():
    assert simulations.rate(simulations.BOUND_FAILURES["report, label shift"], 8) == 0
    assert simulations.rate(simulations.BOUND_FAILURES["disagreement, label shift"], 20) <= 0.1


def test_the_bound_of_a_good_model_still_says_something(rng):
    (X, y), (T, _) = (simulations.two_classes(rng, 3000, share, gap=2) for share in (0.2, 0.3))
    assert ds.shift_report(X, T, y_source=y, model=LogisticRegression()).bound.value < 0.3


@pytest.mark.parametrize("model", [None, Ridge()])
@pytest.mark.parametrize("move", [[1, 0, 0, 0], [0.5] * 4, [4] * 4])
def test_advice_for_a_regression_names_no_classifier(rng, model, move):
    X, T = rng.normal(size=(300, 4)), rng.normal(move, size=(300, 4))
    for y in (X[:, 0], np.round(50 + 5 * X[:, 0])):
        advice = ds.shift_report(X, T, y_source=y, model=model).advice
        assert "AutoAdaptRegressor" in advice
        assert not any(word in advice for word in ("Classifier", "CORAL", "drop", "DomainScaler"))


def test_a_changed_class_mix_is_seen_without_a_model(rng):
    (X, y), (T, _) = (simulations.two_classes(rng, 3000, share, gap=1) for share in (0.2, 0.7))
    report = ds.shift_report(X, T, y_source=y)
    assert "LabelShiftClassifier" in report.advice
    assert report.class_mix["target"][1] == pytest.approx(0.7, abs=0.08)


def test_a_moved_population_is_no_class_mix(rng):
    (X, y), (T, y_target) = (simulations.one_rule(rng, 2000, move) for move in (0, 0.35))
    report = ds.shift_report(X, T, y_source=y, model=LogisticRegression())
    assert report.class_mix["target"][1] == pytest.approx(y_target.mean(), abs=0.06)
    assert "LabelShiftClassifier" not in report.advice


def test_a_scikit_learn_pipeline_of_our_steps_is_routed(rng):
    (X, y), (T, _) = (simulations.two_classes(rng, 300, 0.5, gap=2) for _ in range(2))
    model = Pipeline([("align", ds.CORAL()), ("model", LogisticRegression())])
    assert ds.shift_report(X, 3 * T, y_source=y, model=model).source_error < 0.1
    assert ds.confidence_score(model, X, y, X_target=3 * T) > 0.85
    assert ds.LabelShiftClassifier(model).fit(X, y, X_target=T).class_mix_[1] > 0.4


def test_a_shift_made_by_resampling_is_not_counted_away(rng):
    (X, y), (T, y_target) = (simulations.two_classes(rng, 300, 0.4, gap=1.5) for _ in range(2))
    chances = np.where(y_target, 5, 1)
    T = T[rng.choice(300, 1000, p=chances / chances.sum())]
    assert ds.shift_report(X, T, y_source=y).class_mix["target"][1] > 0.6
    assert ds.mmd_test(X, T, random_state=0).pvalue < 0.01


def test_blank_text_is_missing(rng):
    wards = rng.choice(["a", "b", ""], 300)
    frames = beside_noise(rng, wards, np.where(wards == "", None, wards))
    assert ds.shift_report(*frames).features["effect"]["c"] == 0


def test_few_groups_make_a_cautious_class_mix():
    moves = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        (X, ours), (T, theirs) = (simulations.visits(rng, 40, spread=0.1) for _ in range(2))
        y = X[:, 0] + 2 * rng.normal(size=40)[ours] > 0
        mix = ds.shift_report(X, T, y_source=y, groups=(ours, theirs)).class_mix
        moves.append(abs(mix["target"] - mix["source"]).max())
    assert np.mean(moves) < 0.08


@pytest.mark.parametrize("model", [None, LogisticRegression()])
@pytest.mark.parametrize("move", [0, 9])
@pytest.mark.parametrize("kind", ["rows", "copies", "groups", "source"])
def test_a_tiny_side_supports_no_class_mix_and_no_choice_of_method(rng, kind, move, model):
    (X, y), (T, _) = (simulations.two_classes(rng, 200, 0.5, gap=2) for _ in range(2))
    groups = (np.arange(200), np.arange(200) % 5) if kind == "groups" else None
    T = {"rows": T[:5], "copies": T[[0] * 30]}.get(kind, T) + move
    X, y = (X[:16], np.arange(16) % 2) if kind == "source" else (X, y)
    report = ds.shift_report(X, T, y_source=y, model=model, groups=groups)
    assert report.class_mix is None
    assert "collect more" in report.advice
    assert "fewer than 20 independent rows" in report.notes[0]
    assert report.shifted or not move


def test_discrete_rows_are_not_taken_for_a_tiny_sample(rng):
    X, T = 1.0 * (rng.random((2, 300, 2)) < 0.5)
    report = ds.shift_report(X, T, y_source=X[:, 0])
    assert report.class_mix["target"][1] == pytest.approx(T[:, 0].mean(), abs=0.02)
