"""Statistics that tell one kind of shift from another."""

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc

from domainshift._compute.algebra import outer_product
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.types import Floats, Integers
from domainshift._models.class_mix import class_mix_by_em, non_negative_fit
from domainshift.primitives.moments import group_means
from domainshift.self_training._centred import TINY, Centred
from domainshift.self_training._sample import Sample, evenly
from domainshift.self_training._units import Units

_ROWS_FOR_CORRELATIONS = 400
_ROWS_FOR_NEIGHBOURS, _N_NEIGHBOURS = 1000, 5
_EM_STEPS, _PSEUDO_ROWS_PER_CLASS = 100, 2


def feature_shift_pvalue(sample: Sample, units: Units) -> float:
    """Test that the target's mean is a mixture of the source's class means."""
    n_classes, cells, prior = sample.n_classes, sample.cells, sample.prior
    rows = units.standardise(sample.X)
    if rows.shape[1] < 2 * n_classes:  # too few columns for the means alone to tell
        values = units.standardise(to_dense(sample.X)).base
        rows = Centred.plain(np.hstack([values, np.abs(values)]))
    means = rows.means(cells, n_classes + 1)
    offsets = means - prior @ means[:-1]
    span, gap = offsets[:-1].T, offsets[-1]
    basis = orth(span, rcond=1e-4)
    if not 0 < basis.shape[1] < len(gap):
        return 1.0
    change = np.linalg.lstsq(span, gap, rcond=1e-4)[0]
    mix = np.maximum(prior * (1 - change.sum()) + change, 0)
    unexplained = np.sum((gap - span @ change) ** 2)

    # What sampling alone would leave of the gap, outside the span of the class means.
    residuals = rows.minus(means, cells)
    along = residuals.dot(basis)
    energy = residuals.squares() - np.einsum("ij,ij->i", along, along)
    energy = np.bincount(cells, energy) / np.bincount(cells)
    expected = energy[:-1] @ ((mix / mix.sum()) ** 2 / np.bincount(sample.y))
    # A few rows' own spread says little, so the source's is the least that is assumed.
    spread = max(energy[-1] * sample.n_target / max(sample.n_target - 1, 1), energy[:-1].min())
    expected += spread / sample.n_target

    # Satterthwaite's degrees of freedom, from the inner products of different rows.
    picked = evenly(len(cells), _ROWS_FOR_CORRELATIONS)
    some = residuals.take(picked)
    products = (some.inner(some) - outer_product(along[picked])).astype(np.float64)
    diagonal, n_rows = products.diagonal(), len(picked)
    across = (np.sum(products**2) - np.sum(diagonal**2)) / (n_rows * (n_rows - 1))
    freedom = max(diagonal.mean() ** 2 / (across + TINY), 1)
    return float(chdtrc(freedom, freedom * unexplained / (max(expected, 0) + 1e-9)))


def distance_from_mixtures(source_scores: Floats, y: Integers, target_scores: Floats) -> float:
    """From the target's mean score to the hull of the class means, in within-class deviations."""
    means = group_means(source_scores, y, source_scores.shape[1])
    deviation = np.sqrt(np.sum((source_scores - means[y]) ** 2) / len(y)) + 1e-6
    heavy = 1e3  # makes the weights sum to one
    system = np.vstack([means.T / deviation, np.full(len(means), heavy)])
    goal = np.append(target_scores.mean(axis=0) / deviation, heavy)
    return float(np.linalg.norm(system @ non_negative_fit(system, goal) - goal))


def ranking_agreement(first: Floats, second: Floats) -> float:
    """The correlation of two tables of class scores, without each row's and each class's offset."""
    a, b = (s - s.mean(axis=0) - s.mean(axis=1, keepdims=True) + s.mean() for s in (first, second))
    return float(np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b) + TINY))


def coherence_gain(rows: Centred, probabilities: Floats, rivals: list[Floats]) -> float:
    """How much better than any rival's the labels agree between neighbours, in Cohen's kappa."""
    if rows.shape[0] <= _N_NEIGHBOURS:
        return 0.0
    picked = evenly(rows.shape[0], _ROWS_FOR_NEIGHBOURS)
    neighbours = rows.take(picked).nearest(_N_NEIGHBOURS)

    def kappa(table: Floats) -> float:
        labels = table[picked].argmax(axis=1)
        around = labels[neighbours]
        chance = (np.bincount(labels) / len(labels))[around].mean()
        return float(((around == labels[:, None]).mean() - chance) / (1.01 - chance))

    return kappa(probabilities) - max(map(kappa, rivals))


def cautious_mix_ratios(probabilities: Floats, prior: Floats) -> Floats:
    """The target's class shares over `prior`: EM with a prior, shrunk by its likelihood ratio."""
    n_classes = len(prior)
    mix = class_mix_by_em(
        probabilities, prior, pseudo_rows=_PSEUDO_ROWS_PER_CLASS * n_classes, most_steps=_EM_STEPS
    )
    evidence = 2 * np.log(probabilities @ (mix / prior)).sum()
    return 1 + max(0, 1 - (n_classes + 3) / max(evidence, TINY)) * (mix / prior - 1)
