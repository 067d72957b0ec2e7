"""Bounds about kernel means: the sampling error of MMD, and the two of MDA."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from domainshift._compute.kernels import Kernel
from domainshift._inputs.matrices import check_new_matrix, check_pair
from domainshift._inputs.parameters import check_choice, check_count, check_number
from domainshift._inputs.types import Data
from domainshift.bounds.complexity import quadratic_forms
from domainshift.bounds.observed import refuse_numbers
from domainshift.bounds.result import Bound, check_delta
from domainshift.distances.mmd import mmd
from domainshift.representation.mda import MDA

_FIXED_PROJECTION = "A diagnostic: the proof treats the projection as fixed, though it is learned."


def mmd_deviation(
    X: Data = None,
    Y: Data = None,
    *,
    kernel: str = "rbf",
    gamma: float | str = "median",
    n_source: int | None = None,
    n_target: int | None = None,
    kernel_max: float = 1.0,
    delta: float = 0.05,
) -> Bound:
    """Bound how far the root of the biased `mmd` is from the true MMD (Gretton et al. 2012).

    Parameters
    ----------
    X, Y : array, sparse matrix or frame of shapes (n, d) and (m, d), optional
        The two samples.
    kernel : {"rbf", "laplacian"}, default="rbf"
        The kernel, as in `gram`.
    gamma : float or "median", default="median"
        The kernel's scale. The bound is for one that was fixed beforehand.
    n_source, n_target : int, optional
        In place of data: the sizes of the samples.
    kernel_max : float, default=1.0
        The kernel's values lie between 0 and this.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.

    Returns
    -------
    Bound
        With data, `details` has the unsquared `"mmd"` and the `"lower"` and `"upper"` ends of
        the interval for the true one.

    References
    ----------
    Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012). A kernel two-sample test. JMLR 13.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.bounds.mmd_deviation(n_source=10_000, n_target=10_000)
    Deviation of the MMD, with probability 95%
      bias      0.0400
      sampling  0.0384
      ----------------
      bound     0.0784
    """
    delta, details = check_delta(delta), {}
    has_data = X is not None or Y is not None
    largest = check_number("kernel_max", kernel_max, above=0, at_least=1 if has_data else None)
    if has_data:
        refuse_numbers(n_source=n_source, n_target=n_target)
        check_choice("kernel", kernel, ("rbf", "laplacian"))
        X, Y = check_pair(X, Y)
        n_source, n_target = X.shape[0], Y.shape[0]
    m, n = check_count("n_source", n_source), check_count("n_target", n_target)
    terms = {
        "bias": 2 * (math.sqrt(largest / m) + math.sqrt(largest / n)),
        "sampling": math.sqrt(2 * largest * (1 / m + 1 / n) * math.log(2 / delta)),
    }
    limit, width = math.sqrt(2 * largest), sum(terms.values())
    if has_data:
        found = math.sqrt(mmd(X, Y, kernel=kernel, gamma=gamma, unbiased=False))
        lower, upper = max(found - width, 0.0), min(found + width, limit)
        details = {"mmd": found, "lower": lower, "upper": upper}
    return Bound("Deviation of the MMD", terms, delta, details, limit=limit)


def mda_excess_risk(
    model: MDA | None = None,
    X: Data = None,
    *,
    trace: float | None = None,
    n_samples: int | None = None,
    feature_norm: float | None = None,
    embedding_norm: float = 1.0,
    lipschitz: float = 1.0,
    embedding_lipschitz: float = 1.0,
    delta: float = 0.05,
) -> Bound:
    """Bound the excess risk of the best unit-norm classifier on MDA's features.

    This is Theorem 2 of Hu et al. (2019), for a loss of at most 1. It has no term for the shift.

    Parameters
    ----------
    model : fitted MDA, optional
        The model whose features are used.
    X : array, sparse matrix or frame of shape (n, d), optional
        Its training rows, which give `feature_norm` for a linear or polynomial kernel.
    trace : float, optional
        In place of a model: tr(B'KB), the squared norm of the projection.
    n_samples : int, optional
        In place of a model: the number of training rows.
    feature_norm : float, optional
        The largest sqrt(k(x, x)) of the input kernel. Without a model it is 1 by default.
    embedding_norm : float, default=1.0
        The same for the kernel that embeds a domain.
    lipschitz, embedding_lipschitz : float, default=1.0
        The largest slopes of the loss, and of the feature map of the kernel on embeddings.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.

    Returns
    -------
    Bound
        `details["trace"]` is the squared norm of the projection.

    Notes
    -----
    A model's trace is taken at the scale of `MDA.transform`; `unit_variance=False` gives the
    paper's.

    References
    ----------
    Hu, Zhang, Chen and Chan (2019). Domain generalization via multidomain discriminant analysis.
    UAI.

    Examples
    --------
    >>> import domainshift as ds
    >>> round(ds.bounds.mda_excess_risk(trace=4, n_samples=10_000).value, 3)
    0.107
    """
    delta = check_delta(delta)
    if model is not None:
        refuse_numbers(trace=trace, n_samples=n_samples)
        trace = _squared_norm(model)
        n_samples = int(model.domain_counts_.sum())
    t, n = check_number("trace", trace, at_least=0), check_count("n_samples", n_samples)
    constant = _product(
        feature_norm=_feature_norm(model, X, feature_norm),
        embedding_norm=embedding_norm,
        lipschitz=lipschitz,
        embedding_lipschitz=embedding_lipschitz,
    )
    terms = {
        "projection": 4 * constant * math.sqrt(t / n),
        "sampling": math.sqrt(2 * math.log(2 / delta) / n),
    }
    return Bound("Excess risk (MDA)", terms, delta, {"trace": t}, (_FIXED_PROJECTION,))


def mda_generalization(
    model: MDA | None = None,
    X: Data = None,
    *,
    trace: float | None = None,
    n_domains: int | None = None,
    n_per_domain: int | None = None,
    feature_norm: float | None = None,
    embedding_norm: float = 1.0,
    domain_norm: float = 1.0,
    lipschitz: float = 1.0,
    embedding_lipschitz: float = 1.0,
    max_loss: float = 1.0,
    delta: float = 0.05,
) -> Bound:
    """Bound the gap between the training risk on MDA's features and the risk on a new domain.

    This is Theorem 3 of Hu et al. (2019). It joins three events, so each gets a third of `delta`;
    the formula as printed is this one at `3 * delta`. With few domains it is vacuous.

    Parameters
    ----------
    model : fitted MDA, optional
        The model whose features are used.
    X : array, sparse matrix or frame of shape (n, d), optional
        Its training rows, which give `feature_norm` for a linear or polynomial kernel.
    trace : float, optional
        In place of a model: tr(B'KB), the squared norm of the projection.
    n_domains, n_per_domain : int, optional
        In place of a model, whose smallest training domain gives `n_per_domain`.
    feature_norm : float, optional
        The largest sqrt(k(x, x)) of the input kernel. Without a model it is 1 by default.
    embedding_norm : float, default=1.0
        The same for the kernel that embeds a domain.
    domain_norm : float, default=1.0
        The largest sqrt(k(P, P)) of the kernel on embeddings.
    lipschitz, embedding_lipschitz : float, default=1.0
        The largest slopes of the loss, and of the feature map of the kernel on embeddings.
    max_loss : float, default=1.0
        The most that the loss can be.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.

    Returns
    -------
    Bound
        `details["trace"]` is the squared norm of the projection.

    Notes
    -----
    A model's trace is taken at the scale of `MDA.transform`; `unit_variance=False` gives the
    paper's.

    References
    ----------
    Hu, Zhang, Chen and Chan (2019). Domain generalization via multidomain discriminant analysis.
    UAI.

    Examples
    --------
    >>> import domainshift as ds
    >>> for n_domains in (3, 300):
    ...     bound = ds.bounds.mda_generalization(trace=4, n_domains=n_domains, n_per_domain=10_000)
    ...     print(round(bound.value, 2), bound.vacuous)
    3.3 True
    0.5 False
    """
    delta = check_delta(delta)
    if model is not None:
        refuse_numbers(trace=trace, n_domains=n_domains, n_per_domain=n_per_domain)
        trace = _squared_norm(model)
        n_domains, n_per_domain = len(model.domain_counts_), int(model.domain_counts_.min())
    t = check_number("trace", trace, at_least=0)
    m, n = check_count("n_domains", n_domains), check_count("n_per_domain", n_per_domain)
    shared = _product(feature_norm=_feature_norm(model, X, feature_norm), lipschitz=lipschitz)
    first = shared * _product(
        embedding_norm=embedding_norm, embedding_lipschitz=embedding_lipschitz
    )
    second = shared * _product(domain_norm=domain_norm)
    largest, share = check_number("max_loss", max_loss, above=0), delta / 3
    terms = {
        "sampling of rows": largest * math.sqrt(math.log(2 / share) / (2 * m * n)),
        "sampling of domains": largest * math.sqrt(math.log(1 / share) / (2 * m)),
        "embeddings": first * math.sqrt(8 * t * math.log(2 * m / share) / n),
        "projection": 2 * second * (math.sqrt(t / (m * n)) + math.sqrt(t / m)),
    }
    name = "Gap in risk on a new domain (MDA)"
    return Bound(name, terms, delta, {"trace": t}, (_FIXED_PROJECTION,), largest)


def _product(**factors: Any) -> float:
    return math.prod(check_number(name, value, above=0) for name, value in factors.items())


def _squared_norm(model: Any) -> float:
    if not isinstance(model, MDA):
        raise ValueError(
            f"model must be a fitted MDA, or that step of a pipeline; got {model!r:.60}."
        )
    check_is_fitted(model, "coef_")
    coef = model.coef_.astype(np.float64)
    if model.support_ is None:
        return float(np.square(coef).sum())
    kernel, rows = Kernel(*model.kernel_), model.support_.astype(np.float64, copy=False)
    removed = kernel.offset * np.square(coef.sum(axis=0))
    return max(float(np.sum(quadratic_forms(kernel, rows, coef) + removed)), 0)


def _feature_norm(model: MDA | None, X: Data, given: float | None) -> float:
    if given is not None or model is None:
        return 1.0 if given is None else given
    kernel = Kernel(*model.kernel_)
    if kernel.decays or kernel.name == "cosine":
        return 1.0
    if X is None:
        raise ValueError(f"The {kernel.name} kernel has no upper limit; pass X or feature_norm.")
    return math.sqrt(kernel.diagonal(check_new_matrix(model, X)).max())
