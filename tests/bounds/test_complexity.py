import itertools

import numpy as np
import pytest
import scipy.sparse as sp

import oracles
from domainshift.bounds import rademacher, rademacher_complexity

SOURCE, TARGET = np.array([[1.0, 0], [0, 1], [1, 1]]), np.array([[1.0, 2], [2, 0]])
PENALTIES = {"source_penalty": 0.1, "target_penalty": 0.2, "coupling": 0.3}
PRIOR = np.linalg.solve(SOURCE.T @ SOURCE / 3 + 0.1 * np.eye(2), SOURCE.T @ [1, -1, 0.5] / 3)
NORM = {"prior_norm": np.linalg.norm(PRIOR)}
UNLABELLED = {"X_unlabelled": [[1, -1], [0, 2]], "unlabelled_penalty": 0.5}


@pytest.mark.parametrize(
    ("X", "method", "options", "upper", "exact"),
    [
        (SOURCE, "source_only", {}, 4.216370, None),
        (TARGET, "easy_adapt", {}, 5.720776, 5.569765),
        (SOURCE, "easy_adapt_source", {}, 2.842676, 2.426376),
        (TARGET, "prior", {"prior_predictions": TARGET @ PRIOR, **NORM}, 5.038132, 4.918713),
        (TARGET, "prior", NORM, 3.917220, None),
        (TARGET, "prior", {}, 4.242641, None),
        (TARGET, "easy_adapt++", UNLABELLED, 5.566380, 5.411738),
    ],
)
def test_worked_values(X, method, options, upper, exact):
    found = rademacher_complexity(X, method=method, **PENALTIES, **options)
    assert found.upper == found.value == pytest.approx(upper, abs=1e-6)
    assert found.lower <= found.estimate <= found.upper
    assert exact is None or found.estimate == pytest.approx(exact, abs=1e-6)
    assert "Monte Carlo" in str(found)


def test_the_lower_constant_is_sharp():
    found = rademacher_complexity([[1, 2], [1, 2]])
    assert found.estimate / found.upper == pytest.approx(0.707107, abs=1e-6)
    assert found.estimate == pytest.approx(found.lower)


@pytest.mark.parametrize("n_unlabelled", [2, 30])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_against_the_ellipsoid_of_weights(rng, n_unlabelled, container):
    X, U, eye = rng.normal(size=(6, 3)), rng.normal(size=(n_unlabelled, 3)), np.eye(3)
    tie = 0.3 * eye + 0.5 * U.T @ U
    shape = np.linalg.inv(np.block([[0.1 * eye + tie, -tie], [-tie, 0.2 * eye + tie]]))[3:, 3:]
    sums = np.array(list(itertools.product([-1, 1], repeat=6))) @ X
    suprema = np.sqrt(4 * ((sums @ shape) * sums).sum(axis=1))
    found = rademacher_complexity(
        container(X),
        method="easy_adapt++",
        X_unlabelled=container(U),
        unlabelled_penalty=0.5,
        loss_at_zero=4,
        **PENALTIES,
    )
    assert found.estimate == pytest.approx(suprema.mean() / 3)
    assert found.upper == pytest.approx(np.sqrt(np.mean(suprema**2)) / 3)


def test_monte_carlo_with_a_kernel(rng):
    X = rng.normal(size=(1000, 2))
    found = rademacher_complexity(X, kernel="rbf", gamma=0.5, n_draws=1000, **PENALTIES)
    signs = rng.choice([-1, 1], (1000, 1000))
    forms = (signs * (oracles.gram(X, X, gamma=0.5) @ signs)).sum(axis=0)
    assert found.estimate == pytest.approx(np.sqrt(forms * 0.4 / 0.11).mean() / 500, rel=0.04)
    shuffled = rademacher_complexity(X[::-1], kernel="rbf", gamma=0.5, n_draws=1000, **PENALTIES)
    assert shuffled.estimate == pytest.approx(found.estimate)
    assert rademacher(error=0.1, complexity=found).value == pytest.approx(0.349445, abs=1e-6)
    assert rademacher_complexity(trace=1000, n_samples=1000, **PENALTIES).terms == found.terms


def test_the_bound_drops_the_centre_and_shares_delta():
    centred = rademacher_complexity(TARGET, method="prior", prior_predictions=[3, 1], **PENALTIES)
    found = rademacher(error=0, complexity=centred, lipschitz=2, n_candidates=5)
    want = rademacher(error=0, complexity=2 * 4.242641, n_samples=2, delta=0.01)
    assert found.terms == pytest.approx(want.terms)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source_penalty": 0, "coupling": 0}, "must be above 0"),
        ({"method": "prior", "prior_norm": 50}, "class empty"),
        ({"prior_norm": 1}, 'need method="prior"'),
        ({"method": "easy_adapt++"}, "X_unlabelled goes with"),
        ({"trace": 3}, "either X, or trace"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        rademacher_complexity(TARGET, **options)
