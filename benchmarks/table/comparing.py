"""`compare` and `sensitivity_analysis`, against the same work in scikit-learn."""

from functools import partial

import numpy as np
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import domainshift as ds
from benchmarks import inputs
from benchmarks.table.harness import Case


def leave_one_out(model, X, y, domains, **params):
    return cross_val_score(model, X, y, groups=domains, cv=LeaveOneGroupOut(), params=params)


def compare_cases():
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    for n_rows, width in ((1000, 13), (20000, 100)):
        X, y, domains = inputs.labelled(n_rows, width, n_classes=2)
        yield Case(
            f"`compare`, one model, {n_rows:,} × {width}, 4 domains",
            partial(ds.compare, {"linear": model}, X, y, domains=domains),
            "`cross_val_score`",
            partial(leave_one_out, model, X, y, domains),
            1 / 1.1,
        )


def sensitivity_cases():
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

    def pipelines():
        for name, embedding in embeddings.items():
            params = {"mda__domains": domains} if name == "MDA" else {}
            for classifier in classifiers.values():
                leave_one_out(make_pipeline(embedding, classifier), X, y, domains, **params)

    yield Case(
        "`sensitivity_analysis`, 4 × 5 grid on Office-Caltech",
        partial(ds.sensitivity_analysis, embeddings, classifiers, X, y, domains=domains),
        "20 pipelines in `cross_val_score`",
        pipelines,
        2,
    )


def cases():
    yield from compare_cases()
    yield from sensitivity_cases()
