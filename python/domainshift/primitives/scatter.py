"""The four scatter matrices of Multidomain Discriminant Analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from domainshift._compute.algebra import multiply, outer_product
from domainshift._compute.memory import require_memory
from domainshift._inputs.labels import require_labels, require_two_classes
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Matrix
from domainshift.primitives.moments import Cell, Moments, cell_moments, read_in_blocks


class ScatterMatrices(NamedTuple):
    """Four matrices, whose traces are the measures of Hu et al. (2019).

    Made by `scatter_matrices`.

    Attributes
    ----------
    between : ndarray of shape (n_features, n_features)
        The scatter of the class means about the overall mean, weighted by class size.
    within : ndarray of shape (n_features, n_features)
        The scatter of the rows about their class mean, divided by the number of rows.
    class_discrepancy : ndarray of shape (n_features, n_features)
        The mean over pairs of classes of the outer product of the gap between their means.
    domain_discrepancy : ndarray of shape (n_features, n_features)
        The same for the means of one class in two domains; zero if there is no such pair.

    Examples
    --------
    >>> import domainshift as ds
    >>> X, y = [[0.0], [4.0], [1.0], [5.0]], ["ill", "well", "ill", "well"]
    >>> scatter = ds.scatter_matrices(X, y, domains=["a", "a", "b", "b"])
    >>> scatter.between, scatter.within
    (array([[4.]]), array([[0.25]]))
    """

    between: Floats
    within: Floats
    class_discrepancy: Floats
    domain_discrepancy: Floats


class CellContrasts:
    """The scatter matrices as contrasts of the (domain, class) means.

    With those means as the rows of M, each matrix is `(C @ M).T @ (C @ M)` for its entry C of
    `contrasts`; `within` also has the scatter of the rows about their cell's mean, over n.
    """

    def __init__(self, cells: Sequence[Cell], counts: Array) -> None:
        self.classes = sorted({label for _, label in cells})
        require_two_classes(self.classes)
        domain_of: dict[object, int] = {}
        class_of = {label: j for j, label in enumerate(self.classes)}
        domains = np.array([domain_of.setdefault(domain, len(domain_of)) for domain, _ in cells])
        labels = np.array([class_of[label] for _, label in cells])
        n_classes, n_rows = len(self.classes), counts.sum()

        member = labels == np.arange(n_classes)[:, None]
        self.domain_counts = np.bincount(domains, counts).astype(counts.dtype)
        shares = member * (counts / self.domain_counts[domains])
        class_means = shares / shares.sum(axis=1, keepdims=True)
        overall_mean = shares.sum(axis=0) / len(domain_of)
        siblings = member.sum(axis=1)[labels]
        n_pairs = max((siblings.sum() - len(cells)) / 2, 1)
        itself = np.eye(len(cells))

        self.counts, self.class_means = counts, class_means
        # The sum over pairs of k points is k times their scatter about their mean.
        self.contrasts = ScatterMatrices(
            between=np.sqrt(np.bincount(labels, counts) / n_rows)[:, None]
            * (class_means - overall_mean),
            within=np.sqrt(counts / n_rows)[:, None] * (itself - class_means[labels]),
            class_discrepancy=np.sqrt(2 / (n_classes - 1))
            * (class_means - class_means.sum(axis=0) / n_classes),
            domain_discrepancy=np.sqrt(siblings / n_pairs)[:, None]
            * (itself - member[labels] / siblings[:, None]),
        )

    def matrices(self, moments: Moments) -> ScatterMatrices:
        """The matrices in float64, from the pooled moments of these cells."""
        width = moments.means.shape[1]
        require_memory(32 * width**2, "The scatter matrices", "Use fewer features.")
        gaps = moments.means - moments.means[0]
        result = ScatterMatrices(*(outer_product(multiply(c, gaps).T) for c in self.contrasts))
        result.within[...] += moments.scatters[0] / moments.count
        return result


def pooled_moments(X: Matrix, cells: list[Cell], codes: Integers | None) -> Moments:
    """Pooled moments of the labelled rows. Other cells get a count and no share of the scatter."""
    unlabelled = [k for k, (_, label) in enumerate(cells) if label is None]
    if not unlabelled or codes is None:
        return cell_moments(X, cells, codes, "pooled")
    labelled = ~np.isin(codes, unlabelled)
    # A block without labels still reports its width: one row has no scatter.
    kept = np.flatnonzero(labelled) if labelled.any() else np.arange(1)
    result = cell_moments(X[kept], cells, codes[kept], "pooled")
    result.counts = np.bincount(codes)
    result.means[unlabelled] = 0
    return result


def labelled_cells(moments: Moments) -> Moments:
    """The pooled moments of the cells that have a class, from full or `pooled_moments` ones."""
    kept = [k for k, (_, label) in enumerate(moments.cells) if label is not None]
    if len(kept) == len(moments.cells):
        return moments.reduced("pooled")
    scatters = moments.scatters if moments.detail == "pooled" else moments.scatters[kept]
    cells, pooled = [moments.cells[k] for k in kept], scatters.sum(axis=0, keepdims=True)
    moments = replace(moments, cells=cells, counts=moments.counts[kept], means=moments.means[kept])
    return replace(moments, scatters=pooled, detail="pooled")


def scatter_matrices(X: Data, y: Column, *, domains: Column = None) -> ScatterMatrices:
    """Measure the scatter between and within classes, and the gaps between classes and domains.

    A class's mean weights each domain by that class's share of it, so that a large domain does not
    outweigh a small one. Rows without a label are left out.

    Parameters
    ----------
    X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
        The stacked rows of all domains.
    y : array of shape (n_samples,)
        Classes, two or more. A domain need not have them all.
    domains : array of shape (n_samples,) or one name, default=None
        The domain of each row. By default all rows are in one, named "source".

    Returns
    -------
    scatter : ScatterMatrices
        Four matrices of shape (n_features, n_features).

    References
    ----------
    .. [1] S. Hu, K. Zhang, Z. Chen and L. Chan. "Domain Generalization via Multidomain Discriminant
       Analysis." UAI, 2019.

    Examples
    --------
    >>> import domainshift as ds
    >>> X, y = [[0.0], [4.0], [1.0], [5.0]], ["ill", "well", "ill", "well"]
    >>> scatter = ds.scatter_matrices(X, y, domains=["a", "a", "b", "b"])
    >>> scatter.class_discrepancy, scatter.domain_discrepancy
    (array([[16.]]), array([[1.]]))
    """
    moments = labelled_cells(read_in_blocks(X, require_labels(y), domains, pooled_moments))
    result = CellContrasts(moments.cells, moments.counts).matrices(moments)
    if moments.single_precision:
        return ScatterMatrices(*(matrix.astype(np.float32) for matrix in result))
    return result
