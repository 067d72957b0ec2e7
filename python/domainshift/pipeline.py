"""Routing source and target rows through a chain of steps."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
import sklearn.pipeline
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.containers import from_tensor, refuse_lazy_frame
from domainshift._inputs.domains import (
    check_domains,
    check_one_name,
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
from domainshift._inputs.labels import check_weights, labels_to_score
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import is_a_classifier
from domainshift._inputs.rows import as_rows, count_rows, join_rows, take_rows
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Array, Column, Data, Name
from domainshift._steps.fitting import fit_and_transform, fit_step, rows_to_fit, set_target_domain
from domainshift._steps.forwarding import ForwardsPredictions
from domainshift._steps.roles import ALL_ROWS, StepRole, step_role
from domainshift._stored.state import VersionedState
from domainshift.base import all_or_nothing, call_with_domains


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _can_transform(pipeline: "DomainPipeline") -> bool:
    return _is_skipped(pipeline._final_model) or step_role(pipeline._final_model).transforms


def _adds_domains(role: StepRole) -> bool:
    return hasattr(role.step, "add_domain")


def _can_add_domain(pipeline: "DomainPipeline") -> bool:
    """Steps that learn nothing from a domain's unlabelled rows need no `add_domain`."""
    for name, role in pipeline._roles():
        adapts = any(part.uses_domains and part.fitted_on == ALL_ROWS for part in role.parts)
        if adapts and not _adds_domains(role):
            raise AttributeError(
                f"The step {name!r} adapts to the domains of fit, and has no add_domain. Fit the "
                "pipeline again with rows from the new domain."
            )
    return any(_adds_domains(role) for _, role in pipeline._roles())


class DomainPipeline(VersionedState, ForwardsPredictions, sklearn.pipeline.Pipeline):
    """A scikit-learn pipeline that gives each step the source and target rows that it should see.

    Our steps get `domains`, and unlabelled rows if they take them. Other transformers get all rows
    and no labels, unless they need labels; those and other predictors get the labelled rows.
    `step_role` tells which applies. The pipeline has every prediction method of its last step, such
    as `predict_proba`, `predict_std` or `apply`, each as `method(X, *, domains=None, **options)`.

    Parameters
    ----------
    steps : list of (str, estimator)
        Transformers and weighting steps, and then any estimator. They are fitted in place.
    target_domain : str or int, default="target"
        The name of the rows of `X_target`. It replaces the `target_domain` of every step.
    domain_column : str, default=None
        The column of a frame that names each row's domain. Steps do not see it.

    Attributes
    ----------
    target_domain_ : str or int
        The target's name: with `domain_column`, the one found in `X_target`.
    columns_ : list or None
        The column labels of a fitted frame, by which later frames are matched.

    Notes
    -----
    When a target frame is stacked below a source, each column keeps the source's type: categories
    are united, and a gap makes Booleans and integers nullable.

    A feature selector counts as a step that needs labels, and so does a composite that holds such a
    step. If the last step is a search over a scikit-learn pipeline, the weights reach its fits but
    not the scores of its folds. A step that sees target rows needs a per-row fit parameter for them
    too, except for `step__sample_weight`.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = ds.DomainPipeline([("scale", ds.DomainScaler()), ("model", LogisticRegression())])
    >>> model.fit([[0], [1], [4], [5]], [0, 0, 1, 1], X_target=[[10], [15]]).predict([[10], [15]])
    array([0, 1])
    """

    target_domain_: Name
    takes_unlabelled_rows = True
    # Options and methods of scikit-learn's pipeline that would bypass the routing.
    memory = transform_input = None
    verbose = False
    fit_predict = inverse_transform = property(
        doc="Not available, since it would bypass the routing."
    )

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
        **fit_params: Any,
    ) -> Self:
        """Fit the steps on the rows of `X`, followed by those of `X_target`.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Anything that the first step takes, such as an array, a frame or a list of texts.
        y : array-like of shape (n_samples,), default=None
            The labels, missing where a row has none.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default that in the `domain_column`, or else "source".
        X_target : rows of shape (n_target, ...), default=None
            Rows of the target domain.
        y_target : array-like of shape (n_target,), default=None
            Any labels that they have.
        sample_weight : array-like of shape (n_samples,) or (n_samples + n_target,), default=None
            Weights for the last step, also if that is a scikit-learn pipeline or search. Those of
            weighting steps multiply them. Rows of `X_target` weigh 1 unless they are included.
        **fit_params : dict
            Arguments of a step's `fit`, named `step__argument`. An array or list with a value for
            each row of `X`, or of `X` and `X_target`, is cut to the rows that the step sees.

        Returns
        -------
        self
            The fitted pipeline.
        """
        rows, target = self._stack(X, y, domains, X_target, y_target, sample_weight)
        self._fit_steps(X, rows, target, fit_params, transform_last=False)
        return self

    @available_if(_can_transform)
    def fit_transform(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
        **fit_params: Any,
    ) -> Data:
        """Fit the steps, and transform the same rows.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Anything that the first step takes, such as an array, a frame or a list of texts.
        y : array-like of shape (n_samples,), default=None
            The labels, missing where a row has none.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default that in the `domain_column`, or else "source".
        X_target : rows of shape (n_target, ...), default=None
            Rows of the target domain.
        y_target : array-like of shape (n_target,), default=None
            Any labels that they have.
        **fit_params : dict
            Arguments of a step's `fit`, named `step__argument`, as in `fit`.

        Returns
        -------
        rows of shape (n_samples + n_target, n_features_out)
            The transformed rows of `X`, followed by those of `X_target`.
        """
        rows, target = self._stack(X, y, domains, X_target, y_target, None)
        output = self._fit_steps(X, rows, target, fit_params, transform_last=True)
        # Steps see fresh row numbers, since the two indexes may overlap.
        if all(isinstance(part, pd.DataFrame | pd.Series) for part in (output, X, X_target)):
            return output.set_axis(X.index.append(X_target.index))
        return output

    @available_if(_can_add_domain)
    def add_domain(self, X: Data, domain: Name) -> Self:
        """Learn one more domain from its unlabelled rows, without the training data.

        It is available if all steps that adapt have `add_domain`. Each gets the rows as the steps
        before it leave them. No other step is fitted again, the results of the known domains do
        not change, and if one step fails, none is changed.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Rows of the new domain, of the kind given to `fit`.
        domain : str or int
            Its name, which must be new. Pass it as `domains` to predict for its rows.

        Returns
        -------
        self
            The fitted pipeline.
        """
        domain = check_one_name(domain)
        X, found = self._check_new_rows(X, None)
        if found is not None and (names := check_domains(found, len(found)).names) != [domain]:
            raise ValueError(
                f"All rows must be of the new domain {domain!r}, but the column "
                f"{self.domain_column!r} holds {listing(names) or 'none'}."
            )
        roles = [role for _, role in self._roles()]
        while not _adds_domains(roles[-1]):
            roles.pop()
        with _restoring_on_failure(self):
            for role in roles:
                X = _as_input(role.step, X)
                if _adds_domains(role):
                    role.step.add_domain(X, domain)
                if role.transforms and role is not roles[-1]:
                    X = call_with_domains(role.step.transform, X, domains=domain)
        return self

    @available_if(_can_transform)
    def transform(self, X: Data, *, domains: Column = None) -> Data:
        """Pass rows through all steps.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Rows of the kind given to `fit`.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default that in the `domain_column`, or else the target.

        Returns
        -------
        rows of shape (n_samples, n_features_out)
            The output of the last step.
        """
        return self._apply("transform", X, domains)

    @available_if(lambda self: hasattr(self._final_model, "score"))
    def score(
        self, X: Data, y: Column = None, sample_weight: Column = None, *, domains: Column = None
    ) -> float:
        """Return the last step's score on the transformed rows.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Rows of the kind given to `fit`.
        y : array-like of shape (n_samples,), default=None
            Their labels, of which none may be missing.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. By default all count the same.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default that in the `domain_column`, or else the target.

        Returns
        -------
        float
            Usually accuracy for a classifier, and R² for a regressor.
        """
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        labels = None if y is None else labels_to_score(y, None)
        return self._apply("score", X, domains, labels, **weights)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "target_domain_")

    @property
    def _final_model(self) -> Any:
        return self.steps[-1][1] if self.steps else None

    def _roles(self) -> list[tuple[str, StepRole]]:
        return [(name, step_role(step)) for name, step in self.steps if not _is_skipped(step)]

    def _stack(
        self, X: Data, y: Column, domains: Column, X_target: Data, y_target: Column, weights: Column
    ) -> tuple[Stack, Name]:
        """Return the checked rows, and the name of the target."""
        self._check_steps()
        X, domains, X_target, target = read_domain_columns(
            self.domain_column, X, domains, X_target, self.target_domain
        )
        rows = stack(X, y, domains, X_target, y_target, target, weights)
        if is_a_classifier(self._final_model):
            refuse_unlikely_classes(rows, target)
        for _, role in self._roles():
            _refuse_hidden_domains(role, rows)
        return rows, target

    def _fit_steps(
        self, X: Data, rows: Stack, target: Name, fit_params: dict[str, Any], transform_last: bool
    ) -> Data:
        roles = self._roles()
        params = _params_by_step(fit_params, dict(roles), X, rows)
        # Steps are fitted in place, so after a failure below they no longer belong together.
        self.__dict__.pop("target_domain_", None)
        self.columns_ = column_names(rows.X)
        for name, role in roles:
            set_target_domain(step := role.step, target)
            if role.weighs:
                domains = rows.domains.per_row()
                found = step.fit_weights(rows.X, rows.y, domains=domains, **params[name])
                found = check_weights(found, len(domains), len(domains), f"The weights of {name!r}")
                rows = rows._replace(weights=found * (1 if rows.weights is None else rows.weights))
            elif step is not self._final_model or transform_last:
                with _gaps_as_nan(step, _as_input(step, rows.X)) as X_step:
                    X_step = _fit_transform(role, rows._replace(X=X_step), params[name])
                rows = rows._replace(X=X_step)
            else:
                fit_step(step, *rows_to_fit(rows, role.fitted_on), params[name], is_inner=False)
        if transform_last and rows.weights is not None:
            raise ValueError(
                "The weights of a weighting step would be lost, since this pipeline only "
                "transforms. Put that step in the pipeline that ends with the predictor."
            )
        self.target_domain_ = target
        return rows.X

    def _check_new_rows(self, X: Data, domains: Column) -> tuple[Data, Column]:
        """Return the columns that the first step was fitted on, and any domains."""
        check_is_fitted(self)
        refuse_lazy_frame(X := from_tensor(X), "X")
        require_same_order(X=X, domains=domains)
        if self.domain_column is not None:
            X, domains = read_domain_column(self.domain_column, X, domains)
        return match_columns(X, self.columns_, "X", "the fitted data"), domains

    def _apply(self, method: str, X: Data, domains: Column, /, *args: Any, **options: Any) -> Any:
        X, domains = self._check_new_rows(X, domains)
        if domains is None:
            domains = self.target_domain_
        elif not is_single_name(domains):
            domains = check_domains(domains, count_rows(X := as_rows(X))).per_row()
        for _, role in self._roles():
            if (step := role.step) is self._final_model and method != "transform":
                return call_with_domains(
                    getattr(step, method), X, *args, domains=domains, **options
                )
            if role.transforms:
                X = call_with_domains(step.transform, _as_input(step, X), domains=domains)
        return X

    def _check_steps(self) -> None:
        if not self.steps:
            raise ValueError("The pipeline has no steps; pass at least one.")
        roles = self._roles()
        if len({id(role.step) for _, role in roles}) < len(roles):
            raise ValueError("One estimator stands twice among the steps; use a clone of it.")
        for name, role in roles:
            is_inner = role.step is not self._final_model
            is_estimator = hasattr(role.step, "fit") and not isinstance(role.step, type)
            if not is_estimator or (is_inner and not (role.transforms or role.weighs)):
                kind = "a transformer, since other steps follow it" if is_inner else "an estimator"
                raise ValueError(f"The step {name!r} must be {kind}; got {role.step!r}.")
        if (last := step_role(self._final_model)).is_frozen and last.predicts_by("predict"):
            _refuse_adapting_steps([role for _, role in roles[:-1]])


class LabelledOnly(VersionedState, MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """Have a pipeline fit a transformer on the labelled rows, with their labels.

    Parameters
    ----------
    step : transformer
        One that needs labels, but whose scikit-learn tags do not say so.

    Attributes
    ----------
    step_ : transformer
        The fitted clone.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.preprocessing import StandardScaler
    >>> model = ds.make_pipeline(ds.LabelledOnly(StandardScaler()))
    >>> model.fit([[0.0], [2.0]], [0, 1], X_target=[[100.0]])[0].step_.mean_
    array([1.])
    """

    takes_unlabelled_rows = False

    def __init__(self, step: Any) -> None:
        self.step = step

    def fit(self, X: Data, y: Column = None, *, domains: Column = None, **fit_params: Any) -> Self:
        """Fit a clone of the step.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Anything that the step takes.
        y : array-like of shape (n_samples,), default=None
            The labels.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row, for a step that takes it.
        **fit_params : dict
            Further arguments of the step's `fit`.

        Returns
        -------
        self
            The fitted wrapper.
        """
        self.step_ = call_with_domains(clone(self.step).fit, X, y, domains=domains, **fit_params)
        return self

    @all_or_nothing
    def fit_transform(
        self, X: Data, y: Column = None, *, domains: Column = None, **fit_params: Any
    ) -> Data:
        """Fit a clone of the step by its own `fit_transform`, which may cross-fit.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Anything that the step takes.
        y : array-like of shape (n_samples,), default=None
            The labels.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row, for a step that takes it.
        **fit_params : dict
            Further arguments of the step's `fit`.

        Returns
        -------
        rows of shape (n_samples, n_features_out)
            The transformed rows.
        """
        self.step_ = clone(self.step)
        return fit_and_transform(self.step_, X, y, domains, fit_params)

    def transform(self, X: Data, *, domains: Column = None) -> Data:
        """Transform any rows, labelled or not.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Anything that the step takes.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row, for a step that takes it.

        Returns
        -------
        rows of shape (n_samples, n_features_out)
            The transformed rows.
        """
        check_is_fitted(self)
        return call_with_domains(self.step_.transform, X, domains=domains)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the step's names for its output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns. By default those seen in `fit`.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names.
        """
        check_is_fitted(self)
        return self.step_.get_feature_names_out(input_features)


def make_pipeline(
    *steps: Any, target_domain: Name = "target", domain_column: str | None = None
) -> DomainPipeline:
    """Make a `DomainPipeline` whose steps are named after their classes, as in scikit-learn.

    Parameters
    ----------
    *steps : estimators
        Transformers and weighting steps, and then any estimator.
    target_domain : str or int, default="target"
        The name of the rows of `X_target`. It replaces the `target_domain` of every step.
    domain_column : str, default=None
        The column of a frame that names each row's domain. Steps do not see it.

    Returns
    -------
    DomainPipeline
        The unfitted pipeline.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = ds.make_pipeline(ds.DomainScaler(), LogisticRegression())
    >>> model.fit([[0], [1], [4], [5]], [0, 0, 1, 1], X_target=[[10], [15]]).predict([[10], [15]])
    array([0, 1])
    """
    named = sklearn.pipeline.make_pipeline(*steps).steps
    return DomainPipeline(named, target_domain=target_domain, domain_column=domain_column)


def _params_by_step(
    fit_params: dict[str, Any], roles: dict[str, StepRole], X: Data, rows: Stack
) -> dict[str, dict[str, Any]]:
    """Sort arguments named `step__name` by step, and cut each to the rows that its step sees."""
    params: dict[str, dict[str, Any]] = {name: {} for name in roles}
    for key, value in fit_params.items():
        step, _, name = key.partition("__")
        if step not in roles or not name:
            raise ValueError(f"Name {key!r} as step__argument; the steps are {listing(roles)}.")
        n_source, n_rows = count_rows(X := as_rows(X)), len(rows.labelled)
        require_same_order(X=X, **{key: value})
        if name.split("__")[-1] == "sample_weight" and value is not None:
            value = check_weights(value, n_source, n_rows, key)
        is_array = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
        if is_array and count_rows(value) in (n_source, n_rows):
            seen = rows_to_fit(rows._replace(X=np.arange(n_rows)), roles[step].fitted_on)[0].X
            if seen[-1] >= count_rows(value):
                raise ValueError(
                    f"{step!r} is also fitted on rows of X_target, so {key} needs {n_rows} values: "
                    "those for X, and then those for X_target."
                )
            value = take_rows(as_rows(value), seen)
        params[step][name] = value
    return params


def _refuse_hidden_domains(role: StepRole, rows: Stack) -> None:
    """scikit-learn's composites pass no `domains` on, so our methods in them would see just one."""
    is_exempt = role.takes("domains") or isinstance(role.step, FrozenEstimator)
    for part in [] if is_exempt else role.parts[1:]:
        if part.uses_domains and len(rows_to_fit(rows, part.fitted_on)[0].domains.names) > 1:
            raise ValueError(
                f"{type(part.step).__name__} needs the domains, which {type(role.step).__name__} "
                "would keep from it. Make it a step of its own, and nest or tune with this "
                "library's make_pipeline and DomainSearchCV."
            )


def _refuse_adapting_steps(before_frozen: list[StepRole]) -> None:
    """Our steps change the rows that a model is trained on, and a frozen one is not trained."""
    refitted = (role for role in before_frozen if not isinstance(role.step, FrozenEstimator))
    for part in (part for role in refitted for part in role.parts):
        if not part.serves_frozen_models:
            raise ValueError(
                f"{type(part.step).__name__} adapts the rows that the next step is trained on, but "
                "a frozen model is not trained again. Pass the model without FrozenEstimator. To "
                "adapt it as it is, use LabelShiftClassifier(FrozenEstimator(model)), put "
                "DomainScaler before a model of standardised rows, or give it "
                "coral(X_target, X_source)."
            )


@contextmanager
def _restoring_on_failure(pipeline: DomainPipeline) -> Iterator[None]:
    """Undo `add_domain` in place, at any depth, since the caller may hold the steps too."""
    steps = [part.step for part in step_role(pipeline).parts if _adds_domains(part)]
    wrappers = DomainPipeline | FrozenEstimator
    before = [(step, copy.deepcopy(vars(step))) for step in steps if not isinstance(step, wrappers)]
    try:
        yield
    except BaseException:
        for step, state in before:
            vars(step).clear()
            vars(step).update(state)
        raise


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


def _fit_transform(role: StepRole, rows: Stack, params: dict[str, Any]) -> Data:
    """Fit a transformer on the rows that it should see, and transform them all."""
    seen, y = rows_to_fit(rows, role.fitted_on)
    transformed = fit_and_transform(role.step, seen.X, y, seen.domains.per_row(), params)
    if seen is rows:
        return transformed
    rest = rows.take(~rows.labelled)
    others = call_with_domains(role.step.transform, rest.X, domains=rest.domains.per_row())
    order = np.argsort(np.argsort(~rows.labelled, kind="stable"))
    return take_rows(join_rows(as_rows(transformed), as_rows(others)), order)
