"""How wrong a first guess may be because the rule changed, as a mixture of normal distributions.

On the stabilised scale, a domain with the shift s has the error √s · N(mean, spread²). Held-out
domains teach the mean and the spread, starting from what real shifts have shown.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, softmax

from domainshift._inputs.types import Floats


class Prior(NamedTuple):
    """The usual spread, and the usual mean in units of the spread."""

    spread: float
    lean: float


# From ten real tasks, by the likelihood of each one that was left out; see docs/estimating.md.
OF_RATES, OF_ERRORS = Prior(0.08, -0.5), Prior(0.25, -0.5)
# The logarithm of a task's spread is normal around the usual one, with this deviation.
_TASKS_DIFFER = 0.75
_STEPS = np.linspace(-3, 3, 13)
# The rule can change although no row moved. Only labels can show that, so only they get this.
_SURPRISE, _SURPRISE_SPREADS = 0.03, 6


class Mixture(NamedTuple):
    log_weights: Floats
    means: Floats
    variances: Floats

    def plus(self, mean: float, variance: float) -> "Mixture":
        """The distribution after adding an independent normal term."""
        return Mixture(self.log_weights, self.means + mean, self.variances + variance)

    def with_surprise(self, prior: Prior) -> "Mixture":
        wide = self.plus(0, (_SURPRISE_SPREADS * prior.spread) ** 2)
        wide = wide._replace(log_weights=self.log_weights + np.log(_SURPRISE))
        return Mixture(*map(np.append, self, wide))

    def given(self, measured: float, variance: float) -> "Mixture":
        """The distribution after one measurement with normal noise."""
        total, gaps = self.variances + variance, measured - self.means
        return Mixture(
            self.log_weights - (gaps**2 / total + np.log(total)) / 2,
            self.means + gaps * self.variances / total,
            self.variances * variance / total,
        )

    def quantile(self, share: float) -> float:
        weights, deviations = softmax(self.log_weights), np.sqrt(self.variances) + 1e-12
        ends = np.min(self.means - 40 * deviations), np.max(self.means + 40 * deviations)
        return float(brentq(lambda x: weights @ ndtr((x - self.means) / deviations) - share, *ends))


def rule_change(prior: Prior, trials: Floats, shift: float) -> Mixture:
    """The error at a shift. `trials` has each held-out domain's shift, error and noise variance.

    Those domains vouch only for shifts as large as theirs. Any further shift gets the prior.
    """
    seen = min(shift, trials[:, 0].max(initial=0))
    known, unknown = _learnt(prior, trials, seen), _learnt(prior, trials[:0], shift - seen)
    # Two means add up to no more than one would be at the whole shift.
    shares = np.sqrt(np.array([seen, shift - seen]) / (shift or 1))
    return Mixture(
        np.add.outer(known.log_weights, unknown.log_weights).ravel(),
        np.add.outer(shares[0] * known.means, shares[1] * unknown.means).ravel(),
        np.add.outer(known.variances, unknown.variances).ravel(),
    )


def _learnt(prior: Prior, trials: Floats, shift: float) -> Mixture:
    """One normal distribution for each spread, weighted by how well it explains the trials."""
    spreads = prior.spread * np.exp(_TASKS_DIFFER * _STEPS)
    mean = Mixture(-(_STEPS**2) / 2, prior.lean * spreads, spreads**2)
    for own, error, noise in trials[trials[:, 0] > 0]:
        mean = mean.given(error / np.sqrt(own), spreads**2 + noise / own)
    return Mixture(
        mean.log_weights, np.sqrt(shift) * mean.means, shift * (mean.variances + spreads**2)
    )
