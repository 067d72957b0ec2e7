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

    Notes
    -----
    `ridge="auto"` uses only counts, means and covariances, so rows, batches and moments agree. A
    source column is first rescaled where its variance differs from the target's by more than
    chance explains, alone or together with all columns. Then, in units of the columns' pooled
    standard deviations, each source gets the ridge::

        tau * min(1, 4 N / D) / sqrt(min(1 - 4 / z**2, (n_S + n_T) / d))

    Here n is a domain's rows less one, C its covariance, and d the number of features. tau is the
    spectral norm of the sampling error in `C_T - C_S`, `2 sqrt(sum(tr(C) |C| / n))` over both
    domains. D is `tr(A⁻¹ B) + tr(B⁻¹ A) - 2 d`, for the two covariances with tau added to their
    diagonals. N is what D would be for two Gaussian samples of one domain, and z is `D - N` in
    standard errors. At a z of 2 or less the ridge is infinite. So the ridge is at the level of the
    noise, falls as a difference becomes well measured, and rises if the rows span few directions.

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
