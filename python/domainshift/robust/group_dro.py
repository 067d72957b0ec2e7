"""Group distributionally robust optimisation."""

from collections.abc import Callable
from typing import Self

from domainshift._inputs.domains import check_domains
from domainshift._inputs.matrices import check_fit_matrix
from domainshift._inputs.types import Column, Data
from domainshift.base import serial_fit
from domainshift.robust._duals import minimax
from domainshift.robust._heads import LinearClassifier, LinearRegressor, record_model
from domainshift.robust._problem import Problem, classification, regression


class _GroupDRO:
    takes_unlabelled_rows = False
    _problem: Callable[..., Problem]

    def __init__(
        self,
        *,
        prior_scale: float | str = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.prior_scale = prior_scale
        self.standardize = standardize
        self.fit_intercept = fit_intercept

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Fit to the labelled rows, with each of `domains` as an environment."""
        X = check_fit_matrix(self, X, domains, y=y)
        problem = self._problem(self, X, y, check_domains(domains, X.shape[0]))
        parameters, weights = minimax(problem)
        record_model(self, problem, parameters)
        sizes = problem.sizes[:-1]
        self.weights_ = weights * sizes / (weights @ sizes)
        self.risks_ = problem.risks(parameters) * problem.coordinates.unit**2
        self.duality_gap_ = float(self.risks_.max() - self.weights_ @ self.risks_)
        return self


class GroupDROClassifier(_GroupDRO, LinearClassifier):
    """The linear model with the least mean log-loss in its worst domain.

    Group DRO (Sagawa et al. 2020), solved exactly. With one domain it is the pooled fit.

    Parameters
    ----------
    prior_scale : float or "auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is min(1, 5 / sqrt(d)) for d standardised features.
    standardize : bool
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool

    Attributes
    ----------
    classes_ : ndarray
    coef_, intercept_ : ndarray of shape (k, d) and (k,)
        k is the number of classes, or 1 for two.
    sources_ : ndarray
    risks_ : ndarray
        The mean log-loss in each of `sources_`.
    weights_ : ndarray
        The mix of the sources for which this model is the best, and which is the hardest.
    duality_gap_ : float
        How far at most the objective is above its minimum.
    """

    _problem = staticmethod(classification)


class GroupDRORegressor(_GroupDRO, LinearRegressor):
    """The linear model with the least mean squared error in its worst domain.

    Group DRO (Sagawa et al. 2020), solved exactly. With one domain it is the pooled fit.

    Parameters
    ----------
    prior_scale : float or "auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is 2 std(y) / sqrt(d) for d standardised features.
    standardize : bool
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (d,) and float
    sources_ : ndarray
    risks_ : ndarray
        The mean squared error in each of `sources_`.
    weights_ : ndarray
        The mix of the sources for which this model is the best, and which is the hardest.
    duality_gap_ : float
        How far at most the objective is above its minimum.
    """

    _problem = staticmethod(regression)
