"""How many threads the fits of other libraries' estimators get inside ours."""

import math
from contextlib import AbstractContextManager, nullcontext

import scipy.sparse as sp

from domainshift._compute.native import serial_blas
from domainshift._inputs.types import Data

_THREADED_VALUES = 10_000_000


def inner_fit_threads(X: Data) -> AbstractContextManager[None]:
    """One BLAS thread unless `X` is large: below that, NumPy's and SciPy's pools only collide."""
    is_small = sp.issparse(X) or math.prod(getattr(X, "shape", ())) < _THREADED_VALUES
    return serial_blas if is_small else nullcontext()
