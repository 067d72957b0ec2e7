"""Diversify and disambiguate."""

from functools import partial
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from domainshift._compute.progress import progress
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import read_classes
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import check_count, check_flag, check_number, check_seed
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix, Name, Seed
from domainshift._linear.losses import class_logits
from domainshift._linear.solver import Design, loss_terms
from domainshift.base import serial_fit
from domainshift.robust._descent import DESCENT_COPIES, descend
from domainshift.robust._heads import LinearClassifier, check_rows, decisions, record_model
from domainshift.robust._problem import Problem, classification

_TINY = 1e-30


class DivDisClassifier(LinearClassifier):
    """Linear heads that agree in the sources and disagree in the target, where labels pick one.

    DivDis (Lee, Yao and Finn 2023). It needs many target rows, and only a few with labels. Without
    any labels, it keeps the head that does best in the sources.

    Parameters
    ----------
    n_heads : int
    diversity : float
        The weight of the mutual information between the heads' predictions in the target.
    balance : float
        The weight of the divergence of each head's target class mix from that of the sources.
    include_pooled : bool
        Add the plain fit to the sources as a last head. Heads are forced apart even where no
        feature is spurious, and can then all be far worse than it.
    n_init : int
        Random starts, of which the best is kept.
    max_iter : int
        L-BFGS iterations from each start.
    prior_scale : float or "auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is min(1, 5 / sqrt(d)) for d standardised features.
    standardize : bool
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool
    target_domain : str or int
        The name of the target among `domains`.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    classes_, sources_ : ndarray
    head_coef_, head_intercept_ : ndarray of shape (heads, k, d) and (heads, k)
        k is the number of classes, or 1 for two.
    head_ : int
        The head that predicts.
    coef_, intercept_ : ndarray
        That head's.
    n_iter_ : int
    """

    def __init__(
        self,
        n_heads: int = 2,
        *,
        diversity: float = 10.0,
        balance: float = 10.0,
        include_pooled: bool = True,
        n_init: int = 3,
        max_iter: int = 200,
        prior_scale: float | str = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
        target_domain: Name = "target",
        random_state: Seed = 0,
    ) -> None:
        self.n_heads = n_heads
        self.diversity = diversity
        self.balance = balance
        self.include_pooled = include_pooled
        self.n_init = n_init
        self.max_iter = max_iter
        self.prior_scale = prior_scale
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.target_domain = target_domain
        self.random_state = random_state

    @serial_fit
    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
    ) -> Self:
        """Train the heads on source labels and all target rows; pick one by the target's labels."""
        n_heads = check_count("n_heads", self.n_heads, at_least=2)
        diversity = check_number("diversity", self.diversity, at_least=0)
        balance = check_number("balance", self.balance, at_least=0)
        n_init, max_iter = (
            check_count(name, getattr(self, name)) for name in ("n_init", "max_iter")
        )
        include_pooled = check_flag("include_pooled", self.include_pooled)
        rng = check_seed(self.random_state)
        rows, in_target = check_source_and_target(self, X, y, domains, X_target, y_target)
        problem = classification(self, *rows[:3], in_target)
        problem.require_copies(n_heads * (DESCENT_COPIES + 2 * n_init), "DivDis")
        target_rows = problem.coordinates.rows(take_rows(rows.X, in_target))
        target = Design(target_rows, fit_intercept=False)
        objective = partial(divdis_objective, problem, target, diversity, balance)
        pooled = problem.solve(problem.weights(1, 0))
        # Identical heads would never separate.
        starts = pooled + 0.3 * rng.standard_normal((n_init, n_heads, *pooled.shape))
        runs = [descend(objective, start, max_iter) for start in progress(starts, "Starts")]
        heads, _, self.n_iter_ = min(runs, key=lambda run: run[1])
        if include_pooled:
            heads = np.concatenate([heads, pooled[None]])
        record_model(self, problem, heads)
        self.head_coef_, self.head_intercept_ = self.coef_, self.intercept_
        judges = rows.labelled & (in_target if problem.sizes[-1] else ~in_target)
        assert rows.y is not None
        return self._choose(take_rows(rows.X, judges), self._codes(rows.y[judges], None))

    @serial_fit
    def select_head(self, X: Data, y: Column) -> Self:
        """Pick the head again, by target rows that have since been labelled, without refitting."""
        require_same_order(X=X, y=y)
        X = check_rows(self, X, None)
        return self._choose(X, self._codes(y, X.shape[0]))

    def disagreement(self, X: Data) -> Floats:
        """How far the heads' probabilities differ for each row. The largest are best to label."""
        heads = softmax(self._head_logits(check_rows(self, X, None)), axis=2).swapaxes(0, 1)
        return np.sum([np.abs(a - b).sum(axis=1) for a, b in combinations(heads, 2)], axis=0)

    def _head_logits(self, X: Matrix) -> Floats:
        return class_logits(decisions(X, self.head_coef_, self.head_intercept_, self.centre_))

    def _codes(self, y: Column, n_rows: int | None) -> Integers:
        given, known = read_classes(y, n_rows), self.classes_.tolist()
        if not given.labelled.all():
            raise ValueError(f"y is missing for row {given.labelled.argmin()}; pass labelled rows.")
        if unknown := [name for name in given.names.tolist() if name not in known]:
            raise ValueError(
                f"y has the class {listing(unknown)}, but the heads know {listing(known)}. "
                "Fit again with these labels."
            )
        return np.array([known.index(name) for name in given.names.tolist()])[given.codes]

    def _choose(self, X: Matrix, codes: Integers) -> Self:
        logits = log_softmax(self._head_logits(X), axis=2)
        errors = (logits.argmax(axis=2) != codes[:, None]).sum(axis=0)
        losses = -logits[np.arange(len(codes)), :, codes].sum(axis=0)
        self.head_ = int(np.lexsort((losses, errors))[0])
        self.coef_, self.intercept_ = self.head_coef_[self.head_], self.head_intercept_[self.head_]
        return self


def divdis_objective(
    problem: Problem, target: Design, diversity: float, balance: float, heads: Floats
) -> tuple[float, Floats]:
    """The objective and its gradient, for heads of shape (heads, outputs, width)."""
    n_heads, n_outputs, width = heads.shape
    columns, n_source = heads.reshape(-1, width).T, problem.sizes[:-1].sum()
    shares = problem.weights(1 / n_source, 0)[problem.groups]
    by_head = np.split(problem.design.decide(columns), n_heads, axis=1)
    terms = [loss_terms(problem.loss, values, problem.y) for values in by_head]
    value = sum(shares @ term.values for term in terms) + (heads**2).sum() / (2 * n_source)
    gradient = problem.design.gather(np.hstack([term.slopes for term in terms]) * shares[:, None])

    logits = class_logits(target.decide(columns).T.reshape(n_heads, n_outputs, -1), axis=1)
    probabilities = softmax(logits, axis=1)
    counts = np.bincount(problem.y[problem.source_rows], minlength=logits.shape[1]).clip(0.5)
    mixes = probabilities.mean(axis=2) + _TINY
    surprise = np.log(mixes * counts.sum() / counts)
    value += balance * (mixes * surprise).sum()
    # Derivatives in the probabilities, less constants, which the softmax ignores.
    pulls = np.repeat(balance * surprise[:, :, None], target.n_rows, axis=2)
    weight = diversity / (n_heads * (n_heads - 1) / 2)
    for i, j in combinations(range(n_heads), 2):
        joint = probabilities[i] @ probabilities[j].T / target.n_rows
        ratios = weight * np.log((joint + _TINY**2) / np.outer(mixes[i], mixes[j]))
        value += (joint * ratios).sum()
        pulls[i] += ratios @ probabilities[j]
        pulls[j] += ratios.T @ probabilities[i]
    slopes = probabilities * (pulls - (probabilities * pulls).sum(axis=1, keepdims=True))
    gradient += target.gather(slopes[:, -n_outputs:].reshape(-1, target.n_rows).T / target.n_rows)
    return float(value), gradient.T.reshape(heads.shape) + heads / n_source
