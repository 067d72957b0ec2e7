import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp
from scipy.stats import binom, kstest, truncnorm
from threadpoolctl import threadpool_limits

from domainshift._compute.chains import (
    Classes,
    Ellipsoids,
    Gibbs,
    Hamiltonian,
    LineSearch,
    Sweeps,
    Term,
)

DISC = Ellipsoids(np.array([1.5, 0]), np.ones(2), np.eye(2)[None], np.zeros((1, 2)), -np.ones(1))


def sample(sampler, posterior, start, n_steps, *, spacing=1, scales=None, n_chains=8):
    """Draws in one stack, after a fifth as many steps of tuning."""
    scales = np.ones(start.shape[-1]) if scales is None else np.array(scales)
    settings = () if sampler is Gibbs else (scales,)
    chains = sampler(posterior, start, *settings, n_chains, np.random.default_rng(0))
    chains.advance(np.zeros(n_steps // 5, bool), tune=True)
    is_kept = np.arange(n_steps) % spacing == 0
    draws = np.concatenate([chains.advance(is_kept[part])[0] for part in chains.parts(n_steps)], 1)
    return draws.reshape(-1, *start.shape)


def disc_summary(points):
    points = points.reshape(-1, 2)
    return points[:, 0].mean(), points[:, 0].std(), np.mean(np.hypot(*points.T) > 0.9)


def test_gibbs_matches_rejection_on_the_disc(rng):
    proposed = rng.normal(size=(400_000, 2)) + DISC.means
    expected = disc_summary(proposed[np.hypot(*proposed.T) <= 1])
    draws = sample(Gibbs, DISC, np.zeros(2), 5000)
    assert np.linalg.norm(draws, axis=1).max() <= 1
    np.testing.assert_allclose(disc_summary(draws), expected, atol=0.012)


def test_line_search_stays_inside_but_piles_up_at_the_edge():
    draws = sample(LineSearch, DISC, np.zeros(2), 10_000)
    assert np.linalg.norm(draws, axis=1).max() <= 1
    assert disc_summary(draws)[2] > 0.25  # 0.188 is right


@pytest.mark.parametrize(
    ("low", "high"), [(-1, 1), (-0.1, 5), (0.2, 0.3), (2, 9), (40, 41), (-301, -300), (8, 8.001)]
)
def test_gibbs_draws_truncated_normals_however_far_out(low, high):
    interval = Ellipsoids(
        np.zeros(1), np.ones(1), np.ones((1, 1, 1)), np.array([[low + high]]) / 2, np.r_[low * high]
    )
    draws = sample(Gibbs, interval, np.r_[low + high] / 2, 500).ravel()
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


def assert_matches_weighted_rejection(draws, fitted, limited, rng):
    models = rng.normal(size=(100_000, *draws.shape[1:]))
    if limited is not None:
        assert (group_sums(draws, limited) <= limited.numbers + 1e-5).all()
        models = models[(group_sums(models, limited) <= limited.numbers).all(axis=1)]
    weights = np.exp(-group_sums(models, fitted) @ fitted.numbers)
    for power in (1, 2):
        expected = np.average(models**power, axis=0, weights=weights)
        np.testing.assert_allclose((draws**power).mean(axis=0), expected, atol=0.05 * power)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize(
    ("sampler", "loss", "risk"),
    [
        (Sweeps, "log_loss", "error"),
        (Sweeps, "hinge", "log_loss"),
        (Sweeps, "error", "error"),
        (Hamiltonian, "log_loss", "error"),
        (Hamiltonian, "hinge", "error"),
        (Hamiltonian, "log_loss", None),
    ],
)
def test_classifier_draws_match_weighted_rejection(n_outputs, sampler, loss, risk, rng):
    truth = np.array([[1.0, 0.5], [-1, 0.5], [0, -1]])[:n_outputs]
    fitted, limited = term(rng, truth[:, ::-1], 6, [1, 0.3], loss), None
    if risk is not None:
        limited = term(rng, truth, 20, [0, 0], risk)
        limited = limited._replace(numbers=group_sums(truth[None], limited)[0] + 3.5)
    spacing = 10 if sampler is Sweeps else 2
    posterior = Classes(n_outputs, fitted, limited)
    draws = sample(sampler, posterior, truth, 800 * spacing, spacing=spacing, scales=[1, 0.6])
    assert_matches_weighted_rejection(draws, fitted, limited, rng)


@pytest.mark.parametrize("sampler", [Sweeps, Hamiltonian])
def test_repeated_and_empty_rows_match_rejection(sampler, rng):
    """Equal rows with other labels cross together, and the allowed set has separate parts."""
    truth = np.array([[1.0, 0.5, -0.5]])
    X = rng.integers(-1, 2, size=(60, 3)).astype(np.float32)
    X[0] = 0
    y = (X @ truth[0] + rng.normal(size=60) > 0).astype(np.int64)
    limited = Term(X, np.arange(60) % 2, y, np.zeros(2), "error")
    start = np.array([[1.0, 0.6, -0.47]])
    limited = limited._replace(numbers=group_sums(start[None], limited)[0] + 2)
    fitted = term(rng, truth[:, ::-1], 4, [1, 1], "log_loss")
    draws = sample(sampler, Classes(1, fitted, limited), start, 3000, spacing=3)
    assert_matches_weighted_rejection(draws, fitted, limited, rng)


@pytest.mark.parametrize(("sampler", "n_steps"), [(Sweeps, 2500), (Hamiltonian, 300)])
@pytest.mark.parametrize(("n_outputs", "n_classes"), [(1, 2), (4, 4)])
def test_orthogonal_rows_err_as_a_truncated_binomial(sampler, n_steps, n_outputs, n_classes, rng):
    """Their logits are independent under the prior, which gives the answer in any dimension."""
    X = np.linalg.qr(rng.normal(size=(50, 40)))[0].T.astype(np.float32)
    y = rng.integers(n_classes, size=40)
    limited = Term(X, np.arange(40) // 20, y, np.array([4.0, 8.0]), "error")
    start = (np.eye(n_classes)[y].T - 1 / n_classes)[-n_outputs:] @ X
    posterior = Classes(n_outputs, None, limited)
    draws = sample(
        sampler, posterior, start, n_steps, spacing=n_steps // 300, scales=np.linspace(0.7, 1, 50)
    )
    for errors, limit in zip(group_sums(draws, limited).T, (4, 8), strict=True):
        chances = binom.pmf(np.arange(limit + 1), 20, 1 - 1 / n_classes)
        shares = np.bincount(errors.astype(int)) / len(errors)
        np.testing.assert_allclose(shares, chances / chances.sum(), atol=0.03)
    # The limit is on directions alone, so the length keeps its prior.
    assert (draws**2).mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("n_outputs", [1, 7])
@pytest.mark.parametrize("sampler", [Sweeps, Hamiltonian, LineSearch])
def test_long_and_sparse_rows_give_the_same_feasible_draws(
    n_outputs, sampler, rng, instruction_set
):
    truth = 2 * rng.normal(size=(n_outputs, 70))
    fitted = term(rng, truth, 300, [0.1, 1], "log_loss", density=0.08)
    limited = term(rng, truth, 700, [0, 0], "error", density=0.08)
    limited = limited._replace(numbers=group_sums(truth[None], limited)[0] + 9)
    sparse_terms = [part._replace(X=sp.csr_array(part.X)) for part in (fitted, limited)]
    # Reflections magnify rounding, so only short trajectories can agree.
    n_steps, scale = (1, 0.15) if sampler is Hamiltonian else (15, 1)
    dense, sparse = (
        sample(sampler, Classes(n_outputs, *terms), truth, n_steps, scales=[scale] * 70, n_chains=3)
        for terms in ((fitted, limited), sparse_terms)
    )
    assert np.abs(dense - truth).max() > 0.05
    assert (group_sums(dense, limited) <= limited.numbers).all()
    np.testing.assert_allclose(sparse, dense, atol=1e-3)


@pytest.mark.parametrize("sampler", [Sweeps, Hamiltonian, LineSearch, Gibbs])
def test_draws_do_not_depend_on_the_thread_count(sampler, rng):
    start = rng.normal(size=(3, 150))
    fitted = term(rng, start, 1100, [0.1, 0.1], "log_loss")
    posterior = Classes(3, fitted, term(rng, start, 1000, [100, 100], "error"))
    if sampler is Gibbs:
        posterior = Ellipsoids(
            np.ones(60), np.ones(60), np.eye(60)[None], np.zeros((1, 60)), -np.ones(1)
        )
        start = np.zeros(60)
    results = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            results.append(sample(sampler, posterior, start, 10, scales=np.full(150, 0.2)))
    assert (results[0] != start).any()
    np.testing.assert_equal(*results)
