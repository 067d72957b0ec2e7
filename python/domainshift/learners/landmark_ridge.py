"""RBF kernel ridge on landmarks, with its penalty chosen by leaving out one row at a time."""

import numpy as np
from sklearn.base import is_classifier

from domainshift._compute import algebra
from domainshift._compute.kernels import Kernel, nearest_rows
from domainshift._compute.sampling import row_keys
from domainshift._features.row_groups import N_OFFERED, group_averages
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix, to_dense
from domainshift._inputs.parameters import check_count
from domainshift._inputs.types import Array, Column, Data, Floats, Matrix
from domainshift._models.class_mix import calibrate
from domainshift._models.subsamples import evenly
from domainshift.base import TargetClassifier, TargetRegressor
from domainshift.learners._base import Learner
from domainshift.primitives.moments import means_and_variances

_PENALTIES = np.logspace(-3, 2, 11)
# A few hundred coefficients learn little more from further rows.
_ROWS_PER_LANDMARK = 50


class _LandmarkRidge(Learner):
    coef_: Floats
    intercept_: Floats

    def __init__(self, n_landmarks: int = 400) -> None:
        self.n_landmarks = n_landmarks

    def _read(self, X: Data) -> Matrix:
        return check_fit_matrix(self, X)

    def _learn(self, X: Matrix, y: Array, weights: Floats | None) -> None:
        n_landmarks = check_count("n_landmarks", self.n_landmarks)
        order = np.lexsort((y, row_keys(X)))[evenly(len(y), _ROWS_PER_LANDMARK * n_landmarks)]
        X, y = X[order].astype(np.float64), y[order]
        weights = np.ones(len(y)) if weights is None else weights[order] / weights.mean()
        near = nearest_rows(X[evenly(len(y), n_landmarks)], X, min(N_OFFERED, len(y)))
        self.landmarks_ = to_dense(group_averages(near, len(y)) @ X)
        self.gamma_ = 0.5 / (float(means_and_variances(X)[1].sum()) or 1)
        responses = np.eye(len(self.classes_))[y] if is_classifier(self) else y[:, None]
        mean = np.average(responses, axis=0, weights=weights)
        held_out = self._solve(X, responses - mean, weights)
        if is_classifier(self):
            slope, biases = calibration = calibrate(held_out, y, weights)
            self.coef_, self.intercept_ = slope * self.coef_, slope * self.intercept_ + biases
            held_out = calibration.probabilities(held_out)
        else:
            held_out += mean
            self.intercept_ += mean
        error, total = (weights @ (responses - guess) ** 2 for guess in (held_out, mean))
        self.held_out_r2_ = float(1 - error.sum() / total.sum()) if total.any() else 0.0

    def _solve(self, X: Matrix, responses: Floats, weights: Floats) -> Floats:
        """Set the coefficients for centred responses, and return the leave-one-out predictions."""
        kernel, roots = Kernel("rbf", self.gamma_), np.sqrt(weights)[:, None]
        features = kernel.matrix(X, self.landmarks_)
        centre = weights @ features / weights.sum()
        features -= centre
        features *= roots
        gram = kernel.matrix(self.landmarks_)
        gram.flat[:: len(gram) + 1] += 1e-7
        factor = algebra.cholesky(gram)
        half = algebra.solve_triangular(factor, algebra.outer_product(features.T))
        [(values, axes)] = algebra.eigendecompose([algebra.solve_triangular(factor, half.T)])
        axes = algebra.solve_triangular(factor, axes.T, transposed=True)
        scores = algebra.multiply(features, axes)
        shrinkage = 1 / (values.clip(0)[:, None] + _PENALTIES)
        paths = shrinkage[:, :, None] * algebra.multiply(scores.T, responses * roots)[:, None]
        fitted = algebra.multiply(scores, paths.reshape(len(paths), -1)) / roots
        leverage = algebra.multiply(scores**2, shrinkage) + (weights / weights.sum())[:, None]
        residuals = responses[:, None] - fitted.reshape(len(roots), len(_PENALTIES), -1)
        residuals /= np.maximum(1 - leverage, 1e-9)[:, :, None]
        best = np.einsum("i,ijk,ijk->j", weights, residuals, residuals).argmin()
        self.alpha_, self.coef_ = float(_PENALTIES[best]), axes @ paths[:, best]
        self.intercept_ = -centre @ self.coef_
        return responses - residuals[:, best]

    def _outputs(self, X: Data, domains: Column) -> Floats:
        X = check_new_matrix(self, X, domains=domains)
        # Near landmarks have large coefficients of opposite signs, which float32 would not cancel.
        rows = X.astype(np.float64, copy=False)
        outputs = Kernel("rbf", self.gamma_).dot(rows, self.landmarks_, self.coef_)
        return (outputs + self.intercept_).astype(X.dtype, copy=False)


class LandmarkRidgeClassifier(_LandmarkRidge, TargetClassifier):
    """RBF kernel ridge on the classes, which tunes and calibrates itself.

    The penalty is chosen, and the probabilities are calibrated, by leaving out one row at a time,
    which takes no further fit. Give it columns on one scale.

    Parameters
    ----------
    n_landmarks : int, default=400
        The most landmarks. Each is the centre of three near rows, so the model holds no row. At
        most 50 rows for each landmark are trained on.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    landmarks_ : ndarray of shape (n_found, n_features_in_)
        The centres.
    gamma_, alpha_ : float
        The kernel's factor, which is 1 over the rows' mean squared distance, and the penalty.
    coef_, intercept_ : ndarray
        The map from kernel values to log-probabilities, up to a constant for each row.
    held_out_r2_ : float
        The share of a constant's Brier score that the leave-one-out probabilities remove.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    References
    ----------
    C. Williams and M. Seeger, "Using the Nyström method to speed up kernel machines", NIPS 2000.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    >>> ds.learners.LandmarkRidgeClassifier().fit(X, y).held_out_r2_ > 0.95
    True
    """

    def _logits(self, X: Data, domains: Column) -> Floats:
        return self._outputs(X, domains)


class LandmarkRidgeRegressor(_LandmarkRidge, TargetRegressor):
    """RBF kernel ridge regression, which tunes itself.

    The penalty is chosen by leaving out one row at a time, which takes no further fit. Give it
    columns on one scale.

    Parameters
    ----------
    n_landmarks : int, default=400
        The most landmarks. Each is the centre of three near rows, so the model holds no row. At
        most 50 rows for each landmark are trained on.

    Attributes
    ----------
    landmarks_ : ndarray of shape (n_found, n_features_in_)
        The centres.
    gamma_, alpha_ : float
        The kernel's factor, which is 1 over the rows' mean squared distance, and the penalty.
    coef_, intercept_ : ndarray
        The map from kernel values to the response.
    held_out_r2_ : float
        R² of the leave-one-out predictions.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    References
    ----------
    C. Williams and M. Seeger, "Using the Nyström method to speed up kernel machines", NIPS 2000.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> X = np.linspace(-3, 3, 100)[:, None]
    >>> ds.learners.LandmarkRidgeRegressor().fit(X, np.sin(X[:, 0])).held_out_r2_ > 0.99
    True
    """

    def predict(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the predicted response of each row."""
        return self._outputs(X, domains)[:, 0]
