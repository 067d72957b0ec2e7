"""Harmony's passes over the rows: sums by domain and soft cluster, and shifts by the same."""

from typing import Any

import numpy as np

from domainshift._compute.algebra import IN_BATCHES, copy_dense
from domainshift._compute.memory import allocate, require_memory
from domainshift._compute.native import contiguous, core, native
from domainshift._inputs.types import Floats, Integers, Matrix

# Affinities are kept between passes up to this size. The rest are computed again, to the same bits.
CACHE_BYTES = 1 << 28
_VECTOR_BYTES = 64


class SoftClusters:
    """Rows in domains, their corrected copy, and its memberships of clusters.

    A row's membership of a cluster is in proportion to its affinity, exp(-2 (1 - cosine) / sigma),
    times the factor of its domain and that cluster. `factors` have the shape (domains, clusters).
    """

    def __init__(
        self, X: Matrix, codes: Integers, n_domains: int, centre: Floats, sigma: float
    ) -> None:
        self.sizes = np.bincount(codes, minlength=n_domains)
        # NumPy sorts short integers in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(n_domains)), kind="stable")
        self.corrected = allocate(X.shape, X.dtype, "The output", IN_BATCHES)
        copy_dense(X, self.corrected)
        self._X, self._sigma = native(X), sigma
        self._rows = contiguous(centre, X.dtype), order, self.sizes, self.corrected
        self._cache: Floats | None = None

    def assign(self, directions: Floats) -> Floats:
        """Start a round from the clusters' unit directions, and return `counts` at factors of 1."""
        if self._cache is None:
            self._cache = self._make_cache(len(directions), CACHE_BYTES)
        self._directions = contiguous(directions)
        ones = np.ones((len(self.sizes), len(directions)))
        counts = np.empty_like(ones)
        self._least_cost, _ = core.cluster_sums(self._X, self._fields(ones, False), counts, None)
        return counts

    def counts(self, factors: Floats) -> Floats:
        """The sum of the memberships of each domain in each cluster."""
        counts = np.empty_like(factors)
        core.cluster_sums(self._X, self._fields(factors), counts, None)
        return counts

    def sums(self, factors: Floats) -> tuple[Floats, Floats, float]:
        """`counts`, the same sums of the centred original rows, and the memberships' cost.

        The cost is the sum of membership * log(membership / affinity).
        """
        counts, width = np.empty_like(factors), self.corrected.shape[1]
        sums = np.empty((factors.size, width))
        _, spread = core.cluster_sums(self._X, self._fields(factors), counts, sums)
        cost = self._least_cost + spread + float((counts * np.log(factors)).sum())
        return counts, sums.reshape(*factors.shape, width), cost

    def correct(self, factors: Floats, shifts: Floats) -> None:
        """End the round: take from each original row its clusters' shifts for its domain."""
        self._subtract(self._fields(factors), shifts)

    def replay(self, directions: Floats, factors: Floats, shifts: Floats) -> None:
        """Do a whole round whose factors and shifts are known, in one pass."""
        self._directions, self._cache = contiguous(directions), self._make_cache(len(directions), 0)
        self._subtract(self._fields(factors, False), shifts)

    def _subtract(self, fields: tuple[Any, ...], shifts: Floats) -> None:
        core.subtract_shifts(self._X, fields, contiguous(shifts).reshape(-1, shifts.shape[-1]))

    def _fields(self, factors: Floats, is_cached: bool = True) -> tuple[Any, ...]:
        clusters = self._directions, self._sigma, contiguous(factors)
        return *self._rows, *clusters, self._cache, is_cached

    def _make_cache(self, n_clusters: int, n_bytes: int) -> Floats:
        """Rows of whole vectors, aligned, since a load across two cache lines costs double."""
        dtype = self.corrected.dtype
        row_bytes = -(-n_clusters * dtype.itemsize // _VECTOR_BYTES) * _VECTOR_BYTES
        size = min(len(self.corrected), n_bytes // row_bytes) * row_bytes
        require_memory(size, "Clustering the rows", "Use float32, or fewer rows.")
        space = np.empty(size + _VECTOR_BYTES, np.uint8)
        start = -space.ctypes.data % _VECTOR_BYTES
        return space[start : start + size].view(dtype).reshape(-1, row_bytes // dtype.itemsize)
