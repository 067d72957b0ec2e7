"""`ds.learners` and the self-trained ridge, against the nearest pipelines of scikit-learn."""

from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import (
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    RidgeClassifierCV,
    RidgeCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder, StandardScaler

import domainshift as ds
from benchmarks import plain
from benchmarks.case import survey_estimator

# Trees take seconds on more, and are scikit-learn's on both sides.
TREE_ROWS = 300
PENALTIES = np.logspace(-3, 2, 11)


def scaler(X):
    steps = SimpleImputer(add_indicator=True), StandardScaler(), FunctionTransformer(np.arcsinh)
    return plain.densifying(X, *steps)


def scalers(scene):
    return partial(ds.learners.TableScaler().fit, scene.X), partial(scaler(scene.X).fit, scene.X)


def encoders(scene):
    peer = FunctionTransformer(validate=True, accept_sparse=True)
    if isinstance(scene.X, pd.DataFrame):
        text = make_column_selector(dtype_exclude="number")
        peer = make_column_transformer((OrdinalEncoder(), text), remainder="passthrough")
    return partial(ds.learners.TableEncoder().fit, scene.X), partial(peer.fit, scene.X)


def labelled(ours, make_peer, scene, n_rows=None):
    scene = scene.head(n_rows)
    X, y = scene.X, scene.y if is_classifier(ours) else scene.responses
    return partial(clone(ours).fit, X, y), partial(make_peer(ours, X, y).fit, X, y)


def on_landmarks(ours, X, y):
    ridge = RidgeClassifierCV if is_classifier(ours) else RidgeCV
    return make_pipeline(Nystroem(n_components=min(400, len(y))), ridge(PENALTIES))


def calibrated_ridge(ours, X, y):
    ridge = CalibratedClassifierCV(RidgeClassifier(len(y)), cv=3, ensemble=False)
    return make_pipeline(StandardScaler(with_mean=not sp.issparse(X)), ridge)


def voting(ours, X, y):
    """scikit-learn's average of the very models that ours would fit."""
    blend = ours if hasattr(ours, "estimators") else clone(ours).fit(X, y).blend_
    named = [(f"model {k}", model) for k, model in enumerate(blend.estimators)]
    return VotingClassifier(named, voting="soft") if is_classifier(ours) else VotingRegressor(named)


def self_trained(scene):
    """The peer fits on the source, and then eight times with its guesses for the target."""
    X, is_target = scene.X, scene.is_target

    def peer():
        scale, y = StandardScaler(with_mean=not sp.issparse(X)), scene.y.copy()
        rows, ridge = scale.fit_transform(X), RidgeClassifier(len(y))
        ridge.fit(rows[~is_target], y[~is_target])
        for _ in range(8):
            y[is_target] = ridge.predict(rows[is_target])
            ridge.fit(rows, y)
        return make_pipeline(scale, ridge)

    ours = ds.SelfTrainedRidgeClassifier()
    return partial(ours.fit, X, scene.hide(scene.y), domains=scene.domains), peer


MODELS = [
    (ds.learners.LandmarkRidgeClassifier(), "`Nystroem` and ridge", on_landmarks, None),
    (ds.learners.LandmarkRidgeRegressor(), "`Nystroem` and ridge", on_landmarks, None),
    (ds.learners.ShrunkenRidgeClassifier(), "calibrated ridge", calibrated_ridge, None),
    (
        ds.learners.BlendClassifier([LogisticRegression(C=c) for c in (0.001, 0.01)]),
        "voting",
        voting,
        None,
    ),
    (ds.learners.BlendRegressor([Ridge(alpha) for alpha in (10, 100)]), "voting", voting, None),
    (ds.learners.PlainClassifier(), "voting", voting, TREE_ROWS),
    (ds.learners.PlainRegressor(), "voting", voting, TREE_ROWS),
]
CASES = [
    *survey_estimator("`TableScaler`", "transform", "scikit-learn", scalers),
    *survey_estimator("`TableEncoder`", "transform", "scikit-learn", encoders),
    *survey_estimator("`SelfTrainedRidgeClassifier`", "predict", "nine ridge fits", self_trained),
    *(
        case
        for ours, against, make_peer, n_rows in MODELS
        for case in survey_estimator(
            f"`{type(ours).__name__}`",
            "predict",
            against,
            partial(labelled, ours, make_peer, n_rows=n_rows),
        )
    ),
]
