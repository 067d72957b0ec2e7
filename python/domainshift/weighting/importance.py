"""Importance weights for covariate shift."""

from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from domainshift._compute.kernels import Kernel, make_kernel
from domainshift._features.landmarks import choose_landmarks
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.parameters import (
    check_choice,
    check_count,
    check_number,
    check_numbers,
    check_seed,
    is_option,
)
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Mask, Matrix, Name, Seed
from domainshift._inputs.warn import warn
from domainshift._models.class_mix import calibrate
from domainshift._stored.records import from_plain, to_plain
from domainshift.base import DomainWeighter, all_or_nothing, serial_fit
from domainshift.distances.domain_classifier import domain_logits
from domainshift.weighting import _kliep, _kmm, _ulsif
from domainshift.weighting._centres import require_two_of_each, smoothest_adequate
from domainshift.weighting._odds import Odds, fit_balanced, fit_linear_odds

_FUNCTIONS: dict[str, Any] = {"classifier": Odds, "ulsif": _ulsif.Ratio, "kliep": _kliep.Ratio}
# Multiples of the median bandwidth, from the smoothest fit to the roughest.
_BANDWIDTHS = 2.0 ** np.arange(-3, 4)
# KMM's zeros become this, so that flattening can bring their rows back.
_LEAST_WEIGHT = 1e-9
_LEAST_OVERLAP = 0.05
_CALIBRATION_ROWS = 10_000
# The usual rule for how many rows a regression needs.
_ROWS_PER_COEFFICIENT = 10


class ImportanceWeights(DomainWeighter):
    """Weigh each source row by how much likelier it is in the target than in the source.

    This corrects covariate shift: the same rule for `y` everywhere, with rows drawn from other
    places. In a pipeline, the weights reach the last step as `sample_weight`. Sources are pooled.
    With n source rows, weights are capped at √n times their mean; KMM has its `bound` instead.

    Parameters
    ----------
    method : {"classifier", "ulsif", "kliep", "kmm"}, default="classifier"
        The calibrated odds of a classifier that tells the domains apart; a fit of the ratio by RBF
        kernels, by least squares (Kanamori et al. 2009) or by likelihood (Sugiyama et al. 2008); or
        the weights that match the domains' RBF kernel means (Huang et al. 2007).
    classifier : classifier, default=None
        For `"classifier"`. By default, logistic regression on standardised features.
    gamma : float, sequence of floats or "auto", default="auto"
        The kernel's bandwidth. For `"ulsif"` and `"kliep"`, cross-validation chooses among several.
        `"kmm"` takes one, by default 1 over the median squared distance.
    ridge : float, sequence of floats or "auto", default="auto"
        For `"ulsif"`: the penalty, chosen like `gamma`. For `"kmm"`: one number, which times the
        mean of (w - 1)² is added to the squared MMD. The paper has 0, which gives noisy weights;
        `"auto"` is at most 0.01, and lower where the shift stands out from sampling noise.
    clip : {"coefficients", "ratio", "auto"}, default="auto"
        For `"ulsif"`: what is set to 0 where negative. The paper clips the coefficients; clipping
        the ratio fits better in several dimensions. `"auto"` chooses along with `gamma` and
        `ridge`, and follows the paper if both are fixed.
    n_landmarks : int, array of rows, "auto" or None, default=100
        For `"ulsif"` and `"kliep"`: the target rows that carry a kernel, which the fitted step
        keeps. None uses all. `"auto"` uses all up to 10,000 and takes 2,000 above.
    bound : float, default=1000.0
        For `"kmm"`: the paper's B, the largest weight before they are scaled to average 1.
    max_iter : int, default=2000
        For `"kliep"` and `"kmm"`: the most steps. `fit` warns if they do not reach `tol`.
    tol : float, default=1e-3
        For `"kliep"`: what the mean log-likelihood may still gain. For `"kmm"`: about the root mean
        square error left in the weights. With 0, it takes `max_iter` steps and does not warn.
    cv : int or None, default=5
        The number of folds: the classifier's odds are out of fold, and uLSIF and KLIEP are tuned
        on them. None fits the default classifier once, which suits many rows of few features.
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
        them. Below 0.05, `fit` warns. KMM uses the difference of the kernel means as that ratio.
    power_ : float
        1 unless `min_effective_share` lowered it.
    gamma_ : float
        The bandwidth, only for the kernel methods.
    ridge_ : float
        The penalty, only for uLSIF and KMM.
    clip_ : str
        What was clipped, only for uLSIF.
    n_iter_ : int
        The number of steps of KLIEP or KMM, and 1 for the other methods.
    n_features_in_ : int
        The number of columns.

    References
    ----------
    .. [1] H. Shimodaira, "Improving predictive inference under covariate shift by weighting the
       log-likelihood function", Journal of Statistical Planning and Inference, 2000.
    .. [2] T. Kanamori, S. Hido and M. Sugiyama, "A least-squares approach to direct importance
       estimation", Journal of Machine Learning Research, 2009.
    .. [3] M. Sugiyama, S. Nakajima, H. Kashima, P. von Bünau and M. Kawanabe, "Direct importance
       estimation with model selection and its application to covariate shift adaptation", Advances
       in Neural Information Processing Systems 20, 2008.
    .. [4] J. Huang, A. Smola, A. Gretton, K. Borgwardt and B. Schölkopf, "Correcting sample
       selection bias by unlabeled data", Advances in Neural Information Processing Systems 19,
       2007.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> rng = np.random.default_rng(0)
    >>> X, X_target = rng.normal(0, 1, (2000, 1)), rng.normal(0.5, 1, (2000, 1))
    >>> weights = ds.ImportanceWeights().fit_weights(X, X_target=X_target)[:2000]
    >>> print(np.average(X[:, 0], weights=weights).round(1))
    0.5
    >>> step = ds.ImportanceWeights().fit(X, X_target=X_target)
    >>> step.predict_weights([[-1.0], [1.0]]).round(1)
    array([0.5, 1.5])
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
        bound: float = 1000.0,
        max_iter: int = 2000,
        tol: float = 1e-3,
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
        self.bound = bound
        self.max_iter = max_iter
        self.tol = tol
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
        method = check_choice("method", self.method, ("classifier", "ulsif", "kliep", "kmm"))
        rows, is_target = check_source_and_target(self, X, None, domains, X_target)
        least = self._least_share(int((~is_target).sum()), rows.X.shape[1])
        for name in ("gamma_", "ridge_", "clip_"):  # of an earlier fit by another method
            self.__dict__.pop(name, None)
        self.n_iter_ = 1
        if method == "kmm":
            source, self.overlap_ = self._fit_kmm(rows.X, is_target)
            function = None
        else:
            fits = {"ulsif": self._fit_ulsif, "kliep": self._fit_kliep}
            function, logs = fits.get(method, self._fit_classifier)(rows.X, is_target)
            logs = logs.astype(np.float64, copy=False)
            self.overlap_ = _overlap(logs[~is_target], logs[is_target])
            source = _truncated(logs[~is_target])

        self.power_ = _largest_power(source, least)
        shares = softmax(self.power_ * source)
        self._method, self._function = method, to_plain(function)
        self._largest = float(source.max()), float(shares.max() * len(shares))
        self.effective_sample_size_ = float(1 / (shares**2).sum())
        self.weights_ = np.ones(len(is_target), rows.X.dtype)
        self.weights_[~is_target] = shares * len(shares)
        if self.overlap_ < _LEAST_OVERLAP:
            warn(
                f"The source and the target do not overlap (overlap_={self.overlap_:.3f}), so no "
                "weights can make one stand in for the other. Align the features instead, for "
                "example with DomainScaler or CORAL."
            )
        return self

    def predict_weights(self, X: Data) -> Floats:
        """Weigh further source rows, such as a validation set, on the scale of `weights_`.

        KMM has no function to apply, and refuses. The classifier is one fitted on all rows, so for
        those rows themselves use `weights_`, which are out of fold.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The estimated ratio, flattened and scaled as in `fit`, and at most the largest there.
        """
        X = check_new_matrix(self, X)
        if not hasattr(self, "_function"):
            raise ValueError(
                "This ImportanceWeights was stored by a release that kept only weights_, so it "
                "cannot weigh new rows. Fit it again."
            )
        if self._function is None:
            raise ValueError(
                'method="kmm" gives weights to the fitted rows only. Fit it with these rows among '
                'them, or use "classifier", "ulsif" or "kliep".'
            )
        logs = from_plain(_FUNCTIONS[self._method], self._function).logs(X).astype(np.float64)
        # The fit says nothing of ratios beyond the largest that a source row had.
        log_ratio, weight = self._largest
        return (weight * np.exp(self.power_ * np.minimum(logs - log_ratio, 0))).astype(X.dtype)

    def _least_share(self, n_source: int, n_features: int) -> float:
        if is_option(share := self.min_effective_share, "auto"):
            return min(_ROWS_PER_COEFFICIENT * (n_features + 1) / n_source, 0.5)
        return check_number("min_effective_share", share, at_least=0, at_most=1, otherwise='"auto"')

    def _fit_classifier(self, X: Matrix, is_target: Mask) -> tuple[Any, Floats]:
        if self.cv is None and self.classifier is None:
            odds = Odds(fit_linear_odds(X, is_target), None, 1.0)
            return odds, odds.logs(X)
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
        slope = float(calibrate(scores[rows], is_target[rows].astype(np.int64)).slope)
        if self.classifier is None:
            return Odds(fit_linear_odds(X, is_target), None, slope), slope * logits
        model = fit_balanced(self.classifier, X, is_target, check_seed(self.random_state))
        return Odds(None, model, slope), slope * logits

    @serial_fit
    def _fit_ulsif(self, X: Matrix, is_target: Mask) -> tuple[Any, Floats]:
        n_folds = check_count("cv", self.cv, at_least=2)
        target = take_rows(X, is_target)
        centres, grid, best = self._centres(target), self._grid(target), (0, 0, 0)
        if max(map(len, grid)) > 1:
            errors = _ulsif.cross_validate(X, is_target.astype(np.int64), centres, grid, n_folds)
            best = _ulsif.choose(errors)
        self.gamma_, self.clip_ = float(grid.gammas[best[0]]), grid.clips[best[1]]
        self.ridge_, kernel = float(grid.ridges[best[2]]), Kernel("rbf", self.gamma_)
        coef, ratios = _ulsif.fit_ratios(X, is_target, kernel, centres, self.ridge_, self.clip_)
        return _ulsif.Ratio(self.gamma_, centres, coef), _ulsif.as_logs(ratios)

    @serial_fit
    def _fit_kliep(self, X: Matrix, is_target: Mask) -> tuple[Any, Floats]:
        n_folds, limits = check_count("cv", self.cv, at_least=2), self._limits()
        source, target = take_rows(X, ~is_target), take_rows(X, is_target)
        centres, gammas, best = self._centres(target), self._gammas(target), 0
        if len(gammas) > 1:
            scores = _kliep.cross_validate(source, target, centres, gammas, n_folds)
            best = smoothest_adequate(-scores)
        self.gamma_ = float(gammas[best])
        ratio, sides, n_iter, error = _kliep.fit_ratio(
            source, target, centres, self.gamma_, *limits
        )
        self._note_progress(n_iter, error)
        logs = np.empty(len(is_target))
        logs[~is_target], logs[is_target] = sides
        return ratio, logs

    @serial_fit
    def _fit_kmm(self, X: Matrix, is_target: Mask) -> tuple[Floats, float]:
        """Return the source's log-weights, and the overlap."""
        bound, limits = check_number("bound", self.bound, at_least=1), self._limits()
        if is_option(self.gamma, "auto"):
            self.gamma_ = make_kernel(X, "rbf").gamma
        else:
            self.gamma_ = check_number("gamma", self.gamma, above=0, otherwise='"auto"')
        ridge = None
        if not is_option(self.ridge, "auto"):
            ridge = check_number("ridge", self.ridge, at_least=0, otherwise='"auto"')
        require_two_of_each(is_target)
        means = _kmm.KernelMeans(take_rows(X, ~is_target), take_rows(X, is_target), self.gamma_)
        self.ridge_ = means.noise_ridge() if ridge is None else ridge
        weights, n_iter, error = means.match(self.ridge_, bound, *limits)
        self._note_progress(n_iter, error)
        return np.log(np.maximum(weights, _LEAST_WEIGHT)), _overlap(*means.witness)

    def _limits(self) -> tuple[int, float]:
        return check_count("max_iter", self.max_iter), check_number("tol", self.tol, at_least=0)

    def _note_progress(self, n_iter: int, error: float) -> None:
        self.n_iter_ = n_iter
        if 0 < self.tol < error:
            warn(
                f"method={self.method!r} stopped after max_iter={n_iter} steps at an error of "
                f"{error:.2g}, above tol={self.tol:g}. Raise max_iter or tol.",
                ConvergenceWarning,
            )

    def _centres(self, target: Matrix) -> Matrix:
        centres = choose_landmarks(self, target)
        return target.copy() if centres is None else centres

    def _gammas(self, target: Matrix) -> Floats:
        if is_option(self.gamma, "auto"):
            return make_kernel(target, "rbf").gamma * _BANDWIDTHS
        return np.sort(check_numbers("gamma", self.gamma, above=0, otherwise='"auto"'))

    def _grid(self, target: Matrix) -> _ulsif.Grid:
        gammas = self._gammas(target)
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
