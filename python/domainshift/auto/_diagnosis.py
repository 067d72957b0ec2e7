"""What the rows alone say about a shift. The policy decides what to make of it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc, ndtr

from domainshift._compute import algebra
from domainshift._features.robust_columns import (
    are_continuous,
    have_many_values,
)
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift._models.class_mix import class_mix_by_em, class_shares
from domainshift._models.subsamples import evenly
from domainshift.auto._own_changes import (
    MEDIAN_SIZE,
    TINY,
    closest_mix,
    least_own_changes,
    unit_factors,
)
from domainshift.auto._problem import Problem, once_per_problem
from domainshift.learners.landmark_ridge import LandmarkRidgeClassifier
from domainshift.learners.scaler import TableScaler
from domainshift.primitives.moments import group_means, means_and_variances

_MOST_ROWS, _MOST_COLUMNS, _N_LANDMARKS = 2000, 500, 150
_ROWS_FOR_CORRELATIONS = 400


@dataclass(frozen=True)
class ClassMix:
    """The source's class shares and two estimates of the target's, from a calibrated model."""

    source: Floats
    # The mean probability, which is right if the rule stayed; and EM's, if the classes did.
    expected: Floats
    likeliest: Floats
    pvalue: float
    # The share of a constant's Brier score that the model removes.
    separation: float


@dataclass(frozen=True)
class Diagnosis:
    """Statistics of a sample of rows and columns. The defaults are those of no shift."""

    # Of the test that a class mix explains the mean and spread of every column.
    pvalue: float = np.nan
    # The p-value of each feature that was tested, adjusted for their number; most moved first.
    pvalues: dict[int, float] = field(default_factory=dict)
    # How many uncorrelated columns those that moved are worth.
    n_moved: float = 0.0
    # The share of the amounts that an offset and a gain could align in both domains.
    continuous_share: float = 0.0
    # Given the other columns: the typical offset, added up over the columns, in deviations.
    offset: float = 0.0
    # Given the other columns: the logarithm of the typical ratio of deviations.
    log_gain: float = 0.0
    mix: ClassMix | None = None
    # The factor of each feature that seems to be in another unit.
    units: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Sample:
    source: Floats
    target: Floats
    y: Integers
    columns: Integers
    scaler: TableScaler

    @cached_property
    def scaled(self) -> tuple[Floats, Floats]:
        return self.scaler.transform(self.source), self.scaler.transform(self.target)


@once_per_problem
def _sample_of(problem: Problem) -> _Sample:
    problem = problem.unweighted
    source = np.flatnonzero(~problem.in_target)[:_MOST_ROWS]
    X = problem.features[np.append(source, np.flatnonzero(problem.in_target)[:_MOST_ROWS])]
    columns = _columns_to_test(X)
    X = to_dense(X[:, columns]).astype(np.float64)
    scaler = TableScaler(categorical=problem.encoder.is_category_[columns]).fit(X)
    y = np.zeros(len(source), int) if problem.classes is None else problem.y[source]
    return _Sample(X[: len(source)], X[len(source) :], y, columns, scaler)


def _columns_to_test(X: Matrix) -> Integers:
    if not sp.issparse(X):
        return evenly(X.shape[1], _MOST_COLUMNS)
    return np.argsort(-np.bincount(X.indices, minlength=X.shape[1]), kind="stable")[:_MOST_COLUMNS]


def diagnose(problem: Problem) -> Diagnosis:
    if not problem.in_target.any():
        return Diagnosis()
    sample = _sample_of(problem)
    source, target = sample.scaled
    y = np.unique(sample.y, return_inverse=True)[1]
    # A score's size follows the column's spread, and depends on the class mix as its mean does.
    n_numbers, origins = len(sample.scaler.mean_), sample.scaler.origins_
    old, new = (np.hstack([part, np.abs(part[:, :n_numbers])]) for part in (source, target))
    errors, cautious = _unexplained_errors(old, new, y)
    # Half of the level is for a few columns that moved far, and half for many that moved a little.
    by_itself = min(4 * ndtr(-cautious.max()) * len(errors), 1)
    # Columns that moved mislead the mix, which must not get one that stayed named with them.
    largest, named = np.zeros(len(sample.columns)), _unexplained_errors(old, new, 0 * y)[1]
    np.maximum.at(largest, np.append(origins, origins[:n_numbers]), np.minimum(cautious, named))
    adjusted = np.minimum(4 * ndtr(-largest) * len(errors), 1)
    order = np.argsort(-largest.round(6), kind="stable")
    varies = np.ptp(np.vstack([source, target]), axis=0) > 0
    errors, n_free = errors[: len(varies)][varies], _independent_count(source[:, varies], y)
    together = chdtrc(n_free, n_free * np.mean(errors**2)) if len(errors) else 1.0
    # Half of the columns that did not move are within the median error (Storey 2002).
    share_moved = max(1 - 2 * np.mean(errors < MEDIAN_SIZE), 0) if len(errors) else 0.0

    is_quantity = problem.encoder.is_quantity_[sample.columns]
    is_amount = is_quantity & have_many_values(sample.source)
    is_continuous = is_amount & are_continuous(sample.source) & are_continuous(sample.target)
    is_varied = is_quantity & (np.fmax.reduce(sample.source) > np.fmin.reduce(sample.source))
    old, new = sample.source[:, is_amount], sample.target[:, is_amount]
    factors = unit_factors(old, new)
    # A few columns in another unit would make those that they predict look changed too.
    new = new / factors if 2 * np.sum(factors != 1) < len(factors) else new
    units = zip(sample.columns[is_amount].tolist(), factors.tolist(), strict=True)
    return Diagnosis(
        float(min(by_itself, 2 * together)),
        dict(zip(sample.columns[order].tolist(), adjusted[order].tolist(), strict=True)),
        float(share_moved * n_free * np.mean(is_quantity[origins])),
        float(is_continuous.sum() / max(is_varied.sum(), 1)),
        *least_own_changes(old, new, y),
        None if problem.classes is None else estimate_class_mix(problem),
        {j: factor for j, factor in units if factor != 1},
    )


def _independent_count(X: Floats, y: Integers) -> float:
    """Return how many uncorrelated columns these are worth within the classes (Satterthwaite)."""
    if min(X.shape) < 2:
        return 1.0
    residuals = X - group_means(X, y, int(y.max()) + 1)[y]
    residuals /= residuals.std(axis=0) + 1e-6
    products = algebra.outer_product(residuals[:_ROWS_FOR_CORRELATIONS])
    own, n_rows = products.diagonal(), len(products)
    across = (np.sum(products**2) - own @ own) / (n_rows * (n_rows - 1))
    return float(np.clip(own.mean() ** 2 / (across + TINY), 1, X.shape[1]))


@once_per_problem
def estimate_class_mix(problem: Problem) -> ClassMix:
    sample = _sample_of(problem)
    (source, target), y = sample.scaled, sample.y
    n_classes = 0 if problem.classes is None else len(problem.classes)
    present, prior = np.unique(y), class_shares(y, n_classes)
    if len(present) < 2:
        return ClassMix(prior, prior, prior, 1.0, 0.0)
    model = LandmarkRidgeClassifier(_N_LANDMARKS).fit(source, y)
    probabilities, known = model.predict_proba(target), prior[present]
    likeliest = class_mix_by_em(probabilities, known, pseudo_rows=2 * len(present), most_steps=100)
    # The likelihood ratio takes the model as exact, but the source is a sample too.
    ratio = 2 * np.log(probabilities @ (likeliest / known)).sum() * len(y) / (len(y) + len(target))
    spread = np.eye(n_classes)[present]
    pvalue = float(chdtrc(len(present) - 1, max(ratio, 0)))
    # Noise alone gives a ratio of one for each free share.
    likeliest += (known - likeliest) * (len(present) - 1) / max(ratio, len(present) - 1)
    expected = (probabilities.sum(axis=0) + known) / (len(target) + 1)
    return ClassMix(prior, expected @ spread, likeliest @ spread, pvalue, model.held_out_r2_)


def _unexplained_errors(source: Floats, target: Floats, y: Integers) -> tuple[Floats, Floats]:
    """Return by how many standard errors each target mean misses the closest mix of the classes.

    The second array is fit for the far tail, where one row of a rare value would pass for a shift.
    """
    counts = np.bincount(y)
    means, variances = means_and_variances(source, y, len(counts))
    [mean], [variance] = means_and_variances(target)
    prior, both = counts / len(y), np.vstack([source, target])
    within = prior @ variances
    weights = 1 / np.sqrt(within + 0.01 * both.var(axis=0) + TINY)
    mix = closest_mix(means * weights, mean * weights, prior)
    gaps = np.abs(mean - mix @ means)
    # A few rows' own spread says little, so that of all rows is the least that is assumed.
    noise = np.maximum(variance, both.var(axis=0)) / len(target)
    noise += (mix**2 / counts) @ np.maximum(variances, within)
    # As in Bernstein's inequality.
    reach = np.abs(both - both.mean(axis=0)).max(axis=0) / min(len(y), len(target))
    return gaps / np.sqrt(noise + TINY), gaps / np.sqrt(noise + reach * gaps / 3 + TINY)
