import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import domainshift as ds
from domainshift.bounds import fitted_rademacher

PENALTIES = {"source_penalty": 0.1, "target_penalty": 0.2, "coupling": 0.3}


def sample(rng, n_rows, n_classes=2):
    y = rng.integers(n_classes, size=n_rows)
    return rng.normal(size=(n_rows, 3)) + 4 * np.eye(3)[y], y


def test_terms_follow_the_formula(rng):
    X, y = sample(rng, 1200)
    model = ds.CoRegularizedClassifier(source_weight=0.5, **PENALTIES, fit_intercept=False)
    model.fit(X[:200], y[:200], X_target=X[200:], y_target=y[200:])
    source, target = model.domain_coef_[:, 0]
    spent = 0.1 * source @ source + 0.2 * target @ target + 0.3 * np.sum((source - target) ** 2)
    power = np.ceil(np.log2(spent))
    margins = (2 * y[200:] - 1) * (X[200:] @ target)
    share = 0.05 / (1.5 * (abs(power) + 1) * (abs(power) + 2))
    expected = {
        "training error": np.clip(1 - margins / 0.5, 0, 1).mean(),
        "complexity": 2 * 2 * np.sqrt(2**power * np.sum(X[200:] ** 2) * 0.4 / 0.11) / 1000,
        "sampling": 3 * np.sqrt(np.log(2 / share) / 2000),
    }
    assert fitted_rademacher(model, margin=0.5).terms == pytest.approx(expected)


@pytest.mark.parametrize("make", [ds.PriorClassifier, ds.CoRegularizedClassifier])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_holds_and_pays_for_the_search(rng, make, n_classes):
    X, y = sample(rng, 3200, n_classes)
    rows = {"X": X[:200], "y": y[:200], "X_target": X[200:], "y_target": y[200:]}
    model = make(cv=2).fit(**rows)
    bound = fitted_rademacher(model, margin=4)
    fixed = fitted_rademacher(make(**model.best_params_).fit(**rows), margin=4)
    assert 1 - model.score(*sample(rng, 2000, n_classes)) < fixed.value < bound.value
    extra = bound.terms["sampling"] ** 2 - fixed.terms["sampling"] ** 2
    assert extra == pytest.approx(9 * np.log(model.n_candidates_) / 6000)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_regressor_needs_a_cap(rng, kernel):
    X, y = sample(rng, 200)
    model = ds.PriorRegressor(**PENALTIES, kernel=kernel)
    model.fit(X[:100], y[:100], X_target=X[100:], y_target=y[100:])
    capped = np.minimum(((model.predict(X[100:]) - y[100:]) / 0.5) ** 2, 1).mean()
    assert fitted_rademacher(model, error_cap=0.5).terms["training error"] == pytest.approx(capped)
    with pytest.raises(ValueError, match="error_cap"):
        fitted_rademacher(model)


def test_refuses_other_models():
    with pytest.raises(NotFittedError):
        fitted_rademacher(ds.PriorClassifier())
    with pytest.raises(ValueError, match="got a Ridge"):
        fitted_rademacher(Ridge().fit([[0], [1]], [0, 1]))
