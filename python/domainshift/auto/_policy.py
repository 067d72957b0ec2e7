"""From the diagnosis to a belief about the shift, and from that and the trials to a blend."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from domainshift._inputs.types import Floats
from domainshift.auto._diagnosis import Diagnosis


@dataclass(frozen=True)
class Policy:
    """The constants that turn a diagnosis into weights. Each candidate has its own shares."""

    # A shift that is not found at this level is not adapted to.
    level: float = 0.01
    # Samples this many deviations apart have no rows alike, so no choice of rows explains them.
    far_offset: float = 6.0
    # Choosing rows hardly changes what the other columns cannot predict. A gain of two does.
    far_log_gain: float = 0.75
    # No few traits move this many uncorrelated columns, as another vocabulary or camera does.
    many_columns: float = 25.0
    # Classes that are separated less than this can teach neither their mix nor their labels.
    least_separation: float = 0.15
    # A target with less of the source's variance between classes is nearly one class. It has little
    # to teach, and self-training would split it.
    least_variety: float = 0.5
    # Above this, a reading is the likeliest, or a kind of column the usual one.
    mostly: float = 0.5
    # The odds of a reading are this power of a statistic over its constant.
    steepness: float = 6.0
    # A held-out source is another domain, so it is worth only this many of the target's labels.
    rows_for_a_source: float = 10.0
    # Every candidate that is not ruled out starts with at least this weight.
    least_weight: float = 0.02
    # One that the trials do not lift above this is not worth a fit.
    least_kept_weight: float = 0.03

    def belief(self, ratio: float) -> float:
        odds = float(np.clip(ratio, 0, 100)) ** self.steepness
        return odds / (1 + odds)


POLICY = Policy()
_N_PARTS = 4


class Readings(NamedTuple):
    """A share for each account of the shift."""

    # The source's rule holds as it is: nothing moved, or only the population did.
    same_rule: float = 0.0
    class_mix: float = 0.0
    # The columns moved, in a way that a population or an instrument could explain.
    unclear: float = 0.0
    measurement: float = 0.0


class Belief(NamedTuple):
    """The readings, and the settings that follow from the same diagnosis."""

    readings: Readings
    # The share of the columns that can be aligned, and of EM's estimate of the mix to accept.
    alignable: float = 0.0
    mix_trust: float = 0.0
    # How far the source's classes can teach the target's labels.
    teaching: float = 0.0
    # If only a few features are to be aligned, since they are in another unit: those.
    converted: tuple[int, ...] = ()


def kind_of_shift(found: Diagnosis) -> str:
    if np.isnan(found.pvalue):
        return "unknown"
    if found.pvalue < POLICY.level:
        return "features"
    return "class mix" if found.mix is not None and found.mix.pvalue < POLICY.level else "none"


def believe(found: Diagnosis, assume: str) -> Belief:
    kind = kind_of_shift(found)
    teaching = POLICY.belief(_separation(found))
    if kind == "unknown" or assume == "population" or (assume, kind) == ("auto", "none"):
        return Belief(Readings(same_rule=1))
    if assume == "class mix" or (assume, kind) == ("auto", "class mix"):
        return Belief(Readings(class_mix=1), mix_trust=teaching if assume == "auto" else 1)
    measured = POLICY.belief(max(signs_of_measurement(found))) if assume == "auto" else 1.0
    if found.units and measured < POLICY.mostly:
        return Belief(Readings(measurement=1), alignable=1, converted=tuple(found.units))
    readings = Readings(unclear=1 - measured, measurement=measured)
    return Belief(readings, found.continuous_share, 0, teaching)


class Signs(NamedTuple):
    """The offset, the gain and the number of columns moved, over what a population explains."""

    offset: float
    gain: float
    many_columns: float


def signs_of_measurement(found: Diagnosis) -> Signs:
    return Signs(
        found.offset / POLICY.far_offset,
        abs(found.log_gain) / POLICY.far_log_gain,
        # Slight moves of many columns are worth undoing only if self-training can build on it.
        min(found.n_moved / POLICY.many_columns, _separation(found)),
    )


def _separation(found: Diagnosis) -> float:
    return 0.0 if found.mix is None else found.mix.separation / POLICY.least_separation


def prior_weights(shares: Floats, readings: Readings) -> Floats:
    """Divide each reading among the candidates, which have a row of `shares` each.

    The first candidate, no adaptation, takes a reading that none has a share in.
    """
    shares = shares.copy()
    shares[0, ~shares.any(axis=0)] = 1
    weights = shares / shares.sum(axis=0) @ np.array(readings)
    weights = np.where(weights > 0, np.maximum(weights, POLICY.least_weight), 0)
    return weights / weights.sum()


def possible_blends(prior: Floats) -> tuple[Floats, Floats]:
    """Return every blend in quarters, and its log-probability before any trial.

    That is Dirichlet-multinomial, so the blends average to `prior` and single methods are likely.
    """
    picks = np.array(list(combinations_with_replacement(range(len(prior)), _N_PARTS)))
    counts = np.sum(picks[:, :, None] == np.arange(len(prior)), axis=1)
    return counts / _N_PARTS, np.sum(gammaln(counts + prior) - gammaln(counts + 1), axis=1)


def posterior_weights(
    blends: Floats, log_prior: Floats, trials: list[tuple[Floats, float]]
) -> Floats:
    """Return the mean blend, given each trial's loss for every blend and its worth in rows.

    A loss counts as the variance of normal errors does in their likelihood.
    """
    for losses, n_rows in trials:
        # As if one more row had the worst loss, so that a clean sweep of a few is no proof.
        log_prior = log_prior - n_rows / 2 * np.log(losses + losses.max() / (n_rows + 1) + 1e-300)
    weights = softmax(log_prior) @ blends
    weights[weights < POLICY.least_kept_weight] = 0
    return weights / weights.sum()
