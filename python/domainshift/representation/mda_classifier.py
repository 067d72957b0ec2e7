"""A classifier for an unseen domain: MDA that tunes itself."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

from domainshift._compute.algebra import rescale
from domainshift._compute.kernels import MEDIAN_ROWS, Kernel, median_gamma
from domainshift._compute.progress import progress
from domainshift._compute.sampling import sample_positions, sample_rows
from domainshift._features.landmarks import EXACT_ROWS, choose_landmarks
from domainshift._inputs.labels import Classes, require_two_classes
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix
from domainshift._inputs.parameters import check_numbers
from domainshift._inputs.rows import row_slices, take_rows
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
    ExactSpaces,
    LandmarkSpaces,
    Training,
    held_out_loss,
    held_out_scores,
    nearest_mean_heads,
)

# Added to the loss for each decade of invariance, which a few domains overrate.
_HANDICAP = 0.015
_N_AVERAGED = 3
_N_FOLDS = 5
_MOST_FOLDS = 10
_BATCH_VALUES = 1 << 23


class MDAClassifier(TargetClassifier):
    """Classify rows of a domain that was never seen, with `MDA` tuned across the training domains.

    Features are standardised and passed through asinh, which tames values that are rare in
    training and common elsewhere. Each setting is scored by leaving out one domain at a time
    (five folds with one domain; above ten domains, in ten groups). The best three are averaged,
    and their probabilities are calibrated on the held-out scores.

    Parameters
    ----------
    bandwidths : sequence of float
        The RBF kernel's gamma, as multiples of the `"median"` rule.
    compactness : sequence of float
        `MDA`'s compactness times the variance of the rows in the kernel's feature space.
    invariance : float or sequence of float
        `MDA`'s invariance as a multiple of its compactness. 0 is kernel discriminant analysis.
    n_landmarks : int, array of rows, "auto" or None
        As in `MDA`.

    Attributes
    ----------
    classes_ : ndarray
    cv_results_ : dict of ndarray
        The columns of `scores_`.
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
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Search the settings, and refit the best on all labelled rows."""
        bandwidths = check_numbers("bandwidths", self.bandwidths, above=0)
        compactness = check_numbers("compactness", self.compactness, above=0)
        ratios = check_numbers("invariance", self.invariance, at_least=0)
        X, classes, names = labelled_rows(check_fit_matrix(self, X, domains, y=y), y, domains)
        require_two_classes(classes.names)
        self.classes_ = classes.names
        labels, n_classes = classes.codes, len(classes.names)

        [self.mean_], [variances] = means_and_variances(X)
        self.scale_ = standardising_scales(variances)
        folds, scored, counts_outside = _make_folds(X, labels, names.codes)
        cells, codes = find_cells(names, Classes(np.arange(n_classes), labels))
        training = Training(X, self._standardise, cells, codes, folds, scored)
        landmarks = choose_landmarks(self, X)

        spaces = ExactSpaces(training) if landmarks is None else LandmarkSpaces(training, landmarks)
        trials = [
            _Trial.of(kernel, stiffness, ratios, scores, labels[scored], folds[scored])
            for kernel, stiffnesses in progress(self._grid(X, bandwidths, compactness), "MDA")
            for stiffness, scores in zip(
                stiffnesses,
                held_out_scores(spaces.folds(kernel), stiffnesses, ratios, n_classes),
                strict=True,
            )
        ]
        chosen = sorted(trials, key=lambda trial: trial.rank)[:_N_AVERAGED]
        sharpness, prior_weight = _calibrate(
            np.mean([trial.best_scores for trial in chosen], axis=0),
            np.log1p(counts_outside)[folds[scored]],
            labels[scored],
        )
        self._refit(spaces, chosen, ratios, sharpness / len(chosen))
        self.intercept_ += prior_weight * np.log1p(np.bincount(labels))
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
        spaces: ExactSpaces | LandmarkSpaces,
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
        for trial in chosen:
            space = spaces.whole(trial.kernel)
            head = nearest_mean_heads(space, trial.stiffness, ratios[[trial.best]], n_classes)
            self.coef_[self.gammas_ == trial.kernel.gamma] += weight * head.basis @ head.weights[0]
            self.intercept_ += weight * head.offsets[0]

    def _logits(self, X: Data, domains: Column) -> Floats:
        X = check_new_matrix(self, X)
        logits = np.tile(self.intercept_, (X.shape[0], 1))
        for batch in row_slices(X.shape[0], max(4096, _BATCH_VALUES // X.shape[1])):
            rows = self._standardise(take_rows(X, batch))
            for gamma, coef in zip(self.gammas_, self.coef_, strict=True):
                logits[batch] += (
                    Kernel("rbf", gamma).up_to_a_constant().dot(rows, self.support_, coef)
                )
        return logits.astype(X.dtype, copy=False)


class _Trial(NamedTuple):
    """One factorisation's results over the invariances, and the held-out scores of the best."""

    kernel: Kernel
    stiffness: float
    losses: Floats
    accuracies: Floats
    best: int
    rank: float
    best_scores: Floats

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        stiffness: float,
        ratios: Floats,
        scores: Floats,
        labels: Integers,
        folds: Integers,
    ) -> "_Trial":
        losses = held_out_loss(scores, labels, folds)
        accuracies = (scores.argmax(axis=2) == labels).sum(axis=1) / (len(labels) or np.nan)
        # Rounded, so that ties fall the same way in any order of rows.
        ranks = np.round(losses * (1 + _HANDICAP * np.log10(1 + 100 * ratios)), 9)
        best = int(ranks.argmin())
        return cls(kernel, stiffness, losses, accuracies, best, ranks[best], scores[best].copy())


def _table(
    trials: list[_Trial], chosen: list[_Trial], ratios: Floats, n_rows: int
) -> dict[str, Array]:
    compactness = np.array([trial.stiffness * n_rows for trial in trials])
    best = [trial.best if any(trial is other for other in chosen) else -1 for trial in trials]
    return {
        "gamma": np.repeat([trial.kernel.gamma for trial in trials], len(ratios)),
        "compactness": np.repeat(compactness, len(ratios)),
        "invariance": np.outer(compactness, ratios).ravel(),
        "loss": np.concatenate([trial.losses for trial in trials]),
        "accuracy": np.concatenate([trial.accuracies for trial in trials]),
        "chosen": np.equal.outer(best, np.arange(len(ratios))).ravel(),
    }


def _make_folds(
    X: Matrix, labels: Integers, domains: Integers
) -> tuple[Integers, Integers, Integers]:
    """Each row's fold, the rows to score, and the size of each class outside each fold.

    A row is scored if its class and another occur outside its fold. Domains are the folds unless
    that leaves fewer than two classes to score.
    """
    n_classes, n_domains = labels.max() + 1, domains.max() + 1
    if n_domains > _MOST_FOLDS:
        centres = group_means(X, domains, n_domains)
        domains = stratified_folds(centres, np.zeros(n_domains, np.int64), _MOST_FOLDS)[domains]
    for by_domain in (True, False):
        folds = domains if by_domain else stratified_folds(X, labels, _N_FOLDS)
        counts = np.bincount(folds * n_classes + labels, minlength=(folds.max() + 1) * n_classes)
        counts = counts.reshape(-1, n_classes)
        outside = counts.sum(axis=0) - counts
        can_score = (outside > 0) & ((outside > 0).sum(axis=1) > 1)[:, None]
        if (can_score & (counts > 0)).any(axis=0).sum() > 1:
            break
    scored = (
        np.arange(len(labels)) if len(labels) <= EXACT_ROWS else sample_positions(X, EXACT_ROWS)
    )
    scored = scored[can_score[folds[scored], labels[scored]]]
    return folds, scored[np.argsort(folds[scored], kind="stable")], outside


def _calibrate(scores: Floats, log_prior: Floats, labels: Integers) -> tuple[float, float]:
    """The s and t that best fit softmax(s scores + t log_prior) to held-out labels.

    Each row's prior is that of the other folds, so t falls to 0 if the class mix does not transfer.
    """
    n_rows, n_classes = scores.shape
    if n_rows == 0:
        return 1.0, 0.0
    # Softened, to keep s finite on separable rows.
    wanted = (n_rows * np.eye(n_classes)[labels] + 1 / n_classes) / (n_rows + 1)
    terms = np.stack([scores, log_prior], axis=-1)

    def objective(weights: Floats) -> tuple[float, Floats]:
        fitted = log_softmax(weights[0] * scores + weights[1] * log_prior, axis=1)
        gradient = np.tensordot(np.exp(fitted) - wanted, terms)
        return -(wanted * fitted).sum() / n_rows, gradient / n_rows

    result = minimize(objective, [1, 0.5], jac=True, bounds=[(0.05, 300), (0, 1)], tol=1e-13)
    return result.x[0], result.x[1]
