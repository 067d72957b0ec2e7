"""A classifier for an unseen domain: MDA that tunes itself."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

from domainshift._compute.algebra import rescale
from domainshift._compute.batches import row_batches
from domainshift._compute.kernels import MEDIAN_ROWS, Kernel, median_gamma
from domainshift._compute.progress import progress
from domainshift._compute.sampling import sample_positions, sample_rows
from domainshift._features.landmarks import EXACT_ROWS, choose_landmarks
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import (
    Classes,
    as_column,
    check_weights,
    require_labels,
    require_two_classes,
)
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix
from domainshift._inputs.parameters import check_numbers, is_option
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import labelled_rows
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Matrix
from domainshift._models.folds import stratified_folds
from domainshift.base import TargetClassifier, serial_fit
from domainshift.primitives.moments import (
    find_cells,
    group_means,
    means_and_variances,
    standardising_scales,
)
from domainshift.representation._mda_search import (
    EXACT_TOLERANCE,
    SEARCH_TOLERANCE,
    ExactSpaces,
    LandmarkSpaces,
    Spaces,
    Training,
    held_out_loss,
    held_out_scores,
    is_exact_search_cheaper,
    nearest_mean_heads,
    spaces_for_refit,
)
from domainshift.representation._span import Span, Work, choose_span

# Added to the loss for each decade of invariance, which a few domains overrate.
_INVARIANCE_COST = 0.015
# Up to this compactness, and ten times this invariance, float32 can hold the kernel's values.
_FLOAT32_COMPACTNESS = 1e4
_N_AVERAGED = 3
_N_FOLDS = 5
_MOST_FOLDS = 10


class MDAClassifier(TargetClassifier):
    """Classify rows of a domain that was never seen, with `MDA` tuned across the training domains.

    Features are standardised and passed through asinh, which tames values that are rare in
    training and common elsewhere. Each setting is scored by leaving out one domain at a time
    (five folds with one domain; above ten domains, in five groups). The best three are averaged,
    and their probabilities are calibrated on the held-out scores.

    Parameters
    ----------
    bandwidths : float or sequence of float, default=(0.25, 1.0, 4.0)
        The RBF kernel's gamma, as multiples of the `"median"` rule.
    compactness : float or sequence of float, default=(3.0, 30.0, 300.0, 3000.0)
        `MDA`'s compactness times the variance of the rows in the kernel's feature space.
    invariance : float or sequence of float, default=(0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
        `MDA`'s invariance as a multiple of its compactness. 0 is kernel discriminant analysis.
    n_landmarks : int, array of rows, "auto" or None, default="auto"
        The rows that span the directions. None uses all, which is exact. `"auto"` searches on
        2,000 landmarks as soon as they are cheaper, which is from about 3,000 rows. Unless they
        keep 90% of the variance in the kernel's feature space, it refits on all rows, up to
        20,000 at most, or else on up to 4,000 landmarks.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    scores_ : DataFrame
        For each setting: `MDA`'s arguments, the held-out loss and accuracy, and if it was chosen.
    cv_results_ : dict of ndarray
        The columns of `scores_`.
    mean_, scale_ : ndarray of shape (n_features,)
        A column is standardised as `(x - mean_) * scale_`.
    support_ : matrix of shape (n_support, n_features)
        The standardised training rows or landmarks.
    gammas_ : ndarray of shape (n_gammas,)
        The distinct bandwidths of the chosen settings.
    coef_ : ndarray of shape (n_gammas, n_support, n_classes)
        The weights of a row's kernel values against `support_` in each class's score.
    intercept_ : ndarray of shape (n_classes,)
        The constant in each class's score.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] S. Hu, K. Zhang, Z. Chen and L. Chan. "Domain Generalization via Multidomain Discriminant
       Analysis." UAI, 2019.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, n_sources=3, random_state=0)
    >>> seen = data.domains != "target"
    >>> X, y, domains = data.X[seen], data.y[seen], data.domains[seen]
    >>> model = ds.MDAClassifier().fit(X, y, domains=domains)
    >>> round(model.score(data.X[~seen], data.y[~seen]), 1)
    0.9
    >>> len(model.scores_.query("chosen"))
    3
    """

    takes_unlabelled_rows = False

    def __init__(
        self,
        *,
        bandwidths: Sequence[float] | float = (0.25, 1.0, 4.0),
        compactness: Sequence[float] | float = (3.0, 30.0, 300.0, 3000.0),
        invariance: Sequence[float] | float = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
        n_landmarks: Data = "auto",
    ) -> None:
        self.bandwidths = bandwidths
        self.compactness = compactness
        self.invariance = invariance
        self.n_landmarks = n_landmarks

    @serial_fit
    def fit(
        self, X: Data, y: Column = None, sample_weight: Column = None, *, domains: Column = None
    ) -> Self:
        """Search the settings, and refit the best on all labelled rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The rows of the training domains.
        y : array of shape (n_samples,), default=None
            The classes, which are required. Rows with a missing one are left out.
        sample_weight : array of shape (n_samples,), default=None
            How much each row counts in the discriminant, the search and the calibration. Only
            their ratios matter, and 0 leaves a row out. The standardisation, bandwidths, landmarks
            and folds count the other rows alike.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. By default all rows are in one, named "source".

        Returns
        -------
        self : object
            The fitted estimator.
        """
        bandwidths = check_numbers("bandwidths", self.bandwidths, above=0)
        compactness = check_numbers("compactness", self.compactness, above=0)
        ratios = check_numbers("invariance", self.invariance, at_least=0)
        require_same_order(X=X, sample_weight=sample_weight)
        X = check_fit_matrix(self, X, domains, y=y)
        y, given = _labels_and_weights(y, sample_weight, X.shape[0])
        X, classes, names = labelled_rows(X, y, domains)
        require_two_classes(classes.names)
        self.classes_ = classes.names
        labels, n_classes = classes.codes, len(classes.names)
        weights = np.ones(len(labels)) if given is None else given

        [self.mean_], [variances] = means_and_variances(X)
        self.scale_ = standardising_scales(variances)
        folds, scored, counts_outside = _make_folds(X, labels, names.codes, weights)
        cells, codes = find_cells(names, Classes(np.arange(n_classes), labels))
        training = Training(X, self._standardise, cells, codes, folds, scored, given)
        is_auto = is_option(self.n_landmarks, "auto")
        tol = SEARCH_TOLERANCE if is_auto else EXACT_TOLERANCE
        is_cheap = is_exact_search_cheaper(folds, len(compactness))
        landmarks = choose_landmarks(self, X, EXACT_ROWS if is_cheap else 0)

        spaces = ExactSpaces(training) if landmarks is None else LandmarkSpaces(training, landmarks)
        held_out, trials = (labels[scored], folds[scored], weights[scored]), []
        for kernel, values in progress(self._grid(X, bandwidths, compactness), "MDA"):
            found = held_out_scores(spaces.folds(kernel), values, ratios, n_classes, tol)
            for value, scores in zip(values, found, strict=True):
                trials.append(_Trial(kernel, value, ratios, scores, *held_out))
        chosen = sorted(trials, key=lambda trial: trial.rank)[:_N_AVERAGED]
        sharpness, prior_weight = _calibrate(
            np.mean([trial.best_scores for trial in chosen], axis=0),
            np.log1p(counts_outside)[folds[scored]],
            labels[scored],
            weights[scored],
        )
        span: Span | None = None
        if is_auto and landmarks is not None:
            # Landmarks rank the settings well, but cost the model accuracy on wide data.
            can_pack = compactness.max() * max(1, ratios.max() / 10) <= _FLOAT32_COMPACTNESS
            span = _refit_span(training, spaces.support, chosen, can_pack)
        final = spaces if span is None else spaces_for_refit(training, span)
        self._refit(final, chosen, ratios, sharpness / len(chosen))
        self.intercept_ += prior_weight * np.log1p(np.bincount(labels, weights))
        self.cv_results_ = _table(trials, chosen, ratios, len(labels))
        return self

    @property
    def scores_(self) -> pd.DataFrame:
        """For each setting: `MDA`'s arguments, the held-out loss and accuracy, and if chosen."""
        return pd.DataFrame(self.cv_results_)

    def _standardise(self, X: Matrix) -> Matrix:
        # Zero stays zero, and so sparse stays sparse; the kernel is blind to that shift.
        at_zero = np.arcsinh(-self.mean_ * self.scale_)
        if isinstance(X, np.ndarray):
            rows = rescale(X, self.mean_, self.scale_)
            np.arcsinh(rows, out=rows)
            rows -= at_zero.astype(X.dtype)
            return rows
        rows, at = X.copy(), X.indices
        rows.data[:] = np.arcsinh((X.data - self.mean_[at]) * self.scale_[at]) - at_zero[at]
        return rows

    def _grid(
        self, X: Matrix, bandwidths: Floats, compactness: Floats
    ) -> list[tuple[Kernel, list[float]]]:
        """Each kernel with its values of compactness over rows, which folds and refit share."""
        distances = Kernel("squared_distance").matrix(
            self._standardise(sample_rows(X, MEDIAN_ROWS))
        )
        grid = []
        for gamma in bandwidths * median_gamma(distances.copy()):
            kernel = Kernel("rbf", float(gamma)).up_to_a_constant()
            variance = max(-float(kernel.from_distances(distances).mean(dtype=float)), 1e-6)
            grid.append((kernel, list(compactness / variance / X.shape[0])))
        return grid

    def _refit(
        self,
        spaces: Spaces,
        chosen: list["_Trial"],
        ratios: Floats,
        weight: float,
    ) -> None:
        """Settings that share a bandwidth merge, so that each costs one pass at prediction."""
        n_classes = len(self.classes_)
        self.support_ = spaces.support
        self.gammas_ = np.unique([trial.kernel.gamma for trial in chosen])
        self.coef_ = np.zeros((len(self.gammas_), self.support_.shape[0], n_classes))
        self.intercept_ = np.zeros(n_classes)
        for trial in sorted(chosen, key=lambda trial: trial.kernel.gamma):
            per_row, ratio = trial.compactness_per_row, ratios[[trial.best]]
            head = nearest_mean_heads(spaces.whole(trial.kernel), per_row, ratio, n_classes)
            self.coef_[self.gammas_ == trial.kernel.gamma] += weight * head.basis @ head.weights[0]
            self.intercept_ += weight * head.offsets[0]

    def _logits(self, X: Data, domains: Column) -> Floats:
        X = check_new_matrix(self, X)
        logits = np.tile(self.intercept_, (X.shape[0], 1))
        for batch in row_batches(*X.shape, at_least=4096):
            rows = self._standardise(take_rows(X, batch))
            for gamma, coef in zip(self.gammas_, self.coef_, strict=True):
                logits[batch] += (
                    Kernel("rbf", gamma).up_to_a_constant().dot(rows, self.support_, coef)
                )
        return logits.astype(X.dtype, copy=False)


class _Trial:
    """One factorisation's results over the invariances, and the held-out scores of the best."""

    def __init__(
        self, kernel: Kernel, per_row: float, ratios: Floats, scores: Floats, *rows: Array
    ) -> None:
        """`rows` holds the labels, folds and weights of the rows that were scored."""
        self.kernel, self.compactness_per_row = kernel, per_row
        labels, folds, weights = rows
        self.losses = held_out_loss(scores, labels, folds, weights)
        self.accuracies = (scores.argmax(axis=2) == labels) @ weights / (weights.sum() or np.nan)
        # Rounded, so that ties fall the same way in any order of rows.
        ranks = np.round(self.losses * (1 + _INVARIANCE_COST * np.log10(1 + 100 * ratios)), 9)
        self.best = int(ranks.argmin())
        self.rank, self.best_scores = ranks[self.best], scores[self.best].copy()


def _refit_span(
    training: Training, landmarks: Matrix, chosen: list[_Trial], can_pack: bool
) -> Span | None:
    """What the chosen settings are refitted on, or None for the landmarks of the search."""
    kernels = {trial.kernel for trial in chosen}
    work = Work(training.X, len(training.cells), can_pack, len(kernels), len(chosen))
    narrowest = max(kernels, key=lambda kernel: kernel.gamma)
    span = choose_span(work, narrowest, lambda: landmarks, has_moments=True)
    return None if span == landmarks.shape[0] else span


def _table(
    trials: list[_Trial], chosen: list[_Trial], ratios: Floats, n_rows: int
) -> dict[str, Array]:
    compactness = np.array([trial.compactness_per_row * n_rows for trial in trials])
    best = [trial.best if trial in chosen else -1 for trial in trials]
    return {
        "gamma": np.repeat([trial.kernel.gamma for trial in trials], len(ratios)),
        "compactness": np.repeat(compactness, len(ratios)),
        "invariance": np.outer(compactness, ratios).ravel(),
        "loss": np.concatenate([trial.losses for trial in trials]),
        "accuracy": np.concatenate([trial.accuracies for trial in trials]),
        "chosen": np.equal.outer(best, np.arange(len(ratios))).ravel(),
    }


def _labels_and_weights(y: Column, given: Column, n_rows: int) -> tuple[Column, Floats | None]:
    """The labels, hidden where a row weighs nothing, and the others' weights with a mean of 1."""
    if given is None:
        return y, None
    weights = check_weights(given, n_rows, n_rows)
    weights /= weights.max()
    # Weights are divided by, so one that is lost in the rounding of the others counts as zero.
    y = np.ma.masked_where(1 + weights == 1, as_column(require_labels(y), n_rows, "y"))
    weights = weights[~np.ma.getmaskarray(y)]
    return y, weights * len(weights) / (weights.sum() or 1)


def _make_folds(
    X: Matrix, labels: Integers, domains: Integers, weights: Floats
) -> tuple[Integers, Integers, Floats]:
    """Each row's fold, the rows to score, and the size of each class outside each fold.

    A row is scored if its class and another occur outside its fold. Domains are the folds unless
    that leaves fewer than two classes to score.
    """
    n_classes, n_domains = labels.max() + 1, domains.max() + 1
    if n_domains > _MOST_FOLDS:
        centres = group_means(X, domains, n_domains)
        domains = stratified_folds(centres, np.zeros(n_domains, np.int64), _N_FOLDS)[domains]
    for by_domain in (True, False):
        folds = domains if by_domain else stratified_folds(X, labels, _N_FOLDS)
        counts = np.bincount(folds * n_classes + labels, weights, (folds.max() + 1) * n_classes)
        counts = counts.reshape(-1, n_classes)
        outside = (1 - np.eye(len(counts))) @ counts
        can_score = (outside > 0) & ((outside > 0).sum(axis=1) > 1)[:, None]
        if (can_score & (counts > 0)).any(axis=0).sum() > 1:
            break
    scored = (
        np.arange(len(labels)) if len(labels) <= EXACT_ROWS else sample_positions(X, EXACT_ROWS)
    )
    scored = scored[can_score[folds[scored], labels[scored]]]
    return folds, scored[np.argsort(folds[scored], kind="stable")], outside


def _calibrate(
    scores: Floats, log_prior: Floats, labels: Integers, weights: Floats
) -> tuple[float, float]:
    """The s and t that best fit softmax(s scores + t log_prior) to held-out labels.

    Each row's prior is that of the other folds, so t falls to 0 if the class mix does not transfer.
    """
    n_rows, n_classes = scores.shape
    if n_rows == 0:
        return 1.0, 0.0
    # Softened, to keep s finite on separable rows.
    wanted = (n_rows * np.eye(n_classes)[labels] + 1 / n_classes) / (n_rows + 1)
    terms, shares = np.stack([scores, log_prior], axis=-1), (weights / weights.sum())[:, None]

    def objective(factors: Floats) -> tuple[float, Floats]:
        fitted = log_softmax(factors[0] * scores + factors[1] * log_prior, axis=1)
        gradient = np.tensordot(shares * (np.exp(fitted) - wanted), terms)
        return -(shares * wanted * fitted).sum(), gradient

    result = minimize(objective, [1, 0.5], jac=True, bounds=[(0.05, 300), (0, 1)], tol=1e-13)
    return result.x[0], result.x[1]
