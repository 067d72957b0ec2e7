"""`compare` says only what it tested: intervals, undefined metrics and rows that were withheld."""

import numpy as np
import pytest
from scipy.stats import sem, t
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, log_loss, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import domainshift as ds
import simulations
from conventions import site_data


@pytest.mark.parametrize("case", simulations.INTERVAL_MISSES)
def test_intervals_keep_to_their_rate(case):
    assert simulations.rate(simulations.INTERVAL_MISSES[case], 20) <= 3 / 20


@pytest.mark.parametrize("scoring", ["accuracy", lambda model, X, y: model.score(X, y)])
def test_on_twenty_rows_the_interval_is_students(rng, scoring):
    X, y = simulations.two_classes(rng, 200, 0.5)
    domains, models = np.arange(200) < 20, (GaussianNB(), KNeighborsClassifier(1))
    options = {"domains": domains, "targets": True, "baseline": models[1], "scoring": scoring}
    row = ds.compare({"m": models[0]}, X, y, **options).summary().loc["m"]
    first, second = (model.fit(X[20:], y[20:]).predict(X[:20]) == y[:20] for model in models)
    gains = 1.0 * first - second
    expected = t.interval(0.95, 19, gains.mean(), sem(gains))
    assert (row["gain_low"], row["gain_high"]) == pytest.approx(expected)


def test_a_real_gain_on_one_target_is_still_found(rng):
    X, y = simulations.two_classes(rng, 600, 0.5, gap=2)
    good, blind = (simulations.ColumnClassifier(GaussianNB(), column) for column in (0, 9))
    options = {"domains": np.arange(600) % 2, "targets": 1, "protocol": 10, "scoring": "auc"}
    row = ds.compare({"good": good}, X, y, baseline=blind, **options).summary().loc["good"]
    assert 0.2 < row["gain_low"] < row["gain_high"] < 0.6


def test_no_row_is_scored_beside_a_labelled_one_of_its_group(rng):
    X, groups = simulations.visits(rng, 80, spread=0.01)
    y, model = rng.integers(2, size=80)[groups], {"m": KNeighborsClassifier(1)}
    options = {"domains": groups % 2, "protocol": 30, "n_repeats": 3}
    assert ds.compare(model, X, y, **options).summary()["mean"]["m"] > 0.7
    assert ds.compare(model, X, y, groups=groups, **options).summary()["mean"]["m"] < 0.62


@pytest.mark.parametrize(
    "scoring",
    [
        *["f1", "precision", "average_precision", "recall", "jaccard", "auc"],
        *["matthews_corrcoef", "balanced_accuracy", make_scorer(f1_score)],
    ],
)
def test_a_metric_that_a_site_cannot_give_is_missing(scoring):
    X, y, domains = site_data(n_classes=2)
    y = np.where(domains == "b", 0, y)
    with pytest.warns(UserWarning, match="Some scores are missing"):
        result = ds.compare({"m": GaussianNB()}, X, y, domains=domains, scoring=scoring)
    assert list(result.table().loc["m"].isna()) == [False, True, False]
    assert result.failures["reason"].str.startswith("undefined").all()
    assert result.summary()["worst_domain"]["m"] != "b"


def test_r2_of_a_constant_target_is_missing_and_errors_are_not():
    X, _, domains = site_data()
    y, scoring = np.where(domains == "b", 1, X[:, 0]), ["r2", "neg_mean_squared_error"]
    with pytest.warns(UserWarning, match="Some scores are missing"):
        result = ds.compare({"m": LinearRegression()}, X, y, domains=domains, scoring=scoring)
    assert set(result.failures[["domain", "metric"]].itertuples(index=False)) == {("b", "r2")}


@pytest.mark.parametrize("n_present", [1, 2])
def test_a_site_that_lacks_a_class_has_a_log_loss(n_present):
    X, y, domains = site_data()
    kept = (domains != "b") | (y < n_present)
    X, y, domains = X[kept], np.array(["x", "y", "z"])[y[kept]], domains[kept]
    scoring, here = ["neg_log_loss", "f1_macro"], domains == "b"
    result = ds.compare({"m": GaussianNB()}, X, y, domains=domains, scoring=scoring)
    model = GaussianNB().fit(X[~here], y[~here])
    expected = log_loss(y[here], model.predict_proba(X[here]), labels=model.classes_)
    assert result.table().loc["m", "b"] == pytest.approx(-expected)
    assert result.table("f1_macro").loc["m", "b"] > 0.9


AUTO = ds.AutoAdaptClassifier(validate=False)


@pytest.mark.parametrize(
    ("model", "protocol", "reason"),
    [
        (AUTO, "unseen", 'no target rows under protocol="unseen"'),
        (ds.make_pipeline(AUTO), "unseen", 'no target rows under protocol="unseen"'),
        (GridSearchCV(AUTO, {}, cv=2), "unlabelled", "since GridSearchCV passes none on"),
        (VotingClassifier([("a", AUTO)]), "unlabelled", "since VotingClassifier passes none on"),
        (GridSearchCV(ds.GroupDROClassifier(), {}, cv=2), "unseen", "got no domains"),
        (AUTO, "unlabelled", None),
        (ds.make_pipeline(ds.MDA(), LogisticRegression()), "unseen", None),
    ],
)
def test_the_verdict_says_if_a_model_got_no_target_rows(model, protocol, reason):
    X, y, domains = site_data()
    verdict = ds.compare({"m": model}, X, y, domains=domains, protocol=protocol).summary()[
        "verdict"
    ]
    assert reason in verdict["m"] if reason else "got no" not in verdict["m"]


def test_a_group_that_is_trained_on_in_another_domain_is_not_scored(rng):
    X, groups = simulations.visits(rng, 120, spread=0.01)
    y, model = rng.integers(2, size=120)[groups], KNeighborsClassifier(1)
    periods = np.where(groups < 60, np.arange(len(y)), groups) % 2
    result = ds.compare({"m": model}, X, y, domains=periods, groups=groups)
    assert sum(result.n_scored.values()) == np.sum(groups >= 60)
    with pytest.raises(ValueError, match="no row of it is new"):
        ds.compare({"m": model}, X, y, domains=np.arange(len(y)) % 2, groups=groups)
    for score in (ds.importance_weighted_score, ds.confidence_score):
        assert score(model, X, y, X_target=X, groups=groups) < 0.65
