"""ComBat's model, x = intercept + terms @ coef + scale (gamma + delta noise), from the sums."""

from typing import Any, NamedTuple

import numpy as np

from domainshift._compute.algebra import IN_BATCHES
from domainshift._compute.memory import allocate
from domainshift._compute.native import contiguous, core, native
from domainshift._inputs.identifiers import MANY
from domainshift._inputs.names import listing
from domainshift._inputs.types import Floats, Integers, Mask, Matrix
from domainshift._inputs.warn import warn
from domainshift.alignment._site_sums import SiteSums

# A smaller share of a variance is what rounding leaves of none.
_NO_SHARE = 1e-11
# With less of a covariate's variance inside the sites, they inflate its effect's over tenfold.
_SMALL_SHARE = 0.1


class SharedModel(NamedTuple):
    """What all sites share. The scale is 0 for the columns that pass through."""

    coef: Floats
    intercept: Floats
    scale: Floats


class SiteEffects(NamedTuple):
    """Each site's shift, in units of the scale, and the factor on its noise."""

    gamma: Floats
    delta: Floats


class Residuals(NamedTuple):
    """Each site's count, mean and centred squares, of the features less the covariates' part."""

    counts: Floats
    means: Floats
    squares: Floats


def fit_coefficients(sums: SiteSums, labels: dict[int, Any]) -> tuple[Floats, Mask]:
    """Regress within the sites. Also return which features that works for: no covariate is one."""
    is_feature = np.ones(sums.means.shape[1], bool)
    is_feature[list(labels)] = False
    if not labels:
        return np.empty((0, len(is_feature))), is_feature
    # A covariate has no gaps, so its own entry describes all rows.
    whole = min(labels) if sums.counts.shape[1] > 1 else 0
    _refuse_identifiers(sums, labels)
    _refuse_constant_covariates(sums, labels, whole)
    within = np.moveaxis(sums.term_scatters.sum(axis=0), -1, 0)
    weighted = sums.counts[:, None] * sums.term_means
    gaps = sums.term_means - weighted.sum(axis=0) / np.maximum(sums.counts.sum(axis=0), 1)
    total = within + np.einsum("bpk,bqk->kpq", gaps * sums.counts[:, None], gaps)
    units = np.sqrt(total[whole].diagonal())
    units = np.where(units > 0, units, 1)
    # Combinations of terms that never vary, as in a full set of indicators, do no harm and are left
    # out. Each of the others has a share of its variance within the sites.
    values, vectors = np.linalg.eigh(total / units / units[:, None])
    varies = values > _NO_SHARE
    axes = vectors / units[:, None] / np.sqrt(np.where(varies, values, np.inf))[:, None]
    shares, turns = np.linalg.eigh(axes.mT @ within @ axes + np.eye(len(units)) * ~varies[:, None])
    axes = axes @ turns
    _check_confounding(shares[whole, 0], axes[whole, :, 0] * units, sums, labels)
    if sums.sizes.sum() <= len(sums.sites) + varies[whole].sum():
        raise ValueError(
            f"{sums.sizes.sum()} samples are too few for {len(sums.sites)} sites and {len(units)} "
            f"terms of {listing(labels.values())}. Keep fewer covariates or categories."
        )
    inverse = axes / np.maximum(shares, _NO_SHARE)[:, None] @ axes.mT
    is_feature &= shares[:, 0] > _NO_SHARE
    return np.einsum("kpq,qk->pk", inverse, sums.products.sum(axis=0)) * is_feature, is_feature


def _refuse_identifiers(sums: SiteSums, labels: dict[int, Any]) -> None:
    columns = [column for column, _ in sums.terms]
    column = max(labels, key=columns.count)
    n_terms = columns.count(column)
    if n_terms >= MANY and n_terms + len(sums.sites) >= sums.sizes.sum():
        raise ValueError(
            f"The covariate {labels[column]!r} has a value for nearly each row, as an identifier "
            "does, so it would explain everything. Drop it, or make it the frame's index."
        )


def _refuse_constant_covariates(sums: SiteSums, labels: dict[int, Any], whole: int) -> None:
    variation = np.einsum("bpp->p", sums.term_scatters[..., whole])
    varies = variation > sums.sizes @ _rounding(sums.term_means[..., whole], sums.is_single)
    varying = {column for (column, _), found in zip(sums.terms, varies, strict=True) if found}
    if constant := [label for column, label in labels.items() if column not in varying]:
        raise ValueError(
            f"The covariate {listing(constant)} is constant within every site, so its effect "
            "cannot be told from theirs. Drop that column, or add a site in which it varies."
        )


def _check_confounding(share: float, axis: Floats, sums: SiteSums, labels: dict[int, Any]) -> None:
    if share >= _SMALL_SHARE:
        return
    is_large = np.abs(axis) >= 0.1 * np.abs(axis).max()
    columns = {column for (column, _), found in zip(sums.terms, is_large, strict=True) if found}
    named = listing(labels[column] for column in sorted(columns))
    if share <= _NO_SHARE:
        raise ValueError(
            f"A category or a combination of the covariate {named} is constant within every site, "
            "so its effect cannot be told from theirs. Drop a column, merge categories, or add a "
            "site in which it varies."
        )
    warn(
        f"The covariate {named} is nearly constant within every site: only {share:.2%} of the "
        "variance of some of its terms lies within them. Its effect is hard to tell from theirs."
    )


def _rounding(means: Floats, is_single: bool) -> Floats:
    """The variance that the storage of a constant may show."""
    return (4 * float(np.finfo(np.float32 if is_single else np.float64).eps) * means) ** 2


def find_residuals(sums: SiteSums, coef: Floats) -> Residuals:
    means, squares = sums.means, sums.squares
    if len(coef):
        means = means - np.einsum("bpk,pk->bk", sums.term_means, coef)
        explained = np.einsum("bpqk,pk,qk->bk", sums.term_scatters, coef, coef)
        squares = squares + explained - 2 * np.einsum("bpk,pk->bk", sums.products, coef)
    noise = _NO_SHARE * sums.squares + sums.counts * _rounding(sums.means, sums.is_single)
    return Residuals(sums.counts, means, squares * (squares > noise))


def pool_sites(found: Residuals, reference: int | None) -> tuple[Floats, Floats]:
    """The intercept and scale of all sites, or of the reference."""
    counts, means, squares = found if reference is None else (part[[reference]] for part in found)
    total = np.maximum(counts.sum(axis=0), 1)
    return np.einsum("bk,bk->k", counts, means) / total, np.sqrt(squares.sum(axis=0) / total)


def estimate_effects(
    found: Residuals, model: SharedModel, reference: int | None, *, shrink: bool, mean_only: bool
) -> SiteEffects:
    """Each site's effects, which depend on no other site once the shared model is known."""
    is_used = model.scale > 0
    inverse = np.divide(1, model.scale, out=np.zeros_like(model.scale), where=is_used)
    gamma = (found.means - model.intercept) * inverse
    variances = found.squares * inverse**2 / np.maximum(found.counts - 1, 1)
    counts = found.counts * is_used
    is_measured = counts >= 2
    # A prior takes two features, and then serves those with too few values as well.
    is_shrunk = shrink & (np.count_nonzero(is_measured, axis=1) >= 2)
    if shrink:
        core.shrink_sites(counts, mean_only, gamma, variances)
    is_left = ~(is_measured | (is_shrunk[:, None] & is_used))
    if reference is not None:
        is_left[reference] = True
    gamma[is_left] = 0
    variances[is_left | mean_only | (variances <= 0)] = 1
    return SiteEffects(gamma, np.sqrt(variances, out=variances))


def remove_effects(
    X: Matrix, codes: Integers, design: Floats, model: SharedModel, effects: SiteEffects
) -> tuple[Floats, bool]:
    """Return the harmonised rows, and whether a value was infinite or too large to square."""
    shifts, losses = effects.gamma * model.scale, 1 - 1 / effects.delta
    offsets = shifts - (model.intercept + shifts) * losses
    out = allocate(X.shape, X.dtype, "The dense output", IN_BATCHES)
    rows = native(X)
    # A frame's values lie by column, and so do their results.
    if isinstance(rows, np.ndarray) and rows.flags.f_contiguous:
        out = out.reshape(X.shape[::-1]).T
    design, coef, offsets, losses = map(contiguous, (design, model.coef, offsets, losses))
    return out, core.remove_site_effects(rows, codes, design, coef, offsets, losses, out)
