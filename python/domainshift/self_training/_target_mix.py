"""The target's class mix when its features have moved too.

Estimators that assume label shift alone read any other shift as a change of mix. This one takes
the size of the other shift from the directions in which the classes do not differ.
"""

import numpy as np
from scipy.special import softmax

from domainshift._compute.algebra import cholesky, solve_triangular
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift._models.subsamples import evenly
from domainshift.primitives.moments import cell_moments, means_and_variances
from domainshift.self_training._centred import TINY, Centred
from domainshift.self_training._pseudo_labels import ramp
from domainshift.self_training._sample import Sample

_GUARD, _CONCENTRATION = 2.0, 2.0
_SMALLEST_SHARE_OF_PRIOR = 0.1
# A marker's class means are this many standard errors apart.
_MARKER_ERRORS = 3
# Weaker columns are still clues to a row's class, against which the markers are checked.
_CLUE_ERRORS = 2
_LEAST_VOTE, _MOST_VOTE = 0.05, 1.5
# How far, in logarithm, a marker tends to move between domains for other reasons.
_MARKER_DRIFT = 0.4
# Drift that markers share does not average out: it leaves this error, and some overshoot.
_SHARED_ERROR, _MARKER_TRUST = 0.1, 0.85
# A change of share is ignored below so many standard errors, and believed above so many.
_DOUBTFUL_ERRORS, _CLEAR_ERRORS = 1.2, 2.2
# Few or correlated markers, as in images, drift together and cannot outvote each other.
_TOO_FEW_MARKERS, _ENOUGH_MARKERS = 70, 110
_MOST_CORRELATED = 300


def mix_from_means(scores: Floats, sample: Sample) -> Floats:
    """The mix that the target's mean suggests, as far as it stands out from the other shift."""
    prior, n_classes = sample.prior, sample.n_classes
    cells = [(code, None) for code in range(n_classes + 1)]
    moments = cell_moments(scores, cells, sample.cells, "pooled")
    within = moments.scatters[0] / len(scores)
    within.flat[:: len(within) + 1] += 0.1 * np.trace(within) / len(within) + TINY
    offsets = solve_triangular(cholesky(within), (moments.means - prior @ moments.means[:-1]).T)
    span, gap = offsets[:, :-1], offsets[:, -1]

    change, _, rank, _ = np.linalg.lstsq(span, gap, rcond=1e-4)
    if not 0 < rank < len(gap):
        return prior
    explained = span @ change
    noise = np.sum((gap - explained) ** 2) / (len(gap) - rank) + 1e-8
    noise = max(noise, 1e-12 * np.sum(span**2))  # or classes without spread would round it away
    belief = max(0, 1 - _GUARD * noise * rank / (np.sum(explained**2) + TINY))
    # The posterior mean under a prior with the covariance of a Dirichlet distribution.
    spread = (np.diag(prior) - np.outer(prior, prior)) / (_CONCENTRATION * n_classes + 1)
    pulled = spread @ span.T
    change = np.linalg.solve(pulled @ span + noise * np.eye(n_classes), pulled @ gap)
    mix = np.maximum(prior + belief * change, _SMALLEST_SHARE_OF_PRIOR * prior)
    return mix / mix.sum()


def mix_from_markers(X: Matrix, sample: Sample, fallback: Floats) -> Floats:
    """The mix of two classes from non-negative columns that mark one, if they clearly differ.

    With two classes, centring the target under a wrong mix misplaces the only threshold, and its
    mean is weak evidence. A marker, such as the word "waste", changes in proportion to the share
    of its class. The markers vote by a robust loss, so those that change for other reasons lose.
    Enough markers replace `fallback`, even where they find no change.
    """
    means, variances = means_and_variances(X, sample.cells, 3)
    error = np.sqrt(np.sum(1 / np.bincount(sample.y)) * (sample.prior @ variances[:2]))
    step = means[1] - means[0]
    markers = np.flatnonzero((np.abs(step) > _MARKER_ERRORS * error) & (error > 0))
    if len(markers) < _TOO_FEW_MARKERS:
        return fallback
    n_free = _independent_markers(X, markers, sample)
    spread = (sample.prior @ variances[:2] + variances[2]) / 2
    is_clue = (np.abs(step) > _CLUE_ERRORS * error) & (error > 0)
    clues = np.divide(step, spread, out=np.zeros_like(step), where=is_clue)
    votes = _votes(X[sample.target], clues, means[2], variances[2])[markers]
    means, error, step = means[:, markers], error[markers], step[markers]
    step = step - (_MARKER_ERRORS * error) ** 2 / step  # markers were picked for their large steps
    middle, shares = means[:2].mean(axis=0), np.linspace(0, 1, 201)[:, None]
    expected = np.maximum(middle + (shares - 0.5) * step, 0)
    floor = error / 2
    gaps = np.log((means[2] + floor) / (expected + floor))
    gaps -= np.quantile(gaps, 0.5, axis=1, keepdims=True, weights=votes, method="inverted_cdf")
    losses = np.log1p(gaps**2 / (_MARKER_DRIFT**2 + (floor / middle) ** 2)) @ votes
    posterior = softmax(-losses * n_free / votes.sum())
    share = posterior @ shares[:, 0]
    doubt = np.sqrt(posterior @ (shares[:, 0] - share) ** 2 + _SHARED_ERROR**2)
    belief = ramp(abs(share - sample.prior[1]) / doubt, _DOUBTFUL_ERRORS, _CLEAR_ERRORS)
    mix = sample.prior + _MARKER_TRUST * belief * (np.array([1 - share, share]) - sample.prior)
    return fallback + ramp(n_free, _TOO_FEW_MARKERS, _ENOUGH_MARKERS) * (mix - fallback)


def _votes(target: Matrix, clues: Floats, mean: Floats, variance: Floats) -> Floats:
    """Each column's say, from how clearly it goes with the other `clues` among the target's rows.

    A word that marked a class only through the source's topics does not, and would bias the mix.
    """
    rows = Centred.of(target, mean)
    scores = rows.dot(clues[:, None])
    with_others = rows.transposed_dot(scores)[:, 0] / len(scores) - clues * variance
    errors = np.sign(clues) * with_others / np.sqrt(variance * scores.var() / len(scores) + TINY**2)
    return np.clip(0.1 + errors / 4, _LEAST_VOTE, _MOST_VOTE)


def _independent_markers(X: Matrix, markers: Integers, sample: Sample) -> float:
    """How many uncorrelated columns the markers are worth, within the source's classes."""
    picked = evenly(len(markers), _MOST_CORRELATED)
    cells = [(0, None), (1, None)]
    scatter = cell_moments(
        X[sample.source][:, markers[picked]], cells, sample.y, "pooled"
    ).scatters[0]
    squares = scatter**2 / (np.outer(scatter.diagonal(), scatter.diagonal()) + TINY**2)
    between = (squares.sum() - np.trace(squares)) / (len(picked) * (len(picked) - 1))
    return len(markers) / (1 + (len(markers) - 1) * between)
