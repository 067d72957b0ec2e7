"""The methods that can be blended. Each is fitted as public estimators."""

import textwrap
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from domainshift._inputs.frames import is_frame
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Data, Floats
from domainshift._models.fitting import fit_clone
from domainshift._models.outputs import model_outputs
from domainshift._models.subsamples import by_class
from domainshift._steps.roles import step_role
from domainshift.alignment.columns import ColumnAligner
from domainshift.auto._diagnosis import estimate_class_mix
from domainshift.auto._members import member_outputs
from domainshift.auto._movable_columns import columns_to_align
from domainshift.auto._policy import POLICY, Belief, Readings
from domainshift.auto._problem import Problem, once_per_problem
from domainshift.learners.blend import blend_of_fitted
from domainshift.learners.scaler import TableScaler
from domainshift.pipeline import DomainPipeline, pipeline_of_fitted
from domainshift.self_training._both import fit_both

NO_ADAPTATION = "no adaptation"
# Its views take several hundred values a row.
_MOST_ROWS_TO_SELF_TRAIN = 50_000
_FEWEST_TARGET_ROWS, _FEWEST_TARGET_LABELS = 10, 4


class Candidate(NamedTuple):
    """A method, whether it can serve a problem, and its share of each reading of the shift."""

    name: str
    fit: Callable[[Problem, Belief], Any]
    applies: Callable[[Problem], bool]
    shares: Callable[[Problem, Belief], Readings]


def attempt(
    candidate: Candidate, problem: Problem, belief: Belief, X: Data
) -> tuple[Any, Floats] | str:
    """Return the fitted candidate and its outputs for target rows `X`, or why there are none.

    A user's model that takes all rows may refuse a few, as a search does, or moved ones, as an
    encoder or a logarithm does. Its warnings about such rows are not the user's concern.
    """

    def run() -> tuple[Any, Floats]:
        model = candidate.fit(problem, belief)
        if problem.shows_members:
            return model, member_outputs(model, X, problem.target)
        return model, model_outputs(model, X, problem.classes, problem.target)

    if not problem.has_own_model:
        return run()
    with warnings.catch_warnings(action="ignore"):
        try:
            model, outputs = run()
        except ValueError as error:
            return textwrap.shorten(str(error), 120, placeholder=" ...").rstrip(". ")
    return (model, outputs) if np.isfinite(outputs).all() else "its outputs are not finite"


def _chain(problem: Problem, *fitted: Any) -> DomainPipeline:
    return pipeline_of_fitted(*fitted, target_domain=problem.target)


def _correct_class_mix(problem: Problem, belief: Belief) -> Any:
    mix = estimate_class_mix(problem)
    shares = mix.expected + belief.mix_trust * (mix.likeliest - mix.expected)
    offset = np.log((shares + 1e-9) / (mix.source + 1e-9))
    return blend_of_fitted([problem.unadapted], problem.classes, offset=offset)


def _can_upweight(problem: Problem) -> bool:
    takes_weights = step_role(problem.model).weight_parameter is not None
    return len(problem.target_labels) > 0 and takes_weights and not problem.is_frozen


def _upweighted(problem: Problem) -> Stack:
    """The target's labels weigh halfway, by ratio, between one row each and the whole source."""
    if not _can_upweight(problem):
        return problem.rows
    weights, labels = problem.weights.copy(), problem.target_labels
    weights[labels] *= max(np.sqrt(weights[~problem.in_target].sum() / weights[labels].sum()), 1)
    return problem.rows._replace(weights=weights)


def _can_align(problem: Problem) -> bool:
    X = problem.rows.X
    is_table = is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "iuf")
    return is_table and problem.in_target.sum() >= _FEWEST_TARGET_ROWS


@once_per_problem
def _fit_aligner(problem: Problem, belief: Belief) -> ColumnAligner:
    drawn = problem.unweighted.rows
    return ColumnAligner(
        gain=belief.readings.measurement,
        columns=columns_to_align(problem, belief.converted),
        by_class=problem.classes is not None,
        align_sources=not problem.is_frozen and len(drawn.domains.names) > 2,
        target_domain=problem.target,
    ).fit(drawn.X, drawn.y, domains=drawn.domains)


def _align_columns(problem: Problem, belief: Belief) -> Any:
    aligner, rows = _fit_aligner(problem, belief), _upweighted(problem)
    if problem.is_frozen or not (aligner.align_sources or len(problem.target_labels)):
        return _chain(problem, aligner, problem.unadapted)
    rows = rows._replace(X=aligner.transform(rows.X, domains=rows.domains))
    return _chain(problem, aligner, fit_clone(problem.model, rows, name=problem.target))


def _can_self_train(problem: Problem) -> bool:
    is_ours = problem.classes is not None and not problem.has_own_model
    return is_ours and problem.in_target.sum() >= _FEWEST_TARGET_ROWS


def _self_train(problem: Problem, belief: Belief) -> Any:
    drawn, steps = problem.unweighted, []
    if len(source := np.flatnonzero(~drawn.in_target)) > _MOST_ROWS_TO_SELF_TRAIN:
        strata = np.unique(drawn.y[source], return_inverse=True)[1]
        kept = source[by_class(strata, _MOST_ROWS_TO_SELF_TRAIN)]
        drawn = drawn.take(np.union1d(kept, np.flatnonzero(drawn.in_target)))
    rows = drawn.rows
    if not sp.issparse(rows.X) and (problem.encoder.is_category_.any() or np.isnan(rows.X).any()):
        steps.append(TableScaler(categorical=problem.encoder.is_category_).fit(rows.X))
        rows = rows._replace(X=steps[0].transform(rows.X))
    # Offsets mislead the models' own estimate of the mix, and roots suit only counts and pixels.
    scaling, mix = "standard" if steps else "auto", None
    if belief.alignable > POLICY.mostly and _can_align(problem):
        scaling, mix = "standard", _fit_aligner(problem, belief).class_mix_
    models, weights, variety = fit_both(rows, problem.target, scaling, mix)
    trained = _chain(problem, *steps, blend_of_fitted(models, problem.classes, weights=weights))
    if (trust := (variety / POLICY.least_variety) ** 2) > 1:
        return trained
    both = [trained, _correct_class_mix(problem, belief)]
    return blend_of_fitted(both, problem.classes, weights=[trust, 1 - trust])


def _has_labels_to_learn_from(problem: Problem) -> bool:
    labels = problem.y[problem.target_labels]
    is_varied = len(labels) >= _FEWEST_TARGET_LABELS and np.ptp(labels) > 0
    return bool(is_varied) and not problem.is_frozen


def _fit_target_alone(problem: Problem, belief: Belief) -> Any:
    return problem.take(problem.target_labels).unadapted


def _any_reading(share: float) -> Callable[[Problem, Belief], Readings]:
    return lambda problem, belief: Readings(*[share] * len(Readings._fields))


CANDIDATES = [
    Candidate(
        NO_ADAPTATION,
        lambda problem, belief: problem.unadapted,
        lambda problem: True,
        lambda problem, belief: Readings(
            same_rule=1,
            class_mix=0.02 if belief.mix_trust == 1 else 0.25,
            unclear=0.4,
            measurement=0.02,
        ),
    ),
    Candidate(
        "class-mix correction",
        _correct_class_mix,
        lambda problem: problem.classes is not None and bool(problem.in_target.any()),
        lambda problem, belief: Readings(class_mix=1, unclear=0.4),
    ),
    Candidate(
        "aligned columns",
        _align_columns,
        _can_align,
        # A wrong alignment moves a few rows across a boundary, but moves every response.
        lambda problem, belief: Readings(
            unclear=0.005 if problem.classes is None else 0.2,
            measurement=0.02 + belief.alignable**2,
        ),
    ),
    Candidate(
        "self-training",
        _self_train,
        _can_self_train,
        lambda problem, belief: Readings(measurement=belief.teaching),
    ),
    Candidate(
        "upweighted target labels",
        lambda problem, belief: fit_clone(problem.model, _upweighted(problem), name=problem.target),
        _can_upweight,
        lambda problem, belief: Readings(
            same_rule=0.5, class_mix=0.5, unclear=0.5, measurement=0.2
        ),
    ),
    Candidate(
        "target labels alone", _fit_target_alone, _has_labels_to_learn_from, _any_reading(0.02)
    ),
]
