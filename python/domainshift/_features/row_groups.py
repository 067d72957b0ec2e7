"""Small groups of near rows, whose centres a fitted model may hold in place of the rows."""

import numpy as np
import scipy.sparse as sp

from domainshift._inputs.types import Integers

GROUP_SIZE = 3
# How many neighbours of each seed to offer, since other groups take some.
N_OFFERED = 12


def group_averages(neighbours: Integers, n_rows: int) -> sp.csr_array:
    """Return the matrix that averages groups of rows, given the rows nearest to each seed.

    No row is in two groups: overlapping averages could be solved for the rows.
    """
    members: list[int] = []
    taken: set[int] = set()
    size = min(GROUP_SIZE, neighbours.shape[1])
    for near in neighbours.tolist():
        if len(group := [row for row in near if row not in taken][:size]) == size:
            members += group
            taken.update(group)
    starts = np.arange(0, len(members) + 1, size)
    shares = np.full(len(members), 1 / size)
    return sp.csr_array((shares, members, starts), (len(starts) - 1, n_rows))
