"""Names for the kinds of data that pass between the layers."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

# Rows as a user gives them: an array, a sparse matrix, a frame or a list.
Data: TypeAlias = Any
# Rows after `check_matrix`: a finite float array of any layout, or a canonical `csr_array`.
Matrix: TypeAlias = Any
# One value a row, as a user gives them; for `domains`, also one name for all rows.
Column: TypeAlias = Any
Name: TypeAlias = Hashable
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
