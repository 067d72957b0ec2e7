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
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Column, Data, Floats, Integers, Mask, Matrix, Name, Seed
from domainshift._linear.losses import class_logits
from domainshift._linear.solver import Design, loss_terms
from domainshift._models.weighted_fit import WeightedFit
from domainshift.base import serial_fit
from domainshift.robust._descent import DESCENT_COPIES, descend
from domainshift.robust._heads import LinearClassifier, check_rows, decisions, record_model
from domainshift.robust._problem import Problem, make_problem

_TINY = 1e-30


class DivDisClassifier(WeightedFit, LinearClassifier):
    """Linear heads that agree in the sources and disagree in the target, where labels pick one.

    DivDis [1]_ needs many target rows, and only a few with labels. Without any labels, it keeps the
    head that does best in the sources.

    Parameters
    ----------
    n_heads : int, default=2
        The number of heads that are trained to disagree.
    diversity : float, default=10.0
        The weight of the mutual information between the heads' predictions in the target.
    balance : float, default=10.0
        The weight of the divergence of each head's target class mix from that of the sources.
    include_pooled : bool, default=True
        Whether to add the plain fit to the sources as a last head. Heads are forced apart even
        where no feature is spurious, and can then all be far worse than it.
    n_init : int, default=3
        The number of random starts, of which the best is kept.
    max_iter : int, default=200
        The most L-BFGS iterations from each start.
    prior_scale : float or "auto", default="auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is min(1, 5 / sqrt(d)) for d standardised features.
    standardize : bool, default=True
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    target_domain : name, default="target"
        The name of the target among `domains`.
    random_state : int, Generator, RandomState or None, default=0
        The seed of the starts.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coef_ : ndarray of shape (n_outputs, n_features)
        The chosen head's coefficients. There is one output for two classes, and otherwise one for
        each class.
    intercept_ : ndarray of shape (n_outputs,)
        The chosen head's intercepts.
    sources_ : ndarray of shape (n_sources,)
        The source domains that have labels.
    centre_ : ndarray of shape (n_features,)
        The point at which the intercept's prior applies.
    prior_scale_ : float
        The prior scale in force.
    head_ : int
        The position of the chosen head.
    head_coef_ : ndarray of shape (n_heads + include_pooled, n_outputs, n_features)
        Each head's coefficients.
    head_intercept_ : ndarray of shape (n_heads + include_pooled, n_outputs)
        Each head's intercepts.
    n_iter_ : int
        The L-BFGS iterations taken from the best start.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    ConstrainedBayesClassifier : Needs few target rows.

    References
    ----------
    .. [1] Lee, Y., Yao, H. and Finn, C. (2023). "Diversify and disambiguate: Out-of-distribution
           robustness via disagreement." ICLR.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_spurious(n_per_source=300, n_target=600, random_state=0)
    >>> source = data.domains != "target"
    >>> X_new, y_new = data.X[~source], data.y[~source]
    >>> model = ds.DivDisClassifier().fit(data.X[source], data.y[source], X_target=X_new)
    >>> asked = model.disagreement(X_new).argsort()[-8:]
    >>> model.select_head(X_new[asked], y_new[asked]).score(X_new, y_new) > 0.9
    True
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

    def _fit(self, rows: Stack, in_target: Mask, weights: Floats) -> None:
        n_heads = check_count("n_heads", self.n_heads, at_least=2)
        diversity = check_number("diversity", self.diversity, at_least=0)
        balance = check_number("balance", self.balance, at_least=0)
        n_init, max_iter = (
            check_count(name, getattr(self, name)) for name in ("n_init", "max_iter")
        )
        include_pooled = check_flag("include_pooled", self.include_pooled)
        rng = check_seed(self.random_state)
        problem = make_problem(self, rows, weights, in_target)
        problem.require_copies(n_heads * (DESCENT_COPIES + 2 * n_init), "DivDis")
        target_rows = problem.coordinates.rows(take_rows(rows.X, in_target))
        target = Design(target_rows, fit_intercept=False)
        target_weights = weights[in_target] / weights[in_target].mean()
        objective = partial(divdis_objective, problem, target, target_weights, diversity, balance)
        pooled = problem.solve(problem.weights(1, 0))
        # Identical heads would never separate.
        starts = pooled + 0.3 * rng.standard_normal((n_init, n_heads, *pooled.shape))
        runs = [descend(objective, start, max_iter) for start in progress(starts, "Starts")]
        heads, _, self.n_iter_ = min(runs, key=lambda run: run[1])
        if include_pooled:
            heads = np.concatenate([heads, pooled[None]])
        record_model(self, problem, heads)
        self.head_coef_, self.head_intercept_ = self.coef_, self.intercept_
        scored = rows.labelled & (in_target if problem.sizes[-1] else ~in_target)
        codes = read_classes(rows.y, None).codes[scored]
        self._choose(take_rows(rows.X, scored), codes, weights[scored])

    @serial_fit
    def select_head(self, X: Data, y: Column) -> Self:
        """Pick the head again, by target rows that have since been labelled, without refitting.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows of the target.
        y : array-like of shape (n_samples,)
            Their labels, all among `classes_`.

        Returns
        -------
        self
            The estimator, which now predicts with that head.
        """
        require_same_order(X=X, y=y)
        X = check_rows(self, X, None)
        given, known = read_classes(y, X.shape[0]), self.classes_.tolist()
        if not given.labelled.all():
            raise ValueError(f"y is missing for row {given.labelled.argmin()}; pass labelled rows.")
        if unknown := [name for name in given.names.tolist() if name not in known]:
            raise ValueError(
                f"y has the class {listing(unknown)}, but the heads know {listing(known)}. "
                "Fit again with these labels."
            )
        codes = np.array([known.index(name) for name in given.names.tolist()])[given.codes]
        return self._choose(X, codes, np.ones(len(codes)))

    def disagreement(self, X: Data) -> Floats:
        """Return how far the heads' probabilities differ for each row.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows of the target.

        Returns
        -------
        ndarray of shape (n_samples,)
            The L1 distances, summed over all pairs of heads. The largest are best to label.
        """
        heads = softmax(self._head_logits(check_rows(self, X, None)), axis=2).swapaxes(0, 1)
        return np.sum([np.abs(a - b).sum(axis=1) for a, b in combinations(heads, 2)], axis=0)

    def _head_logits(self, X: Matrix) -> Floats:
        return class_logits(decisions(X, self.head_coef_, self.head_intercept_, self.centre_))

    def _choose(self, X: Matrix, codes: Integers, weights: Floats) -> Self:
        logits = log_softmax(self._head_logits(X), axis=2)
        errors = (weights[:, None] * (logits.argmax(axis=2) != codes[:, None])).sum(axis=0)
        losses = -weights @ logits[np.arange(len(codes)), :, codes]
        self.head_ = int(np.lexsort((losses, errors))[0])
        self.coef_, self.intercept_ = self.head_coef_[self.head_], self.head_intercept_[self.head_]
        return self


def divdis_objective(
    problem: Problem,
    target: Design,
    weights: Floats,
    diversity: float,
    balance: float,
    heads: Floats,
) -> tuple[float, Floats]:
    """Return the objective and its gradient, for heads of shape (heads, outputs, width).

    `weights` are those of the target's rows, and have a mean of 1.
    """
    n_heads, n_outputs, width = heads.shape
    columns, n_source = heads.reshape(-1, width).T, problem.sizes[:-1].sum()
    shares = problem.weights(1 / n_source, 0)[problem.groups] * problem.row_weights
    by_head = np.split(problem.design.decide(columns), n_heads, axis=1)
    terms = [loss_terms(problem.loss, values, problem.y) for values in by_head]
    value = sum(shares @ term.values for term in terms) + (heads**2).sum() / (2 * n_source)
    gradient = problem.design.gather(np.hstack([term.slopes for term in terms]) * shares[:, None])

    logits = class_logits(target.decide(columns).T.reshape(n_heads, n_outputs, -1), axis=1)
    probabilities = softmax(logits, axis=1)
    counts = np.bincount(problem.y, problem.row_weights * (shares > 0), logits.shape[1])
    # A class that no source has counts as half of the lightest row.
    counts[counts == 0] = min(problem.row_weights.min(), 1) / 2
    weighted = probabilities * weights
    mixes = weighted.mean(axis=2) + _TINY
    log_ratios = np.log(mixes * counts.sum() / counts)
    value += balance * (mixes * log_ratios).sum()
    # Derivatives in the probabilities, less constants, which the softmax ignores.
    partials = np.repeat(balance * log_ratios[:, :, None], target.n_rows, axis=2)
    weight = diversity / (n_heads * (n_heads - 1) / 2)
    for i, j in combinations(range(n_heads), 2):
        joint = weighted[i] @ probabilities[j].T / target.n_rows
        ratios = weight * np.log((joint + _TINY**2) / np.outer(mixes[i], mixes[j]))
        value += (joint * ratios).sum()
        partials[i] += ratios @ probabilities[j]
        partials[j] += ratios.T @ probabilities[i]
    slopes = weighted * (partials - (probabilities * partials).sum(axis=1, keepdims=True))
    gradient += target.gather(slopes[:, -n_outputs:].reshape(-1, target.n_rows).T / target.n_rows)
    return float(value), gradient.T.reshape(heads.shape) + heads / n_source
