import math
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import binom

from domainshift import bounds

SHIFT = {"n_unlabelled": 10**6, "vc_dim": 10, "divergence": 0.2, "joint_error": 0.02}
BEN_DAVID = {"source_error": 0.05, "n_labelled": 10**5, **SHIFT}
WEIGHTED = {"n_source": 10**5, "n_target": 2000, **SHIFT}
SOURCES = {
    "n_labelled": [50_000, 20_000, 30_000],
    "vc_dim": 10,
    "divergences": [0.2, 0.1, 0.5],
    "joint_errors": [0.05, 0, 0.2],
}
CRITIC = {
    "source_error": 0.08,
    "source_disagreement": 0.03,
    "target_disagreement": 0.15,
    "n_source": 2000,
    "n_target": 1000,
}
WORKED = [
    (bounds.ben_david, BEN_DAVID, 0.306211),
    (bounds.ben_david, BEN_DAVID | {"form": "2010-population"}, 0.238570),
    (bounds.ben_david, BEN_DAVID | {"form": "2006"}, 0.386258),
    (bounds.alpha_weighted, WEIGHTED, 0.562958),
    (bounds.multi_source, SOURCES, 0.466366),
    (bounds.disagreement, CRITIC, 0.267034),
    (bounds.binomial, {"n_errors": 5, "n_samples": 50}, 0.198833),
    (bounds.binomial, {"n_errors": 0, "n_samples": 50}, 0.058155),
    (bounds.mmd_deviation, {"n_source": 1000, "n_target": 500}, 0.301461),
    (bounds.mda_excess_risk, {"trace": 4, "n_samples": 1000}, 0.338876),
    # As printed, each of its three events has the probability 0.05.
    (
        bounds.mda_generalization,
        {"trace": 4, "n_domains": 5, "n_per_domain": 200, "delta": 0.15},
        3.426348,
    ),
    (bounds.rademacher, {"error": 0.1, "complexity": 0.120605, "n_samples": 1000}, 0.349445),
]


def near(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(("function", "arguments", "value"), WORKED)
def test_worked_values(function, arguments, value):
    bound = function(**arguments)
    assert bound.value == near(value)
    assert float(bound) == sum(bound.terms.values())
    assert bound.vacuous is (value >= 1)
    for shown in (str(bound), bound._repr_html_()):
        assert all(text in shown for text in [*bound.terms, f"{value:.4f}"])
        assert ("vacuous" in shown) == bound.vacuous
    assert pickle.loads(pickle.dumps(bound)).terms == bound.terms


@pytest.mark.parametrize(("function", "arguments", "_"), WORKED)
def test_each_number_is_checked(function, arguments, _):
    for delta in (0, 1, math.nan):
        with pytest.raises(ValueError, match="delta must be"):
            function(**arguments | {"delta": delta})
    unused = {"n_labelled"} if arguments.get("form") == "2010-population" else set()
    for name in arguments.keys() - unused:
        for bad in (-1, None, *[1.5] * ("error" in name)):
            with pytest.raises(ValueError, match=name):
                function(**arguments | {name: bad})


def source_sampling(n_labelled, vc_dim):
    arguments = BEN_DAVID | {"n_labelled": n_labelled, "vc_dim": vc_dim}
    return bounds.ben_david(**arguments, form="2006").terms["source sampling"]


def test_the_vc_term():
    assert source_sampling(10**5, 10) == near(0.067355)
    assert source_sampling(2000, 200) == near(1.267698)
    with pytest.raises(ValueError, match="at least vc_dim=200 rows"):
        source_sampling(199, 200)


def test_the_vc_term_covers_a_fair_coin_and_the_circulated_one_does_not():
    ours, m = source_sampling(10**4, 1), 10**4
    circulated = ours * 2 / math.sqrt(m)
    assert (ours, circulated) == (near(0.078193), near(0.001564))
    assert binom.cdf(m * (0.5 - ours), m, 0.5) < 1e-9
    assert binom.cdf(m * (0.5 - circulated), m, 0.5) == pytest.approx(0.378, abs=1e-3)


def test_only_the_2010_form_covers_swapped_features():
    # On {00, 11} against {01, 10} with the label x1, the classifier x2 errs on 0 and then on all.
    exact = {"source_error": 0, "n_labelled": 10**9, "n_unlabelled": 10**9, "joint_error": 0}
    assert bounds.ben_david(**exact, vc_dim=2, divergence=2).value >= 1
    old = bounds.ben_david(**exact, vc_dim=2, divergence=0, form="2006")
    assert old.value < 0.01
    assert "historical" in str(old)


@pytest.mark.parametrize("n_target", [0, 1, 2000, 25_000, 10**5])
def test_best_alpha_has_the_closed_form(n_target):
    m_s, m = 10**5, 10**5 + n_target
    c = 2 * math.sqrt(20 * math.log(2 * (m + 1)) + 2 * math.log(160))
    a = 0.12 + 4 * math.sqrt((20 * math.log(2e6) + math.log(160)) / 1e6)
    square = (c / a) ** 2
    want = (
        1 if n_target >= square else n_target / m * (1 + m_s / (square * m - m_s * n_target) ** 0.5)
    )
    found = bounds.alpha_weighted(**WEIGHTED | {"n_target": n_target})
    assert found.details["alpha"] == near(want)
    if n_target == 2000:
        assert (c, a, want) == (near(31.916645), near(0.188731), near(0.057224))


def test_a_given_alpha():
    assert bounds.alpha_weighted(**WEIGHTED, alpha=1).value == near(2 * 31.916645 / 2000**0.5)
    assert bounds.alpha_weighted(**WEIGHTED | {"n_source": 0}).details["alpha"] == 1
    with pytest.raises(ValueError, match="without labelled rows"):
        bounds.alpha_weighted(**WEIGHTED | {"n_target": 0}, alpha=0.5)


def test_best_weights(rng):
    weights = bounds.multi_source(**SOURCES).details["weights"]
    assert weights == near({0: 0.531669, 1: 0.468331, 2: 0})
    for _ in range(20):
        sizes, costs = rng.integers(10**3, 10**6, 5), rng.random(5)
        c = 2 * math.sqrt(6 * math.log(2 * (sizes.sum() + 1)) + 2 * math.log(160))
        best = minimize(
            lambda w, sizes, costs, c: 2 * c * math.sqrt((w**2 / sizes).sum()) + w @ costs,
            np.full(5, 0.2),
            (sizes, costs, c),
            bounds=[(0, 1)] * 5,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            tol=1e-12,
        )
        found = bounds.multi_source(
            n_labelled=sizes, vc_dim=3, divergences=costs, joint_errors=[0] * 5
        )
        assert found.value == near(best.fun)
    with pytest.raises(ValueError, match="sum to 1"):
        bounds.multi_source(**SOURCES, weights=[0.5, 0.5, 0.5])
    with pytest.raises(ValueError, match="2 values for 3 sources"):
        bounds.multi_source(**SOURCES, weights=[0.5, 0.5])


def test_binomial_inverts_the_tail():
    bound = bounds.binomial(n_errors=7, n_samples=40, n_candidates=5)
    assert binom.cdf(7, 40, bound.value) == pytest.approx(0.01)
    assert bounds.binomial(n_errors=4, n_samples=4).vacuous
    with pytest.raises(ValueError, match="from 0 to 4"):
        bounds.binomial(n_errors=5, n_samples=4)
