"""Importance weights for covariate shift."""

from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from domainshift._compute.kernels import Kernel, make_kernel
from domainshift._features.landmarks import choose_landmarks
from domainshift._inputs.parameters import (
    check_choice,
    check_count,
    check_number,
    check_numbers,
    is_option,
)
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Mask, Matrix, Name, Seed
from domainshift._inputs.warn import warn
from domainshift._models.class_mix import calibrate
from domainshift.base import DomainWeighter, all_or_nothing, serial_fit
from domainshift.distances.domain_classifier import balanced_weights, domain_logits, linear_logits
from domainshift.weighting import _ulsif

_LEAST_OVERLAP = 0.05
_CALIBRATION_ROWS = 10_000
# The usual rule for how many rows a regression needs.
_ROWS_PER_COEFFICIENT = 10


class ImportanceWeights(DomainWeighter):
    """Weigh each source row by how much likelier it is in the target than in the source.

    This corrects covariate shift: the same rule for `y` everywhere, with rows drawn from other
    places. In a pipeline, the weights reach the last step as `sample_weight`. Sources are pooled.
    With n source rows, weights are capped at √n times their mean.

    Parameters
    ----------
    method : {"classifier", "ulsif"}, default="classifier"
        The calibrated odds of a classifier that tells the domains apart, or a least-squares fit of
        the ratio by RBF kernels (Kanamori et al. 2009).
    classifier : classifier, default=None
        For `"classifier"`. By default, logistic regression on standardised features.
    gamma, ridge : float, sequence of floats or "auto", default="auto"
        For `"ulsif"`: the bandwidth and the penalty. Among several, cross-validation chooses.
    clip : {"coefficients", "ratio", "auto"}, default="auto"
        For `"ulsif"`: what is set to 0 where negative. The paper clips the coefficients; clipping
        the ratio fits better in several dimensions. `"auto"` chooses along with `gamma` and
        `ridge`, and follows the paper if both are fixed.
    n_landmarks : int, array of rows, "auto" or None, default=100
        For `"ulsif"`: the target rows that carry a kernel. None uses all. `"auto"` uses all up to
        10,000 and takes 2,000 above.
    cv : int or None, default=5
        The number of folds: the classifier's odds are out of fold, and uLSIF is tuned on them.
        None fits the default classifier once on all rows, which suits many rows of few features.
    min_effective_share : float in [0, 1] or "auto", default="auto"
        If the effective sample size is below this share of the source rows, the weights are raised
        to the power below 1 that restores it. That trades their variance for bias. `"auto"` keeps
        ten effective rows for each feature and an intercept, but at most half of all rows.
    target_domain : str or int, default="target"
        The name of the target's rows.
    random_state : int, generator or None, default=0
        The seed of the classifier's folds.

    Attributes
    ----------
    weights_ : ndarray of shape (n_samples + n_target,)
        One for each row of `fit`, those of `X_target` last. The source's average 1, and the
        target's are 1.
    effective_sample_size_ : float
        (sum w)² / sum w² over the source: the number of equal rows that they are worth.
    overlap_ : float in [0, 1]
        1 if no threshold on the estimated ratio tells the domains apart, and 0 if one separates
        them. Below 0.05, `fit` warns.
    power_ : float
        1 unless `min_effective_share` lowered it.
    gamma_, ridge_ : float
        The bandwidth and the penalty that were chosen, only for `"ulsif"`.
    clip_ : str
        What was clipped, only for `"ulsif"`.
    n_features_in_ : int
        The number of columns.

    References
    ----------
    .. [1] H. Shimodaira, "Improving predictive inference under covariate shift by weighting the
       log-likelihood function", Journal of Statistical Planning and Inference, 2000.
    .. [2] T. Kanamori, S. Hido and M. Sugiyama, "A least-squares approach to direct importance
       estimation", Journal of Machine Learning Research, 2009.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> rng = np.random.default_rng(0)
    >>> X, X_target = rng.normal(0, 1, (2000, 1)), rng.normal(0.5, 1, (2000, 1))
    >>> weights = ds.ImportanceWeights().fit_weights(X, X_target=X_target)[:2000]
    >>> print(np.average(X[:, 0], weights=weights).round(1))
    0.5
    """

    def __init__(
        self,
        method: str = "classifier",
        *,
        classifier: Any = None,
        gamma: Any = "auto",
        ridge: Any = "auto",
        clip: str = "auto",
        n_landmarks: Data = 100,
        cv: int | None = 5,
        min_effective_share: float | str = "auto",
        target_domain: Name = "target",
        random_state: Seed = 0,
    ) -> None:
        self.method = method
        self.classifier = classifier
        self.gamma = gamma
        self.ridge = ridge
        self.clip = clip
        self.n_landmarks = n_landmarks
        self.cv = cv
        self.min_effective_share = min_effective_share
        self.target_domain = target_domain
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self, X: Data, y: Column = None, *, domains: Column = None, X_target: Data = None
    ) -> Self:
        """Estimate the weights from stacked rows, or from `X` and `X_target`.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            The source's rows. They may include the target's.
        y : array-like of shape (n_samples,), default=None
            Not used.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default "source".
        X_target : {array-like, sparse matrix, frame} of shape (n_target, n_features), default=None
            The target's rows, unless they are in `X`.

        Returns
        -------
        self
            The fitted step.
        """
        method = check_choice("method", self.method, ("classifier", "ulsif"))
        rows, is_target = check_source_and_target(self, X, None, domains, X_target)
        least = self._least_share(int((~is_target).sum()), rows.X.shape[1])
        estimate = self._fit_classifier if method == "classifier" else self._fit_ulsif
        logs = estimate(rows.X, is_target).astype(np.float64, copy=False)

        self.overlap_ = _overlap(logs[~is_target], logs[is_target])
        source = _truncated(logs[~is_target])
        self.power_ = _largest_power(source, least)
        shares = softmax(self.power_ * source)
        self.effective_sample_size_ = float(1 / (shares**2).sum())
        self.weights_ = np.ones(len(logs), rows.X.dtype)
        self.weights_[~is_target] = shares * len(shares)
        if self.overlap_ < _LEAST_OVERLAP:
            warn(
                f"The source and the target do not overlap (overlap_={self.overlap_:.3f}), so no "
                "weights can make one stand in for the other. Align the features instead, for "
                "example with DomainScaler or CORAL."
            )
        return self

    def _least_share(self, n_source: int, n_features: int) -> float:
        if is_option(share := self.min_effective_share, "auto"):
            return min(_ROWS_PER_COEFFICIENT * (n_features + 1) / n_source, 0.5)
        return check_number("min_effective_share", share, at_least=0, at_most=1, otherwise='"auto"')

    def _fit_classifier(self, X: Matrix, is_target: Mask) -> Floats:
        if self.cv is None and self.classifier is None:
            sides = is_target.astype(np.int64)
            return linear_logits(X, sides, balanced_weights(sides), X)
        n_folds = check_count(
            "cv", self.cv, at_least=2, otherwise="None for the default classifier"
        )
        logits = domain_logits(
            X, is_target, self.classifier, n_folds=n_folds, random_state=self.random_state
        )
        # A classifier's scores rank the rows, but their scale need not be that of log-odds.
        # The farthest are pulled in, or one outlying row would set that scale.
        scores = np.outer(logits.clip(*np.quantile(logits, [0.01, 0.99])), [0, 1])
        # Rows at even ranks within each domain determine one number well enough.
        step = -(-min(is_target.sum(), (~is_target).sum()) // _CALIBRATION_ROWS)
        rows = np.lexsort((logits, is_target))[step // 2 :: step]
        return calibrate(scores[rows], is_target[rows].astype(np.int64)).slope * logits

    @serial_fit
    def _fit_ulsif(self, X: Matrix, is_target: Mask) -> Floats:
        n_folds = check_count("cv", self.cv, at_least=2)
        target = take_rows(X, is_target)
        centres = choose_landmarks(self, target)
        centres = target if centres is None else centres
        grid, best = self._grid(target), (0, 0, 0)
        if max(map(len, grid)) > 1:
            sides = is_target.astype(np.int64)
            if (fewest := int(np.bincount(sides).min())) < 2:
                raise ValueError(
                    "One domain has 1 sample, too few to choose gamma and ridge. Add rows."
                )
            errors = _ulsif.cross_validate(X, sides, centres, grid, min(n_folds, fewest))
            # Rounded, so that ties go to the smoother fit in any order of rows.
            gamma, clip, ridge = np.unravel_index(errors.round(9).argmin(), errors.shape)
            best = int(gamma), int(clip), int(ridge)
        self.gamma_, self.clip_ = float(grid.gammas[best[0]]), grid.clips[best[1]]
        self.ridge_, kernel = float(grid.ridges[best[2]]), Kernel("rbf", self.gamma_)
        ratios = _ulsif.fit_ratios(X, is_target, kernel, centres, self.ridge_, self.clip_)
        return np.log(np.maximum(ratios, np.finfo(X.dtype).tiny, dtype=np.float64))

    def _grid(self, target: Matrix) -> _ulsif.Grid:
        if is_option(self.gamma, "auto"):
            gammas = make_kernel(target, "rbf").gamma * _ulsif.BANDWIDTHS
        else:
            gammas = check_numbers("gamma", self.gamma, above=0, otherwise='"auto"')
        ridges = _ulsif.RIDGES
        if not is_option(self.ridge, "auto"):
            ridges = check_numbers("ridge", self.ridge, above=0, otherwise='"auto"')
        if check_choice("clip", self.clip, ("auto", *_ulsif.CLIPS)) != "auto":
            return _ulsif.Grid(gammas, [self.clip], ridges)
        is_tuned = len(gammas) * len(ridges) > 1
        return _ulsif.Grid(gammas, _ulsif.CLIPS if is_tuned else _ulsif.CLIPS[:1], ridges)


def _overlap(source: Floats, target: Floats) -> float:
    """Return 1 less the most that the source's distribution function exceeds the target's."""
    source, target = np.sort(source), np.sort(target)
    target_at_or_below = np.searchsorted(target, source, side="right") / len(target)
    return float(1 - (np.arange(1, len(source) + 1) / len(source) - target_at_or_below).max())


def _truncated(logs: Floats) -> Floats:
    """Cap log-weights so that no weight exceeds the root of their number times their mean.

    A ratio extrapolated to one outlying row would otherwise give that row all the weight.
    """

    def excess(cap: float) -> float:
        return softmax(np.minimum(logs, cap)).max() - len(logs) ** -0.5

    if excess(logs.max()) <= 0:
        return logs
    return np.minimum(logs, brentq(excess, logs.min(), logs.max()))


def _largest_power(logs: Floats, least_share: float) -> float:
    def surplus(power: float) -> float:
        return 1 / (len(logs) * (softmax(power * logs) ** 2).sum()) - least_share

    if surplus(1) >= 0:
        return 1.0
    return brentq(surplus, 0, 1) if surplus(0) > 0 else 0.0
