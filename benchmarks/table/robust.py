"""The constrained sampler."""

from functools import partial

import numpy as np
from scipy.special import expit

import domainshift as ds
from benchmarks.table.harness import Case
from domainshift.primitives.chains import Plan, Term, langevin_classes

CHAINS, TARGET_ROWS = 8, 16


def problem(n_rows, width, n_outputs, dtype):
    """A true model, its target rows, and four sources in which it is well within the bound."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(n_outputs, width))

    def term(count, n_groups, number, loss):
        X = rng.normal(size=(count, width)).astype(dtype)
        logits = X @ truth.T
        y = logits.argmax(axis=1) if n_outputs > 1 else (logits[:, 0] > 0).astype(np.int64)
        groups = np.arange(count) * n_groups // count
        order = np.lexsort((y, groups))
        return Term(X[order], groups, y[order], np.full(n_groups, float(number)), loss)

    return truth, term(TARGET_ROWS, 1, 1, "log_loss"), term(n_rows, 4, n_rows // 40, "error")


def sample(truth, target, sources, n_steps):
    plan = Plan(CHAINS, n_steps, 50, np.random.default_rng(0))
    return langevin_classes(truth, 1.0, target, sources, np.ones(truth.shape[1]), plan)


def numpy_sample(truth, target, sources, n_steps):
    """The same binary sampler, with chains as rows: the same effective draws for each step."""
    rng = np.random.default_rng(0)
    signed_target, signed = (part.X.T * (2 * part.labels - 1) for part in (target, sources))
    signed = np.ascontiguousarray(signed, sources.X.dtype)
    starts = np.searchsorted(sources.groups, np.arange(len(sources.numbers)))

    def energy_and_gradient(points):
        margins = points @ signed_target
        energy = np.logaddexp(0, -margins).sum(axis=1) + (points**2).sum(axis=1) / 2
        return energy, points - expit(-margins) @ signed_target.T

    points, step_size, draws = np.tile(truth, (CHAINS, 1)), 0.05, []
    energy, gradient = energy_and_gradient(points)
    for step in range(n_steps):
        noise = rng.standard_normal(points.shape)
        proposed = points - step_size * gradient + np.sqrt(2 * step_size) * noise
        new_energy, new_gradient = energy_and_gradient(proposed)
        pull = np.sqrt(step_size / 2) * (gradient + new_gradient)
        ratio = energy - new_energy + (pull * (noise - pull / 2)).sum(axis=1)
        wrong = proposed.astype(signed.dtype) @ signed <= 0
        errors = np.add.reduceat(wrong, starts, axis=1, dtype=np.int32)
        moved = (-rng.standard_exponential(CHAINS) < ratio) & (errors <= sources.numbers).all(
            axis=1
        )
        points[moved], gradient[moved] = proposed[moved], new_gradient[moved]
        energy[moved] = new_energy[moved]
        if step < n_steps // 2:
            gain = max(0.05, 2 / np.sqrt(4 + step))
            step_size = min(0.5, step_size * np.exp(gain * (moved.mean() - 0.4)))
        elif step % (n_steps // 100) == 0:
            draws.append(points.copy())
    return np.stack(draws, axis=1)


def products_alone(truth, target, sources, n_steps):
    points = np.tile(truth, (CHAINS, 1)).astype(np.float32).T.copy()
    out = np.empty((len(sources.X), points.shape[1]), np.float32)
    for _ in range(n_steps):
        np.matmul(sources.X, points, out=out)
        target.X.T @ (target.X @ points)


def regression_fit(n_per_source):
    data = ds.datasets.make_linear_gaussian(n_per_source, n_target=16, random_state=0)
    model = ds.ConstrainedBayesRegressor(n_steps=10_000)
    return partial(model.fit, data.X, data.y, domains=data.domains)


def cases():
    small = (*problem(3000, 20, 1, np.float32), 4000)
    yield Case(
        "Constrained sampler, 3,000 × 20, 8 chains × 4,000 steps",
        partial(sample, *small),
        "the same in NumPy, float32",
        partial(numpy_sample, *small),
        3,
        dtype=np.float32,
    )
    large = (*problem(5000, 512, 7, np.float32), 200)
    yield Case(
        "Constrained sampler, 5,000 × 512, 7 classes, 8 chains × 200 steps",
        partial(sample, *large),
        "its matrix products alone",
        partial(products_alone, *large),
        round(1 / 1.5, 2),
        2 * 5000 * 512 * 7 * CHAINS * 200,
        np.float32,
    )
    yield Case(
        "`ConstrainedBayesRegressor.fit`, 60,000 × 70, 10,000 sweeps",
        regression_fit(20_000),
        "the same on 1,500 rows",
        regression_fit(500),
        0.8,
    )
