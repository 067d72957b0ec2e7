"""Classification with a feature that predicts the label only in the sources."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Bunch

from domainshift._inputs.parameters import (
    check_choice,
    check_count,
    check_number,
    check_numbers,
    check_seed,
)
from domainshift._inputs.types import Seed
from domainshift.datasets._domain_names import sources_then_target


@dataclass(frozen=True)
class _Defaults:
    n_per_source: int
    source_agreement: tuple[float, ...]
    target_agreement: float


_VARIANTS = {
    "noisy": _Defaults(1000, (1.0, 0.99, 0.98), 0.5),
    "pathology": _Defaults(100_000, (1.0,), 0.0),
}
_N_NOISY_FEATURES = 20
_NOISY_MARGIN = 1.645  # The normal 95th percentile: the best invariant rule errs on 5% of rows.
_PATHOLOGY_ERROR = 0.01


def make_spurious(
    variant: str = "noisy",
    *,
    n_per_source: int | None = None,
    n_target: int = 2000,
    source_agreement: ArrayLike | None = None,
    target_agreement: float | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Generate two classes whose best feature in the sources fails in the target.

    With ``s = 2 y - 1``, the last column is the spurious feature: `s` where it agrees with the
    label and ``-s`` elsewhere. The columns before it are invariant. No intercept is needed.

    Parameters
    ----------
    variant : {"noisy", "pathology"}, default="noisy"
        ``"noisy"`` has 20 Gaussian invariant features, which together are 95% accurate.
        ``"pathology"``, after Wang et al. (2023), has one: it is `s`, except in exactly 1% of
        each source's rows (to the nearest row), where it is ``-s``.
    n_per_source : int, optional
        Rows in each source: by default 1,000 if noisy, and 100,000 for the pathology.
    n_target : int, default=2000
        Rows in the target.
    source_agreement : sequence of float, optional
        For each source, the probability that the spurious feature agrees with the label: by
        default (1, 0.99, 0.98) if noisy, and (1,) for the pathology.
    target_agreement : float, optional
        The same for the target: by default 0.5 if noisy, and 0 for the pathology.
    random_state : int, Generator or RandomState, optional
        Give one for repeatable data.

    Returns
    -------
    Bunch
        ``X`` with 21 or 2 columns; ``y``, 0 or 1; ``domains``, source1, source2, ... and target.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_spurious(random_state=0)
    >>> agrees = (data.X[:, -1] > 0) == data.y
    >>> [round(float(agrees[data.domains == name].mean()), 1) for name in ("source1", "target")]
    [1.0, 0.5]
    """
    check_choice("variant", variant, _VARIANTS)
    defaults = _VARIANTS[variant]
    if n_per_source is None:
        n_per_source = defaults.n_per_source
    if source_agreement is None:
        source_agreement = defaults.source_agreement
    if target_agreement is None:
        target_agreement = defaults.target_agreement
    check_count("n_per_source", n_per_source)
    check_count("n_target", n_target, at_least=0)
    check_number("target_agreement", target_agreement, at_least=0, at_most=1)
    agreement = np.append(
        check_numbers("source_agreement", source_agreement, at_least=0, at_most=1), target_agreement
    )
    rng = check_seed(random_state)

    n_sources = len(agreement) - 1
    domain = np.repeat(np.arange(n_sources + 1), [n_per_source] * n_sources + [n_target])
    y = rng.integers(2, size=len(domain))
    signs = 2.0 * y - 1
    spurious = np.where(rng.random(len(y)) < agreement[domain], signs, -signs)
    if variant == "noisy":
        invariant = _noisy_features(signs, rng)
    else:
        invariant = _rarely_wrong_feature(signs, n_sources, n_per_source, rng)
    return Bunch(
        X=np.column_stack([invariant, spurious]),
        y=y,
        domains=sources_then_target(n_sources)[domain],
    )


def _noisy_features(signs: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    means = signs[:, None] * _NOISY_MARGIN / np.sqrt(_N_NOISY_FEATURES)
    return means + rng.normal(size=(len(signs), _N_NOISY_FEATURES))


def _rarely_wrong_feature(
    signs: NDArray[np.float64], n_sources: int, n_per_source: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    feature = signs.copy()
    n_wrong = round(_PATHOLOGY_ERROR * n_per_source)
    for source in range(n_sources):
        feature[source * n_per_source + rng.choice(n_per_source, n_wrong, replace=False)] *= -1
    return feature
