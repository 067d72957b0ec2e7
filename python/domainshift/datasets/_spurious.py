"""Classification with a feature that predicts the label only in the sources."""

import numpy as np
from numpy.typing import ArrayLike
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

# The defaults of n_per_source, source_agreement and target_agreement.
_VARIANTS = {"noisy": (1000, (1.0, 0.99, 0.98), 0.5), "pathology": (100_000, (1.0,), 0.0)}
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
    size, in_sources, in_target = _VARIANTS[check_choice("variant", variant, _VARIANTS)]
    n_per_source = size if n_per_source is None else n_per_source
    source_agreement = in_sources if source_agreement is None else source_agreement
    target_agreement = in_target if target_agreement is None else target_agreement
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
        means = signs[:, None] * _NOISY_MARGIN / np.sqrt(_N_NOISY_FEATURES)
        invariant = means + rng.normal(size=(len(y), _N_NOISY_FEATURES))
    else:
        invariant, n_wrong = signs.copy(), round(_PATHOLOGY_ERROR * n_per_source)
        for start in range(0, n_sources * n_per_source, n_per_source):
            invariant[start + rng.choice(n_per_source, n_wrong, replace=False)] *= -1
    X = np.column_stack([invariant, spurious])
    return Bunch(X=X, y=y, domains=sources_then_target(n_sources)[domain])
