"""Whether labels are classes or amounts, where no model says which."""

import numpy as np

from domainshift._inputs.identifiers import MANY
from domainshift._inputs.slips import looks_like_a_quantity
from domainshift._inputs.types import Array, Integers


def are_amounts(names: Array, codes: Integers) -> bool:
    """Judge the sorted distinct values and each row's code, as `read_codes` gives them."""
    are_fractions = names.dtype.kind == "f" and not np.array_equal(names, np.rint(names))
    # Many numbers that are not the codes 0, 1, 2 and so on are amounts, such as ages.
    are_many = names.dtype.kind in "iuf" and MANY < len(names) < names[-1]
    return bool(are_fractions or are_many or looks_like_a_quantity(names, codes))
