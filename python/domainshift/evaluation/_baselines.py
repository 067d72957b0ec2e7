"""What a model is measured against: itself, without the steps that adapt."""

from collections.abc import Mapping
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import Tags, get_tags

from domainshift._inputs.matrices import to_dense
from domainshift._inputs.stacking import stack
from domainshift._inputs.types import Column, Data, Name
from domainshift._models.fitting import fit_clone
from domainshift._steps.labelled_only import LabelledOnly
from domainshift._steps.roles import step_role
from domainshift.alignment.scaler import DomainScaler
from domainshift.base import DomainEstimator
from domainshift.evaluation._metrics import UndefinedMetric
from domainshift.evaluation._trials import names_label_free_scorer
from domainshift.evaluation.search import DomainSearchCV

NO_ADAPTATION = "no adaptation"
# The baselines for a few target labels, and the labelled rows that each learns from.
FEW_LABELS = {"source only": "source", "target only": "target", "pooled": "all"}


class Baseline(BaseEstimator):
    """An estimator fitted on the "source" rows, the labelled "target" rows or "all" of these."""

    takes_unlabelled_rows = True

    def __init__(self, estimator: Any, rows: str, target_domain: Name = "target") -> None:
        self.estimator = estimator
        self.rows = rows
        self.target_domain = target_domain

    def fit(
        self,
        X: Data,
        y: Column,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
    ) -> Self:
        estimator = self.estimator
        if self.rows == "source":
            rows = stack(X, y, domains)
        else:
            rows = stack(X, y, domains, X_target, y_target, self.target_domain)
            is_target = rows.domains.rows_of(self.target_domain)
            labels = np.asarray(rows.y)[is_target & rows.labelled]
            if self.rows == "all":
                rows = rows.take(rows.labelled | ~is_target)
            elif len(labels) == 0:
                raise UndefinedMetric("this scorer shows no target labels to learn from")
            elif is_classifier(estimator) and (labels == labels[0]).all():
                # One class gives a constant model. The source supplies the list of classes.
                estimator = DummyClassifier(strategy="constant", constant=labels[:1].tolist())
            else:
                rows = rows.take(rows.labelled & is_target)
        self.estimator_ = fit_clone(estimator, rows)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "estimator_" not in vars(self):
            raise AttributeError(name)
        return getattr(self.estimator_, name)

    def __getitem__(self, index: Any) -> Any:
        return self.estimator_[index]

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


class _ScaleIfDense(TransformerMixin, BaseEstimator):
    """Standardising sparse counts blows up the rare ones, which would make a weak baseline."""

    def fit(self, X: Data, y: Column = None) -> Self:
        self.scaler_ = (FunctionTransformer() if sp.issparse(X) else StandardScaler()).fit(X)
        return self

    def transform(self, X: Data) -> Data:
        return self.scaler_.transform(X)


def adapts(model: Any) -> bool:
    """Whether any part of a model looks at domains or target rows."""
    if isinstance(model, Pipeline):
        return any(adapts(step) for _, step in model.steps)
    if isinstance(model, DomainSearchCV):
        options = [value for grid in _grids(model) for values in grid.values() for value in values]
        return any(map(adapts, [model.estimator, *options]))
    if isinstance(model, LabelledOnly):
        return adapts(model.step)
    return any(map(step_role(model).takes, ("domains", "X_target")))


def withheld_from(model: Any, shows_target: bool) -> str | None:
    """Say what a part of the model that adapts is not given, and why."""
    routes = adapts(model)
    for part in [] if isinstance(model, FrozenEstimator) else step_role(model).parts:
        name = type(part.step).__name__
        uses_target = isinstance(part.step, DomainEstimator) and part.target_domain is not None
        if not routes and (uses_target or part.uses_domains):
            return (
                f"{name} got no {'target rows' if uses_target else 'domains'}, since "
                f"{type(model).__name__} passes none on; use make_pipeline and DomainSearchCV"
            )
        if uses_target and not shows_target:
            return f'{name} got no target rows under protocol="unseen"; use protocol="unlabelled"'
    return None


def without_adaptation(model: Any) -> Any:
    """The same preprocessing, predictor and search, with the adapting steps taken out."""
    if isinstance(model, DomainSearchCV):
        return _search_without_adaptation(model)
    if not adapts(model):
        return model
    if isinstance(model, Pipeline):
        steps = [(name, without_adaptation(step)) for name, step in model.steps]
        return clone(model).set_params(steps=steps)
    if isinstance(model, DomainScaler):
        return make_pipeline(FunctionTransformer(to_dense), StandardScaler())
    if not step_role(model).predicts_by("predict"):
        return "passthrough"
    inner, plain = getattr(model, "estimator", None), getattr(model, "plain_model", None)
    if plain is not None and not (step_role(inner).is_frozen or isinstance(inner, Pipeline)):
        # The automatic estimators encode rows for a model that cannot take them.
        return plain(inner if inner is None else without_adaptation(inner))
    if inner is not None:
        return without_adaptation(inner)
    linear = (
        RidgeCV(np.logspace(-2, 4, 7)) if is_regressor(model) else LogisticRegression(max_iter=1000)
    )
    return make_pipeline(_ScaleIfDense(), linear)


def _grids(search: DomainSearchCV) -> list[Mapping[str, Any]]:
    grid = search.param_grid
    return [grid] if isinstance(grid, Mapping) else list(grid)


def _search_without_adaptation(search: DomainSearchCV) -> Any:
    """Tune what is left as hard as the model is tuned, or tuning would pass for adaptation."""
    estimator = without_adaptation(search.estimator)
    is_unwrapped = type(estimator) is not type(search.estimator)
    known, grids = estimator.get_params(deep=True), []
    for grid in _grids(search):
        kept = {}
        for key, values in grid.items():
            name = key if key in known and not is_unwrapped else key.replace("estimator__", "", 1)
            if name in known and not (is_unwrapped and name == key):
                plain = [without_adaptation(value) for value in values]
                kept[name] = list({identity(value): value for value in plain}.values())
        grids.append(kept)
    if not any(grids):
        return estimator
    scoring = None if names_label_free_scorer(search.scoring) else search.scoring
    return clone(search).set_params(
        estimator=estimator, param_grid=grids, protocol="unseen", n_repeats=None, scoring=scoring
    )


def identity(value: Any) -> str:
    """Text that is equal for estimators that do the same, whatever their steps are called."""
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, FrozenEstimator):  # What it learnt is not among its parameters.
        return f"frozen at {id(value.estimator)}"
    if isinstance(value, Pipeline):
        steps = [identity(step) for _, step in value.steps if step not in (None, "passthrough")]
        column = step_role(value).domain_column
        return steps[0] if len(steps) == 1 and column is None else repr((steps, column))
    if hasattr(value, "get_params") and not isinstance(value, type):
        return f"{type(value)}{identity(value.get_params(deep=False))}"
    if isinstance(value, Mapping | list | tuple):
        return repr([identity(v) for v in (value.items() if isinstance(value, Mapping) else value)])
    is_abridged = isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or sp.issparse(value)
    return joblib.hash(value) if is_abridged else repr(value)


def choose_baselines(
    models: Mapping[Any, Any], given: Any
) -> tuple[dict[str, Any], dict[Any, str]]:
    """The estimators without adaptation, by name, and the name of the one for each model."""
    adapting = {name: model for name, model in models.items() if adapts(model)}
    if given is not None or not adapting:
        main = next(iter(models.values())) if given is None else given
        return {NO_ADAPTATION: main}, dict.fromkeys(models, NO_ADAPTATION)
    estimators: dict[str, Any] = {}
    names: dict[str, str] = {}
    references = dict.fromkeys(models, NO_ADAPTATION)
    for name, model in adapting.items():
        plain = without_adaptation(model)
        label = f"{NO_ADAPTATION} ({name})" if names else NO_ADAPTATION
        references[name] = names.setdefault(identity(plain), label)
        estimators.setdefault(references[name], plain)
    return estimators, references
