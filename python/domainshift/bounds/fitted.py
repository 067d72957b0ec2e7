"""The Rademacher bound of a fitted PRIOR or co-regularised model."""

import dataclasses
import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.parameters import check_number
from domainshift.bounds.complexity import rademacher, rademacher_complexity
from domainshift.bounds.result import Bound

_NOTE = (
    "The labelled target rows must be a random sample of the target, and earlier steps of a "
    "pipeline must not have been fitted on them."
)


def fitted_rademacher(
    model: Any, *, margin: float = 1.0, error_cap: float | None = None, delta: float = 0.05
) -> Bound:
    """Bound a fitted model's error on new target rows, from its labelled target rows.

    The class holds the functions whose penalty and intercept are no larger than the model's, each
    rounded up to a power of two. `delta` is shared among those powers, and among all the settings
    that the model's search could have reached. For EA++ it is EasyAdapt's class, which is larger.

    Parameters
    ----------
    model : CoRegularizedClassifier, CoRegularizedRegressor, PriorClassifier or PriorRegressor
        A fitted model. Of a pipeline, pass the last step.
    margin : float, default=1.0
        For a classifier, whose error rate is bounded through the ramp loss with this margin.
        Choose it without looking at the result.
    error_cap : float, optional
        Required for a regressor. The bound is on the mean of `min(1, (error / error_cap) ** 2)`.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.

    Returns
    -------
    Bound
        `details` has the number of candidates, and the rounded penalty and intercept.

    References
    ----------
    Kumar, Saha and Daumé III (2010). Co-regularization based semi-supervised domain adaptation.
    NeurIPS.

    Maurer (2016). A vector-contraction inequality for Rademacher complexities. ALT.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(1000, n_classes=2, random_state=0)
    >>> model = ds.PriorClassifier(source_penalty=0.01, target_penalty=0.01, coupling=0.01)
    >>> model = model.fit(data.X, data.y, domains=data.domains)
    >>> round(ds.bounds.fitted_rademacher(model).value, 1)
    0.8
    """
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if not hasattr(model, "target_trace_"):
        raise ValueError(
            f"model must be a fitted co-regularised or PRIOR model; got a {type(model).__name__}. "
            "Of a pipeline, pass the last step."
        )
    fit, n_outputs = model.target_fit_, len(model.target_offset_)
    if is_classifier := hasattr(model, "classes_"):
        unit = check_number("margin", margin, above=0)
        losses, name = np.clip(1 - fit / unit, 0, 1), "Target error rate"
        # A margin among several scores has the slope sqrt(2), and Maurer's (2016) contraction
        # for vectors costs as much again.
        slope = (1 if n_outputs == 1 else 2 * math.sqrt(n_outputs)) / unit
    else:
        unit = check_number("For a regressor, error_cap", error_cap, above=0)
        losses, name = np.minimum(np.square(fit / unit), 1), "Capped squared target error"
        slope = 2 / unit

    settings = model.best_params_
    level, n_levels = _round_up(model.penalty_value_, 1.0 if is_classifier else unit**2)
    offset, n_offsets = _round_up(float(np.linalg.norm(model.target_offset_)), unit)
    functions = rademacher_complexity(
        method="easy_adapt" if "source_weight" in settings else "prior",
        source_penalty=settings["source_penalty"],
        target_penalty=settings["target_penalty"],
        coupling=settings["coupling"],
        loss_at_zero=level,
        trace=model.target_trace_,
        n_samples=len(fit),
    )
    if not model.fit_intercept:
        offset, n_offsets = 0.0, 1
    bound = rademacher(
        error=float(losses.mean()),
        complexity=functions.value + 2 * offset / math.sqrt(len(fit)),
        n_samples=len(fit),
        lipschitz=slope,
        n_candidates=model.n_candidates_ * n_levels * n_offsets,
        delta=delta,
    )
    details = {"n_candidates": model.n_candidates_, "penalty": level, "intercept": offset}
    return dataclasses.replace(bound, name=f"{name} (Rademacher)", details=details, notes=(_NOTE,))


def _round_up(value: float, unit: float) -> tuple[float, int]:
    """Round up to `unit * 2**j`, and return the m by which to divide that power's delta.

    The shares 1 / m of all powers add up to 1, so the bound holds for all of them at once.
    """
    power = math.ceil(math.log2(max(value / unit, 2**-20)))
    return unit * 2.0**power, 3 * (abs(power) + 1) * (abs(power) + 2) // 2
