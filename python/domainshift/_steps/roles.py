"""The role of any estimator. No other module reads what a step declares or which methods it has."""

import inspect
from dataclasses import dataclass
from typing import Any

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from domainshift.base import accepts

ALL_ROWS, LABELLED_ROWS, WITHOUT_LABELS = "all rows", "labelled rows", "all rows without labels"

_ENSEMBLES = StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor


@dataclass(frozen=True)
class StepRole:
    """What a step does, and what pipelines, searches and comparisons give it.

    `step_role` returns one. Each property is read from the step when it is asked for.

    Parameters
    ----------
    step : estimator, "passthrough" or None
        The step that is described.

    Examples
    --------
    >>> import domainshift as ds
    >>> role = ds.step_role(ds.CORAL())
    >>> role.transforms, role.uses_domains, role.target_domain
    (True, True, 'target')
    """

    step: Any

    @property
    def transforms(self) -> bool:
        """Whether the step changes the rows for the next one, by `transform`."""
        return hasattr(self.step, "transform") and not self.weighs

    @property
    def weighs(self) -> bool:
        """Whether the step gives each row a weight, by `fit_weights`."""
        return hasattr(self.step, "fit_weights")

    @property
    def fitted_on(self) -> str:
        """What `fit` gets: "all rows", "all rows without labels" or "labelled rows"."""
        declared = self.weighs or getattr(self.step, "takes_unlabelled_rows", None)
        if declared is not None:
            return ALL_ROWS if declared else LABELLED_ROWS
        needs_labels = not self.transforms or any(_needs_labels(part.step) for part in self.parts)
        return LABELLED_ROWS if needs_labels else WITHOUT_LABELS

    @property
    def weight_parameter(self) -> str | None:
        """The argument of `fit` that takes row weights, such as "ridge__sample_weight", or None."""
        if isinstance(self.step, Pipeline):
            name, last = self.step.steps[-1]
            is_routed = self.takes("sample_weight") or get_config()["enable_metadata_routing"]
            inner = StepRole(last).weight_parameter
            return inner and ("sample_weight" if is_routed else f"{name}__{inner}")
        if isinstance(self.step, _ENSEMBLES):
            # They pass this one name to all their members.
            members = [member for _, member in self.step.estimators if member != "drop"]
            names = {StepRole(member).weight_parameter for member in members}
            return "sample_weight" if names == {"sample_weight"} else None
        if self.takes("sample_weight"):
            return "sample_weight"
        if isinstance(self.step, TransformedTargetRegressor):
            regressor = self.step.regressor
            return "sample_weight" if regressor is None else StepRole(regressor).weight_parameter
        # scikit-learn's searches pass their `**params` on to the estimator.
        return self._wrapped.weight_parameter if self.takes("params") else None

    @property
    def uses_domains(self) -> bool:
        """Whether the step declares that its result depends on the domains of the rows."""
        return getattr(self.step, "uses_domains", False)

    @property
    def adds_domains(self) -> bool:
        """Whether the fitted step can learn one more domain, by `add_domain`."""
        return hasattr(self.step, "add_domain")

    @property
    def serves_frozen_models(self) -> bool:
        """Whether the step may stand before a model that is not trained again."""
        return getattr(self.step, "serves_frozen_models", True)

    @property
    def is_frozen(self) -> bool:
        """Whether the step, or the last one of a pipeline, is a `FrozenEstimator`."""
        if isinstance(self.step, Pipeline):
            return StepRole(self.step[-1]).is_frozen
        return isinstance(self.step, FrozenEstimator)

    @property
    def target_domain(self) -> Any:
        """The step's name for the target, or None if it has none."""
        return getattr(self.step, "target_domain_", getattr(self.step, "target_domain", None))

    @property
    def domain_column(self) -> Any:
        """The column that a pipeline reads domains from, also inside a wrapper of ours, or None."""
        inner = self._wrapped.domain_column if self.takes("domains") else None
        return getattr(self.step, "domain_column", inner)

    @property
    def parts(self) -> list["StepRole"]:
        """The roles of the step and of all estimators among its parameters, at any depth."""
        inner = self.step.get_params(deep=True) if hasattr(self.step, "get_params") else {}
        return [StepRole(p) for p in (self.step, *inner.values()) if isinstance(p, BaseEstimator)]

    def takes(self, argument: str) -> bool:
        """Tell whether the step's `fit` has an argument of this name.

        Parameters
        ----------
        argument : str
            A name such as "domains" or "X_target".

        Returns
        -------
        bool
            False for a name that only `**kwargs` would accept.
        """
        return hasattr(self.step, "fit") and accepts(self.step.fit, argument)

    def predicts_by(self, method: str) -> bool:
        """Tell whether the step has a prediction method of this name, which pipelines forward.

        That is `decision_function`, a method whose name starts with "predict", or another public
        one that needs no argument but a first called `X`, and that neither fits nor inverts.

        Parameters
        ----------
        method : str
            A name such as "predict_proba" or "apply".

        Returns
        -------
        bool
            Whether the method can be called on new rows.
        """
        is_excluded = not {"", "fit", "inverse"}.isdisjoint(method.split("_"))
        if is_excluded or not callable(found := getattr(self.step, method, None)):
            return False
        if method.startswith(("predict", "decision_function")):
            return True
        arguments = inspect.signature(found).parameters
        needed = {p.name for p in arguments.values() if p.default is p.empty and "*" not in str(p)}
        return list(arguments)[:1] == ["X"] and needed <= {"X"}

    @property
    def _wrapped(self) -> "StepRole":
        return StepRole(getattr(self.step, "estimator", None))


def _needs_labels(step: BaseEstimator) -> bool:
    is_declared = not getattr(step, "takes_unlabelled_rows", True)
    return is_declared or isinstance(step, SelectorMixin) or get_tags(step).target_tags.required


def step_role(step: Any) -> StepRole:
    """Tell the role of any step: one of ours, scikit-learn's, your own, or a composite.

    A step declares its role by the attributes of `DomainEstimator`. For one that does not, the
    role follows from its methods and its scikit-learn tags, and from those of its parts.

    Parameters
    ----------
    step : estimator, "passthrough" or None
        It need not be fitted, and is not changed.

    Returns
    -------
    StepRole
        What the step does, and which rows and arguments it gets.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> [ds.step_role(step).fitted_on for step in (ds.CORAL(), StandardScaler(), Ridge())]
    ['all rows', 'all rows without labels', 'labelled rows']
    >>> ds.step_role(make_pipeline(StandardScaler(), Ridge())).weight_parameter
    'ridge__sample_weight'
    """
    return StepRole(step)
