import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp
from scipy.stats import kstest, truncnorm
from threadpoolctl import threadpool_limits

from domainshift.primitives.chains import (
    Ellipsoids,
    Plan,
    Term,
    gibbs_ellipsoids,
    langevin_classes,
    langevin_ellipsoids,
)

DISC = Ellipsoids(np.array([1.5, 0]), np.ones(2), np.eye(2)[None], np.zeros((1, 2)), -np.ones(1))


def plan(n_steps, n_kept, n_chains=8):
    return Plan(n_chains, n_steps, n_kept, np.random.default_rng(0))


def disc_summary(points):
    points = points.reshape(-1, 2)
    return points[:, 0].mean(), points[:, 0].std(), np.mean(np.hypot(*points.T) > 0.9)


@pytest.mark.parametrize("sampler", ["metropolis", "preconditioned", "gibbs"])
def test_exact_samplers_match_rejection_on_the_disc(sampler, rng):
    proposed = rng.normal(size=(400_000, 2)) + DISC.means
    expected = disc_summary(proposed[np.hypot(*proposed.T) <= 1])
    if sampler == "gibbs":
        run = gibbs_ellipsoids(DISC, np.zeros(2), plan(10_000, 5000))
    else:
        root = np.ones(2) if sampler == "metropolis" else np.array([[1.5, 0.4], [0.4, 0.7]])
        run = langevin_ellipsoids(DISC, np.zeros(2), root, plan(50_000, 5000))
        assert run.acceptance == pytest.approx(0.4, abs=0.12)
    assert np.linalg.norm(run.draws, axis=2).max() <= 1
    np.testing.assert_allclose(disc_summary(run.draws), expected, atol=0.012)


def test_line_search_stays_inside_but_piles_up_at_the_edge():
    run = langevin_ellipsoids(DISC, np.zeros(2), np.ones(2), plan(20_000, 2000), exact=False)
    assert np.linalg.norm(run.draws, axis=2).max() <= 1
    assert disc_summary(run.draws)[2] > 0.25  # 0.188 is right


@pytest.mark.parametrize(
    ("low", "high"), [(-1, 1), (-0.1, 5), (0.2, 0.3), (2, 9), (40, 41), (-301, -300), (8, 8.001)]
)
def test_gibbs_draws_truncated_normals_however_far_out(low, high):
    interval = Ellipsoids(
        np.zeros(1), np.ones(1), np.ones((1, 1, 1)), np.array([[low + high]]) / 2, np.r_[low * high]
    )
    draws = gibbs_ellipsoids(interval, np.r_[low + high] / 2, plan(1000, 500)).draws.ravel()
    assert kstest(draws, truncnorm(low, high).cdf).pvalue > 1e-3


def row_losses(models, X, y, loss):
    """Of shape (models, rows), straight from the definitions."""
    logits = np.einsum("mkj,ij->mik", models, X)
    if logits.shape[2] == 1:
        logits = np.concatenate([0 * logits, logits], axis=2)
    is_own = np.arange(logits.shape[2]) == y[:, None]
    own = (logits * is_own).sum(axis=2)
    margins = own - np.where(is_own, -np.inf, logits).max(axis=2)
    if loss == "log_loss":
        return logsumexp(logits, axis=2) - own
    return np.maximum(0, 1 - margins) if loss == "hinge" else margins <= 0


def term(rng, truth, n_rows, numbers, loss, density=1.0):
    X = rng.normal(size=(n_rows, truth.shape[1])).astype(np.float32)
    X *= rng.random(X.shape) < density
    logits = X @ truth.T + rng.gumbel(size=(n_rows, len(truth))) / 3
    y = logits.argmax(axis=1) if len(truth) > 1 else (logits[:, 0] > 0).astype(np.int64)
    return Term(X, np.arange(n_rows) * len(numbers) // n_rows, y, np.array(numbers, float), loss)


def group_sums(models, rows):
    return row_losses(models, rows.X, rows.labels, rows.loss) @ np.eye(2)[rows.groups]


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize(
    ("loss", "risk"), [("log_loss", "error"), ("hinge", "log_loss"), ("error", "error")]
)
def test_classifier_draws_match_weighted_rejection(n_outputs, loss, risk, rng):
    truth = np.array([[1.0, 0.5], [-1, 0.5], [0, -1]])[:n_outputs]
    fitted = term(rng, truth[:, ::-1], 6, [1, 0.3], loss)
    limited = term(rng, truth, 20, [0, 0], risk)
    limited = limited._replace(numbers=group_sums(truth[None], limited)[0] + 3.5)
    models = rng.normal(size=(60_000, *truth.shape))
    models = models[(group_sums(models, limited) <= limited.numbers).all(axis=1)]
    weights = np.exp(-group_sums(models, fitted) @ fitted.numbers)

    run = langevin_classes(truth, 1.0, fitted, limited, np.ones(2), plan(12_000, 1000))
    draws = run.draws.reshape(-1, *truth.shape)
    assert (group_sums(draws, limited) <= limited.numbers + 1e-5).all()
    for power in (1, 2):
        expected = np.average(models**power, axis=0, weights=weights)
        np.testing.assert_allclose((draws**power).mean(axis=0), expected, atol=0.07 * power)


@pytest.mark.parametrize("n_outputs", [1, 7])
@pytest.mark.parametrize("exact", [True, False])
def test_long_and_sparse_rows_give_the_same_feasible_draws(n_outputs, exact, rng, instruction_set):
    truth = 2 * rng.normal(size=(n_outputs, 70))
    fitted = term(rng, truth, 300, [0.1, 1], "log_loss", density=0.08)
    limited = term(rng, truth, 700, [0, 0], "error", density=0.08)
    limited = limited._replace(numbers=group_sums(truth[None], limited)[0] + 9)
    dense = langevin_classes(truth, 1.0, fitted, limited, np.ones(70), plan(30, 5, 3), exact=exact)
    terms = [part._replace(X=sp.csr_array(part.X)) for part in (fitted, limited)]
    sparse = langevin_classes(truth, 1.0, *terms, np.ones(70), plan(30, 5, 3), exact=exact)
    assert np.abs(dense.draws - truth).max() > 0.05
    assert (group_sums(dense.draws.reshape(-1, *truth.shape), limited) <= limited.numbers).all()
    np.testing.assert_allclose(sparse.draws, dense.draws, atol=1e-4)


def test_draws_do_not_depend_on_the_thread_count(rng):
    truth = rng.normal(size=(3, 150))
    fitted = term(rng, truth, 1100, [0.1, 1], "log_loss")
    limited = term(rng, truth, 2000, [200, 200], "log_loss")
    ball = Ellipsoids(np.ones(60), np.ones(60), np.eye(60)[None], np.zeros((1, 60)), -np.ones(1))
    results = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            run = langevin_classes(truth, 1.0, fitted, limited, np.ones(150), plan(40, 4))
            results.append([run.draws, gibbs_ellipsoids(ball, np.zeros(60), plan(100, 4)).draws])
    assert run.acceptance > 0
    np.testing.assert_equal(*results)
