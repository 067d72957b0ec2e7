"""Routing source and target rows through a chain of steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import numpy as np
import pandas as pd
import sklearn.pipeline
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from domainshift._compute.threads import inner_fit_threads
from domainshift._inputs.containers import from_tensor, refuse_lazy_frame
from domainshift._inputs.domains import (
    check_domains,
    is_single_name,
    read_domain_column,
    read_domain_columns,
)
from domainshift._inputs.frames import (
    as_pandas,
    column_names,
    is_frame,
    match_columns,
    require_same_order,
)
from domainshift._inputs.labels import check_responses, labels_to_score
from domainshift._inputs.parameters import is_a_classifier
from domainshift._inputs.rows import as_rows, count_rows, join_rows, take_rows
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Array, Column, Data, Floats, Name
from domainshift._stored.state import VersionedState
from domainshift.base import DomainEstimator, accepts, all_or_nothing, call_with_domains


def _last_step_has(method: str) -> Callable[["DomainPipeline"], bool]:
    def check(pipeline: "DomainPipeline") -> bool:
        last = pipeline.steps[-1][1]
        return method == "transform" if _is_skipped(last) else hasattr(last, method)

    return check


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


class DomainPipeline(VersionedState, sklearn.pipeline.Pipeline):
    """A scikit-learn pipeline that gives each step the source and target rows that it should see.

    Our steps get `domains`, and unlabelled rows if they take them. Other transformers get all rows
    and no labels, unless they need labels; those and other predictors get the labelled rows.

    Parameters
    ----------
    steps : list of (name, estimator)
    target_domain : str or int
        The name of the rows of `X_target`. It replaces the `target_domain` of every step.
    domain_column : str, optional
        The column of a frame that names each row's domain. Steps do not see it.

    Attributes
    ----------
    target_domain_ : str or int
        The target's name: with `domain_column`, the one found in `X_target`.
    """

    target_domain_: Name
    takes_unlabelled_rows = True
    # Options and methods of scikit-learn's pipeline that would bypass the routing.
    memory = transform_input = None
    verbose = False
    fit_predict = inverse_transform = score_samples = property()

    def __init__(
        self,
        steps: list[tuple[str, Any]],
        *,
        target_domain: Name = "target",
        domain_column: str | None = None,
    ) -> None:
        self.steps = steps
        self.target_domain = target_domain
        self.domain_column = domain_column

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        from_start = index.indices(len(self))[0] == 0
        column = self.domain_column if from_start else None
        part = DomainPipeline(
            self.steps[index], target_domain=self.target_domain, domain_column=column
        )
        if hasattr(self, "target_domain_"):
            part.target_domain_ = self.target_domain_
            part.columns_ = self.columns_ if from_start else None
        return part

    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
        sample_weight: Column = None,
    ) -> Self:
        """Fit the steps on the rows of `X`, followed by those of `X_target`.

        Parameters
        ----------
        X : rows of any kind that the first step takes
        y : array of shape (n,), optional
            Missing where a row has no label.
        domains : array of shape (n,) or one name, optional
            By default `"source"`.
        X_target, y_target : optional
            Rows of the target domain, and any labels that they have.
        sample_weight : array of shape (n,), optional
            For the last step. Rows of `X_target` weigh 1.
        """
        self._fit_steps(X, y, domains, X_target, y_target, sample_weight, transform_last=False)
        return self

    @available_if(_last_step_has("transform"))
    def fit_transform(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
    ) -> Data:
        """Fit, and return the transformed rows of `X` followed by those of `X_target`."""
        rows = self._fit_steps(X, y, domains, X_target, y_target, None, transform_last=True)
        # Steps see fresh row numbers, since the two indexes may overlap.
        if all(isinstance(part, pd.DataFrame | pd.Series) for part in (rows, X, X_target)):
            return rows.set_axis(X.index.append(X_target.index))
        return rows

    @available_if(_last_step_has("transform"))
    def transform(self, X: Data, *, domains: Column = None) -> Data:
        """Transform rows, taken as the target's unless `domains` or the column says otherwise."""
        return self._apply("transform", X, domains)

    @available_if(_last_step_has("predict"))
    def predict(self, X: Data, *, domains: Column = None, **options: Any) -> Array:
        """Predict for rows, taken as the target's unless `domains` or the column says otherwise."""
        return self._apply("predict", X, domains, **options)

    @available_if(_last_step_has("predict_proba"))
    def predict_proba(self, X: Data, *, domains: Column = None) -> Floats:
        """The last step's probabilities, for rows taken as in `predict`."""
        return self._apply("predict_proba", X, domains)

    @available_if(_last_step_has("predict_log_proba"))
    def predict_log_proba(self, X: Data, *, domains: Column = None) -> Floats:
        """The last step's log-probabilities, for rows taken as in `predict`."""
        return self._apply("predict_log_proba", X, domains)

    @available_if(_last_step_has("decision_function"))
    def decision_function(self, X: Data, *, domains: Column = None) -> Floats:
        """The last step's decision values, for rows taken as in `predict`."""
        return self._apply("decision_function", X, domains)

    @available_if(_last_step_has("score"))
    def score(
        self, X: Data, y: Column = None, sample_weight: Column = None, *, domains: Column = None
    ) -> float:
        """The last step's score, for rows taken as in `predict`."""
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        labels = None if y is None else labels_to_score(y, None)
        return self._apply("score", X, domains, labels, **weights)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "target_domain_")

    def _fit_steps(
        self,
        X: Data,
        y: Column,
        domains: Column,
        X_target: Data,
        y_target: Column,
        sample_weight: Column,
        transform_last: bool,
    ) -> Data:
        self._check_steps()
        target = self.target_domain
        if self.domain_column is not None:
            X, domains, X_target, target = read_domain_columns(
                self.domain_column, X, domains, X_target, target
            )
        rows = stack(X, y, domains, X_target, y_target, target)
        require_same_order(X=X, sample_weight=sample_weight)
        if not _is_skipped(self.steps[-1][1]) and is_a_classifier(self.steps[-1][1]):
            refuse_unlikely_classes(rows, target)
        weights = _check_weights(sample_weight, count_rows(as_rows(X)), len(rows.domains.codes))

        for step in self._active_steps():
            _refuse_hidden_domains(step, rows)

        # Steps are fitted in place, so after a failure below they no longer belong together.
        if hasattr(self, "target_domain_"):
            del self.target_domain_
        self.columns_ = column_names(rows.X)
        last = self.steps[-1][1]
        for step in self._active_steps():
            if "target_domain" in step.get_params(deep=False):
                step.set_params(target_domain=target)
            if hasattr(step, "fit_weights"):
                found = step.fit_weights(rows.X, rows.y, domains=rows.domains.per_row())
                weights = found if weights is None else weights * found
            elif step is not last or transform_last:
                with _gaps_as_nan(step, _as_input(step, rows.X)) as X_step:
                    rows = rows._replace(X=_fit_transform(step, rows._replace(X=X_step)))
            else:
                _fit_last(step, rows, weights)
        if transform_last and weights is not None:
            raise ValueError(
                "The weights of a weighting step would be lost, since this pipeline only "
                "transforms. Put that step in the pipeline that ends with the predictor."
            )
        self.target_domain_ = target
        return rows.X

    def _apply(self, method: str, X: Data, domains: Column, *args: Any, **options: Any) -> Any:
        check_is_fitted(self)
        refuse_lazy_frame(X := from_tensor(X), "X")
        require_same_order(X=X, domains=domains)
        if self.domain_column is not None:
            X, domains = read_domain_column(self.domain_column, X, domains)
        X = match_columns(X, self.columns_, "X", "the fitted data")
        if domains is None:
            domains = self.target_domain_
        elif not is_single_name(domains):
            domains = check_domains(domains, count_rows(X := as_rows(X))).per_row()
        last = self.steps[-1][1]
        for step in self._active_steps():
            if step is last and method != "transform":
                return call_with_domains(
                    getattr(step, method), X, *args, domains=domains, **options
                )
            if not hasattr(step, "fit_weights"):
                X = call_with_domains(step.transform, _as_input(step, X), domains=domains)
        return X

    def _active_steps(self) -> Iterator[Any]:
        return (step for _, step in self.steps if not _is_skipped(step))

    def _check_steps(self) -> None:
        if not self.steps:
            raise ValueError("The pipeline has no steps; pass at least one.")
        for position, (name, step) in enumerate(self.steps, 1):
            is_inner = position < len(self.steps)
            passes_rows = hasattr(step, "transform") or hasattr(step, "fit_weights")
            is_estimator = hasattr(step, "fit") and not isinstance(step, type)
            if not _is_skipped(step) and not (is_estimator and (passes_rows or not is_inner)):
                kind = "a transformer, since other steps follow it" if is_inner else "an estimator"
                raise ValueError(f"The step {name!r} must be {kind}; got {step!r}.")
        _refuse_adapting_before_frozen([step for _, step in self.steps])
        if len({id(step) for step in self._active_steps()}) < len(list(self._active_steps())):
            raise ValueError("One estimator stands twice among the steps; use a clone of it.")


class LabelledOnly(VersionedState, MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """Have a pipeline fit a transformer on the labelled rows, with their labels.

    Parameters
    ----------
    step : transformer

    Attributes
    ----------
    step_ : transformer
        The fitted clone.
    """

    def __init__(self, step: Any) -> None:
        self.step = step

    @all_or_nothing
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Fit a clone of the step."""
        self.step_ = call_with_domains(clone(self.step).fit, X, y, domains=domains)
        return self

    @all_or_nothing
    def fit_transform(self, X: Data, y: Column = None, *, domains: Column = None) -> Data:
        """Fit a clone of the step by its own `fit_transform`, which may cross-fit."""
        self.step_ = clone(self.step)
        return _fit_and_transform(self.step_, X, y, domains)

    def transform(self, X: Data, *, domains: Column = None) -> Data:
        """Transform any rows."""
        check_is_fitted(self)
        return call_with_domains(self.step_.transform, X, domains=domains)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The step's names."""
        check_is_fitted(self)
        return self.step_.get_feature_names_out(input_features)


def make_pipeline(
    *steps: Any, target_domain: Name = "target", domain_column: str | None = None
) -> DomainPipeline:
    """A `DomainPipeline` whose steps are named after their classes, as in scikit-learn."""
    named = sklearn.pipeline.make_pipeline(*steps).steps
    return DomainPipeline(named, target_domain=target_domain, domain_column=domain_column)


def _check_weights(sample_weight: Column, n_source: int, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = check_responses(sample_weight, n_source, "sample_weight")
    if not (weights >= 0).all():
        raise ValueError("sample_weight must not be negative or missing.")
    return np.concatenate([weights, np.ones(n_rows - n_source)])


def _refuse_hidden_domains(step: Any, rows: Stack) -> None:
    """scikit-learn's composites pass no `domains` on, so our methods in them would see just one."""
    if accepts(step.fit, "domains") or isinstance(step, FrozenEstimator):
        return
    for part in step.get_params(deep=True).values():
        if getattr(part, "uses_domains", False):
            seen = (
                rows if part.takes_unlabelled_rows or rows.y is None else rows.take(rows.labelled)
            )
            if len(seen.domains.names) > 1:
                raise ValueError(
                    f"{type(part).__name__} needs the domains, which {type(step).__name__} would "
                    "keep from it. Make it a step of its own, and nest or tune with this "
                    "library's make_pipeline and DomainSearchCV."
                )


def _refuse_adapting_before_frozen(steps: list[Any]) -> None:
    """Our steps change the rows that a model is trained on, and a frozen one is not trained."""
    if not (isinstance(steps[-1], FrozenEstimator) and hasattr(steps[-1], "predict")):
        return
    for step in steps[:-1]:
        if _is_skipped(step) or isinstance(step, FrozenEstimator):
            continue
        for part in (step, *step.get_params(deep=True).values()):
            if isinstance(part, DomainEstimator) and not part.serves_frozen_models:
                raise ValueError(
                    f"{type(part).__name__} adapts the rows that the next step is trained on, but "
                    "a frozen model is not trained again. Pass the model without FrozenEstimator. "
                    "To adapt it as it is, use LabelShiftClassifier(FrozenEstimator(model)), put "
                    "DomainScaler before a model of standardised rows, or give it "
                    "coral(X_target, X_source)."
                )


def _as_input(step: Any, X: Data) -> Data:
    """A text vectoriser would read a frame's one column name as its only document."""
    if is_frame(X) and X.shape[1] == 1 and isinstance(step, BaseEstimator):
        tags = get_tags(step).input_tags
        takes_texts = tags.string and not tags.two_d_array
        return as_pandas(X).iloc[:, 0] if takes_texts else X
    return X


@contextmanager
def _gaps_as_nan(step: Any, X: Data) -> Iterator[Data]:
    """Let a `ColumnTransformer` select columns by their types, and then give it floats with NaN.

    A gap in the target makes a nullable column of Booleans or integers, which it cannot pass on.
    """
    floats = {}
    if isinstance(step, ColumnTransformer) and isinstance(X, pd.DataFrame):
        kinds = (dtype.kind in "biu" and not isinstance(dtype, np.dtype) for dtype in X.dtypes)
        floats = {name: float for name in X.columns[list(kinds)] if X[name].hasnans}
    if not floats:
        yield X
        return
    given = step.transformers
    step.transformers = [(*part, pick(X) if callable(pick) else pick) for *part, pick in given]
    try:
        yield X.astype(floats)
    finally:
        step.transformers = given


def _takes_all_rows(step: Any) -> bool:
    return getattr(step, "takes_unlabelled_rows", False)


def _needs_labels(step: Any) -> bool:
    """Whether a step must be fitted on the labelled rows. A composite does if a part does."""
    if hasattr(step, "takes_unlabelled_rows"):
        return not step.takes_unlabelled_rows
    parts = [step, *step.get_params(deep=True).values()]
    return any(
        isinstance(part, LabelledOnly | SelectorMixin) or get_tags(part).target_tags.required
        for part in parts
        if isinstance(part, BaseEstimator)
    )


def _labelled_part(rows: Stack) -> tuple[Data, Array | None, Array]:
    if rows.y is None:
        return rows.X, None, rows.domains.per_row()
    if not rows.labelled.any():
        raise ValueError("No row has a label: every value of y is missing.")
    part = rows.take(rows.labelled)
    return part.X, np.asarray(part.y), part.domains.per_row()


def _fit_and_transform(step: Any, X: Data, y: Column, domains: Column) -> Data:
    if hasattr(step, "fit_transform"):
        return call_with_domains(step.fit_transform, X, y, domains=domains)
    call_with_domains(step.fit, X, y, domains=domains)
    return call_with_domains(step.transform, X, domains=domains)


def _fit_transform(step: Any, rows: Stack) -> Data:
    """Fit a transformer on the rows that it should see, and transform them all."""
    if not _needs_labels(step):
        y = rows.y if _takes_all_rows(step) else None
        return _fit_and_transform(step, rows.X, y, rows.domains.per_row())
    transformed = _fit_and_transform(step, *_labelled_part(rows))
    if rows.y is None or rows.labelled.all():
        return transformed
    rest = rows.take(~rows.labelled)
    others = call_with_domains(step.transform, rest.X, domains=rest.domains.per_row())
    order = np.argsort(np.argsort(~rows.labelled, kind="stable"))
    return take_rows(join_rows(as_rows(transformed), as_rows(others)), order)


def _takes_weights(step: Any) -> bool:
    """Itself, or as a search that hands its keywords on to an estimator."""
    hands_on = hasattr(step, "estimator") and accepts(step.fit, "params")
    return accepts(step.fit, "sample_weight") or (hands_on and _takes_weights(step.estimator))


def _fit_last(step: Any, rows: Stack, weights: Floats | None) -> None:
    if weights is not None and not _takes_weights(step):
        raise ValueError(
            f"The rows have weights, but {type(step).__name__}.fit takes no sample_weight. End the "
            "pipeline with an estimator that does."
        )
    y: Column
    X, y, domains = rows.X, rows.y if _takes_all_rows(step) else None, rows.domains.per_row()
    if _needs_labels(step) or not (_takes_all_rows(step) or hasattr(step, "transform")):
        X, y, domains = _labelled_part(rows)
        weights = weights if weights is None or rows.y is None else weights[rows.labelled]
    options = {} if weights is None else {"sample_weight": weights}
    # Other models may do far more work than the size of the rows suggests.
    is_linear = type(step).__module__.startswith("sklearn.linear_model")
    with inner_fit_threads(X) if is_linear else nullcontext():
        call_with_domains(step.fit, X, y, domains=domains, **options)
