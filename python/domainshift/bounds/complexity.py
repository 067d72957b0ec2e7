"""Rademacher complexities of the feature-sharing methods, and the bound that they give."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from domainshift._compute.algebra import (
    affine,
    cholesky,
    eigendecompose,
    multiply,
    solve_triangular,
)
from domainshift._compute.kernels import Kernel, make_kernel
from domainshift._compute.memory import allocate, require_memory
from domainshift._compute.sampling import row_keys
from domainshift._inputs.labels import check_responses
from domainshift._inputs.matrices import check_matrix, check_pair
from domainshift._inputs.parameters import check_choice, check_count, check_number, check_seed
from domainshift._inputs.types import Column, Data, Floats, Matrix, Seed
from domainshift.bounds.result import Bound, check_delta, check_error

_TITLES = {
    "source_only": "SourceOnly",
    "prior": "PRIOR",
    "easy_adapt": "EasyAdapt's target classifier",
    "easy_adapt_source": "EasyAdapt's source classifier",
    "easy_adapt++": "EA++'s target classifier",
}
_FEWER_UNLABELLED = "Pass a subset as X_unlabelled, which only loosens the bound."


@dataclass(frozen=True, repr=False, eq=False)
class Complexity(Bound):
    """The empirical Rademacher complexity, (2 / n) E sup |sum of sign * h(x)|.

    Attributes
    ----------
    name : str
        The method whose class of functions this is about.
    terms : dict of str to float
        The parts of the upper bound: `"radius"`, and for PRIOR perhaps `"centre"`.
    value, upper : float
        The upper bound, which is the sum of the terms.
    lower : float
        The lower bound, `upper / sqrt(2)`.
    estimate : float or None
        The mean over random signs, if rows were given.
    n_samples : int
        The number of labelled rows.
    delta, details, notes, limit, vacuous
        As in `Bound`. No probability is involved, so `delta` is None.

    Examples
    --------
    >>> import domainshift as ds
    >>> complexity = ds.bounds.rademacher_complexity([[1, 0], [0, 1]])
    >>> [round(x, 3) for x in (complexity.lower, complexity.estimate, complexity.upper)]
    [1.414, 2.0, 2.0]
    """

    estimate: float | None = None
    n_samples: int = 1

    @property
    def upper(self) -> float:
        return self.value

    @property
    def lower(self) -> float:
        return self.value / math.sqrt(2)

    def _remarks(self) -> list[str]:
        estimate = "" if self.estimate is None else f", Monte Carlo estimate = {self.estimate:.4f}"
        return [f"lower bound = {self.lower:.4f}{estimate}", *super()._remarks()]


class _Penalties(NamedTuple):
    source: float
    target: float
    coupling: float

    @property
    def determinant(self) -> float:
        value = self.source * self.target + self.coupling * (self.source + self.target)
        if value == 0:
            raise ValueError("Two of source_penalty, target_penalty and coupling must be above 0.")
        return value


def rademacher_complexity(
    X: Data = None,
    *,
    method: str = "easy_adapt",
    source_penalty: float = 1 / 3,
    target_penalty: float = 1 / 3,
    coupling: float = 1 / 3,
    unlabelled_penalty: float | None = None,
    X_unlabelled: Data = None,
    prior_predictions: Column = None,
    prior_norm: float | None = None,
    loss_at_zero: float = 1.0,
    kernel: str = "linear",
    gamma: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
    trace: float | None = None,
    n_samples: int | None = None,
    n_draws: int = 200,
    random_state: Seed = 0,
) -> Complexity:
    """How well the functions that a method can return fit random signs on the labelled rows.

    The class holds each function whose penalty is at most `loss_at_zero`, beside a mean loss.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d), optional
        The labelled source rows for `"source_only"` and `"easy_adapt_source"`, or else the
        labelled target rows.
    method : str, default="easy_adapt"
        Whose functions: `"easy_adapt"` or `"easy_adapt++"` for the target's classifier,
        `"easy_adapt_source"` for the source's, `"prior"` or `"source_only"`.
    source_penalty, target_penalty, coupling : float, default=1/3
        The weights of the squared norms of the source function, the target function and their
        difference. The defaults are plain EasyAdapt with a penalty of 1.
    unlabelled_penalty : float, optional
        Required for EA++: the weight of the summed squared disagreement on `X_unlabelled`.
    X_unlabelled : array, sparse matrix or frame of shape (u, d), optional
        Required for EA++: the unlabelled target rows.
    prior_predictions : array of shape (n,), optional
        For PRIOR: the source function on `X`. It adds the term for the centre of the class, which
        `rademacher` does not need.
    prior_norm : float, optional
        For PRIOR: the norm of the source function, which selects the paper's smaller class. The
        fitted model need not lie in that one.
    loss_at_zero : float, default=1.0
        The most that the loss of the zero function, or of PRIOR's centre, can be.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"}, default="linear"
        The kernel, as in `gram`.
    gamma : float or "median", default="median"
        The kernel's scale. `"median"` sets it from the rows of `X`.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    trace : float, optional
        In place of `X`: the trace of its Gram matrix.
    n_samples : int, optional
        In place of `X`: its number of rows.
    n_draws : int, default=200
        Sign vectors for the Monte Carlo estimate; 0 skips it. If there are no more than this in
        all, the estimate is exact.
    random_state : int, generator or None, default=0
        Sets the signs.

    Returns
    -------
    Complexity
        Its `lower` and `upper` bounds, and with `X` an `estimate`.

    Notes
    -----
    Unlike in Kumar et al. (2010), the definition has the factor 2/n, and the lower constant is
    2^(-1/2), which two equal rows attain, not 2^(-1/4). PRIOR's default radius always holds the
    fitted model.

    EasyAdapt's target class is never smaller than PRIOR's at equal penalties, so these complexities
    do not show that it generalises better.

    References
    ----------
    Kumar, Saha and Daumé III (2010). Co-regularization based semi-supervised domain adaptation.
    NeurIPS.

    Bartlett and Mendelson (2002). Rademacher and Gaussian complexities: risk bounds and structural
    results. JMLR 3.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.bounds.rademacher_complexity(trace=600, n_samples=600)
    Rademacher complexity of EasyAdapt's target classifier
      radius  0.1155
      --------------
      bound   0.1155
    lower bound = 0.0816
    """
    check_choice("method", method, _TITLES)
    n_draws, rng = check_count("n_draws", n_draws, at_least=0), check_seed(random_state)
    level = check_number("loss_at_zero", loss_at_zero, above=0)
    penalties = _Penalties(
        check_number("source_penalty", source_penalty, at_least=0),
        check_number("target_penalty", target_penalty, at_least=0),
        check_number("coupling", coupling, at_least=0),
    )
    if method != "prior" and not (prior_predictions is None and prior_norm is None):
        raise ValueError(f'prior_predictions and prior_norm need method="prior"; got {method!r}.')
    uses_unlabelled = method == "easy_adapt++"
    if (X_unlabelled is not None) != uses_unlabelled or (uses_unlabelled and X is None):
        raise ValueError('X_unlabelled goes with method="easy_adapt++" and X; pass all three.')
    if (X is None) == (trace is None and n_samples is None):
        raise ValueError("Pass either X, or trace and n_samples.")
    scale = _squared_radius(method, penalties, level, prior_norm)

    # The class is an ellipsoid, whose Gram matrix is scale * gram(X) - removed @ removed.T.
    if X is None:
        trace, n = check_number("trace", trace, at_least=0), check_count("n_samples", n_samples)
    else:
        rows = check_matrix(X).astype(np.float64, copy=False)
        chosen = make_kernel(rows, kernel, gamma, degree, check_number("coef0", coef0, at_least=0))
        trace, n = float(chosen.diagonal(rows).sum()), rows.shape[0]
    removed: Floats = np.zeros((n if X is not None else 0, 1))
    if uses_unlabelled:
        weight = check_number("unlabelled_penalty", unlabelled_penalty, at_least=0)
        unlabelled = check_pair(X, X_unlabelled, ("X", "X_unlabelled"))[1].astype(np.float64)
        removed = math.sqrt(level) * _agreement_factor(chosen, rows, unlabelled, penalties, weight)
    terms = {"radius": 2 / n * math.sqrt(max(scale * trace - np.square(removed).sum(), 0))}
    centre: Floats = np.zeros(len(removed))
    if prior_predictions is not None:
        centre = check_responses(prior_predictions, n, "prior_predictions")
        if np.isnan(centre).any():
            raise ValueError("prior_predictions contains NaN; give a number for each row.")
        centre *= penalties.coupling / (penalties.coupling + penalties.target)
        terms["centre"] = 2 / n * math.sqrt(np.square(centre).sum())

    estimate = None
    if X is not None and n_draws:
        signs = _signs(rows, n_draws, rng)
        squares = scale * quadratic_forms(chosen, rows, signs)
        squares -= np.square(multiply(removed.T, signs)).sum(axis=0)
        suprema = np.sqrt(np.maximum(squares, 0)) + np.abs(np.einsum("i,ij->j", centre, signs))
        estimate = 2 / n * float(suprema.mean())
    name = f"Rademacher complexity of {_TITLES[method]}"
    return Complexity(name, terms, estimate=estimate, n_samples=n)


def rademacher(
    *,
    error: float,
    complexity: Complexity | float,
    n_samples: int | None = None,
    lipschitz: float = 1.0,
    n_candidates: int = 1,
    delta: float = 0.05,
) -> Bound:
    """Bound a loss in [0, 1] on new rows by its training mean and the class's complexity.

    The penalties, the source function and the unlabelled rows must not depend on the labelled rows.

    Parameters
    ----------
    error : float in [0, 1]
        The mean loss on the labelled rows. To bound the error rate, use the ramp loss.
    complexity : Complexity or float
        From `rademacher_complexity`.
    n_samples : int, optional
        The number of labelled rows, if `complexity` is a number.
    lipschitz : float, default=1.0
        The loss's largest slope: 1 / margin for the ramp loss.
    n_candidates : int, default=1
        The number of settings that the model was chosen from, which share `delta`.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.

    Returns
    -------
    Bound
        The training error, plus terms for the complexity and for sampling.

    References
    ----------
    Bartlett and Mendelson (2002). Rademacher and Gaussian complexities: risk bounds and structural
    results. JMLR 3.

    Examples
    --------
    >>> import domainshift as ds
    >>> complexity = ds.bounds.rademacher_complexity(trace=600, n_samples=600)
    >>> ds.bounds.rademacher(error=0.1, complexity=complexity)
    Loss on new rows (Rademacher), with probability 95%
      training error  0.1000
      complexity      0.1155
      sampling        0.1663
      ----------------------
      bound           0.3818
    """
    if isinstance(complexity, Complexity):
        if n_samples not in (None, complexity.n_samples):
            raise ValueError(
                f"n_samples is {n_samples!r}, but complexity is of {complexity.n_samples} rows."
            )
        # This bound takes no absolute value, so a centre averages out.
        n_samples, complexity = complexity.n_samples, complexity.terms["radius"]
    n, delta = check_count("n_samples", n_samples), check_delta(delta)
    share = delta / check_count("n_candidates", n_candidates)
    slope = check_number("lipschitz", lipschitz, above=0)
    terms = {
        "training error": check_error("error", error),
        "complexity": slope * check_number("complexity", complexity, at_least=0),
        "sampling": 3 * math.sqrt(math.log(2 / share) / (2 * n)),
    }
    return Bound("Loss on new rows (Rademacher)", terms, delta)


def _squared_radius(method: str, penalties: _Penalties, level: float, norm: float | None) -> float:
    source, target, coupling = penalties
    if method == "source_only":
        return level / check_number("source_penalty", source, above=0)
    if method != "prior":
        other = target if method == "easy_adapt_source" else source
        return level * (other + coupling) / penalties.determinant
    total = check_number("target_penalty + coupling", target + coupling, above=0)
    if norm is not None:
        level -= coupling * target / total * check_number("prior_norm", norm, at_least=0) ** 2
        if level < 0:
            raise ValueError(f"prior_norm={norm!r} leaves the paper's class empty; leave it out.")
    return level / total


def _agreement_factor(
    kernel: Kernel, rows: Matrix, unlabelled: Matrix, penalties: _Penalties, weight: float
) -> Floats:
    """Return F, where EA++'s Gram matrix is that of EasyAdapt minus F @ F.T."""
    gram_weight = weight * (penalties.source + penalties.target) / penalties.determinant
    size = math.sqrt(weight) * penalties.source / penalties.determinant
    n_unlabelled, width = unlabelled.shape
    if kernel.name == "linear" and 2 * width < n_unlabelled:
        ((values, vectors),) = eigendecompose([kernel.matrix(_transposed(unlabelled))])
        values = np.maximum(values, 0)
        return affine(rows, vectors.T * (size * np.sqrt(values / (1 + gram_weight * values))))
    n_bytes = 8 * n_unlabelled * (n_unlabelled + 2 * rows.shape[0])
    require_memory(n_bytes, "The Gram matrix of the unlabelled rows", _FEWER_UNLABELLED)
    system = kernel.matrix(unlabelled)
    system *= gram_weight
    system[np.diag_indices(n_unlabelled)] += 1
    return size * solve_triangular(cholesky(system), kernel.matrix(unlabelled, rows)).T


def _transposed(X: Matrix) -> Matrix:
    return X.T if isinstance(X, np.ndarray) else X.T.tocsr()


def _signs(rows: Matrix, n_draws: int, rng: np.random.Generator) -> Floats:
    n = rows.shape[0]
    if n < n_draws.bit_length():
        return 1.0 - 2 * (np.arange(2**n) >> np.arange(n)[:, None] & 1)
    signs = allocate((n, n_draws), np.float64, "The signs", "Lower n_draws.")
    signs[np.argsort(row_keys(rows))] = 1 - 2 * rng.integers(2, size=signs.shape, dtype=np.int8)
    return signs


def quadratic_forms(kernel: Kernel, rows: Matrix, coef: Floats) -> Floats:
    """Return c'Kc for each column c of `coef`, where K is the Gram matrix of the rows."""
    if kernel.name == "linear":
        return np.square(affine(_transposed(rows), coef)).sum(axis=0)
    lower = np.einsum("ij,ij->j", coef, kernel.lower_dot(rows, coef))
    return 2 * lower + np.einsum("i,ij,ij->j", kernel.diagonal(rows), coef, coef)
