"""Prediction sets and intervals that allow for a new domain."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.frames import column_names
from domainshift._inputs.labels import check_classes, check_responses, read_classes
from domainshift._inputs.matrices import match_fitted_columns, record_columns
from domainshift._inputs.parameters import (
    check_count,
    check_flag,
    check_number,
    check_seed,
    is_estimator,
)
from domainshift._inputs.rows import as_rows, take_rows
from domainshift._inputs.slips import refuse_misspelt_target
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Array, Column, Data, Floats, Mask, Name, Seed
from domainshift._inputs.warn import warn
from domainshift._models.fitting import fit_clone, part_of
from domainshift._models.folds import class_folds
from domainshift._models.frozen import (
    refuse_other_labels,
    refuse_training_rows,
)
from domainshift._models.held_out import held_out_models
from domainshift._models.outputs import model_outputs, predictions, target_of
from domainshift._models.overwriting import rows_for
from domainshift._models.wrapping import check_wrapped, output_dtype, with_input_tags
from domainshift._steps.roles import step_role
from domainshift.base import DomainEstimator, TargetClassifier, TargetRegressor, all_or_nothing
from domainshift.monitoring import _conformal_guarantees as says
from domainshift.monitoring._conformal_domains import threshold_for_new_domains
from domainshift.monitoring._conformal_scores import (
    fewest_rows,
    nonconformity,
    quantile,
    ranked,
    unweighted_quantile,
)
from domainshift.monitoring._conformal_weights import fit_weighting, weigh
from domainshift.weighting.importance import ImportanceWeights

# With fewer rows on a side, no classifier can be fitted and tested on telling the two apart.
_FEWEST_TO_WEIGH = 10


class _Conformal(MetaEstimatorMixin, DomainEstimator):
    takes_unlabelled_rows = True
    calibration_: tuple[str, ...]
    # Not from the tags, which a frozen model copies each time that they are read.
    _classifies: ClassVar[bool]

    def __init__(
        self,
        estimator: Any,
        *,
        confidence: float = 0.9,
        weighter: Any = None,
        cv: int = 5,
        assume_held_out: bool = False,
        target_domain: Name = "target",
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.confidence = confidence
        self.weighter = weighter
        self.cv = cv
        self.assume_held_out = assume_held_out
        self.target_domain = target_domain
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
    ) -> Self:
        """Fit the model unless it is frozen, and calibrate on the best evidence given.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Anything that `estimator` takes. They may include the target's rows. With a frozen
            model and enough target labels, they may all be the target's.
        y : array-like of shape (n_samples,), default=None
            The labels, missing where a row has none.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. Several labelled sources are held out in turn.
        X_target : rows of shape (n_target, ...), default=None
            The target's rows, unless they are in `X`. Ten or more give importance weights.
        y_target : array-like of shape (n_target,), default=None
            Labels of target rows that were drawn at random, and missing for the others. They
            alone calibrate once there are `confidence / (1 - confidence)`: 9 at 90%.

        Returns
        -------
        self
            The calibrated model. `guarantee_` says what it promises.
        """
        self._check_parameters()
        rows = stack(X, y, domains, X_target, y_target, self.target_domain)
        refuse_misspelt_target(rows.domains.names, self.target_domain)
        is_target = rows.domains.rows_of(self.target_domain)
        is_source, is_known = rows.labelled & ~is_target, rows.labelled & is_target
        labels = self._fit_model(rows, is_source, is_target)
        shape: Any = np.shape(rows.X[:1]) if isinstance(rows.X, list) else rows.X.shape
        record_columns(self, shape[1] if len(shape) == 2 else 0, column_names(rows.X))
        if not self.n_features_in_:  # as for texts
            del self.n_features_in_
        self._confidence, self._weighing = float(self.confidence), None
        if is_known.sum() >= fewest_rows(self.confidence):
            self._calibrate_on_target(rows.take(is_known), labels[is_known])
        elif is_source.any():
            self._calibrate_on_source(rows, labels[is_source], is_source, is_target)
            self.guarantee_ += says.unused_labels(int(is_known.sum()), self.confidence)
        else:
            raise ValueError(
                f"confidence={self.confidence:g} needs {fewest_rows(self.confidence)} labelled "
                f"target rows, but there are {is_known.sum()}. Label more, or add source rows."
            )
        return self

    def predict(self, X: Data, *, domains: Column = None) -> Array:
        """Return the model's own prediction for each row, by default as one of the target."""
        X = self._read(X)
        return predictions(self.estimator_, rows_for(self.estimator_, X), self._named(domains))

    def _check_parameters(self) -> None:
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen and not is_estimator(bare := self.estimator.estimator):
            raise ValueError(
                f"estimator holds a {type(bare).__name__}, which is no scikit-learn estimator. "
                "Freeze its library's scikit-learn class, such as LGBMRegressor for a Booster."
            )
        check_wrapped(self)
        if not isinstance(self.weighter, ImportanceWeights | None):
            raise ValueError(
                f"weighter must be an ImportanceWeights or None; got {self.weighter!r:.60}."
            )
        check_number("confidence", self.confidence, above=0, below=1)
        check_count("cv", self.cv, at_least=2)
        check_flag("assume_held_out", self.assume_held_out)

    def _fit_model(self, rows: Stack, is_source: Mask, is_target: Mask) -> Array:
        """Set the model and any classes, and return each row's class code or response."""
        is_frozen = step_role(self.estimator).is_frozen
        if self._classifies:
            names, codes = (read_classes if is_frozen else check_classes)(rows.y, None)
            refuse_unlikely_classes(rows, self.target_domain)
        else:
            responses = check_responses(rows.y, None)
        if not (is_frozen or is_source.any()):
            raise ValueError(
                "No source row has a label, so there is nothing to fit the model on. Add some, or "
                "pass a fitted model as FrozenEstimator(model)."
            )
        chosen = is_source if is_source.any() else is_target
        # A frozen model reads none of them, so one will do.
        is_bare = isinstance(self.estimator, FrozenEstimator)
        train = part_of(
            rows, np.array([rows.labelled.argmax()]) if is_bare else np.flatnonzero(chosen)
        )
        shown = None if is_frozen else _unlabelled(rows, is_target)
        self.estimator_ = fit_clone(self.estimator, train, shown, self.target_domain)
        if not self._classifies:
            return responses
        refuse_other_labels(self.estimator_, rows.y)
        self.classes_ = np.union1d(self.estimator_.classes_, names)
        return pd.Index(self.classes_).get_indexer(names)[codes]

    def _calibrate_on_target(self, rows: Stack, y: Array) -> None:
        scores = nonconformity(self._unseen_outputs(rows), y, self._classifies)
        self.threshold_ = unweighted_quantile(scores, self.confidence)
        self.calibration_ = ("target labels",)
        self.guarantee_ = says.target_labels(len(y), self.confidence)

    def _calibrate_on_source(self, rows: Stack, y: Array, is_source: Mask, is_target: Mask) -> None:
        source = rows if is_source.all() else rows.take(is_source)
        rng = check_seed(self.random_state)
        confidence, n_domains = self.confidence, len(source.domains.names)
        if is_frozen := step_role(self.estimator).is_frozen:
            outputs = self._unseen_outputs(source)
        else:
            outputs = self._out_of_fold(source, y, _unlabelled(rows, is_target), rng)
        scores = nonconformity(outputs, y, self._classifies)
        threshold = unweighted_quantile(scores, confidence)
        basis, promise = "source rows", says.source_rows(confidence)
        if np.isinf(threshold):
            warn(promise := says.too_few_rows(len(y), confidence))
        elif min(is_target.sum(), len(y)) >= _FEWEST_TO_WEIGH:
            used = is_source | is_target
            steps, weights, beyond = fit_weighting(
                self.weighter, take_rows(rows.X, used), is_target[used], int(rng.integers(2**31))
            )
            weighted = ranked(scores, weights)
            if beyond <= 1 - confidence:
                self._weighing = steps, *weighted
                own = weigh(steps, take_rows(rows.X, is_target))
                threshold = quantile(*weighted, confidence, np.median(own))
                basis, promise = "importance weights", says.importance_weights(confidence)
            elif n_domains == 1:
                # Nothing shows how the model does out there, so those rows are allowed no misses.
                level = 1 - (1 - confidence) * (1 - beyond)
                widened = min(unweighted_quantile(scores, level), scores.max())
                threshold = max(widened, quantile(*weighted, confidence, 0))
                basis, promise = "widened source rows", says.no_overlap(beyond, confidence)
                warn(promise)
        self.calibration_, self._least = (basis,), 0.0
        if n_domains > 1 and len(y) >= fewest_rows(confidence):
            self._least, is_stand_in = threshold_for_new_domains(
                self.estimator,
                source,
                y,
                self._classes,
                outputs,
                confidence=confidence,
                n_folds=self.cv,
                shows_target=bool(is_target.any()),
            )
            self.calibration_ = ("held-out domains", basis)
            promise = f"{says.held_out_domains(n_domains, confidence, is_stand_in)} {promise}"
        self.threshold_ = max(float(threshold), self._least)
        self.guarantee_ = promise if is_frozen else f"{promise} {says.OUT_OF_FOLD}"

    def _unseen_outputs(self, rows: Stack) -> Floats:
        """The outputs of the model itself, on rows whose labels it must not have learnt."""
        if step_role(self.estimator).is_frozen and not self.assume_held_out:
            refuse_training_rows(self.estimator_, rows)
        is_target = rows.domains.names == [self.target_domain]
        return self._outputs(rows.X, None if is_target else rows.domains.per_row())

    def _out_of_fold(
        self, source: Stack, y: Array, target: Stack | None, rng: np.random.Generator
    ) -> Floats:
        if len(y) < 2:
            raise ValueError("X has 1 sample with a label; the model needs more to be scored.")
        strata = y if self._classifies else np.zeros(len(y), np.int64)
        folds = class_folds(source.X, strata, self.cv, rng)
        outputs = np.empty((len(y), 1 if self._classes is None else len(self._classes)))
        models = held_out_models(self.estimator, source, folds, target, self.target_domain)
        for fold, model in models:
            test = source.take(inside := folds == fold)
            outputs[inside] = model_outputs(model, test.X, self._classes, test.domains.per_row())
        return outputs

    @property
    def _classes(self) -> Array | None:
        return self.classes_ if self._classifies else None

    def _read(self, X: Data) -> Data:
        check_is_fitted(self)
        return match_fitted_columns(self, as_rows(X))

    def _named(self, domains: Column) -> Column:
        return target_of(self.estimator_, self.target_domain) if domains is None else domains

    def _outputs(self, X: Data, domains: Column = None) -> Floats:
        return model_outputs(self.estimator_, X, self._classes, self._named(domains))

    def _thresholds(self, X: Data) -> Floats:
        """A column with the threshold of each row, or one number for all."""
        if self._weighing is None:
            return np.array(self.threshold_)
        steps, scores, totals = self._weighing
        own = quantile(scores, totals, self._confidence, weigh(steps, X))
        return np.maximum(own, self._least)[:, None]

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)


def _unlabelled(rows: Stack, is_target: Mask) -> Stack | None:
    return part_of(rows, np.flatnonzero(is_target))._replace(y=None) if is_target.any() else None


class ConformalClassifier(_Conformal, TargetClassifier):
    """Give each target row a set of classes that holds the true one at a stated rate.

    With enough target labels, the rate is exact. Otherwise the sets are calibrated on source
    domains that are held out in turn, and on source rows weighted to resemble the target's.
    `guarantee_` says which applies. The rate is over all rows, and not within each class.

    Parameters
    ----------
    estimator : classifier
        A clone is fitted on the labelled source rows, which may be of any kind that it takes, and
        is scored out of fold. Pass a fitted model as `FrozenEstimator(model)`, with labelled rows
        that it was not trained on. Neither learns from the target's labels.
    confidence : float in (0, 1), default=0.9
        The share of the target's rows to cover.
    weighter : ImportanceWeights, default=None
        How to weigh the source's rows, once they are encoded and standardised. By default by the
        odds of logistic regression, not flattened.
    cv : int, default=5
        The number of folds of rows, and the most folds of domains.
    assume_held_out : bool, default=False
        State that a frozen model was not trained on the labelled rows, even if they look so.
    target_domain : str or int, default="target"
        The name of the target's rows.
    random_state : int, generator or None, default=0
        The seed of the folds.

    Attributes
    ----------
    guarantee_ : str
        What is promised, and on what assumption, in plain sentences.
    calibration_ : tuple of str
        What the threshold rests on. `"target labels"` stands alone. Otherwise it is
        `"importance weights"`, `"source rows"` or `"widened source rows"`, after
        `"held-out domains"` if there are several; a row gets the higher threshold of the two.
    threshold_ : float
        A set has the classes with 1 − p up to this. With importance weights it varies by row, and
        this is its median over the target. It is infinite if there are too few labelled rows.
    estimator_ : classifier
        The model that predicts.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes of the model and of all labels.
    n_features_in_ : int
        The number of columns, if the rows have any.

    References
    ----------
    .. [1] M. Sadinle, J. Lei and L. Wasserman, "Least ambiguous set-valued classifiers with bounded
       error levels", Journal of the American Statistical Association, 2019.
    .. [2] R. Tibshirani, R. Barber, E. Candès and A. Ramdas, "Conformal prediction under covariate
       shift", Advances in Neural Information Processing Systems 32, 2019.
    .. [3] R. Dunn, L. Wasserman and A. Ramdas, "Distribution-free prediction sets for two-layer
       hierarchical models", Journal of the American Statistical Association, 2023.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> X, X_target = rng.normal(0, 2, (500, 1)), rng.normal(0.5, 2, (500, 1))
    >>> y = X[:, 0] + rng.logistic(size=500) > 0
    >>> model = ds.ConformalClassifier(LogisticRegression()).fit(X, y, X_target=X_target)
    >>> model.calibration_
    ('importance weights',)
    >>> model.predict_set([[0.0], [4.0]])
    array([[ True,  True],
           [False,  True]])
    """

    _classifies = True

    def predict_set(self, X: Data) -> Mask:
        """Return the classes that each target row may have.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Rows of the target, of the kind given to `fit`.

        Returns
        -------
        ndarray of bool of shape (n_samples, n_classes)
            The columns are in the order of `classes_`. A set is empty where no class is likely
            enough, which happens if the model is right more often than `confidence`.
        """
        X = self._read(X)
        return 1 - self._outputs(X) <= self._thresholds(X)

    def predict_proba(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the model's own probabilities, in the order of `classes_`."""
        outputs = self._outputs(X := self._read(X), domains)
        return outputs.astype(output_dtype(X), copy=False)


class ConformalRegressor(_Conformal, TargetRegressor):
    """Give each target row an interval that holds its response at a stated rate.

    With enough target labels, the rate is exact. Otherwise the intervals are calibrated on source
    domains that are held out in turn, and on source rows weighted to resemble the target's.
    `guarantee_` says which applies. The rate is over all rows, and not for each kind of row.

    Parameters
    ----------
    estimator : regressor
        A clone is fitted on the labelled source rows, which may be of any kind that it takes, and
        is scored out of fold. Pass a fitted model as `FrozenEstimator(model)`, with labelled rows
        that it was not trained on. Neither learns from the target's labels.
    confidence : float in (0, 1), default=0.9
        The share of the target's rows to cover.
    weighter : ImportanceWeights, default=None
        How to weigh the source's rows, once they are encoded and standardised. By default by the
        odds of logistic regression, not flattened.
    cv : int, default=5
        The number of folds of rows, and the most folds of domains.
    assume_held_out : bool, default=False
        State that a frozen model was not trained on the labelled rows, even if they look so.
    target_domain : str or int, default="target"
        The name of the target's rows.
    random_state : int, generator or None, default=0
        The seed of the folds.

    Attributes
    ----------
    guarantee_ : str
        What is promised, and on what assumption, in plain sentences.
    calibration_ : tuple of str
        What the threshold rests on. `"target labels"` stands alone. Otherwise it is
        `"importance weights"`, `"source rows"` or `"widened source rows"`, after
        `"held-out domains"` if there are several; a row gets the higher threshold of the two.
    threshold_ : float
        Half the width of an interval. With importance weights it varies by row, and
        this is its median over the target. It is infinite if there are too few labelled rows.
    estimator_ : regressor
        The model that predicts.
    n_features_in_ : int
        The number of columns, if the rows have any.

    References
    ----------
    .. [1] J. Lei, M. G'Sell, A. Rinaldo, R. Tibshirani and L. Wasserman, "Distribution-free
       predictive inference for regression", Journal of the American Statistical Association, 2018.
    .. [2] R. Tibshirani, R. Barber, E. Candès and A. Ramdas, "Conformal prediction under covariate
       shift", Advances in Neural Information Processing Systems 32, 2019.
    .. [3] R. Dunn, L. Wasserman and A. Ramdas, "Distribution-free prediction sets for two-layer
       hierarchical models", Journal of the American Statistical Association, 2023.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.frozen import FrozenEstimator
    >>> from sklearn.linear_model import LinearRegression
    >>> fitted = FrozenEstimator(LinearRegression().fit([[0], [1]], [0, 0]))
    >>> model = ds.ConformalRegressor(fitted).fit([[0]] * 19, range(1, 20), domains="target")
    >>> model.calibration_
    ('target labels',)
    >>> model.predict_interval([[0]])
    array([[-18.,  18.]])
    """

    _classifies = False

    def predict_interval(self, X: Data) -> Floats:
        """Return an interval around the prediction for each target row.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Rows of the target, of the kind given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends. They are infinite where too few labelled rows are like it.
        """
        X = self._read(X)
        centres, half_widths = self._outputs(X), self._thresholds(X)
        return np.hstack([centres - half_widths, centres + half_widths])
