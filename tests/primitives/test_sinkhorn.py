"""`sinkhorn` and `sinkhorn_divergence`, against the log-domain iteration and against POT."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import domainshift as ds
import transport_oracles as oracle
from oracles import assert_close
from subprocesses import linux_only, run

pytestmark = pytest.mark.filterwarnings("error")

THREE, TWO = np.array([[0.0, 0], [1, 0], [0, 2]]), np.array([[1.0, 1], [2, 0]])
EXACT = {"epsilon": 1, "relative": False, "tol": 1e-12}


def samples(n=37, m=53, width=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, width)), 1.3 * rng.normal(size=(m, width)) + 0.5


def clusters(n=300, width=8):
    rng = np.random.default_rng(0)
    centres = 2 * rng.normal(size=(10, width))
    return (centres[rng.integers(10, size=n)] + rng.normal(size=(n, width)) for _ in range(2))


def distance(first, second):
    return np.abs(first - second).sum()


def test_known_values():
    result = ds.sinkhorn(THREE, TWO, **EXACT)
    assert result.plan()[:, 0] == pytest.approx([0.143581, 0.030964, 0.325456], abs=1e-6)
    assert (result.cost, result.objective) == pytest.approx((2.093439, 2.418399), abs=1e-6)
    assert ds.sinkhorn_divergence(THREE, TWO, **EXACT) == pytest.approx(1.697482, abs=1e-6)
    relaxed = ds.sinkhorn(THREE, TWO, rho=(1, None), **EXACT)
    assert relaxed.plan().sum(axis=1) == pytest.approx([0.217838, 0.595969, 0.186193], abs=1e-6)


@pytest.mark.parametrize("rho", [(None, None), (0.3, None), (None, 0.3), (0.2, 0.7)])
@pytest.mark.parametrize("shape", [(37, 53, 5), (1, 9, 2), (9, 1, 2), (130, 270, 300)])
def test_all_results_match_the_formulas(shape, rho, dtype, instruction_set, rng):
    X, Y = (rows.astype(dtype) for rows in samples(*shape))
    a, b = rng.dirichlet(np.ones(len(X))), rng.dirichlet(np.ones(len(Y)))
    C = cdist(X, Y, "sqeuclidean")
    unit, (tol, slack) = a @ C @ b, (1e-11, 1e-8) if dtype == np.float64 else (1e-5, 2e-4)
    want = oracle.sinkhorn(C, 0.1 * unit, a, b, [share and share * unit for share in rho])
    found = ds.sinkhorn(X, Y, X_weight=5 * a, Y_weight=b, rho=rho, tol=tol)
    assert found.plan().dtype == dtype
    assert distance(found.plan(), want.plan) < slack
    assert found.epsilon == pytest.approx(0.1 * unit, slack)
    assert found.cost == pytest.approx((want.plan * C).sum(), slack)
    assert found.objective == pytest.approx(want.objective, slack)
    assert distance(np.hstack(found.marginals), np.r_[want.plan.sum(1), want.plan.sum(0)]) < slack
    assert_close(np.add.outer(*found.potentials), np.add.outer(want.f, want.g), 10 * slack)


@pytest.mark.parametrize("epsilon", [0.1, 0.03, 0.003])
def test_plans_equal_those_of_pot(epsilon):
    ot = pytest.importorskip("ot")
    X, Y = samples()
    C, a, b = ot.dist(X, Y), ot.unif(len(X)), ot.unif(len(Y))
    want = ot.sinkhorn(a, b, C, epsilon * C.mean(), "sinkhorn_log", 100_000, stopThr=1e-12)
    assert (
        distance(ds.sinkhorn(X, Y, epsilon=epsilon, tol=1e-11, max_iter=9000).plan(), want) < 1e-8
    )


@pytest.mark.parametrize("rho", [(0.3, None), (0.2, 0.7)])
def test_unbalanced_plans_equal_those_of_pot(rho):
    ot = pytest.importorskip("ot")
    X, Y = samples()
    C, a, b = ot.dist(X, Y), ot.unif(len(X)), ot.unif(len(Y))
    penalties = [share * C.mean() if share else np.inf for share in rho]
    want = ot.sinkhorn_unbalanced(a, b, C, 0.1 * C.mean(), penalties, reg_type="kl", stopThr=1e-14)
    assert distance(ds.sinkhorn(X, Y, rho=rho, tol=1e-11).plan(), want) < 1e-8


@pytest.mark.parametrize("rho", [None, (0.01, None), (None, 0.01), 0.01])
def test_a_small_epsilon_converges(rho, dtype):
    X, Y = (rows.astype(dtype) for rows in clusters())
    found = ds.sinkhorn(X, Y, epsilon=0.003, rho=rho)
    assert found.n_iter < 300
    plan, (f, g) = found.plan(), found.potentials
    for sums, potentials, share in zip(
        (plan.sum(axis=1), plan.sum(axis=0)), (f, g), np.broadcast_to(rho, 2), strict=True
    ):
        penalty = share * found.epsilon / 0.003 if share else np.inf
        assert distance(sums, np.exp(-potentials / penalty) / 300) < 1.1e-3 * plan.sum()
    exponents = (np.add.outer(f, g) - cdist(X, Y, "sqeuclidean")) / found.epsilon
    assert distance(plan, np.exp(exponents) / 300**2) < 1e-3 * plan.sum()


@pytest.mark.parametrize("epsilon", [0.03, 0.01, 0.003])
def test_rows_with_few_distinct_values_converge(epsilon, dtype, rng):
    """Plain steps would take thousands of iterations to carry a little mass between them."""
    for _ in range(5):
        for X, Y in (rng.poisson(0.03, (2, 150, 2)), rng.integers(2, size=(2, 140, 3))):
            assert ds.sinkhorn(X.astype(dtype), Y.astype(dtype), epsilon=epsilon).n_iter < 500


@pytest.mark.parametrize("far", [30, 1e4])
@pytest.mark.parametrize("side", [0, 1])
def test_an_outlier_gets_its_mass(side, far, dtype):
    both = samples(300, 300)
    both[side][0] += far
    found = ds.sinkhorn(*(rows.astype(dtype) for rows in both), epsilon=0.03)
    assert found.n_iter < 60
    assert found.plan().sum(axis=1 - side)[0] == pytest.approx(1 / 300, rel=0.3)


def test_columns_that_get_next_to_nothing_have_true_potentials(dtype):
    X, Y = samples(20, 30, 2)
    Y[:3] += 15
    want = oracle.sinkhorn(cdist(X, Y, "sqeuclidean"), 0.5, rho=(None, 0.5))
    assert want.plan[:, :3].sum() < 1e-120
    options = {"epsilon": 0.5, "rho": (None, 0.5), "relative": False, "tol": 1e-5}
    assert_close(
        ds.sinkhorn(X.astype(dtype), Y.astype(dtype), **options).potentials[1], want.g, 1e-3
    )


@pytest.mark.parametrize("gap", [100, 1e6])
def test_distant_domains_have_the_plan_of_near_ones(gap, dtype):
    X = np.array([[0], [1]], dtype)
    plan = ds.sinkhorn(X, X + dtype(gap), epsilon=1, relative=False).plan()
    assert plan.ravel() == pytest.approx([0.365529, 0.134471, 0.134471, 0.365529], abs=1e-6)


def test_an_unbalanced_plan_may_have_no_mass_left():
    found = ds.sinkhorn(THREE, TWO + 1000, rho=1, **EXACT)
    assert (found.plan().sum(), found.cost, found.objective) == pytest.approx((0, 0, 3))


def test_a_huge_rho_is_the_balanced_problem():
    X, Y = samples()
    balanced, stiff = (ds.sinkhorn(X, Y, rho=rho, tol=1e-9) for rho in (None, 1e12))
    assert distance(stiff.plan(), balanced.plan()) < 1e-8
    assert stiff.objective == pytest.approx(balanced.objective, 1e-8)


@pytest.mark.parametrize("change", [lambda Z: 1000 * Z, lambda Z: Z / 1e9, lambda Z: Z + 1e6])
def test_units_and_origin_do_not_matter(change):
    X, Y = samples()
    assert distance(ds.sinkhorn(change(X), change(Y)).plan(), ds.sinkhorn(X, Y).plan()) < 1e-8


@pytest.mark.parametrize("rho", [None, 0.5])
def test_whole_weights_are_repeats_and_zero_leaves_a_row_out(rho, rng):
    X, Y = samples()
    a, b = rng.integers(3, size=len(X)), rng.integers(3, size=len(Y))
    X[a == 0], Y[b == 0] = 1e6, -1e6
    found = ds.sinkhorn(X, Y, X_weight=a, Y_weight=b, rho=rho)
    want = ds.sinkhorn(X.repeat(a, axis=0), Y.repeat(b, axis=0), rho=rho)
    merged = np.eye(len(X)).repeat(a, axis=1) @ want.plan() @ np.eye(len(Y)).repeat(b, axis=0)
    assert distance(found.plan(), merged) < 1e-8
    assert (found.plan()[np.outer(a, b) == 0] == 0).all()
    assert (found.cost, found.objective) == pytest.approx((want.cost, want.objective))
    assert np.isfinite(np.hstack(found.potentials)).all()


def test_weights_may_span_any_range(dtype, rng):
    X, Y = (rows.astype(dtype) for rows in samples())
    a, b = (np.exp(-rng.exponential(60, len(rows))) for rows in (X, Y))
    found = ds.sinkhorn(X, Y, X_weight=a, Y_weight=b, tol=1e-5)
    want = oracle.sinkhorn(cdist(X, Y, "sqeuclidean"), found.epsilon, a / a.sum(), b / b.sum())
    assert distance(found.plan(), want.plan) < 1e-4


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_equal_rows_give_the_independent_plan(container, dtype):
    X, b = container(np.full((7, 3), 0.1, dtype)), np.array([1, 2, 4])
    found = ds.sinkhorn(X, X[:3], Y_weight=b)
    assert_close(found.plan(), np.tile(b / 49, (7, 1)), 1e-6)
    assert (found.cost, ds.sinkhorn_divergence(X, X[:3])) == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.parametrize("density", [0.01, 0.3])
@pytest.mark.parametrize("dense_side", [None, 0, 1])
def test_sparse_rows_give_the_same(density, dense_side, dtype, rng):
    both = [rows * (rng.random(rows.shape) < density) for rows in samples(110, 600, 280)]
    both = [np.c_[rows, 1e3 + rng.normal(size=len(rows))].astype(dtype) for rows in both]
    given = [rows if side == dense_side else sp.csr_array(rows) for side, rows in enumerate(both)]
    slack = 1e-8 if dtype == np.float64 else 1e-4
    assert distance(ds.sinkhorn(*given).plan(), ds.sinkhorn(*both).plan()) < slack
    assert ds.sinkhorn_divergence(*given) == pytest.approx(ds.sinkhorn_divergence(*both), slack)


def test_neither_threads_nor_the_cache_change_a_bit(dtype):
    X, Y = (rows.astype(dtype) for rows in clusters(600))
    plans = []
    for n_threads, cache_size in ((1, 500), (2, 500), (2, 1), (2, 0)):
        with threadpool_limits(n_threads):
            plans.append(ds.sinkhorn(X, Y, epsilon=0.005, cache_size=cache_size).plan())
    assert all(np.array_equal(plan, plans[0]) for plan in plans)


def test_frames_are_matched_by_name_and_the_result_keeps_no_input():
    X, Y = samples()
    want = ds.sinkhorn(X, Y).plan()
    first, second = (pd.DataFrame(rows).add_prefix("x") for rows in (X, Y))
    assert distance(ds.sinkhorn(first, second.iloc[:, ::-1]).plan(), want) < 1e-12
    found = ds.sinkhorn(X, Y)
    X[:], Y[:] = 0, 0
    assert b"domainshift." not in (stored := pickle.dumps(found))
    assert np.array_equal(pickle.loads(stored).plan(), want)


@pytest.mark.parametrize(("epsilon", "max_iter"), [(0.1, 1), (0.001, 1), (0.001, 9), (1e-12, 30)])
def test_too_few_iterations_warn_with_the_true_error(epsilon, max_iter):
    with pytest.warns(ConvergenceWarning, match="error of") as caught:
        found = ds.sinkhorn(*samples(), epsilon=epsilon, max_iter=max_iter)
    assert found.n_iter == max_iter
    assert f"{found.error:.2g}" in str(caught[0].message)
    assert distance(found.plan().sum(axis=0), 1 / 53) == pytest.approx(found.error, 1e-3)


@pytest.mark.parametrize("function", [ds.sinkhorn, ds.sinkhorn_divergence])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"epsilon": 0}, "epsilon must be"),
        ({"epsilon": -1}, "epsilon must be"),
        ({"epsilon": 1e-320}, "epsilon comes to"),
        ({"rho": 0}, "rho must be"),
        ({"rho": (1, 2, 3)}, "rho must be"),
        ({"tol": np.nan}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"cache_size": -1}, "cache_size must be"),
        ({"relative": "no"}, "relative must be"),
        ({"X_weight": [1, -1, 1]}, "X_weight must not be negative"),
        ({"Y_weight": [0, 0]}, "Y_weight is zero for all"),
        ({"Y_weight": [1, 1, 1]}, "Y_weight has 3 values for 2"),
        ({"Y": TWO[:, :1]}, "2 features, but Y has 1"),
        ({"Y": TWO * np.nan}, "Y contains NaN"),
        ({"Y": TWO * 1e-200}, "too little to square"),
    ],
)
def test_bad_input_is_refused(function, options, cause):
    with pytest.raises(ValueError, match=cause):
        function(**{"X": THREE, "Y": TWO} | options)


@pytest.mark.parametrize("rho", [None, 0.5])
@pytest.mark.parametrize("epsilon", [0.1, 0.02])
def test_the_divergence_matches_its_formula(epsilon, rho, rng):
    X, Y = samples(15, 20)
    a, b = rng.dirichlet(np.ones(len(X))), rng.dirichlet(np.ones(len(Y)))
    unit = a @ cdist(X, Y, "sqeuclidean") @ b
    want = oracle.divergence(X, Y, epsilon * unit, a, b, rho and rho * unit)
    options = {"epsilon": epsilon, "rho": rho, "tol": 1e-9}
    for found in (
        ds.sinkhorn_divergence(X, Y, X_weight=a, Y_weight=b, **options),
        ds.sinkhorn_divergence(Y, X, X_weight=b, Y_weight=a, **options),
    ):
        assert found == pytest.approx(want, 1e-7)


@pytest.mark.parametrize("epsilon", [1, 0.1, 0.003])
def test_the_divergence_of_a_shifted_copy_is_the_squared_shift(epsilon, dtype):
    pair = np.array([[0], [1]], dtype)
    found = ds.sinkhorn_divergence(pair, pair + dtype(0.01), epsilon=epsilon)
    assert found == pytest.approx(1e-4, 2e-3)
    X = samples(200)[0].astype(dtype)
    assert 0 <= ds.sinkhorn_divergence(X, X[::-1], epsilon=epsilon) < 1e-5
    assert ds.sinkhorn_divergence(X, X + dtype(1), epsilon=epsilon) == pytest.approx(5, 1e-5)


def test_domain_distances_share_one_epsilon(rng):
    domains = rng.choice(["a", "b", "c"], 60)
    X = rng.normal(size=(60, 3)) + (domains == "c")[:, None]
    options = {"metric": "sinkhorn_divergence", "epsilon": 0.2, "tol": 1e-9}
    found = ds.domain_distances(X, domains=domains, **options)
    epsilon = 0.2 * cdist(X, X, "sqeuclidean").mean()
    parts = [X[domains == name] for name in "abc"]
    assert_close(found, [[oracle.divergence(p, q, epsilon) for q in parts] for p in parts], 1e-7)


def test_a_kernel_too_big_for_memory_is_refused():
    X = np.arange(1e6)[:, None]
    with pytest.raises(MemoryError, match=r"GB.*cache_size"):
        ds.sinkhorn(X, X, cache_size=1e9)


@linux_only
def test_a_large_job_takes_little_memory_and_stops_on_ctrl_c():
    code = """
        import os, resource, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = rng.normal(size=(300_000, 2))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            ds.sinkhorn(X, X)
        except KeyboardInterrupt:
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 300_000)
    """
    assert run(code, OMP_NUM_THREADS="2") == ["True"]
