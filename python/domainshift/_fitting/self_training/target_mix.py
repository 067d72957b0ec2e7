"""The target's class mix when its features have moved too.

Estimators that assume label shift alone read any other shift as a change of mix. This one takes
the size of the other shift from the directions in which the classes do not differ.
"""

import numpy as np

from domainshift._fitting.self_training.centred import TINY
from domainshift._fitting.self_training.sample import Sample
from domainshift._inputs.types import Floats
from domainshift.primitives.algebra import cholesky, solve_triangular
from domainshift.primitives.moments import cell_moments

GUARD, CONCENTRATION = 2.0, 2.0
_SMALLEST_SHARE_OF_PRIOR = 0.1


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
    belief = max(0, 1 - GUARD * noise * rank / (np.sum(explained**2) + TINY))
    # The posterior mean under a prior with the covariance of a Dirichlet distribution.
    spread = (np.diag(prior) - np.outer(prior, prior)) / (CONCENTRATION * n_classes + 1)
    pulled = spread @ span.T
    change = np.linalg.solve(pulled @ span + noise * np.eye(n_classes), pulled @ gap)
    mix = np.maximum(prior + belief * change, _SMALLEST_SHARE_OF_PRIOR * prior)
    return mix / mix.sum()
