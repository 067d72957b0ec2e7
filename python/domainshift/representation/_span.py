"""What `n_landmarks="auto"` comes to for MDA: all rows, or how many landmarks.

The usual landmarks do as well as all rows if they nearly span the rows in the kernel's feature
space, and the cheaper way is then taken. On wide data such as text they do not. There, all rows
are taken while they fit a budget, and then as many landmarks as it buys. So more rows never make a
fit much faster. Costs are counted in the operations that a matrix product does in the same time.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from domainshift._compute.algebra import cholesky
from domainshift._compute.kernels import Kernel
from domainshift._features.landmarks import AUTO_LANDMARKS, EXACT_ROWS
from domainshift._inputs.types import Matrix
from domainshift.representation._packed_space import PRECONDITIONER_RANK

AllRows = Literal["exact", "packed"]
Span = AllRows | int

# Their packed Gram matrix is as large as the whole one of EXACT_ROWS.
PACKED_ROWS = 2 * EXACT_ROWS
# The budget is the cost of so many landmarks on EXACT_ROWS, which is about that of factorising.
_MOST_LANDMARKS = 2 * AUTO_LANDMARKS
# The share of the variance that landmarks may leave out and still nearly span the rows.
_NEGLIGIBLE = 0.1
_USUAL_PRODUCTS = 8


class Work(NamedTuple):
    """What decides the cost of some fits on the same rows."""

    X: Matrix
    n_cells: int
    # Whether the fits allow kernel values in float32.
    can_pack: bool
    n_kernels: int = 1
    n_solves: int = 1
    # A solve on m landmarks takes this many times m³ operations.
    cubes: float = 0.5

    @property
    def kernel_value(self) -> float:
        """The cost of one, with its storage."""
        n_rows, width = self.X.shape
        is_dense = isinstance(self.X, np.ndarray)
        return 200 + 2 * (width if is_dense else min(width, 4 * self.X.nnz / n_rows))

    def on_all_rows(self) -> tuple[float, AllRows]:
        """The lower cost of the two ways, and that way. It is infinite if both take much memory."""
        n, rank = self.X.shape[0], PRECONDITIONER_RANK
        gram = self.n_kernels * n**2 * self.kernel_value / 2
        exact = gram + self.n_solves * n**2 * (n / 3 + 2 * self.n_cells)
        products = self.n_solves * _USUAL_PRODUCTS * max(20, 2 * self.n_cells) * n * (n + 4 * rank)
        packed = gram + self.n_kernels * n * rank * (self.kernel_value + rank) + products
        ways: list[tuple[float, AllRows]] = [
            (exact if n <= EXACT_ROWS else np.inf, "exact"),
            (packed if self.can_pack and n <= PACKED_ROWS else np.inf, "packed"),
        ]
        return min(ways)

    def on_landmarks(self, n_rows: int, count: int) -> float:
        moments = n_rows * count * (self.kernel_value + count)
        return self.n_kernels * moments + self.n_solves * self.cubes * count**3


def choose_span(
    work: Work, kernel: Kernel, draw: Callable[[], Matrix], *, has_moments: bool = False
) -> Span:
    """`draw` gives the usual landmarks. With `has_moments`, most of their cost is paid already."""
    n_rows = work.X.shape[0]
    if n_rows <= AUTO_LANDMARKS:
        return "exact"
    cost, all_rows = work.on_all_rows()
    if cost <= work.on_landmarks(0 if has_moments else n_rows, AUTO_LANDMARKS):
        return all_rows
    budget = work.on_landmarks(EXACT_ROWS, _MOST_LANDMARKS)
    counts = range(AUTO_LANDMARKS, _MOST_LANDMARKS + 1, AUTO_LANDMARKS // 20)
    affordable = [count for count in counts if work.on_landmarks(n_rows, count) <= budget]
    best = all_rows if cost <= budget else max(affordable, default=AUTO_LANDMARKS)
    if best == AUTO_LANDMARKS or unspanned_share(kernel, draw()) <= _NEGLIGIBLE:
        return AUTO_LANDMARKS
    return best


def unspanned_share(kernel: Kernel, landmarks: Matrix) -> float:
    """The share of the rows' variance in feature space that lies outside the landmarks' span.

    A squared Cholesky pivot is a row's squared distance from the span of those before it. So in a
    random order, the last tenth of the landmarks stand for new rows.
    """
    order = np.random.default_rng(0).permutation(landmarks.shape[0])
    gram = kernel._replace(offset=0.0).matrix(landmarks[order].astype(np.float64, copy=False))
    variance = float(gram.diagonal().mean()) - float(gram.mean())
    jitter = 1e-9 * gram.diagonal().max()
    if not variance > jitter:  # Rounding or an overflow hides the answer.
        return 1.0
    gram.flat[:: len(gram) + 1] += jitter
    pivots = cholesky(gram).diagonal()[-len(gram) // 10 :]
    return float(np.mean(pivots**2) / variance)
