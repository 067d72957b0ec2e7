"""Boosting for transfer: source rows that mislead lose weight, and hard target rows gain it."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._compute.progress import progress
from domainshift._inputs.domains import find_target
from domainshift._inputs.labels import check_classes, check_responses
from domainshift._inputs.names import name_array
from domainshift._inputs.parameters import check_choice, check_count
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Array, Column, Data, Floats, Name
from domainshift._models.fitting import fit_clone
from domainshift._models.outputs import predictions
from domainshift._models.overwriting import rows_for
from domainshift._models.wrapping import (
    check_model_rows,
    check_wrapped,
    output_dtype,
    record_model_columns,
    with_input_tags,
    without_weightless_labels,
)
from domainshift._steps.roles import ALL_ROWS, step_role
from domainshift.base import (
    DomainEstimator,
    TargetClassifier,
    TargetRegressor,
    all_or_nothing,
    call_with_domains,
)

# How far inside (0, 1/2) a round's error is held, so that its vote is finite and positive.
_MARGIN = 1e-3
# The probability of a class that gets no vote.
_LEAST_SHARE = 1e-6


class _TrAdaBoost(MetaEstimatorMixin, DomainEstimator):
    estimator: Any
    n_estimators: int
    target_domain: Name

    @abstractmethod
    def _read_labels(self, rows: Stack) -> Array:
        """Check the labels, and return those that are not missing."""

    @abstractmethod
    def _errors(self, predicted: Array, y: Array) -> Floats:
        """Return each row's error, from 0 to 1."""

    @all_or_nothing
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
        """Fit a clone in each round to the labelled rows of the sources and of the target.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Anything that `estimator` takes. They may include the target's rows.
        y : array-like of shape (n_samples,), default=None
            The labels, missing where a row has none.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default "source".
        X_target : rows of shape (n_target, ...), default=None
            The target's rows, unless they are in `X`.
        y_target : array-like of shape (n_target,), default=None
            Their labels, missing where a row has none. Some target rows must have one.
        sample_weight : array-like of shape (n_samples,) or (n_samples + n_target,), default=None
            The weights of the first round, up to a factor. A row of weight 0 counts as unlabelled.
            Rows of `X_target` weigh 1 unless they are included.

        Returns
        -------
        self
            The fitted estimator.
        """
        n_rounds = check_count("n_estimators", self.n_estimators)
        self._check_estimator()
        rows = stack(X, y, domains, X_target, y_target, self.target_domain, sample_weight)
        rows = without_weightless_labels(rows)
        labels, known = self._read_labels(rows), rows.labelled
        target = find_target(rows.domains.names, self.target_domain)
        if (in_target := rows.domains.codes[known] == target).all() or not in_target.any():
            side, argument = ("source", "y") if in_target.any() else ("target", "y_target or y")
            raise ValueError(
                f"{type(self).__name__} needs labelled {side} rows, but none has a label and a "
                f"weight above 0. Pass some in {argument}."
            )

        asked, numbers = rows.take(known), np.flatnonzero(known)
        names, of_target = asked.domains.per_row(), np.flatnonzero(in_target)
        takes_all = step_role(self.estimator).fitted_on == ALL_ROWS
        shown, places = (rows, numbers) if takes_all else (asked, slice(None))
        weights = np.ones(len(shown.labelled)) if shown.weights is None else shown.weights.copy()
        discount = 1 / (1 + np.sqrt(2 * np.log((~in_target).sum()) / n_rounds))
        voters, target_errors = [], []
        for number in progress(range(n_rounds), "TrAdaBoost"):
            # With another mean than 1, the weights would change the estimator's penalty.
            current = weights[places] = weights[places] / weights[places].mean()
            own = shown._replace(X=rows_for(self.estimator, shown.X), weights=weights.copy())
            model = fit_clone(self.estimator, own, name=self.target_domain)
            errors = self._errors(predictions(model, rows_for(model, asked.X), names), labels)
            target_errors.append(np.average(errors[of_target], weights=current[of_target]))
            error = np.clip(target_errors[-1], _MARGIN, 0.5 - _MARGIN)
            weights[places] *= np.where(in_target, (1 - error) / error, discount) ** errors
            if number >= n_rounds // 2:
                voters.append((model, np.log((1 - error) / error)))

        self.estimators_ = [model for model, _ in voters]
        self.estimator_weights_ = np.array([vote for _, vote in voters])
        self.target_errors_ = np.array(target_errors)
        self.weights_ = np.zeros(len(known))
        self.weights_[numbers] = weights[places] / weights[places].mean()
        self.domains_ = name_array(rows.domains.names)
        record_model_columns(self, model, rows.X)
        return self

    def _check_estimator(self) -> None:
        check_wrapped(self)
        if (role := step_role(self.estimator)).is_frozen or role.weight_parameter is None:
            raise ValueError(
                f"{type(self).__name__} fits its estimator again with new weights in each round, "
                f"but this {type(self.estimator).__name__} is frozen or takes no sample_weight. "
                "Use another."
            )

    def _ask(self, method: str, X: Data, domains: Column) -> tuple[list[Array], Any]:
        """Return each voter's answers, and the dtype for numbers about these rows."""
        X, codes = check_model_rows(self, X, domains)
        names = self.domains_[codes]
        answers = [
            np.asarray(call_with_domains(getattr(model, method), rows_for(model, X), domains=names))
            for model in self.estimators_
        ]
        return answers, output_dtype(X)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)


class TrAdaBoostClassifier(_TrAdaBoost, TargetClassifier):
    """Boost any classifier on a few target labels, and fade out the source rows that disagree.

    In each round, source rows that are predicted wrongly lose weight and such target rows gain it
    (Dai et al. 2007). The later half of the rounds vote. Sources are pooled. It suits a source that
    is in part misleading, and a model too simple to fit all its training rows.

    Parameters
    ----------
    estimator : classifier
        Cloned for each round. It, or the last step of a pipeline, must take `sample_weight`.
    n_estimators : int, default=10
        The number of rounds.
    voting : {"auto", "hard", "soft"}, default="auto"
        Whether the rounds vote with their classes, as in the paper, or with their probabilities.
        A few hard votes cannot rank rows, so `"auto"` is soft if the estimator has `predict_proba`.
    target_domain : str or int, default="target"
        The name of the target's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    voting_ : {"hard", "soft"}
        How the rounds vote. `predict_proba` gives the shares of that vote.
    estimators_ : list of estimators
        The fitted clones of the rounds that vote.
    estimator_weights_ : ndarray of shape (n_voters,)
        Their votes, log((1 - E) / E), with the error E held between 0.001 and 0.499.
    target_errors_ : ndarray of shape (n_estimators,)
        Each round's weighted mean error on the labelled target rows.
    weights_ : ndarray of shape (n_samples + n_target,)
        The rows' weights after the last round. Labelled rows average 1, and others have 0.
    domains_ : ndarray of shape (n_domains,)
        The sorted names of the domains.
    n_features_in_ : int
        The number of columns, if the estimator has one.

    References
    ----------
    .. [1] W. Dai, Q. Yang, G.-R. Xue and Y. Yu, "Boosting for transfer learning", ICML, 2007.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, X_target = np.linspace(-2, 2, 200)[:, None], np.linspace(-2, 2, 20)[:, None]
    >>> model = ds.TrAdaBoostClassifier(LogisticRegression(), n_estimators=20)
    >>> model = model.fit(X, X[:, 0] > 0, X_target=X_target, y_target=X_target[:, 0] > 1)
    >>> model.predict([[0.5], [1.5]])
    array([False,  True])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_estimators: int = 10,
        voting: str = "auto",
        target_domain: Name = "target",
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.voting = voting
        self.target_domain = target_domain

    def _check_estimator(self) -> None:
        super()._check_estimator()
        voting = check_choice("voting", self.voting, ("auto", "hard", "soft"))
        has_probabilities = step_role(self.estimator).predicts_by("predict_proba")
        if voting == "soft" and not has_probabilities:
            raise ValueError('voting="soft" needs an estimator with predict_proba; use "hard".')
        self.voting_ = "soft" if has_probabilities and voting != "hard" else "hard"

    def _read_labels(self, rows: Stack) -> Array:
        self.classes_, codes = check_classes(rows.y, None)
        refuse_unlikely_classes(rows, self.target_domain)
        return self.classes_[codes[rows.labelled]]

    def _errors(self, predicted: Array, y: Array) -> Floats:
        return 1.0 * (predicted != y)

    def _logits(self, X: Data, domains: Column) -> Floats:
        check_is_fitted(self)
        is_soft = self.voting_ == "soft"
        answers, dtype = self._ask("predict_proba" if is_soft else "predict", X, domains)
        shares = np.zeros((len(answers[0]), len(self.classes_)))
        for answer, vote in zip(answers, self.estimator_weights_, strict=True):
            shares += vote * (answer if is_soft else answer[:, None] == self.classes_)
        shares /= self.estimator_weights_.sum()
        return np.log(np.maximum(shares, _LEAST_SHARE)).astype(dtype)


class TrAdaBoostRegressor(_TrAdaBoost, TargetRegressor):
    """Boost any regressor on a few target labels, and fade out the source rows that disagree.

    This is TrAdaBoost.R2 (Pardoe and Stone 2010). A row's error is its absolute residual over the
    largest of the round. Source rows lose weight by their error, and target rows gain it. The
    prediction is a weighted median of the later half of the rounds. Sources are pooled.

    Parameters
    ----------
    estimator : regressor
        Cloned for each round. It, or the last step of a pipeline, must take `sample_weight`.
    n_estimators : int, default=10
        The number of rounds.
    target_domain : str or int, default="target"
        The name of the target's rows.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted clones of the rounds that vote.
    estimator_weights_ : ndarray of shape (n_voters,)
        Their votes, log((1 - E) / E), with the error E held between 0.001 and 0.499.
    target_errors_ : ndarray of shape (n_estimators,)
        Each round's weighted mean error on the labelled target rows.
    weights_ : ndarray of shape (n_samples + n_target,)
        The rows' weights after the last round. Labelled rows average 1, and others have 0.
    domains_ : ndarray of shape (n_domains,)
        The sorted names of the domains.
    n_features_in_ : int
        The number of columns, if the estimator has one.

    References
    ----------
    .. [1] D. Pardoe and P. Stone, "Boosting for regression transfer", ICML, 2010.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LinearRegression
    >>> X, X_target = np.linspace(0, 1, 100)[:, None], np.linspace(0, 1, 10)[:, None]
    >>> y = np.where(np.arange(100) % 2, 2, -2) * X[:, 0]  # Half of the source misleads.
    >>> model = ds.TrAdaBoostRegressor(LinearRegression(), n_estimators=20)
    >>> model.fit(X, y, X_target=X_target, y_target=2 * X_target[:, 0]).predict([[1.0]]).round()
    array([2.])
    """

    def __init__(
        self, estimator: Any, *, n_estimators: int = 10, target_domain: Name = "target"
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.target_domain = target_domain

    def predict(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the weighted median of the voting rounds' predictions.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            New rows.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row, for an estimator that uses it. By default the target.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        answers, dtype = self._ask("predict", X, domains)
        values = np.column_stack(answers)
        order = values.argsort(axis=1)
        votes = self.estimator_weights_[order].cumsum(axis=1)
        middle = (votes < votes[:, -1:] / 2).sum(axis=1)
        rows = np.arange(len(values))
        return values[rows, order[rows, middle]].astype(dtype)

    def _read_labels(self, rows: Stack) -> Array:
        return check_responses(rows.y, None)[rows.labelled]

    def _errors(self, predicted: Array, y: Array) -> Floats:
        residuals = np.abs(predicted - y)
        return residuals / (residuals.max() or 1)
