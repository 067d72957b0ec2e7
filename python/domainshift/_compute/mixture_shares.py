"""One step of EM for the shares of a mixture whose components are fixed."""

import numpy as np

from domainshift._compute.native import contiguous, core
from domainshift._inputs.types import Floats


def share_factors(values: Floats, shares: Floats) -> Floats:
    """`(values / (values @ shares)[:, None]).mean(axis=0)`, in one pass over contiguous rows."""
    factors = np.empty(len(shares))
    core.share_factors(values, contiguous(shares, values.dtype), factors)
    return factors
