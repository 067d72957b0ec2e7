"""CovBat's step: ComBat once more, on the principal components of what the first one leaves."""

from typing import NamedTuple

import numpy as np

from domainshift._compute.algebra import (
    affine,
    eigendecompose,
    leading_signs,
    multiply,
    outer_product,
)
from domainshift._compute.batches import row_batches
from domainshift._inputs.types import Floats, Integers
from domainshift.alignment._site_effects import (
    Residuals,
    SharedModel,
    SiteEffects,
    estimate_effects,
    pool_sites,
    remove_effects,
)
from domainshift.alignment._site_sums import SiteSums

# As a share of the variance of all sites.
_NO_VARIANCE = 1e-12


class CovarianceStep(NamedTuple):
    """The residuals' mean, deviations and directions, and the shared model of their scores."""

    centre: Floats
    deviations: Floats
    components: Floats
    intercept: Floats
    scale: Floats

    @property
    def model(self) -> SharedModel:
        return SharedModel(np.empty((0, len(self.scale))), self.intercept, self.scale)

    @property
    def projection(self) -> Floats:
        """What turns centred residuals into scores."""
        return (self.components * _inverse(self.deviations)).T


class Leftover(NamedTuple):
    """Each site's size, and the mean and scatter's root of its harmonised residuals."""

    sizes: Integers
    means: Floats
    roots: list[Floats]


def find_leftover(
    sums: SiteSums, found: Residuals, model: SharedModel, effects: SiteEffects
) -> Leftover:
    p, factors = len(model.coef), (model.scale > 0) / effects.delta
    means = (found.means - model.intercept - model.scale * effects.gamma) * factors
    roots = [
        (root[:, p:] - root[:, :p] @ model.coef) * factor
        for root, factor in zip(sums.roots or [], factors, strict=True)
    ]
    return Leftover(sums.sizes, means, roots)


def fit_covariance_step(left: Leftover, share: float, reference: int | None) -> CovarianceStep:
    """Keep the fewest directions that exceed a share of the standardised residuals' variance."""
    centre = np.average(left.means, axis=0, weights=left.sizes)
    root = np.vstack([*left.roots, np.sqrt(left.sizes)[:, None] * (left.means - centre)])
    deviations = np.sqrt(np.einsum("ij,ij->j", root, root) / left.sizes.sum())
    root *= _inverse(deviations)
    is_wide = len(root) < root.shape[1]
    ((values, vectors),) = eigendecompose([outer_product(root if is_wide else root.T)])
    values, vectors = values[::-1], vectors[::-1]
    count = np.searchsorted(np.cumsum(values), share * values.sum(), side="right") + 1
    count = min(count, np.sum(values > _NO_VARIANCE * values[0]))
    if count == 0:
        raise ValueError("No feature varies within a site, so there is no covariance to harmonise.")
    components = vectors[:count]
    if is_wide:
        components = multiply(components, root) / np.sqrt(values[:count, None])
    components = components * leading_signs(components, 0.9)[:, None]
    step = CovarianceStep(centre, deviations, components, np.empty(0), np.empty(0))
    intercept, scale = pool_sites(_scores(left, step), reference)
    return step._replace(intercept=intercept, scale=scale)


def estimate_score_effects(
    left: Leftover, step: CovarianceStep, reference: int | None
) -> SiteEffects:
    scores = _scores(left, step)
    return estimate_effects(scores, step.model, reference, shrink=False, mean_only=False)


def harmonise_covariance(
    X: Floats,
    codes: Integers,
    design: Floats,
    model: SharedModel,
    step: CovarianceStep,
    effects: SiteEffects,
) -> None:
    """Apply the step, in place, to rows that ComBat has harmonised."""
    projection, back = step.projection, step.components * step.deviations
    centre, explained = model.intercept + step.centre, model.coef @ projection
    for rows in row_batches(*X.shape):
        scores = affine(X[rows], projection, centre=centre) - design[rows] @ explained
        moved, _ = remove_effects(scores, codes[rows], design[rows, :0], step.model, effects)
        X[rows] += affine((moved - scores).astype(X.dtype), back)


def _scores(left: Leftover, step: CovarianceStep) -> Residuals:
    projection = step.projection
    squares = np.stack([np.square(multiply(root, projection)).sum(axis=0) for root in left.roots])
    # The standardised residuals have a variance of 1, beside which this much is rounding.
    counts = left.sizes[:, None].astype(np.float64)
    squares *= squares > _NO_VARIANCE * counts
    return Residuals(counts, multiply(left.means - step.centre, projection), squares)


def _inverse(deviations: Floats) -> Floats:
    return np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
