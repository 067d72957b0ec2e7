"""The names that generators give their domains."""

import numpy as np
from numpy.typing import NDArray


def sources_then_target(n_sources: int) -> NDArray[np.str_]:
    """Return ``source1``, ``source2``, ... and last ``target``, every method's default target."""
    return np.array([*(f"source{number + 1}" for number in range(n_sources)), "target"])
