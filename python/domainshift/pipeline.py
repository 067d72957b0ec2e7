"""Routing source and target rows through a chain of steps."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import pandas as pd
import sklearn.pipeline
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.containers import from_tensor, refuse_lazy_frame
from domainshift._inputs.domains import (
    MissingDomainError,
    check_domains,
    check_one_name,
    is_single_name,
    read_domain_column,
    read_domain_columns,
)
from domainshift._inputs.frames import (
    column_names,
    match_columns,
    require_same_order,
)
from domainshift._inputs.labels import check_weights, labels_to_score
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import is_a_classifier
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Column, Data, Name
from domainshift._steps.arguments import as_input_of, gaps_as_nan, params_by_step
from domainshift._steps.fitting import (
    fit_step,
    fit_transformer,
    rows_to_fit,
    set_target_domain,
)
from domainshift._steps.forwarding import ForwardsPredictions
from domainshift._steps.refusals import refuse_adapting_steps, refuse_hidden_domains
from domainshift._steps.roles import ALL_ROWS, StepRole, step_role
from domainshift._stored.state import VersionedState
from domainshift.base import call_with_domains


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _can_transform(pipeline: "DomainPipeline") -> bool:
    return _is_skipped(pipeline._final_model) or step_role(pipeline._final_model).transforms


def _can_add_domain(pipeline: "DomainPipeline") -> bool:
    """Steps that learn nothing from a domain's unlabelled rows need no `add_domain`."""
    for name, role in pipeline._roles():
        adapts = any(part.uses_domains and part.fitted_on == ALL_ROWS for part in role.parts)
        if adapts and not role.adds_domains:
            raise AttributeError(
                f"The step {name!r} adapts to the domains of fit, and has no add_domain. Fit the "
                "pipeline again with rows from the new domain."
            )
    return any(role.adds_domains for _, role in pipeline._roles())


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
        while not roles[-1].adds_domains:
            roles.pop()
        with _restoring_on_failure(self):
            for role in roles:
                X = as_input_of(role.step, X)
                if role.adds_domains:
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
            refuse_hidden_domains(role, rows)
        return rows, target

    def _fit_steps(
        self, X: Data, rows: Stack, target: Name, fit_params: dict[str, Any], transform_last: bool
    ) -> Data:
        roles = self._roles()
        params = params_by_step(fit_params, dict(roles), X, rows)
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
                with gaps_as_nan(step, as_input_of(step, rows.X)) as X_step:
                    X_step = fit_transformer(role, rows._replace(X=X_step), params[name])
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
        X, domains = read_domain_column(self.domain_column, X, domains)
        return match_columns(X, self.columns_, "X", "the fitted data"), domains

    def _apply(self, method: str, X: Data, domains: Column, /, *args: Any, **options: Any) -> Any:
        X, domains = self._check_new_rows(X, domains)
        if domains is not None:
            if not is_single_name(domains):
                domains = check_domains(domains, count_rows(X := as_rows(X))).per_row()
            return self._through_steps(method, X, domains, args, options)
        try:
            return self._through_steps(method, X, self.target_domain_, args, options)
        except MissingDomainError as error:
            raise MissingDomainError(
                f"{error} Rows without domains= count as {self.target_domain_!r}; if these are "
                "from a known domain, pass its name."
            ) from None

    def _through_steps(
        self, method: str, X: Data, domains: Column, args: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        for _, role in self._roles():
            if (step := role.step) is self._final_model and method != "transform":
                return call_with_domains(
                    getattr(step, method), X, *args, domains=domains, **options
                )
            if role.transforms:
                X = call_with_domains(step.transform, as_input_of(step, X), domains=domains)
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
            refuse_adapting_steps([role for _, role in roles[:-1]])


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


def pipeline_of_fitted(*steps: Any, target_domain: Name) -> DomainPipeline:
    """Return a pipeline that predicts with these very steps, which match their own columns."""
    pipeline = make_pipeline(*steps, target_domain=target_domain)
    pipeline.target_domain_, pipeline.columns_ = target_domain, None
    return pipeline


@contextmanager
def _restoring_on_failure(pipeline: DomainPipeline) -> Iterator[None]:
    """Undo `add_domain` in place, at any depth, since the caller may hold the steps too."""
    steps = [part.step for part in step_role(pipeline).parts if part.adds_domains]
    wrappers = DomainPipeline | FrozenEstimator
    before = [(step, copy.deepcopy(vars(step))) for step in steps if not isinstance(step, wrappers)]
    try:
        yield
    except BaseException:
        for step, state in before:
            vars(step).clear()
            vars(step).update(state)
        raise
