"""The H-divergence of thresholds on one feature, whose supremum can be found exactly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from domainshift._inputs.matrices import check_pair
from domainshift._inputs.rows import as_rows
from domainshift._inputs.types import Data, Floats, Integers, Matrix


class Tally(NamedTuple):
    """The distinct values of a feature, ascending, and the number of rows with each."""

    values: Floats
    counts: Integers

    def shares_up_to(self, thresholds: Floats) -> Floats:
        running = np.append(0, np.cumsum(self.counts))
        return running[np.searchsorted(self.values, thresholds, side="right")] / running[-1]


def h_divergence(X: Data, Y: Data) -> float:
    """The empirical H-divergence, where H holds every threshold on a single feature.

    It is twice the largest gap between the samples' shares below a threshold. Being a maximum on
    the rows at hand, it is above 0 even for samples of one distribution.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d), or (n,) for one feature
        The rows of one sample.
    Y : array, sparse matrix or frame of shape (m, d), or (m,)
        The rows of the other.

    Returns
    -------
    float
        The divergence, from 0 to 2.

    References
    ----------
    Kifer, Ben-David and Gehrke (2004). Detecting change in data streams. VLDB.

    Ben-David, Blitzer, Crammer, Kulesza, Pereira and Vaughan (2010). A theory of learning from
    different domains. Machine Learning 79.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.h_divergence([1, 2, 3, 4], [3, 4, 5, 6])
    1.0
    """
    samples = as_rows(X), as_rows(Y, "Y")
    X, Y = (np.asarray(Z)[:, None] if len(np.shape(Z)) == 1 else Z for Z in samples)
    X, Y = check_pair(X, Y)
    return 2 * max(map(largest_gap, tallies(X), tallies(Y)))


def largest_gap(first: Tally, second: Tally) -> float:
    """The Kolmogorov-Smirnov statistic."""
    thresholds = np.concatenate([first.values, second.values])
    return float(np.abs(first.shares_up_to(thresholds) - second.shares_up_to(thresholds)).max())


def tally(values: Floats, n_more_zeros: int = 0) -> Tally:
    if n_more_zeros == 0:
        return Tally(*np.unique(values, return_counts=True))
    distinct, counts = np.unique(np.append(values, 0), return_counts=True)
    counts[distinct == 0] += n_more_zeros - 1
    return Tally(distinct, counts)


def tallies(X: Matrix) -> Iterator[Tally]:
    """The tally of each column."""
    if isinstance(X, np.ndarray):
        return map(tally, X.T)
    X = X.tocsc()
    return (tally(stored, X.shape[0] - len(stored)) for stored in np.split(X.data, X.indptr[1:-1]))
