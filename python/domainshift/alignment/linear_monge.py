"""The optimal transport map between two Gaussians."""

import numpy as np
import scipy.linalg

from domainshift._compute.algebra import eigendecompose, multiply, outer_product
from domainshift._compute.memory import require_memory
from domainshift._inputs.types import Floats
from domainshift.alignment._covariance_step import CovarianceStep
from domainshift.primitives.whitening import (
    SpanMap,
    Spectrum,
    alignment_matrix,
    in_own_units,
    spanned_directions,
)

_EPSILON = np.finfo(np.float64).eps
# The product of two condition numbers up to which an eigensolver keeps six digits or more.
_WELL_CONDITIONED = 1e10


class LinearMonge(CovarianceStep):
    """Give each source the target's mean and covariance, moving its rows as little as possible.

    Many linear maps match two covariances, and `CORAL` is another of them. This one is the optimal
    transport between Gaussians (Flamary et al. 2019), and undoes any symmetric, positive definite
    stretch. Target rows stay as they are. It assumes that all domains have the same mix of classes.

    Parameters
    ----------
    ridge : float or "auto", default="auto"
        A number is added to the diagonal of each covariance, and distances are in the units of `X`.
        `"auto"` is as in `CORAL`: the columns are first put in one unit, and the covariances are
        aligned only as far as they differ beyond sampling noise.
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
    maps_ : list
        Each domain's map for centred rows, of shape (n_features, n_features). None for the target.
        A source with fewer rows than features has factors instead, in a layout that may change.
    spectra_ : list of tuple
        Each domain's mean and decomposed covariance, in a layout that may change.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] R. Flamary, K. Lounici and A. Ferrari. "Concentration bounds for linear Monge mapping
       estimation and optimal transport domain adaptation." arXiv:1905.10155, 2019.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 2], [0, 1]]
    >>> stretched = X @ [[2, 1], [1, 3]] + 5
    >>> domains = np.repeat(["source", "target"], 200)
    >>> model = ds.LinearMonge(ridge=0).fit(np.vstack([X, stretched]), domains=domains)
    >>> np.allclose(model.transform(X, domains="source"), stretched)
    True
    """

    def _map(self, source: Spectrum, target: Spectrum, ridge: float) -> Floats | SpanMap | None:
        if ridge == np.inf or not len(source.values):  # Nothing is left to rotate.
            return alignment_matrix(source, target, ridge)
        side = min(len(source.mean), len(source.values) + len(target.values))
        n_bytes = 8 * side * (4 * side + 3 * len(source.mean))
        require_memory(n_bytes, f"The map of {len(source.mean):,} features", "Use fewer features.")
        if source.is_complete:
            return in_own_units(_monge_matrix(source, target, ridge), source, target)
        return _map_in_span(source, target, ridge)


def _monge_matrix(source: Spectrum, target: Spectrum, ridge: float) -> Floats:
    """Return S^-1/2 (S^1/2 T S^1/2)^1/2 S^-1/2 for the ridged covariances S and T."""
    ours, theirs = source.values + ridge, target.values + ridge
    is_regular = source.is_complete and target.is_complete and min(ours[0], theirs[0]) > 0
    if is_regular and (ours[-1] / ours[0]) * (theirs[-1] / theirs[0]) < _WELL_CONDITIONED:
        # In the source's eigenvectors S is diagonal, which saves most of the products.
        roots = np.sqrt(ours / ours[-1])
        cross = multiply(source.vectors * roots[:, None], target.vectors.T)
        [(values, vectors)] = eigendecompose([outer_product(cross * np.sqrt(theirs / ours[-1]))])
        return outer_product(multiply(vectors * values[:, None] ** 0.25 / roots, source.vectors).T)
    # The same map is CORAL's with a rotation in the middle. That needs no inverse of a square.
    colouring = target.power(ridge, 0.5)
    left, values, right = scipy.linalg.svd(multiply(source.power(ridge, 0.5), colouring))
    rotation = multiply(left * (values > values[0] * len(values) * _EPSILON), right)
    return multiply(multiply(source.power(ridge, -0.5), rotation), colouring)


def _map_in_span(source: Spectrum, target: Spectrum, ridge: float) -> SpanMap:
    """Solve within the directions that the rows span. Outside them both covariances are equal."""
    both = np.vstack([source.vectors, target.vectors], dtype=np.float64)
    _, basis = spanned_directions(both, *eigendecompose([outer_product(both)])[0])
    parts = np.split(multiply(both, basis.T), [len(source.values)])
    reduced = [
        Spectrum(np.zeros(len(basis)), whole.values, vectors)
        for whole, vectors in zip((source, target), parts, strict=True)
    ]
    outside = float(ridge > 0)  # As in CORAL, no ridge and no variance maps a direction to zero.
    change = _monge_matrix(reduced[0], reduced[1], ridge) - outside * np.eye(len(basis))
    dtype = source.vectors.dtype
    return outside, basis.astype(dtype), multiply(change, basis).astype(dtype)
