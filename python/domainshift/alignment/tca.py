"""Transfer component analysis."""

from domainshift._inputs.domains import check_domains, find_target
from domainshift._inputs.types import Column, Data, Matrix, Name
from domainshift.alignment._mean_matching import Features, MeanMatching, gaps_to_target


class TCA(MeanMatching):
    """Kernel components with much variance and little gap between the domains (Pan et al. 2011).

    They are the leading eigenvectors of (K L K + mu I)⁻¹ K H K, where K is the Gram matrix of all
    rows, H centres, and tr(K L) is the squared MMD from a source to the target, averaged over
    sources. It uses no labels, and assumes that all domains have the same mix of classes.

    Parameters
    ----------
    n_components : int, optional
        The most components; by default 30. Directions without variance are dropped.
    kernel, gamma, degree, coef0
        As in `gram`. `kernel=None` projects the features themselves.
    mu : float or "auto"
        The penalty on the coefficients. A small one closes the gap between the domains' means, and
        a huge one ignores it. `"auto"` is 1% of the total variance of the rows of K.
    whiten : bool
        Give each component variance 1, as the paper's constraint does. Otherwise the leading ones
        are the larger, as in PCA, and the variances average 1, counting dropped ones as 0.
    rescale : "auto" or bool
        Whether to put the columns on one scale first. `"auto"` does so if their units plainly
        differ, unless `gamma` or `mu` is given.
    n_landmarks : int, array of rows, "auto" or None
        The rows that give K its columns. None uses all, which is exact. `"auto"` is exact up to
        10,000 rows and takes 2,000 landmarks above.
    target_domain : str or int
        The name of the target among `domains`.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Descending.
    scales_ : ndarray of shape (n_features,) or None
        The columns' factors, if they were rescaled.
    gamma_, mu_ : float
    """

    _auto_mu = 0.01

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | None = "rbf",
        gamma: float | str = "median",
        degree: int = 3,
        coef0: float = 1.0,
        mu: float | str = "auto",
        whiten: bool = False,
        rescale: bool | str = "auto",
        n_landmarks: Data = "auto",
        target_domain: Name = "target",
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.mu = mu
        self.whiten = whiten
        self.rescale = rescale
        self.n_landmarks = n_landmarks
        self.target_domain = target_domain

    def _fit(self, X: Matrix, y: Column, domains: Column) -> Features:
        names, codes = check_domains(domains, X.shape[0])
        target = find_target(names, self.target_domain)
        features = self._choose_features(X)
        covariance, means = features.summarise(codes, len(names))
        self._solve(covariance, gaps_to_target(means, target), X.shape[0])
        return features
