"""A wrapper that changes which rows a transformer is fitted on."""

from typing import Any, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.types import Array, Column, Data
from domainshift._steps.fitting import fit_and_transform
from domainshift._stored.state import VersionedState
from domainshift.base import all_or_nothing, call_with_domains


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
