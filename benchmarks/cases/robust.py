"""Constrained Bayes and its rivals."""

from functools import partial

import numpy as np
from scipy.special import expit

import domainshift as ds
from benchmarks import inputs
from benchmarks.case import Case
from benchmarks.pairs import STEPS, beside_one_linear_model
from benchmarks.scenes import FEW_LABELS
from domainshift._compute.chains import Classes, Sweeps, Term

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
    posterior = Classes(len(truth), target, sources)
    chains = Sweeps(posterior, truth, np.ones(truth.shape[1]), CHAINS, np.random.default_rng(0))
    chains.advance(np.zeros(n_steps // 2, bool), tune=True)
    return chains.advance(np.arange(n_steps // 2) % (n_steps // 100) == 0)[0]


def numpy_sample(truth, target, sources, n_steps):
    """Langevin steps with a Metropolis test for two classes, with the chains as rows."""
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
        drift = np.sqrt(step_size / 2) * (gradient + new_gradient)
        ratio = energy - new_energy + (drift * (noise - drift / 2)).sum(axis=1)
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


def classifier_fit(sampler):
    _, target, sources = problem(3000, 999, 1, np.float32)
    model = ds.ConstrainedBayesClassifier(sampler=sampler)
    labelled = {"X_target": target.X, "y_target": target.labels}
    return partial(model.fit, sources.X, sources.labels, domains=sources.groups, **labelled)


def regression_fit(n_per_source):
    data = ds.datasets.make_linear_gaussian(n_per_source, n_target=16, random_state=0)
    model = ds.ConstrainedBayesRegressor(n_steps=10_000)
    return partial(model.fit, data.X, data.y, domains=data.domains)


def samplers():
    small = problem(3000, 20, 1, np.float32)
    return partial(sample, *small, 400), partial(numpy_sample, *small, 4000)


def from_draws(n_classes):
    X, y, codes = inputs.labelled(60_000, 20, n_classes)
    model = ds.ScaledPosteriorClassifier(n_steps=STEPS)
    model.fit(X[:1000], y[:1000], domains=np.where(codes[:1000] == 0, "target", "source"))
    draws = model.coef_draws_.reshape(-1, X.shape[1]).T
    return partial(model.predict_proba, X), partial(np.matmul, X, draws)


CASES = [
    *(
        Case(
            f"`ScaledPosteriorClassifier.predict_proba`, 60,000 × 20, {n_classes} classes",
            "the rows times the draws",
            partial(from_draws, n_classes),
            aim=1 / 3,
        )
        for n_classes in (2, 3, 10)
    ),
    Case(
        "Constrained sampler, 3,000 × 20, 8 chains × 400 sweeps",
        "4,000 Langevin steps in NumPy, float32",
        samplers,
        aim=3,
    ),
    Case(
        "`ConstrainedBayesClassifier.fit`, 3,000 × 999, until the chains mix",
        "the line search, whose chains do not",
        lambda: map(classifier_fit, ("exact", "langevin")),
        aim=0.33,
    ),
    Case(
        "`ConstrainedBayesRegressor.fit`, 60,000 × 70, 10,000 sweeps",
        "the same on 1,500 rows",
        lambda: map(regression_fit, (20_000, 500)),
        aim=0.8,
    ),
    *beside_one_linear_model(ds.GroupDROClassifier()),
    *beside_one_linear_model(ds.GroupDRORegressor()),
    *beside_one_linear_model(ds.IRMClassifier()),
    *beside_one_linear_model(ds.IRMRegressor()),
    *beside_one_linear_model(
        ds.ConstrainedBayesClassifier(n_steps=STEPS), FEW_LABELS, is_linear=False
    ),
    *beside_one_linear_model(ds.ConstrainedBayesRegressor(n_steps=STEPS), FEW_LABELS),
    *beside_one_linear_model(
        ds.ScaledPosteriorClassifier(n_steps=STEPS), FEW_LABELS, is_linear=False
    ),
    *beside_one_linear_model(ds.ScaledPosteriorRegressor(), FEW_LABELS),
    *beside_one_linear_model(ds.DivDisClassifier(), FEW_LABELS),
]
