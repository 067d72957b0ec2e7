"""Pipelines, comparing, tuning and label-free scores, against the same fits in scikit-learn."""

from functools import partial

import numpy as np
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey, survey_estimator


def leave_one_out(model, X, y, domains, **params):
    return cross_val_score(model, X, y, groups=domains, cv=LeaveOneGroupOut(), params=params)


def compare(model, X, y, domains):
    yield partial(ds.compare, {"linear": model}, X, y, domains=domains)
    yield partial(leave_one_out, model, X, y, domains)


def compare_logistic(n_rows, width):
    X, y, domains = inputs.labelled(n_rows, width, n_classes=2)
    return compare(plain.scaled_logistic(X, max_iter=1000), X, y, domains)


def compare_ridge(scene):
    return compare(RidgeClassifier(), scene.X, scene.y, scene.domains)


def sensitivity():
    office = ds.datasets.fetch_office_caltech()
    X, y, domains = np.sqrt(normalize(office.X, "l1")), office.y, office.domains
    embeddings = {
        "none": "passthrough",
        "PCA": PCA(50, random_state=0),
        "kernel PCA": KernelPCA(50, kernel="rbf", gamma=1, random_state=0),
        "MDA": ds.MDA(),
    }
    classifiers = {
        "logistic": LogisticRegression(max_iter=1000),
        "ridge": RidgeClassifier(),
        "LDA": LinearDiscriminantAnalysis(),
        "neighbours": KNeighborsClassifier(),
        "naive Bayes": GaussianNB(),
    }

    def peer():
        for name, embedding in embeddings.items():
            params = {"mda__domains": domains} if name == "MDA" else {}
            for classifier in classifiers.values():
                leave_one_out(make_pipeline(embedding, classifier), X, y, domains, **params)

    return partial(ds.sensitivity_analysis, embeddings, classifiers, X, y, domains=domains), peer


def pipelines(scene):
    rows, ours = scene.source, ds.make_pipeline(ds.DomainScaler(), RidgeClassifier())
    yield partial(ours.fit, rows.X, rows.y, domains=rows.domains, X_target=scene.target.X)
    yield partial(plain.densifying(rows.X, StandardScaler(), RidgeClassifier()).fit, rows.X, rows.y)


def search(scene):
    rows, model, grid = scene.source, RidgeClassifier(), {"alpha": [0.1, 10.0]}
    yield partial(ds.DomainSearchCV(model, grid).fit, rows.X, rows.y, domains=rows.domains)
    peer = GridSearchCV(model, grid, cv=LeaveOneGroupOut())
    yield partial(peer.fit, rows.X, rows.y, groups=rows.domains)


def label_free(score, scene):
    model, rows = LogisticRegression(), scene.source
    yield partial(score, model, rows.X, rows.y, X_target=scene.target.X)
    yield partial(cross_val_score, model, rows.X, rows.y, cv=3)


CASES = [
    *(
        Case(
            f"`compare`, one model, {n_rows:,} × {width}, 4 domains",
            "`cross_val_score`",
            partial(compare_logistic, n_rows, width),
            aim=1 / 1.1,
        )
        for n_rows, width in ((1000, 13), (20_000, 100))
    ),
    Case(
        "`sensitivity_analysis`, 4 × 5 grid on Office-Caltech",
        "20 pipelines in `cross_val_score`",
        sensitivity,
        aim=2,
    ),
    *survey_estimator("a scaler and ridge", "predict", "`Pipeline`", pipelines),
    *survey("`compare`", "`cross_val_score`", compare_ridge),
    *survey_estimator("`DomainSearchCV`", "predict", "`GridSearchCV`", search),
    *(
        case
        for score in (
            ds.confidence_score,
            ds.importance_weighted_score,
            ds.reverse_validation_score,
        )
        for case in survey(
            f"`{score.__name__}`", "`cross_val_score`", partial(label_free, score), aim=None
        )
    ),
]
