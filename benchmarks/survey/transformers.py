"""The transformers and weights, alone and in a pipeline."""

from functools import partial

import numpy as np
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import domainshift as ds
from benchmarks.survey import plain
from benchmarks.survey.work import Work, dense, estimator_works, on_many_rows

COMPONENTS, LANDMARKS, EXACT_ROWS, ROUNDS = 10, 300, 4000, 3


def unlabelled(ours, peer):
    return lambda scene: (
        partial(ours.fit, scene.X, domains=scene.domains),
        partial(peer.fit, scene.X, scene.domains),
    )


def pooled(ours, peer):
    return lambda scene: (
        partial(ours.fit, scene.X, domains=scene.domains),
        partial(peer.fit, scene.X),
    )


def kernel_settings(scene):
    n_rows, width = scene.X.shape
    return {"gamma": 0.3 / width, "n_landmarks": None if n_rows <= EXACT_ROWS else LANDMARKS}


def kernel_pca(gamma, n_landmarks):
    if n_landmarks:
        return make_pipeline(Nystroem(gamma=gamma, n_components=n_landmarks), PCA(COMPONENTS))
    return KernelPCA(COMPONENTS, kernel="rbf", gamma=gamma, eigen_solver="randomized")


def tca(scene):
    settings = kernel_settings(scene)
    return pooled(ds.TCA(COMPONENTS, **settings), kernel_pca(**settings))(scene)


def jda(scene):
    settings = kernel_settings(scene)
    ours = ds.JDA(COMPONENTS, max_iter=ROUNDS, **settings)
    return (
        partial(ours.fit, scene.X, scene.hide(scene.y), domains=scene.domains),
        partial(plain.fit_jda, kernel_pca(**settings), scene.X, scene.y, scene.is_target, ROUNDS),
    )


def mda(scene):
    settings = kernel_settings(scene)
    ours = partial(ds.MDA(**settings).fit, scene.X, scene.y, domains=scene.domains)
    if settings["n_landmarks"]:
        features = Nystroem(gamma=settings["gamma"], n_components=LANDMARKS)
        peer = make_pipeline(features, LinearDiscriminantAnalysis())
        return ours, partial(peer.fit, scene.X, scene.y)
    peer = plain.KernelProjection(kernel="rbf", gamma=settings["gamma"])
    return ours, partial(peer.fit, scene.X, np.eye(scene.y.max() + 1)[scene.y, 1:])


def densifying(scene, *steps):
    """scikit-learn's pipeline of steps that refuse sparse rows."""
    first = [FunctionTransformer(dense)] if hasattr(scene.X, "nnz") else []
    return make_pipeline(*first, *steps) if first or len(steps) > 1 else steps[0]


def linear_mda(scene):
    return (
        partial(ds.MDA(kernel="linear").fit, scene.X, scene.y, domains=scene.domains),
        partial(densifying(scene, LinearDiscriminantAnalysis()).fit, scene.X, scene.y),
    )


def scl(scene):
    n_pivots = min(100, scene.X.shape[1] // 2)
    ours = ds.SCL(min(COMPONENTS, n_pivots), n_pivots=n_pivots)
    return pooled(ours, plain.Scl(ours.n_components, n_pivots))(scene)


def classifier_weights(scene):
    scaler = StandardScaler(with_mean=not hasattr(scene.X, "nnz"))
    peer = make_pipeline(scaler, LogisticRegression(C=10 / scene.X.shape[1]))
    return (
        partial(ds.ImportanceWeights().fit, scene.X, domains=scene.domains),
        partial(cross_val_predict, peer, scene.X, scene.is_target, method="decision_function"),
    )


def ulsif_weights(scene):
    gamma = kernel_settings(scene)["gamma"]
    ours = ds.ImportanceWeights("ulsif", gamma=gamma, ridge=0.1)
    return (
        partial(ours.fit, scene.X, domains=scene.domains),
        lambda: plain.ulsif(scene.X[~scene.is_target], scene.X[scene.is_target], gamma, 0.1, 100),
    )


def pipelines(scene):
    source = scene.source
    ours = ds.make_pipeline(ds.DomainScaler(), RidgeClassifier())
    peer = densifying(scene, StandardScaler(), RidgeClassifier())
    return (
        partial(ours.fit, source.X, source.y, domains=source.domains, X_target=scene.target.X),
        partial(peer.fit, source.X, source.y),
    )


def works():
    kernel_peer = "`KernelPCA`, or `Nystroem` and `PCA`"
    for name, fits, against in (
        (
            "`DomainScaler`",
            unlabelled(ds.DomainScaler(), plain.PerDomain(StandardScaler())),
            "`StandardScaler` on each",
        ),
        ("`CORAL`", unlabelled(ds.CORAL(), plain.Coral()), "NumPy"),
        ("`MSDA`", pooled(ds.MSDA(2), plain.Msda(2)), "NumPy"),
        ("`EasyAdapt`", unlabelled(ds.EasyAdapt(), plain.EasyAdapt()), "NumPy"),
        (
            "`SubspaceAlignment`",
            unlabelled(ds.SubspaceAlignment(COMPONENTS), plain.SubspaceAlignment(COMPONENTS)),
            "`PCA` on each",
        ),
        ("`SCL`", scl, "`Ridge` and `randomized_svd`"),
        ("`TCA`", tca, kernel_peer),
        ("`JDA`", jda, "those in rounds"),
        ("`MDA`", mda, "`KernelRidge`, or `Nystroem` and LDA"),
        ("linear `MDA`", linear_mda, "LDA"),
    ):
        yield from estimator_works(name, "transform", fits, against)
    yield Work("`ImportanceWeights`", "`cross_val_predict`", on_many_rows(classifier_weights))
    yield Work("`ImportanceWeights`, uLSIF", "NumPy", on_many_rows(ulsif_weights))
    yield from estimator_works("a scaler and ridge", "predict", pipelines, "`Pipeline`")
