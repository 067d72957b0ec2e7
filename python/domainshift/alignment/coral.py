"""Correlation alignment."""

from domainshift._inputs.types import Floats
from domainshift.alignment._covariance_step import CovarianceStep
from domainshift.primitives.whitening import Spectrum, alignment_matrix


class CORAL(CovarianceStep):
    """Give each source domain the mean and covariance of the target (Sun et al. 2016).

    Target rows stay as they are. It assumes that all domains have the same mix of classes, and
    can do harm when they do not.

    Parameters
    ----------
    ridge : float or "auto", default="auto"
        A number is added to the diagonal of each covariance, as in the paper. `"auto"` aligns the
        covariances only as far as they differ beyond sampling noise, whatever the columns' units.
    target_domain : str or int, default="target"
        The name of the target among `domains`.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The sorted names of the domains.
    counts_ : ndarray of shape (n_domains,)
        The number of rows in each domain.
    target_ : int or None
        The target's position in `domains_`; None while `partial_fit` still lacks rows.
    ridge_ : float or ndarray of shape (n_domains,)
        The given ridge. With `"auto"`, one for each domain, in units of a column's variance; it is
        infinite for the target, and where only means and single columns' scales are aligned.
    maps_ : list of ndarray of shape (n_features, n_features) or None
        Each domain's map for centred rows. None for the target, and for a source with fewer rows
        than features, whose map is never formed.
    spectra_ : list of tuple
        Each domain's mean and decomposed covariance, in a layout that may change.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] B. Sun, J. Feng and K. Saenko. "Return of Frustratingly Easy Domain Adaptation." AAAI,
       2016.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (200, 3)), rng.normal(5, 2, (200, 3))])
    >>> domains = np.repeat(["source", "target"], 200)
    >>> aligned = ds.CORAL().fit_transform(X, domains=domains)
    >>> aligned[:200].mean(axis=0).round(), aligned[:200].std(axis=0).round()
    (array([5., 5., 5.]), array([2., 2., 2.]))
    """

    def _map(self, source: Spectrum, target: Spectrum, ridge: float) -> Floats | None:
        return alignment_matrix(source, target, ridge)
