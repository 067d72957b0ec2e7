"""A symmetric Gram matrix that is stored only to be multiplied, in a quarter of the memory."""

import numpy as np

from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import allocate
from domainshift._compute.native import contiguous, core, native
from domainshift._inputs.types import Floats, Matrix

# A tile stays in cache, and since this is no power of two, so does a walk down its columns.
_SIDE = 240


class PackedGram:
    """The lower half in float32, which can hold the values of a kernel that `decays`."""

    def __init__(self, kernel: Kernel, X: Matrix, remedy: str) -> None:
        n_blocks = -(-X.shape[0] // _SIDE)
        shape = (_SIDE * n_blocks * (n_blocks + 1) // 2, _SIDE)
        self._tiles = allocate(shape, np.float32, "The Gram matrix in tiles", remedy)
        is_laplacian = kernel.name == "laplacian"
        core.pack_gram(native(X), is_laplacian, kernel.gamma, kernel.offset, self._tiles)

    def dot(self, V: Floats) -> Floats:
        """The Gram matrix times `V`, in float64."""
        out = np.empty(V.shape)
        core.multiply_packed(self._tiles, contiguous(V, np.float32), out)
        return out
