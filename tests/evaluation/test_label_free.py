import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import domainshift as ds


def blobs(rng, n_rows, gap):
    y = np.arange(n_rows) % 2
    return rng.normal(size=(n_rows, 2)) + np.outer(y - 0.5, [gap, 0]), y


def test_weighting_recovers_the_target_error_under_covariate_shift(rng):
    source, target = rng.normal(size=(6000, 1)), rng.normal(1, size=(6000, 1))
    model, scoring = LinearRegression(), "neg_mean_absolute_error"
    found = ds.importance_weighted_score(
        model, source, np.abs(source[:, 0]), X_target=target, scoring=scoring
    )
    errors = [
        np.abs(model.fit(source, np.abs(source[:, 0])).predict(rows) - np.abs(rows[:, 0])).mean()
        for rows in (source, target)
    ]
    assert errors[1] > errors[0] + 0.15
    assert -found == pytest.approx(errors[1], abs=0.05)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC(), KNeighborsClassifier(3)])
def test_confidence_matches_accuracy_without_shift_and_falls_as_classes_merge(model, rng):
    (X, y), (same, y_same), (closer, _) = (blobs(rng, 1500, gap) for gap in (2.5, 2.5, 1))
    unshifted = ds.confidence_score(model, X, y, X_target=same)
    assert unshifted == pytest.approx(model.fit(X, y).score(same, y_same), abs=0.03)
    assert ds.confidence_score(model, X, y, X_target=closer) < unshifted - 0.04


def test_reverse_validation_prefers_the_model_that_undoes_the_shift(rng):
    (X, y), (target, _) = blobs(rng, 200, 5), blobs(rng, 200, 5)
    adapted = ds.make_pipeline(ds.DomainScaler(), LogisticRegression())
    assert ds.reverse_validation_score(adapted, X, y, X_target=target + 20) > 0.95
    assert ds.reverse_validation_score(LogisticRegression(), X, y, X_target=target + 20) == 0.5


def test_the_reverse_model_learns_from_guesses_and_is_scored_on_unseen_rows():
    fits, asked = [], []

    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, *, X_target=None):
            fits.append((X[:, 0], y, X_target[:, 0]))
            return self

        def predict(self, X):
            asked.append(X[:, 0])
            return X[:, 0] % 3

    source, target = np.arange(20)[:, None], np.arange(100, 130)[:, None]
    score = ds.reverse_validation_score(
        Spy(), source, np.arange(20) % 2, X_target=target, share=0.1
    )
    (trained_on, _, shown), (guessed_rows, guesses, shown_back) = fits
    scored = asked[-1]
    assert sorted(scored % 2) == [0, 1]
    assert not set(scored) & {*trained_on, *shown_back}
    np.testing.assert_array_equal(guessed_rows, shown)
    np.testing.assert_array_equal(guesses, shown % 3)
    assert score == np.mean(scored % 3 == scored % 2)


@pytest.mark.parametrize("score", [ds.importance_weighted_score, ds.confidence_score])
def test_weights_go_to_the_fits_alone(score, rng):
    (X, y), (target, _) = blobs(rng, 200, 2), blobs(rng, 200, 2)
    found = score(LogisticRegression(), X, y, X_target=target, sample_weight=1 + 19 * y)
    assert found == score(LogisticRegression(class_weight={1: 20}), X, y, X_target=target)


def test_bad_arguments_are_refused(rng):
    X, y = blobs(rng, 20, 3)
    with pytest.raises(ValueError, match="must be a classifier"):
        ds.confidence_score(LinearRegression(), X, y, X_target=X)
    with pytest.raises(ValueError, match="X_target is None"):
        ds.importance_weighted_score(LinearRegression(), X, y, X_target=None)
    with pytest.raises(ValueError, match="1 target sample"):
        ds.reverse_validation_score(LinearRegression(), X, y, X_target=X[:1])
