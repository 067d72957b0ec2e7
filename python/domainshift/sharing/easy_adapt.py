"""EasyAdapt's feature augmentation, as a transformer and as a kernel."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin

from domainshift._compute.algebra import copy_dense
from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._compute.kernels import make_kernel
from domainshift._compute.memory import require_memory
from domainshift._inputs.domains import (
    SOURCE,
    Domains,
    check_domains,
    refuse_misspelt_domains,
    refuse_unnamed_rows,
)
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix, check_pair
from domainshift._inputs.names import name_array
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Matrix
from domainshift.base import DomainTransformer, all_or_nothing

_UNSEEN = -1
_REMEDY = "Pass sparse rows, or use CoRegularizedClassifier, which never builds it."


class EasyAdapt(OneToOneFeatureMixin, DomainTransformer):
    """Copy each row into a shared block and into its own domain's block.

    A penalised linear model after it learns what the domains share and how each differs [1]_. It
    helps only if some target rows have labels. A domain not seen in `fit` gets the shared block
    alone. Sparse input gives sparse output.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The domain of each block after the shared one.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    easy_adapt_gram : The same as a kernel.

    References
    ----------
    .. [1] Daumé III, H. (2007). "Frustratingly easy domain adaptation." ACL.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.EasyAdapt().fit_transform([[1.0, 2.0], [3.0, 4.0]], domains=["source", "target"])
    array([[1., 2., 1., 2., 0., 0.],
           [3., 4., 0., 0., 3., 4.]])
    """

    takes_unlabelled_rows = True

    @all_or_nothing
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Record the columns and the domains.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        y : None, default=None
            Ignored.
        domains : array-like of shape (n_samples,) or name, default=None
            The domain of each row, or one name for all. By default `"source"`.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = check_fit_matrix(self, X, domains)
        self.domains_ = name_array(check_domains(domains, X.shape[0]).names)
        return self

    def transform(self, X: Data, *, domains: Column = None) -> Data:
        """Return the augmented rows.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array-like of shape (n_samples,) or name, default=None
            The domain of each row, or one name for all. It is needed unless `fit` had none.

        Returns
        -------
        ndarray or sparse array of shape (n_samples, (n_domains + 1) * n_features)
            The shared block, and then one for each of `domains_`.
        """
        X, fitted = check_new_matrix(self, X, domains=domains), list(self.domains_)
        if domains is None and fitted != [SOURCE]:
            refuse_unnamed_rows(self)
        given = check_domains(domains, X.shape[0])
        refuse_misspelt_domains(given, fitted)
        positions = _positions(given, fitted)
        if isinstance(X, np.ndarray):
            return _augment_dense(X, given, positions, len(fitted) + 1)
        return _augment_sparse(X, np.take(positions, given.codes), len(fitted) + 1)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the augmented columns.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None
            The names of the input columns. By default those seen in `fit`.

        Returns
        -------
        ndarray of shape ((n_domains + 1) * n_features,)
            The names `shared__<name>`, and then `domain_<domain>__<name>` for each domain.
        """
        names = super().get_feature_names_out(input_features)
        blocks = ["shared", *(f"domain_{domain}" for domain in self.domains_)]
        return np.array([f"{block}__{name}" for block in blocks for name in names], dtype=object)


def easy_adapt_gram(
    X: Data,
    Y: Data = None,
    *,
    domains: Column,
    Y_domains: Column = None,
    kernel: str = "rbf",
    gamma: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
) -> Floats:
    """Return EasyAdapt's kernel: twice the base kernel within a domain, and once across domains.

    Give it to any learner with `kernel="precomputed"`: that of the training rows to fit, and that
    of new rows against them to predict [1]_.

    Parameters
    ----------
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The rows.
    Y : array-like, sparse matrix or frame of shape (n_others, n_features), default=None
        The rows to compare them with. By default `X`.
    domains : array-like of shape (n_samples,) or name
        The domains of the rows of `X`.
    Y_domains : array-like of shape (n_others,) or name, default=None
        The domains of the rows of `Y`, if that is given.
    kernel : {"linear", "rbf", "laplacian", "polynomial", "cosine"}, default="rbf"
        The kernel, as in `gram`.
    gamma : float or "median", default="median"
        The scale of the kernel. `"median"` is taken from `Y`.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.

    Returns
    -------
    ndarray of shape (n_samples, n_others)
        The Gram matrix.

    See Also
    --------
    EasyAdapt : The same as explicit features.

    References
    ----------
    .. [1] Daumé III, H. (2007). "Frustratingly easy domain adaptation." ACL.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.easy_adapt_gram([[1.0], [2.0], [3.0]], domains=["a", "a", "b"], kernel="linear")
    array([[ 2.,  4.,  3.],
           [ 4.,  8.,  6.],
           [ 3.,  6., 18.]])
    """
    if domains is None:
        raise ValueError("domains is None; give the domain of each row of X, or one name for all.")
    if (Y is None) != (Y_domains is None):
        raise ValueError("Y and Y_domains go together; pass both, or neither.")
    require_same_order(X=X, domains=domains)
    require_same_order(Y=Y, Y_domains=Y_domains)
    X, other = check_pair(X, X if Y is None else Y)
    own = check_domains(domains, X.shape[0])
    theirs = own if Y is None else check_domains(Y_domains, other.shape[0], name="Y_domains")
    codes = np.take(_positions(own, theirs.names), own.codes)
    gram = make_kernel(other, kernel, gamma, degree, coef0).matrix(X, other)
    for rows in row_batches(*gram.shape, values=CACHED_VALUES):
        gram[rows] += gram[rows] * (codes[rows, None] == theirs.codes)
    return gram


def _positions(domains: Domains, known: list[Any]) -> list[int]:
    position = {name: code for code, name in enumerate(known)}
    return [position.get(name, _UNSEEN) for name in domains.names]


def _augment_dense(X: Floats, domains: Domains, positions: list[int], n_blocks: int) -> Floats:
    require_memory(n_blocks * X.nbytes, "The augmented matrix", _REMEDY)
    out = np.zeros((len(X), n_blocks, X.shape[1]), X.dtype)
    copy_dense(X, out[:, 0])
    for code, rows in zip(positions, domains.groups(), strict=True):
        if code != _UNSEEN:
            copy_dense(X, out[:, code + 1], rows)
    return out.reshape(len(X), -1)


def _augment_sparse(X: Matrix, codes: Integers, n_blocks: int) -> Matrix:
    (n_rows, width), is_seen = X.shape, codes != _UNSEEN
    require_memory(24 * X.nnz, "The augmented matrix", "Pass the rows in batches.")
    index = np.int32 if max(2 * X.nnz, n_blocks * width) < 2**31 else np.int64
    # Take each row twice, move the second copy to its block, and read the two as one row.
    copies = X[np.repeat(np.arange(n_rows), 1 + is_seen)]
    firsts = np.concatenate([[0], np.cumsum(1 + is_seen)])
    shifts = np.zeros(firsts[-1], index)
    shifts[firsts[:-1][is_seen] + 1] = (codes[is_seen] + 1) * width
    columns = np.repeat(shifts, np.diff(copies.indptr))
    columns += copies.indices
    starts = copies.indptr[firsts].astype(index)
    return sp.csr_array((copies.data, columns, starts), shape=(n_rows, n_blocks * width))
