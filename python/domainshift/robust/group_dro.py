"""Group distributionally robust optimisation."""

from domainshift.robust._duals import minimax
from domainshift.robust._heads import LinearClassifier, LinearRegressor, record_model
from domainshift.robust._problem import Problem
from domainshift.robust._source_fit import SourceFit


class _GroupDRO(SourceFit):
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

    def _solve(self, problem: Problem) -> None:
        parameters, weights = minimax(problem)
        record_model(self, problem, parameters)
        sizes = problem.sizes[:-1]
        self.weights_ = weights * sizes / (weights @ sizes)
        self.risks_ = problem.risks(parameters) * problem.coordinates.unit**2
        self.duality_gap_ = float(self.risks_.max() - self.weights_ @ self.risks_)


class GroupDROClassifier(_GroupDRO, LinearClassifier):
    """The linear model with the least mean log-loss in its worst domain.

    This is Group DRO [1]_, solved exactly. It needs no target rows. With one domain it is the
    pooled fit.

    Parameters
    ----------
    prior_scale : float or "auto", default="auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is min(1, 5 / sqrt(d)) for d standardised features.
    standardize : bool, default=True
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool, default=True
        Whether the model has an intercept.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coef_ : ndarray of shape (n_outputs, n_features)
        The coefficients. There is one output for two classes, and otherwise one for each class.
    intercept_ : ndarray of shape (n_outputs,)
        The intercepts.
    sources_ : ndarray of shape (n_sources,)
        The source domains that have labels.
    centre_ : ndarray of shape (n_features,)
        The point at which the intercept's prior applies.
    prior_scale_ : float
        The prior scale in force.
    risks_ : ndarray of shape (n_sources,)
        The mean log-loss in each of `sources_`.
    weights_ : ndarray of shape (n_sources,)
        The mix of the sources for which this model is the best, and which is the hardest.
    duality_gap_ : float
        How far at most the objective is above its minimum.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    IRMClassifier : Seeks one model that is best in every domain.

    References
    ----------
    .. [1] Sagawa, S., Koh, P. W., Hashimoto, T. B. and Liang, P. (2020). "Distributionally robust
           neural networks for group shifts: On the importance of regularization for worst-case
           generalization." ICLR.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_spurious(n_per_source=200, n_target=300, random_state=0)
    >>> source = data.domains != "target"
    >>> X, y, domains = data.X[source], data.y[source], data.domains[source]
    >>> model = ds.GroupDROClassifier().fit(X, y, domains=domains)
    >>> model.duality_gap_ < 1e-4
    True
    >>> model.predict(data.X[~source][:3]).shape
    (3,)
    """


class GroupDRORegressor(_GroupDRO, LinearRegressor):
    """The linear model with the least mean squared error in its worst domain.

    This is Group DRO [1]_, solved exactly. It needs no target rows. With one domain it is the
    pooled fit.

    Parameters
    ----------
    prior_scale : float or "auto", default="auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is 2 std(y) / sqrt(d) for d standardised features.
    standardize : bool, default=True
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool, default=True
        Whether the model has an intercept.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    noise_ : float
        The standard deviation of the response about the model.
    sources_ : ndarray of shape (n_sources,)
        The source domains that have labels.
    centre_ : ndarray of shape (n_features,)
        The point at which the intercept's prior applies.
    prior_scale_ : float
        The prior scale in force.
    risks_ : ndarray of shape (n_sources,)
        The mean squared error in each of `sources_`.
    weights_ : ndarray of shape (n_sources,)
        The mix of the sources for which this model is the best, and which is the hardest.
    duality_gap_ : float
        How far at most the objective is above its minimum.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    IRMRegressor : Seeks one model that is best in every domain.

    References
    ----------
    .. [1] Sagawa, S., Koh, P. W., Hashimoto, T. B. and Liang, P. (2020). "Distributionally robust
           neural networks for group shifts: On the importance of regularization for worst-case
           generalization." ICLR.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_linear_gaussian(random_state=0)
    >>> source = data.domains != "target"
    >>> X, y, domains = data.X[source], data.y[source], data.domains[source]
    >>> model = ds.GroupDRORegressor().fit(X, y, domains=domains)
    >>> model.duality_gap_ < 1e-4
    True
    >>> model.predict(data.X[~source][:3]).shape
    (3,)
    """
