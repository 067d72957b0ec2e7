"""MDA, mSDA and SCL."""

from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

import domainshift as ds
from benchmarks import inputs, plain, printed
from benchmarks.case import Case, survey_estimator
from benchmarks.pairs import pooled

MDA_FIT, MDA_FLOPS = "`MDA.fit`, 2,000 × 64, 10 classes, 4 domains", 2000**3 / 3 + 2000**2 * 64


def mda_fit(as_printed):
    (X, y, domains), gamma = inputs.labelled(2000, 64), 1 / 256
    yield partial(ds.MDA().fit, X, y, domains=domains)
    ridge = partial(KernelRidge(kernel="rbf", gamma=gamma).fit, X, np.eye(10)[y])
    yield partial(printed.mda, X, y, domains, gamma) if as_printed else ridge


def mda_search():
    X, y, domains = inputs.labelled(2000, 64)
    yield (search := partial(ds.MDAClassifier().fit, X, y, domains=domains))
    settings = search().scores_[["gamma", "compactness", "invariance"]].to_dict("records")

    def one_by_one():
        for rest in (domains != held_out for held_out in range(4)):
            for setting in settings:
                ds.MDA(**setting).fit(X[rest], y[rest], domains=domains[rest])

    yield one_by_one


def fit_on(model, n_rows, n_domains=4):
    X, y, domains = inputs.labelled(n_rows, 64, n_domains=n_domains)
    return partial(model.fit, X, y, domains=domains)


def many_domains(n_domains):
    return (fit_on(ds.MDAClassifier(), 2000, count) for count in (n_domains, 4))


def fewer_rows(kind, *sizes):
    return (fit_on(kind(), n_rows) for n_rows in sizes)


def fewer_features():
    for width in (10_000, 10_001):
        yield partial(ds.MSDA().fit, inputs.counts(4000, width, np.float32))


def msda_on_reviews(dtype):
    X, _ = inputs.reviews()
    yield partial(ds.MSDA().fit_transform, X.astype(dtype))
    yield partial(printed.msda, X.toarray())


def scl_on_reviews(predictor):
    (X, y), domains = inputs.reviews(), np.repeat(["source", "target"], 2000)
    yield partial(ds.SCL(predictor=predictor).fit, X, y, domains=domains)
    pivots = ds.SCL().fit(X, y, domains=domains).pivots_

    def one_by_one():
        for pivot in pivots:
            masked = X.copy()
            masked.data[X.indices == pivot] = 0
            present = X[:, [pivot]].toarray()[:, 0] > 0
            SGDClassifier(loss="modified_huber", random_state=0).fit(masked, present)

    yield one_by_one


def mda(scene):
    yield partial(ds.MDA(**scene.kernel_settings).fit, scene.X, scene.y, domains=scene.domains)
    gamma, n_landmarks = scene.kernel_settings.values()
    if n_landmarks:
        features = Nystroem(gamma=gamma, n_components=n_landmarks)
        yield partial(make_pipeline(features, LinearDiscriminantAnalysis()).fit, scene.X, scene.y)
    else:
        peer = plain.KernelProjection(kernel="rbf", gamma=gamma)
        yield partial(peer.fit, scene.X, np.eye(scene.y.max() + 1)[scene.y, 1:])


def linear_mda(scene):
    yield partial(ds.MDA(kernel="linear").fit, scene.X, scene.y, domains=scene.domains)
    yield partial(plain.densifying(scene.X, LinearDiscriminantAnalysis()).fit, scene.X, scene.y)


def mda_classifier(scene):
    rows = scene.source.head(1500)
    yield partial(ds.MDAClassifier().fit, rows.X, rows.y, domains=rows.domains)
    yield partial(KernelRidge(kernel="rbf").fit, rows.X, np.eye(scene.y.max() + 1)[rows.y])


def scl(scene):
    n_pivots = min(100, scene.X.shape[1] // 2)
    ours = ds.SCL(min(10, n_pivots), n_pivots=n_pivots)
    return pooled(ours, plain.Scl(ours.n_components, n_pivots), scene)


CASES = [
    Case(MDA_FIT, "the paper in NumPy", partial(mda_fit, True), aim=50, flops=MDA_FLOPS),
    Case(MDA_FIT, "`KernelRidge.fit`", partial(mda_fit, False), aim=2, flops=MDA_FLOPS),
    Case(
        "`MDAClassifier.fit`, 2,000 × 64, 96 settings",
        "an `MDA.fit` per setting and fold",
        mda_search,
        aim=5,
        flops=(48 * 1500**3 + 3 * 2000**3) / 3,
    ),
    *(
        Case(
            f"`MDAClassifier.fit`, 2,000 × 64, {count} domains",
            "the same with 4 domains",
            partial(many_domains, count),
            aim=1 / 3,
        )
        for count in (150, 500)
    ),
    *(
        Case(
            f"`{kind.__name__}.fit`, {n_rows:,} × 64",
            f"the same on {more_rows:,} rows",
            partial(fewer_rows, kind, n_rows, more_rows),
            aim=1 / 1.5,
        )
        for kind in (ds.MDA, ds.MDAClassifier)
        for n_rows, more_rows in ((4000, 10_001), (10_000, 10_001), (20_000, 20_001))
    ),
    Case("`MSDA.fit`, sparse 4,000 × 10,000", "one feature more", fewer_features, aim=1 / 1.5),
    *(
        Case(
            f"`MSDA.fit_transform`, 4,000 reviews × 5,000, 5 layers, {dtype.__name__}",
            "the paper in NumPy, float64",
            partial(msda_on_reviews, dtype),
            aim,
            flops=5000**3 + 4 * (3 * 4000**2 * 5000 + 4000**3 / 3),
            dtype=dtype,
        )
        for dtype, aim in ((np.float64, 2.5), (np.float32, 5))
    ),
    *(
        Case(
            f"`SCL.fit`, {predictor}, 500 pivots, 4,000 Amazon rows",
            "one `SGDClassifier` a pivot",
            partial(scl_on_reviews, predictor),
            aim=3,
        )
        for predictor in ("ridge", "modified_huber")
    ),
    *survey_estimator("`MDA`", "transform", "`KernelRidge`, or `Nystroem` and LDA", mda),
    *survey_estimator("linear `MDA`", "transform", "LDA", linear_mda),
    *survey_estimator(
        "`MDAClassifier`", "predict", "one `KernelRidge`", mda_classifier, aim=None, method_aim=None
    ),
    *survey_estimator("`MSDA`", "transform", "NumPy", partial(pooled, ds.MSDA(2), plain.Msda(2))),
    *survey_estimator("`SCL`", "transform", "`Ridge` and `randomized_svd`", scl),
]
