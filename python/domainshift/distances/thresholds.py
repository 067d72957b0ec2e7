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
    columns = zip(tallies(X), tallies(Y), strict=True)
    return 2 * max(pool(Ranked.of(first), Ranked.of(second)).gap for first, second in columns)


class Ranked(NamedTuple):
    """A tally without its gaps. `below` has the rows below each value, and then all rows."""

    values: Floats
    counts: Integers
    below: Integers

    @classmethod
    def of(cls, part: Tally) -> "Ranked":
        known = slice(np.searchsorted(part.values, part.values.dtype.type(np.nan)))
        below = np.zeros(known.stop + 1, np.int64)
        np.cumsum(part.counts[known], out=below[1:])
        return cls(part.values[known], part.counts[known], below)

    @property
    def size(self) -> int:
        return int(self.below[-1])

    def n_below(self, value: float) -> int:
        return int(self.below[np.searchsorted(self.values, value)])

    def n_above(self, value: float) -> int:
        return self.size - int(self.below[np.searchsorted(self.values, value, "right")])

    def count(self, value: float) -> int:
        return self.size - self.n_below(value) - self.n_above(value)


class Pooled(NamedTuple):
    n_values: int
    commonest: float
    # The Kolmogorov-Smirnov statistic.
    gap: float


def pool(first: Ranked, second: Ranked) -> Pooled:
    """Only the shorter tally's values are looked up, as a monitor's reference can be very long."""
    short, long = sorted((first, second), key=lambda part: len(part.values))
    places = np.searchsorted(long.values, short.values)
    is_shared = long.values.take(places, mode="clip") == short.values
    below, up_to, own = long.below[places], long.below[places + is_shared], short.below / short.size
    gap = max(np.abs(below / long.size - own[:-1]).max(), np.abs(up_to / long.size - own[1:]).max())
    peaks = short.values[np.argmax(short.counts + up_to - below)], long.values[long.counts.argmax()]
    commonest = max(sorted(peaks), key=lambda value: first.count(value) + second.count(value))
    return Pooled(len(long.values) + int(np.sum(~is_shared)), commonest, float(gap))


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
