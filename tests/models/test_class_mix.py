import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from domainshift._models import class_mix
from domainshift._models.outputs import class_scores
from domainshift.distances.domain_classifier import domain_logits


def draw(rng, mix, n=6000):
    y = rng.choice(len(mix), n, p=mix)
    return rng.normal(size=(n, len(mix))) + 2 * np.eye(len(mix))[y], y


@pytest.mark.parametrize(
    "model", [LogisticRegression(C=1e-4), RidgeClassifier(), DecisionTreeClassifier(max_depth=4)]
)
@pytest.mark.parametrize("mix", [(0.15, 0.85), (0.1, 0.2, 0.7)])
def test_em_recovers_the_mix_from_miscalibrated_scores(rng, model, mix):
    model.fit(*draw(rng, mix[::-1]))
    X, y = draw(rng, mix[::-1])
    calibration = class_mix.calibrate(class_scores(model, X), y)
    shares = class_mix.class_shares(y, len(mix))
    on_source = calibration.probabilities(class_scores(model, X))
    assert on_source.mean(axis=0) == pytest.approx(shares, abs=1e-5)
    on_target = calibration.probabilities(class_scores(model, draw(rng, mix)[0]))
    assert class_mix.class_mix_by_em(on_target, shares) == pytest.approx(mix, abs=0.05)


def test_em_maximises_the_likelihood(rng):
    p, source = rng.beta(0.6, 0.4, 200), np.array([0.6, 0.4])
    best = minimize_scalar(
        lambda q: -np.log((1 - q) * (1 - p) / 0.6 + q * p / 0.4).sum(), bounds=(0, 1)
    )
    mix = class_mix.class_mix_by_em(np.c_[1 - p, p], source)
    assert mix[1] == pytest.approx(best.x, abs=1e-4)


def test_pseudo_rows_count_as_rows_of_the_sources_mix():
    certain = np.eye(2)[[0, 1, 1, 1]]
    mix = class_mix.class_mix_by_em(certain, np.array([0.75, 0.25]), pseudo_rows=4)
    assert mix == pytest.approx([(1 + 3) / 8, (3 + 1) / 8])


@pytest.mark.parametrize("wrap", [lambda model: model, FrozenEstimator])
def test_an_svms_columns_for_pairs_are_not_taken_for_classes(rng, wrap):
    X, y = draw(rng, (0.3, 0.3, 0.4), 200)
    model = wrap(make_pipeline(SVC(decision_function_shape="ovo")).fit(X, y))
    np.testing.assert_array_equal(class_scores(model, X).argmax(axis=1), model.predict(X))


def test_confusion_estimate():
    y, predicted = np.repeat([0, 1], 10), np.repeat([0, 1, 0, 1], [9, 1, 2, 8])
    target = np.repeat([0, 1], [34, 66])
    assert class_mix.class_mix_by_confusion(predicted, y, target, 2) == pytest.approx([0.2, 0.8])
    blind = class_mix.class_mix_by_confusion(0 * y, predicted, 0 * target, 2)
    assert blind == pytest.approx([0.55, 0.45])
    unseen = class_mix.class_mix_by_confusion(0 * y + 1, predicted, 0 * target, 2)
    assert unseen == pytest.approx([0.55, 0.45])


def test_domain_logits_give_the_density_ratio(rng):
    is_target = np.arange(10_000) >= 8000
    x = rng.normal(size=10_000) + is_target
    assert np.abs(expit(domain_logits(x[:, None], is_target)) - expit(x - 0.5)).max() < 0.03
