"""Importance weights and label shift."""

from functools import partial

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey, survey_estimator
from benchmarks.pairs import supervised


def one_fit(make, **options):
    """skada's weights, from the same penalised logistic regression on standardised rows."""
    X, sides = make()
    yield partial(ds.ImportanceWeights(cv=None, target_domain=-1).fit_weights, X, domains=sides)
    counts = np.bincount(sides < 0)
    options |= {"C": 10 / X.shape[1], "class_weight": dict(enumerate(counts.min() / counts))}
    classifier = plain.scaled_logistic(X, max_iter=1000, **options)
    peer = plain.skada().DiscriminatorReweightAdapter(classifier)
    yield partial(peer.fit_transform, X, sample_domain=sides)


def classifier_weights(scene):
    yield partial(ds.ImportanceWeights().fit, scene.X, domains=scene.domains)
    peer = plain.scaled_logistic(scene.X, C=10 / scene.X.shape[1])
    yield partial(cross_val_predict, peer, scene.X, scene.is_target, method="decision_function")


def ulsif_weights(scene):
    X, gamma = scene.X, scene.kernel_settings["gamma"]
    yield partial(
        ds.ImportanceWeights("ulsif", gamma=gamma, ridge=0.1).fit, X, domains=scene.domains
    )
    yield lambda: plain.ulsif(X[~scene.is_target], X[scene.is_target], gamma, 0.1, 100)


def label_shift(scene):
    peer = CalibratedClassifierCV(LogisticRegression(), ensemble=False)
    return supervised(ds.LabelShiftClassifier(LogisticRegression()), 0, lambda *_: peer, scene)


GAUSSIAN = "`ImportanceWeights.fit_weights`, Gaussian rows, 200,000 × 24"
SURF = "`ImportanceWeights.fit_weights`, SURF caltech to amazon, 2,081 × 800"
SKADA = "skada `DiscriminatorReweightAdapter`"
on_surf = partial(one_fit, partial(inputs.surf_pair, "caltech", "amazon"))

CASES = [
    Case(GAUSSIAN, SKADA, partial(one_fit, partial(inputs.gaussian_pair, 200_000, 24)), aim=2),
    Case(SURF, SKADA, on_surf, aim=2),
    # The loosest power of ten that comes within 1e-9 of our objective.
    Case(SURF, "the same, converged", partial(on_surf, tol=1e-6), aim=2),
    *survey("`ImportanceWeights`", "`cross_val_predict`", classifier_weights),
    *survey("`ImportanceWeights`, uLSIF", "NumPy", ulsif_weights),
    *survey_estimator("`LabelShiftClassifier`", "predict", "`CalibratedClassifierCV`", label_shift),
]
