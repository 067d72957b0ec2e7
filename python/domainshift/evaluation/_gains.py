"""The mean gain of one model over another, with an interval that holds at its stated rate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from domainshift._inputs.types import Floats, Integers, Mask

# The held-out rows are split into about this many blocks in all, each left out in turn.
_N_BLOCKS = 20


def jackknife_blocks(
    domains: Sequence[Mask], groups: Integers | None, rng: np.random.Generator
) -> Integers:
    """Each row's block within its held-out domain, or -1. A group is never divided."""
    blocks, n_blocks = np.full(len(domains[0]), -1), max(_N_BLOCKS // len(domains), 2)
    for rows in map(np.flatnonzero, domains):
        units = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
        blocks[rows] = (rng.permutation(units.max() + 1) % n_blocks)[units]
    return blocks


def paired_gains(scores: pd.DataFrame, model: Any, reference: Any) -> pd.DataFrame:
    """The model's rows of `scores`, by split number, with the `gain` where both have a score."""
    own, other = (scores[scores["model"] == name] for name in (model, reference))
    gains = own.assign(gain=own["score"] - other["score"].to_numpy()).reset_index(drop=True)
    return gains.dropna(subset="gain")


def _variance_over_rows(gains: pd.DataFrame, jackknifed: Floats) -> float:
    """Return the jackknife variance of the mean gain on one domain."""
    means = jackknifed[gains.index].mean(axis=0)
    return (len(means) - 1) * means.var() if len(means) > 1 else math.nan


def margin_over_domains(
    gains: pd.DataFrame, jackknifed: Floats | None, n_scored: Mapping[Any, int], confidence: float
) -> float:
    """Repeats and pairs with one target share its rows, so the domain is the independent unit."""
    by_domain = gains.groupby("domain", sort=False)
    count = by_domain.ngroups
    # The fits share training rows, whose noise no difference between domains shows (Nadeau and
    # Bengio 2003).
    means = by_domain["gain"].mean()
    variance = means.var() * (1 / count + 1 / (count - 1))
    # A few domains can agree by chance, more closely than the sampling of their rows allows.
    of_rows = 0.0
    if jackknifed is not None:
        of_rows = np.nansum([_variance_over_rows(own, jackknifed) for _, own in by_domain])
    if n_scored and gains["score"].between(0, 1).all() and (sizes := means.abs()).max() <= 1:
        # For a share of rows, a gain of g takes that share of them to differ.
        least = sum(g * (1 - g) / max(n_scored[name], 1) for name, g in sizes.items())
        of_rows = max(of_rows, least)
    variance = max(variance, of_rows / count**2)
    return float(stdtrit(count - 1, (1 + confidence) / 2) * math.sqrt(variance))


def margin_over_rows(
    gains: pd.DataFrame, jackknifed: Floats, labelled_share: float, confidence: float
) -> float:
    """Return the half width for one target, whose sampling noise repeats do not reduce."""
    variance, freedom = _variance_over_rows(gains, jackknifed), jackknifed.shape[1] - 1
    if math.isnan(variance):
        return math.nan
    repeats = gains.groupby("repeat")["gain"].mean()
    if len(repeats) > 1:
        # The labelled rows, too, come from the one sample that all repeats share.
        of_draws = repeats.var() * (1 / len(repeats) + labelled_share)
        shares = np.array([variance, of_draws]) / (variance + of_draws or 1)
        weights = shares**2 / [freedom, len(repeats) - 1]
        variance, freedom = variance + of_draws, 1 / weights.sum() if weights.any() else freedom
    return float(stdtrit(freedom, (1 + confidence) / 2) * math.sqrt(variance))
