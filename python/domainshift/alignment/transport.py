"""Moving one domain onto another by entropic optimal transport."""

import math
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.extmath import row_norms

from domainshift._compute.algebra import IN_BATCHES, copy_dense
from domainshift._compute.batches import row_batches
from domainshift._compute.kernels import nearest_rows
from domainshift._compute.memory import allocate
from domainshift._compute.progress import progress
from domainshift._compute.sinkhorn import (
    Limits,
    Solution,
    carried_to_y,
    check_limits,
    check_rho,
    soft_averages,
    solve,
)
from domainshift._compute.transport_cost import (
    Cloud,
    Cost,
    join_columns,
    make_cloud,
    squared_distances,
    subtract_centre,
)
from domainshift._inputs.domains import check_domains, find_target, fitted_groups
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.label_kinds import are_amounts
from domainshift._inputs.labels import UNLABELLED, check_classes, check_weights, read_codes
from domainshift._inputs.matrices import (
    check_fit_matrix,
    check_new_matrix,
    to_dense,
    with_common_dtype,
)
from domainshift._inputs.names import name_array
from domainshift._inputs.parameters import check_choice, check_flag, check_number, is_option
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix, Name
from domainshift._stored.records import from_plain, to_plain
from domainshift.alignment._debiasing import Debiasing, Masses, fit_debiasing, floor_for_classes
from domainshift.base import DomainTransformer, serial_fit

# The class penalty is linearised so many times. Its slope is kept finite by adding to each share.
_CLASS_ROUNDS, _ADDED_SHARE = 10, 2e-3
_LEAST_SPREAD = 1e-6


class EntropicMap(NamedTuple):
    """A row goes to the mean of the anchors, the other side's rows, under a softmax."""

    centre: Floats
    anchors: Matrix
    terms: Floats
    epsilon: float
    # The mean is multiplied by the first, and the second is added.
    stretch: float
    offset: Floats
    # With a class penalty, the fitted rows, and the columns by which the penalty extends them.
    fitted: Matrix = None
    penalty_columns: Floats | None = None
    debiasing: Debiasing | None = None

    def __call__(self, X: Matrix) -> Floats:
        X, anchors = with_common_dtype(X, self.anchors)
        moved = self._replace(anchors=anchors).about_centres(subtract_centre(X, self.centre))
        moved *= self.stretch
        moved += self.offset.astype(moved.dtype)
        return moved

    def about_centres(self, rows: Matrix) -> Floats:
        """The map before its stretch, with each side less its centre."""
        extended, anchors = rows, self.anchors
        if self.penalty_columns is not None:
            nearest = nearest_rows(rows, self.fitted, 1)[:, 0]
            extended = join_columns(rows, self.penalty_columns[nearest])
        means = soft_averages(extended, anchors, self.terms, self.epsilon, anchors)
        means = means[:, : rows.shape[1]]
        return means if self.debiasing is None else self.debiasing(rows, means)


class OptimalTransport(OneToOneFeatureMixin, DomainTransformer):
    """Move each row to where entropic optimal transport takes it (Courty et al. 2017).

    A row becomes a weighted mean of the other domain's rows. The weights come from the potentials
    of `sinkhorn`, so the map applies to any row, not only to those in `fit` (Pooladian and
    Niles-Weed 2021). Such a mean erases directions of small variance, so by default a row keeps its
    own coordinates along those. Features count by their scale, so standardise those in different
    units first. The output is dense, and the fitted step holds the rows that it averages.

    Parameters
    ----------
    epsilon : float, default=0.1
        The weight of the entropy, as a share of the mean squared distance between the domains.
        That mean counts as at most twice what it would be if their centres coincided, so that a
        large shift does not blur the map. A larger `epsilon` averages over more rows.
    direction : {"to_target", "to_source"}, default="to_target"
        Move each source onto the target, or move the target onto the pooled sources. The other rows
        stay as they are, so `"to_source"` can stand before a `FrozenEstimator`.
    debias : "auto" or bool, default="auto"
        True undoes the shrinkage that averaging causes in each principal direction, which would
        make a regressor overshoot. False gives the map of the papers and of POT. `"auto"` is True
        unless `y` holds classes, as up to 20 different whole numbers are taken to be. A classifier
        gains from averaging, so it is then undone only as far as the directions that separate the
        classes shrink more than the rows as a whole.
    keep_spread : "auto" or bool, default="auto"
        Stretches the moved rows about their mean, by one factor, to the total variance of the rows
        that they average. `"auto"` does so towards the source, whose model expects that spread.
    rho : float, default=None
        For a changed mix of classes: lets source rows send more or less than their mass, at this
        weight on the KL divergence, in the units of `epsilon`. Try 0.1. By default all is sent.
    class_penalty : float, default=0.0
        The weight, in the units of `epsilon`, on the summed square roots of the classes' shares in
        each target row. It keeps classes apart, and needs `y`. A row in `transform` pays the
        penalty of the nearest one in `fit`.
    relative : bool, default=True
        If False, `epsilon`, `rho` and `class_penalty` are in the units of a squared distance.
    tol : float, default=1e-3
        The summed error of the marginals at which to stop.
    max_iter : int, default=1000
        The most iterations for each plan.
    cache_size : float, default=500
        The megabytes in which to store the kernel, as in `sinkhorn`.
    target_domain : str or int, default="target"
        The name of the target among `domains`.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The sorted names of the domains.
    epsilon_ : dict
        For each domain that moves, `epsilon` in the units of a squared distance.
    n_iter_ : int
        The most iterations that a plan took.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] N. Courty, R. Flamary, D. Tuia and A. Rakotomamonjy. "Optimal Transport for Domain
       Adaptation." IEEE TPAMI, 2017.
    .. [2] A.-A. Pooladian and J. Niles-Weed. "Entropic Estimation of Optimal Transport Maps."
       arXiv:2109.12004, 2021.
    .. [3] H. Janati, B. Muzellec, G. Peyré and M. Cuturi. "Entropic Optimal Transport between
       Unbalanced Gaussian Measures has a Closed Form." NeurIPS, 2020.

    Examples
    --------
    >>> import domainshift as ds
    >>> X, domains = [[0.0], [1.0], [100.0], [102.0]], ["lab", "lab", "target", "target"]
    >>> step = ds.OptimalTransport().fit(X, domains=domains)
    >>> step.transform([[0.0], [0.5], [1.0]], domains="lab").round(1).ravel()
    array([ 99.9, 101. , 102.1])
    """

    takes_unlabelled_rows = True

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        direction: str = "to_target",
        debias: bool | str = "auto",
        keep_spread: bool | str = "auto",
        rho: float | None = None,
        class_penalty: float = 0.0,
        relative: bool = True,
        tol: float = 1e-3,
        max_iter: int = 1000,
        cache_size: float = 500,
        target_domain: Name = "target",
    ) -> None:
        self.epsilon = epsilon
        self.direction = direction
        self.debias = debias
        self.keep_spread = keep_spread
        self.rho = rho
        self.class_penalty = class_penalty
        self.relative = relative
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.target_domain = target_domain

    @property
    def serves_frozen_models(self) -> bool:  # type: ignore[override]
        """Whether the sources' rows, which a frozen model knows, stay as they are."""
        return self.direction == "to_source"

    @serial_fit
    def fit(
        self, X: Data, y: Column = None, *, domains: Column = None, sample_weight: Column = None
    ) -> Self:
        """Learn a map for each domain that moves.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : array of shape (n_samples,), default=None
            The labels, missing where a row has none. `class_penalty` and `debias="auto"` use the
            classes of source rows.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. Some must be `target_domain`, and some not.
        sample_weight : array of shape (n_samples,), default=None
            The mass of each row within its domain; 0 leaves it out. By default they are equal.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_choice("direction", self.direction, ("to_target", "to_source"))
        for name, flag in (("debias", self.debias), ("keep_spread", self.keep_spread)):
            if not is_option(flag, "auto"):
                check_flag(name, flag)
        X = check_fit_matrix(self, X, domains, y=y, min_rows=2)
        require_same_order(y=y, domains=domains, sample_weight=sample_weight)
        names, codes = check_domains(domains, n_rows := X.shape[0])
        target = find_target(names, self.target_domain)
        weights = np.ones(n_rows)
        if sample_weight is not None:
            weights = check_weights(sample_weight, n_rows, n_rows)
        if not (totals := np.bincount(codes, weights)).all():
            raise ValueError(f"sample_weight is zero for all rows of {names[totals.argmin()]!r}.")
        labels = np.full(n_rows, UNLABELLED)
        if check_number("class_penalty", self.class_penalty, at_least=0):
            labels = check_classes(y, n_rows).codes
            if labels[codes != target].max() == UNLABELLED:
                raise ValueError("class_penalty needs source rows with a class, but y gives none.")
        elif is_option(self.debias, "auto"):
            labels = _any_classes(y, n_rows)

        if self.direction == "to_source":
            sources = {target: codes != target}
        else:
            sources = {code: codes == code for code in range(len(names)) if code != target}
        in_target = (codes == target) & (weights > 0)
        target_cloud = make_cloud(take_rows(X, in_target), weights[in_target])
        self._maps, self.epsilon_, self.n_iter_ = {}, {}, 0
        for code, chosen in progress(sources.items(), "Transport"):
            rows = np.flatnonzero(chosen & (weights > 0))
            # Of equal rows with different classes, the first is then the same in any order.
            rows = rows[np.argsort(labels[rows], kind="stable")]
            source = make_cloud(take_rows(X, rows), weights[rows])
            found = self._fit_map(source, target_cloud, labels[rows])
            self._maps[code], self.epsilon_[names[code]] = to_plain(found), found.epsilon
        self.domains_ = name_array(names)
        return self

    def transform(self, X: Data, *, domains: Column = None) -> Floats:
        """Move each row by the map of its domain, which must be one seen in `fit`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row, which is required.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features)
            The moved rows, and copies of those whose domain stays.
        """
        X = check_new_matrix(self, X, domains=domains)
        groups = fitted_groups(self, domains, X.shape[0])
        out = allocate(X.shape, X.dtype, "The output", IN_BATCHES)
        for code, rows in groups:
            if code not in self._maps:
                copy_dense(X, out, rows)
                continue
            move = from_plain(EntropicMap, self._maps[code])
            rows = np.arange(X.shape[0]) if rows is None else rows
            for batch in row_batches(len(rows), X.shape[1]):
                out[rows[batch]] = move(take_rows(X, rows[batch]))
        return out

    def _fit_map(self, source: Cloud, target: Cloud, labels: Integers) -> EntropicMap:
        limits = check_limits(self.tol, self.max_iter, self.cache_size)
        cost = squared_distances(source, target)
        unit = cost.capped_unit if check_flag("relative", self.relative) else 1.0
        epsilon = check_number("epsilon", self.epsilon, above=0) * unit
        cost = cost.relaxed(check_rho(self.rho) * unit, np.inf)
        found = solve(cost, epsilon, limits)
        self.n_iter_ = max(self.n_iter_, found.n_iter)
        has_classes = labels.max() != UNLABELLED
        if is_penalised := self.class_penalty > 0 and has_classes:
            weight = self.class_penalty * unit
            cost, found = _keep_classes_apart(cost, found, labels, weight, epsilon, limits)
        if is_forward := self.direction == "to_target":
            moving, staying, own, other = source, target, cost.x, cost.y
            terms = other.terms(found.y_potentials, epsilon)
        else:
            moving, staying, own, other = target, source, cost.y, cost.x
            terms = other.terms(found.x_potentials, epsilon)
        move = EntropicMap(moving.centre, other.rows, terms, epsilon, 1.0, staying.centre)
        if is_penalised:
            columns = to_dense(own.rows[:, len(moving.centre) :]).copy()
            move = move._replace(fitted=moving.rows, penalty_columns=columns)
        shares, anchor_shares = [found.x_shares, found.y_shares][:: 1 if is_forward else -1]
        if self.debias:
            sides, floor = (Masses(moving.rows, shares), Masses(staying.rows, anchor_shares)), 1.0
            if has_classes and is_option(self.debias, "auto"):
                # The same masses have the same directions, which are then found once.
                is_same = is_forward and np.array_equal(shares, source.masses)
                given = sides[0] if is_same else Masses(source.rows, source.masses)
                floor = floor_for_classes(
                    given, Masses(target.rows, target.masses), epsilon, labels
                )
            move = move._replace(debiasing=fit_debiasing(*sides, epsilon, floor))
        keeps_spread = not is_forward if is_option(self.keep_spread, "auto") else self.keep_spread
        if keeps_spread:
            move = _with_spread_kept(move, moving.rows, staying, shares, anchor_shares)
        return move

    def _dense_output_width(self, n_features: int) -> int:
        return n_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.class_penalty != 0
        return tags


def _any_classes(y: Column, n_rows: int) -> Integers:
    """Each row's class, which no row has if `y` holds amounts or several outputs."""
    if y is not None and np.asarray(y, object).shape[1:] in ((), (1,)):
        names, codes = read_codes(y, n_rows, "y")
        if not are_amounts(names, codes):
            return codes
    return np.full(n_rows, UNLABELLED)


def _with_spread_kept(
    move: EntropicMap, rows: Matrix, anchors: Cloud, shares: Floats, anchor_shares: Floats
) -> EntropicMap:
    """Compare the two variances with each row weighed by its share of the plan."""
    width = len(anchors.centre)
    mean = anchor_shares @ anchors.rows
    wanted, found = anchor_shares @ anchors.norms - mean @ mean, 0.0
    for batch in row_batches(len(shares), width):
        moved = move.about_centres(rows[batch])
        found += shares[batch] @ row_norms(moved - mean, squared=True)
    # Rows that all go to one point differ only by the error of the marginals, or by rounding.
    stretch = math.sqrt(wanted / found) if wanted > found > _LEAST_SPREAD * wanted else 1.0
    return move._replace(stretch=stretch, offset=move.offset + (1 - stretch) * mean)


def _keep_classes_apart(
    plain: Cost, found: Solution, labels: Integers, weight: float, epsilon: float, limits: Limits
) -> tuple[Cost, Solution]:
    """Solve again and again, with the penalty's slope at the last plan added to the cost."""
    members = 1.0 * (labels[:, None] == np.unique(labels[labels != UNLABELLED]))
    cost = plain
    for _ in progress(range(1, _CLASS_ROUNDS), "Class penalty"):
        shares = carried_to_y(cost, found, epsilon, members)
        cost = plain.plus(members, weight / (2 * np.sqrt(shares + _ADDED_SHARE)))
        found = solve(cost, epsilon, limits, found.y_potentials)
    return cost, found
