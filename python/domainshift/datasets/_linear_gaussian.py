"""Linear regression in which some coefficients change with the domain."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import ortho_group
from sklearn.utils import Bunch

from domainshift._inputs.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_numbers,
    check_seed,
)
from domainshift._inputs.types import Seed
from domainshift.datasets._domain_names import sources_then_target


def make_linear_gaussian(
    n_per_source: int = 2000,
    *,
    n_target: int = 2000,
    n_sources: int = 3,
    n_invariant: int = 20,
    n_spurious: int = 50,
    noise: float = 0.5,
    target_spurious: str | ArrayLike = "zero",
    mix: bool = False,
    random_state: Seed = None,
) -> Bunch:
    """Generate the linear-Gaussian regression model of Wang et al. (2023).

    Features are standard normal everywhere. The invariant ones come first, and have the same
    coefficients in all domains: a random unit vector. Each source draws the coefficients of the
    spurious ones from ``N(0, I / n_spurious)``.

    Parameters
    ----------
    n_per_source, n_target : int, default=2000
        Rows in each source and in the target.
    n_sources : int, default=3
        Source domains.
    n_invariant, n_spurious : int, default=20 and 50
        Features of each kind.
    noise : float, default=0.5
        Standard deviation of the noise in `y`.
    target_spurious : {"zero", "opposite", "fresh"} or array of shape (n_spurious,), default="zero"
        The target's spurious coefficients: zeros, minus the mean of the sources', a new draw like
        theirs, or the given values.
    mix : bool, default=False
        Apply a random orthogonal map, so that every column mixes both kinds of feature.
    random_state : int, Generator or RandomState, optional
        Give one for repeatable data.

    Returns
    -------
    Bunch
        ``X``; ``y``; ``domains``, source1, source2, ... and target; ``coef``, a dict of each
        domain's true coefficients for `X`; ``invariant_coef``, those without the spurious part.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_linear_gaussian(100, n_target=20, random_state=0)
    >>> data.X.shape, list(data.coef)
    ((320, 70), ['source1', 'source2', 'source3', 'target'])
    """
    check_count("n_per_source", n_per_source)
    check_count("n_target", n_target, at_least=0)
    check_count("n_sources", n_sources)
    check_count("n_invariant", n_invariant)
    check_count("n_spurious", n_spurious)
    check_number("noise", noise, at_least=0)
    check_flag("mix", mix)
    rng = check_seed(random_state)
    names = sources_then_target(n_sources)
    n_features = n_invariant + n_spurious

    invariant_coef = np.zeros(n_features)
    invariant_coef[:n_invariant] = rng.normal(size=n_invariant)
    invariant_coef /= np.linalg.norm(invariant_coef)
    spurious = rng.normal(scale=n_spurious**-0.5, size=(len(names), n_spurious))
    spurious[-1] = _target_coefficients(target_spurious, sources=spurious[:-1], fresh=spurious[-1])
    coef = invariant_coef + np.pad(spurious, ((0, 0), (n_invariant, 0)))

    domain = np.repeat(np.arange(len(names)), [n_per_source] * n_sources + [n_target])
    X = rng.normal(size=(len(domain), n_features))
    y = np.einsum("ij,ij->i", X, coef[domain]) + noise * rng.normal(size=len(domain))
    if mix:
        rotation = ortho_group.rvs(n_features, random_state=rng)
        X, coef, invariant_coef = X @ rotation, coef @ rotation, invariant_coef @ rotation
    return Bunch(
        X=X,
        y=y,
        domains=names[domain],
        coef=dict(zip(names.tolist(), coef, strict=True)),
        invariant_coef=invariant_coef,
    )


def _target_coefficients(
    choice: str | ArrayLike, *, sources: NDArray[np.float64], fresh: NDArray[np.float64]
) -> NDArray[np.float64]:
    if isinstance(choice, str):
        named = {"zero": np.zeros_like(fresh), "opposite": -sources.mean(axis=0), "fresh": fresh}
        return named[check_choice("target_spurious", choice, named)]
    given = check_numbers("target_spurious", choice)
    if len(given) != len(fresh):
        raise ValueError(
            f"target_spurious must have n_spurious={len(fresh)} values; got {len(given)}."
        )
    return np.asarray(given, np.float64)
