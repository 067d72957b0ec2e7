"""A frozen model needs rows that it was not trained on, wherever it is used."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import domainshift as ds
from simulations import one_rule

(X, Y), (X_NEW, Y_NEW) = (one_rule(np.random.default_rng(seed), 400, 0) for seed in (0, 1))
FOREST = RandomForestClassifier(15, random_state=0)
USES = {
    "importance": lambda m, X, y, **o: ds.importance_weighted_score(m, X, y, X_target=X + 0.1, **o),
    "confidence": lambda m, X, y, **o: ds.confidence_score(m, X, y, X_target=X + 0.1, **o),
    "label shift": lambda m, X, y, **o: (
        ds.LabelShiftClassifier(m, **o).fit(X, y, X_target=X).score(X, y)
    ),
    "report": lambda m, X, y, **o: (
        1 - ds.shift_report(X, X + 0.1, y_source=y, model=m, **o).source_error
    ),
    "disagreement": lambda m, X, y, **o: (
        1 - ds.bounds.disagreement(m, X, y, X, **o).terms["source error"]
    ),
    "binomial": lambda m, X, y, **o: 1 - ds.bounds.binomial(m, X, y, **o).value,
    "compare": lambda m, X, y, **o: ds.compare(
        {"m": m}, X, y, domains=np.arange(len(y)) % 2, **o
    ).summary()["mean"]["m"],
}


@pytest.mark.parametrize("use", USES)
def test_training_rows_are_refused_unless_vouched_for(use):
    frozen = FrozenEstimator(FOREST.fit(X, Y))
    with pytest.raises(ValueError, match=r"seems to have been trained on.*assume_held_out=True"):
        USES[use](frozen, X, Y)
    assert USES[use](frozen, X, Y, assume_held_out=True) > 0.85
    assert 0.45 < USES[use](frozen, X_NEW, Y_NEW) < 0.65


@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(15), make_pipeline(StandardScaler(), SVC(C=0.1))]
)
def test_stored_rows_give_a_model_away(model):
    frozen = FrozenEstimator(model.fit(X, Y))
    with pytest.raises(ValueError, match=r"it stores \d+ of them"):
        USES["confidence"](frozen, X, Y)
    assert USES["confidence"](frozen, X_NEW, Y_NEW) < 0.7


def test_a_regressor_and_a_frozen_end_of_a_pipeline_are_seen_too():
    y = X[:, 0] + np.random.default_rng(2).normal(size=400)
    scaled = StandardScaler().fit_transform(X)
    frozen = FrozenEstimator(RandomForestRegressor(30, random_state=0).fit(scaled, y))
    for model, rows in ((frozen, scaled), (ds.make_pipeline(ds.DomainScaler(), frozen), X)):
        with pytest.raises(ValueError, match="squared error"):
            USES["importance"](model, rows, y)


@pytest.mark.parametrize("n_held_out", [30, 100, 300])
@pytest.mark.parametrize("model", [SVC(), FOREST, KNeighborsClassifier(1)])
def test_a_good_model_of_many_rows_is_not_refused(model, n_held_out, rng):
    digits, y = load_digits(return_X_y=True)
    held, rest = np.split(rng.permutation(len(y)), [n_held_out])
    frozen = FrozenEstimator(model.fit(digits[rest], y[rest]))
    assert USES["binomial"](frozen, digits[held], y[held]) > 0.7


def test_discrete_rows_that_coincide_are_no_evidence(rng):
    rows = rng.integers(2, size=(3300, 9))
    y = rows[:, 0] ^ (rng.random(3300) < 0.2)
    frozen = FrozenEstimator(KNeighborsClassifier(15).fit(rows[300:], y[300:]))
    assert USES["binomial"](frozen, rows[:300], y[:300]) > 0.6


def test_a_deployed_model_is_compared_on_a_domain_that_it_never_saw():
    frozen, domains = FrozenEstimator(FOREST.fit(X, Y)), np.repeat(["old", "new"], 400)
    arguments = {"m": frozen, "refitted": LogisticRegression()}, np.r_[X, X_NEW], np.r_[Y, Y_NEW]
    with pytest.raises(ValueError, match=r"domain 'old'.*targets="):
        ds.compare(*arguments, domains=domains)
    found = ds.compare(*arguments, domains=domains, targets="new").table()["new"]["m"]
    assert found == frozen.score(X_NEW, Y_NEW)


def test_reverse_validation_cannot_use_a_frozen_model():
    with pytest.raises(ValueError, match="frozen"):
        ds.reverse_validation_score(FrozenEstimator(FOREST.fit(X, Y)), X_NEW, Y_NEW, X_target=X)


def test_a_class_that_only_the_frozen_model_knows():
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y + (X[:, 2] > 1)))
    report = ds.shift_report(X_NEW, X, y_source=Y_NEW, model=frozen)
    assert report.source_error == pytest.approx(1 - frozen.score(X_NEW, Y_NEW))
    with pytest.raises(ValueError, match="predicts 2, but no row"):
        USES["label shift"](frozen, X_NEW, Y_NEW)
    with pytest.raises(ValueError, match="Use the labels that it was fitted on"):
        USES["report"](frozen, X_NEW, Y_NEW.astype(str))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("recode", [lambda y: y + 1, lambda y: 2 * y - 1, lambda y: y.astype(str)])
def test_labels_in_another_coding_are_refused(use, recode):
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y))
    with pytest.raises(ValueError, match="Use the labels that it was fitted on"):
        USES[use](frozen, X_NEW, recode(Y_NEW))


def test_a_forest_of_real_rows_is_told_from_its_training_rows(real_data):
    frame = pd.read_csv(real_data / "shifts" / "lifting_subject.csv.gz").sample(
        3000, random_state=0
    )
    rows, y = frame.drop(columns=["domain", "target"]).to_numpy(), frame["target"].to_numpy()
    forest = RandomForestClassifier(40, random_state=0).fit(rows[:2100], y[:2100])
    with pytest.raises(ValueError, match="seems to have been trained"):
        USES["binomial"](forest, rows[:2100], y[:2100])
    for n_rows in (100, 150, 300):
        assert USES["binomial"](forest, rows[-n_rows:], y[-n_rows:]) > 0.8
