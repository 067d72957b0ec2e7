# Outputs are allocated by the caller. Rows are a 2-D array, or a CSR matrix as from `native`.
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Rows: TypeAlias = _Array | tuple[_Array, _Array, _Array, int]
_Kernel: TypeAlias = tuple[str, float, int, float, float]

class NotPositiveDefinite(ValueError): ...

def set_threads(guard: object, most_threads: int, own_limits: list[tuple[int, int]], /) -> None: ...
def adapt_blas_to_fork() -> None: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...
def multiply(a: _Array, b: _Array, out: _Array, /) -> None: ...
def outer_product(a: _Array, out: _Array, /) -> None: ...
def cholesky(a: _Array, /) -> None: ...
def pivoted_cholesky(a: _Array, tolerance: float, order: _Array, /) -> int: ...
def solve_triangular(factor: _Array, transposed: bool, b: _Array, /) -> None: ...
def copy_dense(x: _Rows, rows: _Array | None, out: _Array, /) -> None: ...
def rescale(
    x: _Rows, groups: _Array | None, centres: _Array, scales: _Array, out: _Array, /
) -> None: ...
def affine(
    x: _Rows,
    rows: _Array | None,
    centre: _Array | None,
    matrix: _Array,
    offset: _Array | None,
    apply_tanh: bool,
    out: _Array,
    /,
) -> None: ...
def summarise_softmax(logits: _Array, models: int, deviations: bool, out: _Array, /) -> None: ...
def project(x: _Rows, direction: _Array, keys: _Array, /) -> None: ...
def weighted_sums(x: _Rows, weights: _Array, sums: _Array, /) -> None: ...
def weighted_scatter(x: _Rows, roots: _Array, out: _Array, /) -> None: ...
def share_factors(values: _Array, shares: _Array, factors: _Array, /) -> None: ...
def hessian_product(
    x: _Rows,
    direction: _Array,
    offset: _Array,
    diagonal: _Array,
    probabilities: _Array | None,
    change: _Array,
    sums: _Array,
    /,
) -> None: ...
def gram(x: _Rows, y: _Rows | None, kernel: _Kernel, out: _Array, /) -> None: ...
def gram_dot(x: _Rows, y: _Rows | None, kernel: _Kernel, v: _Array, out: _Array, /) -> None: ...
def pack_gram(x: _Rows, manhattan: bool, gamma: float, offset: float, out: _Array, /) -> None: ...
def multiply_packed(tiles: _Array, v: _Array, out: _Array, /) -> None: ...
def nearest(x: _Rows, y: _Rows | None, out: _Array, /) -> None: ...
def smallest_in_rows(values: _Array, out: _Array, /) -> None: ...
def inverse_simpson(
    x: _Rows,
    first: int,
    nearest: _Array,
    codes: _Array,
    n_codes: int,
    perplexity: float,
    out: _Array,
    /,
) -> None: ...
def cluster_sums(
    x: _Rows, clusters: tuple[Any, ...], counts: _Array, sums: _Array | None, /
) -> tuple[float, float]: ...
def subtract_shifts(x: _Rows, clusters: tuple[Any, ...], shifts: _Array, /) -> None: ...
def decay(distances: _Array, gamma: float, offset: float, out: _Array, /) -> None: ...
def centred_ridge_system(
    gram: _Array,
    subset: _Array | None,
    means: _Array,
    weights: _Array,
    scale: float,
    out: _Array,
    /,
) -> None: ...
def sinkhorn(
    x: tuple[_Rows, _Array, _Array, float],
    y: tuple[_Rows, _Array, _Array, float],
    epsilon: float,
    tolerance: float,
    most_sweeps: int,
    symmetric: bool,
    stored: _Array,
    potentials: _Array,
    minima: _Array,
    shares: _Array,
    /,
) -> tuple[int, float]: ...
def soft_minima(
    x: _Rows,
    y: _Rows,
    terms: _Array,
    epsilon: float,
    minima: _Array,
    mean_costs: _Array | None,
    shares: _Array | None,
    masses: _Array | None,
    /,
) -> None: ...
def moments(
    x: _Rows,
    codes: _Array | None,
    counts: _Array,
    means: _Array,
    squares: _Array | None,
    scatters: _Array | None,
    /,
) -> None: ...
def denoiser_weights(
    x: _Rows, noise: float, ridge: float, statistics: _Array, scratch: _Array, weights: _Array, /
) -> None: ...
def denoiser_factor(
    x: _Rows,
    noise: float,
    ridge: float,
    statistics: _Array,
    scratch: _Array,
    factor: _Array,
    hidden: _Array | None,
    /,
) -> None: ...
def expand_factor(factor: _Array, noise: float, statistics: _Array, weights: _Array, /) -> None: ...
def denoise_by_factor(
    x: _Rows, factor: _Array, noise: float, statistics: _Array, hidden: _Array, /
) -> None: ...
def first_observed(x: _Rows, codes: _Array, out: _Array, /) -> None: ...
def site_sums(
    x: _Rows, codes: _Array, origins: _Array, weights: _Array, of: str, out: _Array, /
) -> None: ...
def shrink_sites(counts: _Array, mean_only: bool, shifts: _Array, variances: _Array, /) -> None: ...
def remove_site_effects(
    x: _Rows,
    codes: _Array,
    design: _Array,
    coefficients: _Array,
    offsets: _Array,
    losses: _Array,
    out: _Array,
    /,
) -> bool: ...
def eigendecompose(matrices: list[Any], values: list[Any], largest_for_lapack: int, /) -> None: ...
def lanczos_step(basis: _Array, image: _Array, overlaps: _Array, following: _Array, /) -> None: ...
def power_matrix(
    values: _Array, vectors: _Array, ridge: float, exponent: float, out: _Array, /
) -> None: ...
def apply_power(
    values: _Array, vectors: _Array, ridge: float, exponent: float, rows: _Array, /
) -> None: ...
def column_scales(variances: _Array, degrees: _Array, target: int, out: _Array, /) -> None: ...
def noise_ridge(
    source_values: _Array,
    source_degrees: float,
    target_values: _Array,
    target_degrees: float,
    width: int,
    cosines: _Array,
    /,
) -> float: ...
def solve_denoiser(
    count: int, noise: float, ridge: float, statistics: _Array, scratch: _Array, weights: _Array, /
) -> None: ...
def sweep_classes(
    posterior: tuple[Any, ...], chains: Any, strides: Any, seeds: Any, schedule: tuple[Any, ...], /
) -> tuple[float, float]: ...
def hamiltonian_classes(
    posterior: tuple[Any, ...],
    gram: Any,
    chains: Any,
    scales: Any,
    step_size: Any,
    momenta: Any,
    normals: Any,
    seed: int,
    schedule: tuple[Any, ...],
    /,
) -> tuple[float, float]: ...
def langevin_classes(
    posterior: tuple[Any, ...],
    chains: Any,
    scales: Any,
    step_size: Any,
    normals: Any,
    schedule: tuple[Any, ...],
    /,
) -> tuple[float, float]: ...

langevin_ellipsoids = langevin_classes

def gibbs_ellipsoids(
    posterior: tuple[Any, ...], chains: Any, seeds: Any, schedule: tuple[Any, ...], /
) -> tuple[float, float]: ...
