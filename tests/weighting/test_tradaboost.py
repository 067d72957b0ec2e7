import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import domainshift as ds
from conventions import Conventions, site_data
from oracles import assert_close


class TestTrAdaBoostClassifier(Conventions):
    estimator = ds.TrAdaBoostClassifier(LogisticRegression(), n_estimators=3)
    target = "labelled"


class TestTrAdaBoostRegressor(Conventions):
    estimator = ds.TrAdaBoostRegressor(Ridge(tol=1e-12), n_estimators=3)
    target = "labelled"
    expected_failures = {"check_complex_data": "y is refused first, in other words"}  # noqa: RUF012


def test_a_classifier_without_probabilities_votes_with_its_classes():
    X, y, domains = site_data()
    model = ds.TrAdaBoostClassifier(RidgeClassifier()).fit(X, y, domains=domains)
    assert model.voting_ == "hard"
    votes = [voter.predict(X) == 0 for voter in model.estimators_]
    assert_close(model.predict_proba(X)[:, 0], np.average(votes, 0, model.estimator_weights_), 1e-5)


@pytest.mark.parametrize(
    ("model", "y", "want"),
    [
        (
            ds.TrAdaBoostClassifier(DummyClassifier(strategy="constant", constant=0)),
            [1, 0, 0, 0, 1, 0, 0, 0],
            [0.04855, 0.31715],
        ),
        (
            ds.TrAdaBoostRegressor(DummyRegressor(strategy="constant", constant=2)),
            [0, 2, 2, 6, 1, 1, 2, 2],
            [0.08077, 0.19387],
        ),
    ],
    ids=["classes", "numbers"],
)
def test_the_weights_after_one_of_two_rounds(model, y, want, monkeypatch):
    kind, seen = type(model.estimator), []
    fit = kind.fit

    def recording(self, X, y, sample_weight=None):
        seen.append(sample_weight)
        return fit(self, X, y, sample_weight)

    monkeypatch.setattr(kind, "fit", recording)
    model.set_params(n_estimators=2).fit(np.eye(8), y, domains=np.repeat(["a", "target"], 4))
    assert_close(seen[0], np.ones(8))
    np.testing.assert_allclose(seen[1][[0, 4]] / 8, want, atol=1e-5)


def boost(make, loss, X, y, in_target, weights, n_rounds):
    """The papers' loop: the later rounds' models, and their votes."""
    beta, rounds = 1 / (1 + np.sqrt(2 * np.log(sum(~in_target)) / n_rounds)), []
    for _ in range(n_rounds):
        model = make().fit(X, y, sample_weight=weights / weights.mean())
        e = loss(model.predict(X), y)
        E = min(weights[in_target] @ e[in_target] / weights[in_target].sum(), 0.499)
        weights = weights * np.where(in_target, (E / (1 - E)) ** -e, beta**e)
        rounds.append((model, np.log((1 - E) / E)))
    return rounds[n_rounds // 2 :]


@pytest.mark.parametrize("voting", ["hard", "soft", "auto"])
def test_the_classifier_follows_the_paper(voting, rng):
    X, y, domains = site_data(240)
    X, start = X + 2 * rng.normal(size=X.shape), rng.uniform(0.5, 2, 240)
    rounds = boost(
        LogisticRegression, lambda p, y: 1.0 * (p != y), X, y, domains == "target", start, 5
    )
    votes = sum(
        vote * (m.predict_proba(X) if voting != "hard" else np.eye(3)[m.predict(X)])
        for m, vote in rounds
    )
    model = ds.TrAdaBoostClassifier(LogisticRegression(), n_estimators=5, voting=voting)
    model.fit(X, y, domains=domains, sample_weight=start)
    assert_close(model.predict_proba(X), votes / votes.sum(axis=1, keepdims=True), 1e-5)


def test_the_regressor_follows_the_paper():
    X, y, domains = site_data()
    y = y + X[:, 0] ** 2
    rounds = boost(
        Ridge,
        lambda p, y: abs(p - y) / abs(p - y).max(),
        X,
        y,
        domains == "target",
        np.ones(120),
        8,
    )
    values, votes = np.array([m.predict(X) for m, _ in rounds]), np.array([v for _, v in rounds])
    # A weighted median has the least weighted absolute deviation.
    want = [min(row, key=lambda value: votes @ abs(row - value)) for row in values.T]
    model = ds.TrAdaBoostRegressor(Ridge(), n_estimators=8).fit(X, y, domains=domains)
    assert_close(model.predict(X), want)


def test_misleading_source_rows_fade_out(rng):
    X, X_target = rng.normal(size=(400, 3)), rng.normal(size=(500, 3))
    misleads, y_target = np.arange(400) < 200, X_target[:, 0]
    y = np.where(misleads, X[:, 1], X[:, 0])
    model = ds.TrAdaBoostRegressor(LinearRegression(), n_estimators=20)
    model.fit(X, y, X_target=X_target[:20], y_target=y_target[:20])
    assert (
        model.score(X_target, y_target)
        > 0.9
        > LinearRegression().fit(X, y).score(X_target, y_target)
    )
    assert model.weights_[:200].mean() < model.weights_[200:400].mean() / 2


def test_unlabelled_rows_and_rows_without_weight_change_nothing():
    X, y, domains = site_data()
    model, kept = ds.TrAdaBoostRegressor(Ridge()), np.arange(120) % 4 > 0
    want = model.fit(X[kept], y[kept], domains=domains[kept]).predict(X)
    assert_close(model.fit(X, np.where(kept, y, np.nan), domains=domains).predict(X), want)
    assert_close(model.fit(X, y, domains=domains, sample_weight=7 * kept).predict(X), want)
    assert not model.weights_[~kept].any()


@pytest.mark.parametrize(
    "model",
    [
        ds.TrAdaBoostClassifier(DecisionTreeClassifier(random_state=0)),
        ds.TrAdaBoostRegressor(DecisionTreeRegressor(random_state=0)),
    ],
)
def test_a_learner_without_errors_has_a_finite_vote(model):
    X, y, domains = site_data()
    assert_close(model.fit(X, y, domains=domains).predict(X), y)
    assert_close(model.estimator_weights_, np.full(5, np.log(999)))


def test_a_learner_that_is_always_wrong_has_a_positive_vote():
    model = ds.TrAdaBoostClassifier(DummyClassifier(strategy="constant", constant=0))
    model.fit(np.eye(3), [0, 0, 1], X_target=np.eye(3), y_target=[1, 1, 1])
    assert model.estimator_weights_.min() > 0
    assert model.predict(np.eye(3)).tolist() == [0, 0, 0]


def test_texts_and_pipelines_on_either_side():
    texts, labels = ["great plot", "dull plot"] * 3, ["good", "bad"] * 3
    model = ds.TrAdaBoostClassifier(make_pipeline(CountVectorizer(), LogisticRegression()))
    model.fit(texts, labels, X_target=["sharp knife", "blunt knife"], y_target=labels[:2])
    assert model.predict(["sharp", "blunt"]).tolist() == ["good", "bad"]

    X, y, domains = site_data()
    y = np.where((domains == "target") & (np.arange(120) > 40), np.nan, y)
    inside = ds.TrAdaBoostRegressor(ds.make_pipeline(ds.CORAL(), Ridge()))
    outside = ds.make_pipeline(ds.CORAL(), ds.TrAdaBoostRegressor(Ridge()))
    assert_close(*(m.fit(X, y, domains=domains).predict(X) for m in (inside, outside)))


def test_an_estimator_that_overwrites_its_rows_spoils_nothing():
    X, y, domains = site_data()
    models = [make_pipeline(StandardScaler(copy=copy), Ridge()) for copy in (True, False)]
    assert_close(*(ds.TrAdaBoostRegressor(m).fit(X, y, domains=domains).predict(X) for m in models))
    assert_close(X, site_data()[0])


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({}, {"y_target": None}, "needs labelled target rows"),
        ({}, {"sample_weight": np.repeat([1, 0], 120)}, "needs labelled target rows"),
        ({}, {"y": None}, "needs labelled source rows"),
        ({}, {"sample_weight": -np.ones(120)}, "negative"),
        ({"n_estimators": 0}, {}, "n_estimators"),
        ({"voting": "loud"}, {}, "voting"),
        ({"voting": "soft", "estimator": RidgeClassifier()}, {}, "predict_proba"),
        ({"estimator": Ridge()}, {}, "must be a scikit-learn classifier"),
        ({"estimator": KNeighborsClassifier()}, {}, "takes no sample_weight"),
        (
            {"estimator": FrozenEstimator(LogisticRegression().fit([[0], [1]], [0, 1]))},
            {},
            "frozen",
        ),
    ],
)
def test_what_cannot_be_boosted_is_refused(settings, arguments, cause):
    X, y, _ = site_data()
    model = ds.TrAdaBoostClassifier(**{"estimator": LogisticRegression(), **settings})
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": X, "y": y, "X_target": X, "y_target": y, **arguments})
    assert not hasattr(model, "classes_")
