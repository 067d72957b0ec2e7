"""Importance weights, label shift and TrAdaBoost."""

from functools import partial

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey, survey_estimator
from benchmarks.pairs import supervised
from benchmarks.scenes import FEW_LABELS

KMM_STEPS = 10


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


def kmm(n_rows, by_default=False):
    """skada's objective, in as many steps as get below the value that skada's solver stops at."""
    X, sides = inputs.gaussian_pair(2 * n_rows, 32)
    settings = {"gamma": 1 / 32, "ridge": 0, "max_iter": KMM_STEPS, "tol": 0}
    ours = ds.ImportanceWeights("kmm", target_domain=-1, **{} if by_default else settings)
    yield partial(ours.fit, X, domains=sides)
    yield partial(plain.skada().KMMReweightAdapter(gamma=1 / 32).fit, X, sample_domain=sides)


def kliep(n_rows):
    """skada stops at a lower likelihood, so it is only a yardstick."""
    X, sides = inputs.gaussian_pair(2 * n_rows, 32)
    yield partial(
        ds.ImportanceWeights("kliep", gamma=1 / 32, target_domain=-1).fit, X, domains=sides
    )
    peer = plain.skada().KLIEPReweightAdapter(1 / 32, random_state=0)
    yield partial(peer.fit, X, sample_domain=sides)


def tradaboost(scene):
    """Both fit ten linear models."""
    peer = AdaBoostClassifier(LogisticRegression(), n_estimators=10)
    ours = ds.TrAdaBoostClassifier(LogisticRegression())
    return supervised(ours, FEW_LABELS, lambda *_: peer, scene)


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
    *(
        Case(f"`ImportanceWeights.fit`, {name}, {n:,} + {n:,} × 32", peer, partial(calls, n), aim)
        for name, peer, calls, sizes, aim in (
            ("KMM", "skada `KMMReweightAdapter`", kmm, (1000, 3000), 10),
            ("KMM's defaults", "the same", partial(kmm, by_default=True), (1000, 3000), None),
            ("KLIEP", "skada `KLIEPReweightAdapter`", kliep, (3000,), None),
        )
        for n in sizes
    ),
    *survey("`TrAdaBoostClassifier`, fit", "`AdaBoostClassifier`", tradaboost, aim=None),
    *survey("`ImportanceWeights`", "`cross_val_predict`", classifier_weights),
    *survey("`ImportanceWeights`, uLSIF", "NumPy", ulsif_weights),
    *survey_estimator("`LabelShiftClassifier`", "predict", "`CalibratedClassifierCV`", label_shift),
]
