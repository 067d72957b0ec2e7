"""How wrong a first guess may be because the rule changed, as a mixture of normal distributions.

On the stabilised scale, a domain with the shift s has the error √s · N(mean, spread²). Held-out
domains teach the mean and the spread, starting from what real shifts have shown. Those that look
like the rest also teach how large an error comes with no visible shift.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtr, softmax

from domainshift._inputs.types import Floats


class Prior(NamedTuple):
    """The usual spread, and the usual mean in units of the spread."""

    spread: float
    lean: float


# Set on ten real tasks, near the best likelihood of a task that was left out.
OF_RATES, OF_ERRORS = Prior(0.12, -1.0), Prior(0.2, -0.5)
# The logarithm of a task's spread is normal around the usual one, with this deviation.
_TASKS_DIFFER = 0.75
_STEPS = np.linspace(-3, 3, 13)
_FACTORS, _LOG_WEIGHTS = np.exp(_TASKS_DIFFER * _STEPS), -(_STEPS**2) / 2
# The rule can change by several spreads although no row moved. Only labels can show that, so the
# odds of such a surprise grow with their number, and are even at this many.
_LABELS_TO_TAKE_OVER, _SURPRISE_SPREADS = 50, 3
# A smaller shift is mostly noise, and dividing an error by its root would blow that up.
_SMALLEST_MEASURED = 0.1
_ROWS_TO_SHOW_A_SHIFT = 100


class Mixture(NamedTuple):
    log_weights: Floats
    means: Floats
    variances: Floats

    def plus(self, mean: float, variance: float) -> "Mixture":
        """The distribution after adding an independent normal term."""
        return Mixture(self.log_weights, self.means + mean, self.variances + variance)

    def convolved(self, other: "Mixture") -> "Mixture":
        """The distribution after adding an independent term that is a mixture too."""
        return Mixture(*(np.add.outer(*pair).ravel() for pair in zip(self, other, strict=True)))

    def given_labels(
        self, measured: float, variance: float, n_labels: int, prior: Prior
    ) -> "Mixture":
        """As `given`, but allowing for a surprise if the labels are more than a deviation off."""
        weights = softmax(self.log_weights)
        mean = weights @ self.means
        total = weights @ (self.variances + (self.means - mean) ** 2) + variance
        doubt = np.clip((measured - mean) ** 2 / total - 1, 1e-12, 1)
        odds = doubt * n_labels / _LABELS_TO_TAKE_OVER
        wide = self.plus(0, max(_SURPRISE_SPREADS * prior.spread, abs(measured - mean)) ** 2)
        wide = wide._replace(log_weights=self.log_weights + np.log(odds))
        return Mixture(*map(np.append, self, wide)).given(measured, variance)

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
    """The error at a shift, given `trials` with a row for each held-out domain.

    Their columns are the shift, the error, its variance, the number of rows, and the share of a
    new domain's cost that the reference score includes. Those domains vouch only for shifts as
    large as theirs. Any further shift gets the prior.
    """
    seen, paid = min(shift, trials[:, 0].max(initial=0)), trials[:, 4:].max(initial=0)
    known = _learnt(prior._replace(lean=(1 - paid) * prior.lean), trials, seen)
    unknown = _learnt(prior, trials[:0], shift - seen)
    # Two means add up to no more than one would be at the whole shift.
    shares = np.sqrt(np.array([seen, shift - seen]) / (shift or 1))
    known = known._replace(means=shares[0] * known.means)
    unknown = unknown._replace(means=shares[1] * unknown.means)
    # From the smallest measured shift on, the spread has the lesson of look-alike domains too.
    hidden = _hidden_change(prior, trials, max(1 - seen / _SMALLEST_MEASURED, 0))
    return known.convolved(unknown).convolved(hidden)


def _hidden_change(prior: Prior, trials: Floats, share: float) -> Mixture:
    """Where domains that look alike follow other rules, so may any target, however it looks.

    Before their errors are seen, it is as likely as not that they do.
    """
    alike = trials[(trials[:, 0] < _SMALLEST_MEASURED) & (trials[:, 3] >= _ROWS_TO_SHOW_A_SHIFT)]
    if not (len(alike) and share):
        return Mixture(*np.zeros((3, 1)))
    variances = np.append(0, (prior.spread * _FACTORS) ** 2)
    totals = variances[:, None] + alike[:, 2]
    fits = -np.sum(alike[:, 1] ** 2 / totals + np.log(totals), axis=1) / 2
    log_weights = np.append(logsumexp(_LOG_WEIGHTS), _LOG_WEIGHTS) + fits
    return Mixture(log_weights, np.zeros(len(variances)), share * variances)


def _learnt(prior: Prior, trials: Floats, shift: float) -> Mixture:
    """One normal distribution for each spread, weighted by how well it explains the trials."""
    spreads = prior.spread * _FACTORS
    mean = Mixture(_LOG_WEIGHTS, prior.lean * spreads, spreads**2)
    for own, error, noise in trials[:, :3]:
        own = max(own, _SMALLEST_MEASURED)
        mean = mean.given(error / np.sqrt(own), spreads**2 + noise / own)
    return Mixture(
        mean.log_weights, np.sqrt(shift) * mean.means, shift * (mean.variances + spreads**2)
    )
