"""The VC bounds of Ben-David et al. (2006, 2010), for two classes."""

import math
from typing import Any

import numpy as np

from domainshift._inputs.parameters import (
    check_choice,
    check_count,
    check_number,
    check_numbers,
    is_option,
)
from domainshift._inputs.types import Column, Data, Floats
from domainshift.bounds._vc_estimates import PROXY_NOTE, Evidence
from domainshift.bounds.observed import refuse_numbers, uses_data
from domainshift.bounds.result import Bound, check_delta, check_error

_FORMS = ("2010", "2010-population", "2006")
_HISTORICAL = "The 2006 form uses a divergence that is too weak, and is of historical value only."


def ben_david(
    model: Any = None,
    X_source: Data = None,
    y_source: Column = None,
    X_target: Data = None,
    y_target: Column = None,
    *,
    source_error: float | None = None,
    n_labelled: int | None = None,
    n_unlabelled: int | None = None,
    vc_dim: int | None = None,
    divergence: float | None = None,
    joint_error: float | None = None,
    delta: float = 0.05,
    form: str = "2010",
    domains: Column = None,
) -> Bound:
    """Bound the target error by the source error, the divergence and the best joint error.

    With a model and data, the error and the counts are measured, and `vc_dim`, `divergence` and
    `joint_error` are estimated unless they are given. Without them, all are required.

    Parameters
    ----------
    model : fitted binary classifier, optional
        With the data below, it takes the place of the errors and the counts.
    X_source : rows of shape (n, d), optional
        Source rows, of any kind that the model takes. It may have been trained on them.
    y_source : array of shape (n,), optional
        Their labels.
    X_target : rows of shape (m, d), optional
        Target rows.
    y_target : array of shape (m,), optional
        Their labels, missing where there is none. They give an upper estimate of the joint error.
    source_error : float in [0, 1], optional
        The error on the labelled source rows.
    n_labelled : int, optional
        Their number, at least `vc_dim`.
    n_unlabelled : int, optional
        The rows in each domain that gave the divergence; the smaller number if they differ.
    vc_dim : int, optional
        The VC dimension: d + 1 for linear classifiers on d features, as is found from such a model.
    divergence : float in [0, 2], optional
        The empirical HΔH-divergence; for the 2006 form, the H-divergence.
    joint_error : float in [0, 1], optional
        λ, the least source plus target error of any one classifier. Nothing can be known of it
        without target labels, so it is required unless `y_target` is given.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.
    form : {"2010", "2010-population", "2006"}, default="2010"
        `"2010-population"` is Theorem 2 as published, where `source_error` is the true error and
        `n_labelled` plays no part. `"2010"` adds the term that makes it hold for training error.
    domains : array of shape (n,) or one name, optional
        The domains of the source rows, for a model that takes them. By default `"source"`.

    Returns
    -------
    Bound
        With a model, `details` has the `vc_dim`, `divergence` and `joint_error` that were used.

    Notes
    -----
    The VC term has 4/m under the root. The form in circulation, (4/m) √(d ln(2em/d) + ln(4/δ)),
    fails in 38% of samples of a fair coin. The 2006 form can be near 0 while the target error is 1,
    so the default has half the HΔH-divergence, as in 2010.

    From data, λ is estimated from above by a linear classifier fitted on both domains, and the
    divergence by the proxy A-distance, which is too low. For a pipeline, both are measured on the
    input of its last step.

    References
    ----------
    Ben-David, Blitzer, Crammer, Kulesza, Pereira and Vaughan (2010). A theory of learning from
    different domains. Machine Learning 79.

    Ben-David, Blitzer, Crammer and Pereira (2006). Analysis of representations for domain
    adaptation. NeurIPS.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.bounds.ben_david(
    ...     source_error=0.05, n_labelled=10**5, n_unlabelled=10**5, vc_dim=11,
    ...     divergence=0.2, joint_error=0.1,
    ... )
    Target error (Ben-David et al. 2010), with probability 95%
      source error         0.0500
      source sampling      0.0704
      divergence           0.1000
      divergence sampling  0.2090
      joint error          0.1000
      ---------------------------
      bound                0.5294
    """
    delta, form = check_delta(delta), check_choice("form", form, _FORMS)
    notes, details = [_HISTORICAL] * (form == "2006"), {}
    if uses_data(model, X_source=X_source, y_source=y_source, X_target=X_target):
        refuse_numbers(source_error=source_error, n_labelled=n_labelled, n_unlabelled=n_unlabelled)
        found = Evidence(model, X_source, y_source, X_target, y_target, domains)
        source_error, n_labelled = found.source_error, found.n_labelled
        n_unlabelled, notes = found.n_unlabelled, notes + [PROXY_NOTE] * (divergence is None)
        details = found.completed(vc_dim, divergence, joint_error)
        vc_dim, divergence, joint_error = details.values()

    d = check_count("vc_dim", vc_dim)
    terms = {"source error": check_error("source_error", source_error)}
    if form != "2010-population":
        m = check_count("n_labelled", n_labelled)
        if m < d:
            raise ValueError(f"n_labelled is {m}, but the bound needs at least vc_dim={d} rows.")
        share = delta if form == "2006" else delta / 2
        growth = d * math.log(2 * math.e * m / d)
        terms["source sampling"] = math.sqrt(4 / m * (growth + math.log(4 / share)))
    share = delta if form == "2010-population" else delta / 2
    if form == "2006":
        terms |= _shift_terms(divergence, n_unlabelled, joint_error, d, share, weight=1)
    else:
        terms |= _shift_terms(divergence, n_unlabelled, joint_error, 2 * d, share)
    return Bound(f"Target error (Ben-David et al. {form[:4]})", terms, delta, details, tuple(notes))


def alpha_weighted(
    model: Any = None,
    X_source: Data = None,
    y_source: Column = None,
    X_target: Data = None,
    y_target: Column = None,
    *,
    n_source: int | None = None,
    n_target: int | None = None,
    n_unlabelled: int | None = None,
    vc_dim: int | None = None,
    divergence: float | None = None,
    joint_error: float | None = None,
    alpha: float | str = "best",
    delta: float = 0.05,
    domains: Column = None,
) -> Bound:
    """Bound the excess target error of training on α × target error + (1 - α) × source error.

    The excess is over the best classifier for the target (Ben-David et al. 2010, Theorem 3).
    Pass a model and data, or else the counts and all the terms as numbers.

    Parameters
    ----------
    model : fitted binary classifier, optional
        With the data below, it takes the place of the errors and the counts.
    X_source : rows of shape (n, d), optional
        Source rows, of any kind that the model takes. It may have been trained on them.
    y_source : array of shape (n,), optional
        Their labels.
    X_target : rows of shape (m, d), optional
        Target rows.
    y_target : array of shape (m,), optional
        Their labels, missing where there is none. They give an upper estimate of the joint error.
    n_source, n_target : int, optional
        The numbers of labelled rows. One of them may be 0.
    n_unlabelled : int, optional
        The rows in each domain that gave the divergence; the smaller number if they differ.
    vc_dim : int, optional
        The VC dimension: d + 1 for linear classifiers on d features, as is found from such a model.
    divergence : float in [0, 2], optional
        The empirical HΔH-divergence.
    joint_error : float in [0, 1], optional
        λ, the least source plus target error of any one classifier. Nothing can be known of it
        without target labels, so it is required unless `y_target` is given.
    alpha : float in [0, 1] or "best", default="best"
        The weight of the target. `"best"` minimises the bound.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.
    domains : array of shape (n,) or one name, optional
        The domains of the source rows, for a model that takes them. By default `"source"`.

    Returns
    -------
    Bound
        With the weight in `details["alpha"]`.

    Notes
    -----
    The best α is the exact minimiser of the bound, not a rough ratio of capacity to divergence.

    References
    ----------
    Ben-David, Blitzer, Crammer, Kulesza, Pereira and Vaughan (2010). A theory of learning from
    different domains. Machine Learning 79.

    Examples
    --------
    >>> import domainshift as ds
    >>> bound = ds.bounds.alpha_weighted(
    ...     n_source=10**6, n_target=5000, n_unlabelled=10**6, vc_dim=11,
    ...     divergence=0.1, joint_error=0.02,
    ... )
    >>> round(bound.details["alpha"], 3), round(bound.value, 3)
    (0.025, 0.352)
    """
    delta, notes, details = check_delta(delta), [], {}
    if uses_data(model, X_source=X_source, y_source=y_source, X_target=X_target):
        refuse_numbers(n_source=n_source, n_target=n_target, n_unlabelled=n_unlabelled)
        found = Evidence(model, X_source, y_source, X_target, y_target, domains)
        n_source, n_target = found.n_labelled, int(np.count_nonzero(found.target_codes >= 0))
        n_unlabelled, notes = found.n_unlabelled, [PROXY_NOTE] * (divergence is None)
        details = found.completed(vc_dim, divergence, joint_error)
        vc_dim, divergence, joint_error = details.values()

    d = check_count("vc_dim", vc_dim)
    n_source = check_count("n_source", n_source, at_least=0)
    sizes = np.array([n_source, check_count("n_target", n_target, at_least=0)], float)
    shift = _shift_terms(divergence, n_unlabelled, joint_error, 2 * d, delta / 4)
    scale = _sampling_scale(sizes, d, delta)
    if is_option(alpha, "best"):
        weight = float(_best_weights(sizes, np.array([2 * sum(shift.values()), 0]), scale)[1])
    else:
        weight = check_number("alpha", alpha, at_least=0, at_most=1, otherwise='"best"')
    terms = {
        "sampling": scale * _weighted_deviation(np.array([1 - weight, weight]), sizes, "alpha")
    }
    terms |= {name: 2 * (1 - weight) * value for name, value in shift.items()}
    name = "Excess target error (source and target labels)"
    return Bound(name, terms, delta, {"alpha": weight, **details}, tuple(notes))


def multi_source(
    model: Any = None,
    X_source: Data = None,
    y_source: Column = None,
    X_target: Data = None,
    y_target: Column = None,
    *,
    domains: Column = None,
    n_labelled: Any = None,
    vc_dim: int | None = None,
    divergences: Any = None,
    joint_errors: Any = None,
    weights: Any = "best",
    delta: float = 0.05,
) -> Bound:
    """Bound the excess target error of training on a weighted sum of several sources' errors.

    The excess is over the best classifier for the target (Ben-David et al. 2010, Theorem 4).
    Pass a model and data, or else the counts and all the terms as numbers.

    Parameters
    ----------
    model : fitted binary classifier, optional
        With the data below, it takes the place of the errors and the counts.
    X_source : rows of shape (n, d), optional
        Source rows, of any kind that the model takes. It may have been trained on them.
    y_source : array of shape (n,), optional
        Their labels.
    X_target : rows of shape (m, d), optional
        Target rows.
    y_target : array of shape (m,), optional
        Their labels, missing where there is none. They give an upper estimate of the joint error.
    domains : array of shape (n,), optional
        The source of each row. The sequences below then follow the sorted names.
    n_labelled : sequence of int, optional
        The number of labelled rows in each source.
    vc_dim : int, optional
        The VC dimension: d + 1 for linear classifiers on d features, as is found from such a model.
    divergences : sequence of float in [0, 2], optional
        Each source's true HΔH-divergence from the target.
    joint_errors : sequence of float in [0, 1], optional
        Each source's λ with the target: the least sum of their errors for any one classifier.
    weights : sequence of float that sums to 1, or "best", default="best"
        The weight of each source. `"best"` minimises the bound.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.

    Returns
    -------
    Bound
        With `details["weights"]`, a dict by the sources' names or positions.

    Notes
    -----
    Published constants vary. This has the larger one, that of Theorem 3.

    References
    ----------
    Ben-David, Blitzer, Crammer, Kulesza, Pereira and Vaughan (2010). A theory of learning from
    different domains. Machine Learning 79.

    Examples
    --------
    >>> import domainshift as ds
    >>> bound = ds.bounds.multi_source(
    ...     n_labelled=[10**5, 10**5], vc_dim=11, divergences=[0.1, 0.2], joint_errors=[0.05, 0.05]
    ... )
    >>> [round(weight, 2) for weight in bound.details["weights"].values()]
    [0.67, 0.33]
    """
    delta, notes, names = check_delta(delta), [], None
    if uses_data(model, X_source=X_source, y_source=y_source, X_target=X_target, domains=domains):
        refuse_numbers(n_labelled=n_labelled)
        found = Evidence(model, X_source, y_source, X_target, y_target, domains)
        names, groups = found.domains.names, list(found.domains.groups())
        n_labelled = [np.count_nonzero(found.source_codes[rows] >= 0) for rows in groups]
        vc_dim = found.vc_dim() if vc_dim is None else vc_dim
        if joint_errors is None:
            joint_errors = [found.joint_error(rows) for rows in groups]
        if divergences is None:
            divergences, notes = [found.divergence(rows) for rows in groups], [PROXY_NOTE]

    sizes = check_numbers("n_labelled", n_labelled, at_least=0)
    gaps = _per_source("divergences", divergences, len(sizes), 2)
    joint = _per_source("joint_errors", joint_errors, len(sizes), 1)
    scale = _sampling_scale(sizes, check_count("vc_dim", vc_dim), delta)
    if is_option(weights, "best"):
        shares = _best_weights(sizes, gaps + 2 * joint, scale)
    else:
        shares = _per_source("weights", weights, len(sizes), 1)
        if not math.isclose(shares.sum(), 1, abs_tol=1e-6):
            raise ValueError(f"weights must sum to 1; they sum to {shares.sum():g}.")
    terms = {
        "sampling": scale * _weighted_deviation(shares, sizes, "weights"),
        "divergence": float(shares @ gaps),
        "joint error": 2 * float(shares @ joint),
    }
    details = {"weights": dict(zip(names or range(len(sizes)), shares.tolist(), strict=True))}
    return Bound("Excess target error (several sources)", terms, delta, details, tuple(notes))


def _shift_terms(
    divergence: Any, n_rows: Any, joint_error: Any, d: int, delta: float, weight: float = 0.5
) -> dict[str, float]:
    if joint_error is None:
        raise ValueError(
            "joint_error is required: the least source plus target error of any one classifier. "
            "It cannot be known without target labels, so pass what you are willing to assume."
        )
    m = check_count("n_unlabelled", n_rows)
    return {
        "divergence": weight * check_number("divergence", divergence, at_least=0, at_most=2),
        "divergence sampling": 4 * math.sqrt((d * math.log(2 * m) + math.log(2 / delta)) / m),
        "joint error": check_error("joint_error", joint_error),
    }


def _per_source(name: str, values: Any, n_sources: int, at_most: float) -> Floats:
    numbers = check_numbers(name, values, at_least=0, at_most=at_most)
    if len(numbers) != n_sources:
        raise ValueError(f"{name} has {len(numbers)} values for {n_sources} sources.")
    return numbers


def _sampling_scale(sizes: Floats, d: int, delta: float) -> float:
    if sizes.sum() < 1:
        raise ValueError("There are no labelled rows; the bound needs at least one.")
    return 4 * math.sqrt(2 * d * math.log(2 * (sizes.sum() + 1)) + 2 * math.log(8 / delta))


def _weighted_deviation(weights: Floats, sizes: Floats, name: str) -> float:
    used = weights > 0
    if not sizes[used].all():
        raise ValueError(f'{name} gives weight to a domain without labelled rows; use "best".')
    return math.sqrt((weights[used] ** 2 / sizes[used]).sum())


def _best_weights(sizes: Floats, costs: Floats, scale: float) -> Floats:
    """Minimise scale * sqrt(sum(w^2 / sizes)) + w @ costs.

    The minimum solves sum(sizes * max(minimum - costs, 0)^2) = scale^2. That is a quadratic for
    any set of domains, and the costliest are dropped until its root lies above all that remain.
    """
    order = np.argsort(costs)
    order = order[sizes[order] > 0]
    for n_used in range(len(order), 0, -1):
        used = order[:n_used]
        mean = np.average(costs[used], weights=sizes[used])
        remainder = scale**2 - sizes[used] @ (costs[used] - mean) ** 2
        level = mean + math.sqrt(max(remainder, 0) / sizes[used].sum())
        if level > costs[used[-1]]:
            break
    weights = sizes * np.maximum(level - costs, 0)
    return weights / weights.sum()
