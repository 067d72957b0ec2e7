"""The rows of one fit or trial, and the kind of model that is to be adapted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Floats, Integers, Mask, Matrix, Name
from domainshift._models.fitting import fit_clone
from domainshift._models.subsamples import count_copies
from domainshift._steps.roles import step_role
from domainshift.learners.encoder import TableEncoder

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Problem:
    """Rows in a random order that depends on their values alone, so that any run is a sample.

    `rows.X` is what the models take: the user's own columns, or else the encoded `features`.
    `y` holds the positions of the `classes`, or responses if there are none.
    """

    rows: Stack
    features: Matrix
    encoder: TableEncoder
    y: Array
    classes: Array | None
    target: Name
    # From the labelled features, and whether this is only a trial, to an unfitted model.
    make_model: Callable[[Matrix, bool], Any]
    has_own_model: bool
    # Whether trials give the outputs of each plain regressor, and not of their average.
    shows_members: bool = False
    is_trial: bool = False
    results: dict[Any, Any] = field(default_factory=dict, init=False)

    @cached_property
    def in_target(self) -> Mask:
        return self.rows.domains.rows_of(self.target)

    @cached_property
    def target_labels(self) -> Integers:
        return np.flatnonzero(self.in_target & self.rows.labelled)

    @cached_property
    def model(self) -> Any:
        return self.make_model(self.features[self.rows.labelled], self.is_trial)

    @property
    def is_encoded(self) -> bool:
        return self.rows.X is self.features

    @property
    def is_frozen(self) -> bool:
        return step_role(self.model).is_frozen

    @cached_property
    def unadapted(self) -> Any:
        """The model, fitted on all labelled rows as they are."""
        return fit_clone(self.model, self.rows, name=self.target)

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.y)) if self.rows.weights is None else self.rows.weights

    def take(self, numbers: Integers) -> "Problem":
        rows = self.rows.take(numbers)
        features = rows.X if self.is_encoded else self.features[numbers]
        return replace(self, rows=rows, features=features, y=self.y[numbers])

    def trial(self, numbers: Integers, hidden: Mask, target: Name) -> "Problem":
        """Return some rows for a quick fit, without the labels of those that `hidden` marks."""
        part = self.take(numbers)
        labels = np.ma.MaskedArray(part.rows.y, ~part.rows.labelled | hidden[numbers], copy=True)
        return replace(part, rows=part.rows._replace(y=labels), target=target, is_trial=True)

    @cached_property
    def unweighted(self) -> "Problem":
        """The rows drawn in proportion to their weights, for methods that take none."""
        if self.rows.weights is None:
            return self
        copies = np.ones(len(self.y), np.int64)
        for side in (self.in_target, ~self.in_target):
            if side.any():
                copies[side] = count_copies(self.weights[side] / self.weights[side].mean())
        # No class and no domain may vanish.
        for codes in (self.rows.domains.codes, self.y * (self.classes is not None)):
            first = np.unique(np.nan_to_num(codes), return_index=True)[1]
            copies[first] = np.maximum(copies[first], 1)
        part = self.take(np.repeat(np.arange(len(copies)), copies))
        return replace(part, rows=part.rows._replace(weights=None))


def once_per_problem(function: _Function) -> _Function:
    """Keep what a function of a problem returns with that problem, since candidates share fits."""

    @wraps(function)
    def remembering(problem: Problem, *arguments: Any) -> Any:
        if (key := (function, arguments)) not in problem.results:
            problem.results[key] = function(problem, *arguments)
        return problem.results[key]

    return cast(_Function, remembering)
