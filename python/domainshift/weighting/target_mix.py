"""The target's class mix from a classifier's scores, trusted only as far as the evidence goes."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from domainshift._inputs.labels import read_classes
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Floats, Integers
from domainshift._models.class_mix import (
    Calibration,
    calibrate,
    class_mix_by_confusion,
    class_mix_by_em,
    class_shares,
)
from domainshift._models.fitting import part_of
from domainshift._models.folds import class_folds, shuffled_order
from domainshift._models.held_out import held_out_outputs
from domainshift._models.outputs import scores_of_classes

# What cannot be seen of a change within the classes is taken to be up to twice what can, and
# sampling noise up to twice its mean.
_MARGIN = 2.0
_N_THRESHOLDS = 16
_MOST_SOURCES, _N_FOLDS, _FEWEST_ROWS, _MOST_ROWS = 5, 3, 20, 5000


class TargetMix(NamedTuple):
    """An estimate, with the share of its distance from the source's mix that is `trusted`."""

    calibration: Calibration
    source: Floats
    # The estimate if only the class mix differs.
    label_shift_mix: Floats
    trusted: float
    # The target rows' calibrated probabilities under the source's mix; None if nothing is shrunk.
    probabilities: Floats | None

    @property
    def prior(self) -> Floats:
        """The mix to correct the probabilities for."""
        return self.source + self.trusted * (self.label_shift_mix - self.source)

    @property
    def shares(self) -> Floats:
        """The best guess at the true shares: the mean of the corrected probabilities."""
        if self.probabilities is None:
            return self.prior
        weighted = self.probabilities * (self.prior / self.source) + np.finfo(float).tiny
        return (weighted / weighted.sum(axis=1, keepdims=True)).mean(axis=0)

    def validated(self, estimator: Any, sources: Stack, rng: np.random.Generator) -> "TargetMix":
        """Lower `trusted` by how far such estimates overshoot on sources that are held out."""
        distance = float(np.linalg.norm(self.prior - self.source))
        if distance == 0:
            return self
        overshoot = _overshoot_on_sources(estimator, sources, rng)
        return self._replace(trusted=self.trusted * max(1 - _MARGIN * overshoot / distance, 0))


def estimate_target_mix(
    held_out: Floats,
    codes: Integers,
    target: Floats,
    method: str = "em",
    shrink: bool = True,
    effective_shares: Sequence[float] = (1.0, 1.0),
    weights: Floats | None = None,
) -> TargetMix:
    """Estimate it from out-of-fold scores of labelled rows, and scores of unlabelled target rows.

    `effective_shares` is what a source row and a target row count for, which is under 1 in groups.
    `weights` are those of the labelled rows.
    """
    calibration, n_classes = calibrate(held_out, codes, weights), held_out.shape[1]
    source, target = calibration.probabilities(held_out), calibration.probabilities(target)
    prior = class_shares(codes, n_classes, weights)
    weights = np.ones(len(codes)) if weights is None else weights
    mix = likeliest = class_mix_by_em(target, prior)
    if method == "confusion":
        # Under equal shares, so that a rare class is predicted at all.
        seen, predicted = ((rows / prior).argmax(axis=1) for rows in (source, target))
        mix = class_mix_by_confusion(seen, codes, predicted, n_classes, weights)
    if not shrink:
        return TargetMix(calibration, prior, mix, 1.0, None)
    # The likelihood-ratio statistic, and its mean without a shift, from noise in both samples.
    evidence = 2 * np.log(target @ (likeliest / prior)).sum()
    n_source = effective_shares[0] * weights.sum() ** 2 / np.sum(weights**2)
    by_chance = (n_classes - 1) * (1 / effective_shares[1] + len(target) / n_source)
    mix = mix + (prior - mix) * by_chance / max(evidence, by_chance)
    misfit, blur = _misfit_and_blur(source, codes, weights, target, likeliest)
    # The estimate divides by the difference between the classes, which magnifies any other change.
    # Where that difference is itself within sampling error, finding no misfit proves nothing.
    trusted = max(1 - _MARGIN * misfit, 0) * max(1 - (_MARGIN * blur) ** 2, 0)
    return TargetMix(calibration, prior, mix, trusted, target)


def _misfit_and_blur(
    source: Floats, codes: Integers, weights: Floats, target: Floats, mix: Floats
) -> tuple[float, float]:
    """Return two distances between distribution functions, as shares of what the mix explains.

    The misfit is how far the target's probabilities are from the classes' in this mix, beyond
    sampling. The blur is what the mix would seem to explain if the classes were all alike.
    """
    n_classes = len(mix)
    groups = np.append(codes, np.full(len(target), n_classes))
    weights = np.append(weights, np.ones(len(target)))
    sizes = np.bincount(groups, weights)
    freedom = np.maximum(sizes**2 / np.bincount(groups, weights**2) - 1, 1)
    to_target = np.append(-mix, 1)
    to_source = np.append(mix - sizes[:-1] / sizes[:-1].sum(), 0)
    # A class's probability says little below the top rows, twice as many as an even share.
    n_bins = _N_THRESHOLDS + 1
    levels = np.linspace(1 - 2 / n_classes, 1, n_bins + 1)[1:-1]
    left = explained = blur = 0.0
    for column in np.vstack([source, target]).T:
        bins = np.searchsorted(np.quantile(column, levels), column)
        counts = np.bincount(groups * n_bins + bins, weights, len(sizes) * n_bins)
        below = counts.reshape(-1, n_bins).cumsum(axis=1) / sizes[:, None]
        noise = (below * (1 - below)).sum(axis=1) / freedom
        left += np.sum((to_target @ below) ** 2) - _MARGIN * to_target**2 @ noise
        explained += np.sum((to_source @ below) ** 2)
        blur += to_source**2 @ noise
    explained += np.finfo(float).eps
    return float(np.sqrt(max(left, 0) / explained)), float(np.sqrt(blur / explained))


def _overshoot_on_sources(estimator: Any, rows: Stack, rng: np.random.Generator) -> float:
    """By how much the correction misses held-out sources' mixes further than none would.

    It is a distance between mixes, and 0 where there is no second source to hold out.
    """
    sizes = np.bincount(rows.domains.codes)
    if len(sizes) < 2 or len((classes := read_classes(rows.y, None)).names) < 2:
        return 0.0
    order, excesses = shuffled_order(rows.X, rng, classes.codes), []
    ask = functools.partial(scores_of_classes, classes=classes.names)
    firsts = np.unique(rows.domains.codes[order], return_index=True)[1]
    for code in np.lexsort((firsts, -sizes))[:_MOST_SOURCES]:
        is_own = rows.domains.codes[order] == code
        own, rest = order[is_own][:_MOST_ROWS], order[~is_own][:_MOST_ROWS]
        fewest = np.bincount(classes.codes[rest], minlength=len(classes.names)).min()
        if min(len(own), len(rest)) >= _FEWEST_ROWS and fewest > 1:
            source, target = part_of(rows, rest), part_of(rows, own)._replace(y=None)
            folds = class_folds(source.X, codes := classes.codes[rest], _N_FOLDS, rng)
            # The caller has checked that a frozen model was not trained on these rows.
            scores = held_out_outputs(ask, estimator, source, folds, target, assume_held_out=True)
            held_out, on_target = np.split(scores, [len(rest)])
            found = estimate_target_mix(held_out, codes, on_target, weights=source.weights)
            truth = class_shares(classes.codes[own], len(classes.names))
            misses = [np.sum((mix - truth) ** 2) for mix in (found.prior, found.source)]
            excesses.append(misses[0] - misses[1])
    return float(np.sqrt(np.mean(excesses).clip(0))) if excesses else 0.0
