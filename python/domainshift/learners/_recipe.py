"""Which plain models suit encoded rows of a given shape, and their settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from domainshift._compute.native import serial_blas, thread_count
from domainshift._inputs.types import Mask, Matrix
from domainshift.learners.blend import Blend, BlendClassifier, BlendRegressor
from domainshift.learners.encoder import WIDE
from domainshift.learners.landmark_ridge import LandmarkRidgeClassifier, LandmarkRidgeRegressor
from domainshift.learners.scaler import TableScaler
from domainshift.learners.shrunken_ridge import ShrunkenRidgeClassifier

# From here on boosting stops early by itself, and larger trees pay.
_MANY_ROWS = 10_000
_MOST_ROWS_FOR_A_TREE, _MOST_COLUMNS_FOR_A_SPLIT = 20_000, 20
_ALPHAS = np.logspace(-2, 4, 7)


def plain_blend(X: Matrix, is_category: Mask, classifies: bool, *, quick: bool = False) -> Blend:
    """Return an unfitted average of unlike models. A `quick` one is smaller, for trials."""
    blend = BlendClassifier if classifies else BlendRegressor
    linear = LogisticRegression(max_iter=1000) if classifies else RidgeCV(_ALPHAS)
    if sp.issparse(X):
        if not classifies:
            return blend([make_pipeline(MaxAbsScaler(), RidgeCV(_ALPHAS[1:-1], cv=3))])
        return blend([make_pipeline(MaxAbsScaler(), linear), ShrunkenRidgeClassifier()])
    kernel = LandmarkRidgeClassifier if classifies else LandmarkRidgeRegressor
    smooth = [
        make_pipeline(TableScaler(categorical=is_category), model)
        for model in (linear, kernel(150 if quick else 400))
    ]
    if X.shape[1] > WIDE:
        return blend(smooth)
    forest = _forest(len(X), X.shape[1], classifies, quick)
    # scikit-learn's boosting cannot bin an empty column, and is very slow to bin weighted rows.
    has_values = ~np.isnan(np.fmax.reduce(X))
    if not has_values.any():
        return blend(smooth)
    boosted = _boosted(len(X), is_category[has_values], classifies, quick)
    if not has_values.all():
        boosted = make_pipeline(make_column_transformer(("passthrough", has_values)), boosted)
    return blend([*smooth, forest, blend([boosted], resample=True)])


def _forest(n_rows: int, n_columns: int, classifies: bool, quick: bool) -> Any:
    kind = ensemble.ExtraTreesClassifier if classifies else ensemble.ExtraTreesRegressor
    is_sampled = n_rows > _MOST_ROWS_FOR_A_TREE
    return kind(
        15 if quick else 70,
        min_samples_leaf=3,  # so that no leaf holds one row's label
        max_features=min(-(-n_columns // (3 if classifies else 2)), _MOST_COLUMNS_FOR_A_SPLIT),
        bootstrap=is_sampled,
        max_samples=_MOST_ROWS_FOR_A_TREE if is_sampled else None,
        random_state=0,
    )


def _boosted(n_rows: int, is_category: Mask, classifies: bool, quick: bool) -> Any:
    kind = getattr(ensemble, f"HistGradientBoosting{'Classifier' if classifies else 'Regressor'}")
    model = kind(categorical_features=is_category, l2_regularization=1, random_state=0)
    if n_rows > _MANY_ROWS:
        # Early stopping would refuse a class of one row.
        return model.set_params(early_stopping=False)
    return model.set_params(
        max_iter=20 if quick else int(np.clip(n_rows // 20, 50, 100)),
        learning_rate=0.25 if quick else 0.1,
        max_leaf_nodes=int(np.clip(n_rows // 100, 8, 31)),
        max_features=0.5,
        max_bins=127,
        min_samples_leaf=int(np.clip(n_rows // 20, 3, 20)),
    )


@contextmanager
def threaded_forests() -> Iterator[None]:
    """Grow forests on the kernels' threads, without a setting that would slow later predictions."""
    with serial_blas, joblib.parallel_config("threading", n_jobs=thread_count()):
        yield
