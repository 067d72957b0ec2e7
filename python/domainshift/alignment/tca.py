"""Transfer component analysis."""

from domainshift._inputs.domains import check_domains, find_target
from domainshift._inputs.types import Column, Matrix
from domainshift.alignment._mean_matching import Features, MeanMatching, gaps_to_target


class TCA(MeanMatching):
    """Kernel components with much variance and little gap between the domains (Pan et al. 2011).

    They are the leading eigenvectors of (K L K + mu I)⁻¹ K H K, where K is the Gram matrix of all
    rows, H centres, and tr(K L) is the squared MMD from a source to the target, averaged over
    sources. It uses no labels, and assumes that all domains have the same mix of classes.

    Parameters
    ----------
    n_components : int, default=None
        The most components; by default 30. Directions without variance are dropped.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"} or None, default="rbf"
        The kernel, with scikit-learn's formula. None projects the features themselves.
    gamma : float or "median", default="median"
        The kernel's scale. `"median"` is 1 / the median non-zero distance among at most 1,000
        rows in `fit`: squared for `rbf`, L1 for `laplacian`. For `polynomial` it is 1 / n_features.
    degree : int, default=3
        The power in the polynomial kernel, `(gamma x.y + coef0) ** degree`.
    coef0 : float, default=1.0
        The constant in the polynomial kernel.
    mu : float or "auto", default="auto"
        The penalty on the coefficients. A small one closes the gap between the domains' means, and
        a huge one ignores it. `"auto"` is 1% of the total variance of the rows' kernel values.
    whiten : bool, default=False
        Give each component variance 1, as the paper's constraint does. Otherwise the leading ones
        are the larger, as in PCA, and the variances average 1, counting dropped ones as 0.
    rescale : "auto" or bool, default="auto"
        Whether to put the columns on one scale first. `"auto"` does so if their units plainly
        differ, unless `gamma` or `mu` is given.
    n_landmarks : int, array of rows, "auto" or None, default="auto"
        The rows that span the directions. None uses all, which is exact. `"auto"` is exact up to
        2,500 rows and takes 2,000 landmarks above.
    target_domain : str or int, default="target"
        The name of the target among `domains`.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The ratio of variance to penalty in each component, descending.
    mu_ : float
        The penalty that was used.
    scales_ : ndarray of shape (n_features,) or None
        The columns' factors, if they were rescaled.
    gamma_ : float or None
        The kernel's scale, as fixed at `fit`.
    kernel_ : tuple or None
        The kernel's name and parameters.
    support_ : matrix of shape (n_support, n_features) or None
        The training rows or landmarks. A row's features are its kernel values against these, or
        its own values if this is None.
    feature_mean_ : ndarray of shape (n_support,) or (n_features,)
        The mean of those features on the training rows.
    coef_ : ndarray of shape (n_support, n_components) or (n_features, n_components)
        The output is `(features - feature_mean_) @ coef_`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] S. J. Pan, I. W. Tsang, J. T. Kwok and Q. Yang. "Domain Adaptation via Transfer Component
       Analysis." IEEE Transactions on Neural Networks 22(2), 2011.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (200, 3)), rng.normal(5, 2, (200, 3))])
    >>> domains = np.repeat(["source", "target"], 200)
    >>> Z = ds.TCA(n_components=2).fit_transform(X, domains=domains)
    >>> Z.shape
    (400, 2)
    >>> abs(Z[:200].mean(axis=0) - Z[200:].mean(axis=0)).round(1)  # in X the gap is 5
    array([0., 0.])
    """

    _auto_mu = 0.01

    def _fit(self, X: Matrix, y: Column, domains: Column) -> Features:
        names, codes = check_domains(domains, X.shape[0])
        target = find_target(names, self.target_domain)
        features = self._choose_features(X)
        covariance, means = features.summarise(codes, len(names))
        self._solve(covariance, gaps_to_target(means, target), X.shape[0])
        return features
