"""EasyAdapt, co-regularisation and PRIOR."""

from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey, survey_estimator
from benchmarks.pairs import PENALTY, beside_one_linear_model, by_domain, linear_model, supervised
from benchmarks.scenes import FEW_LABELS, QUADRATIC_ROWS

PENALTIES = ("source_penalty", "target_penalty", "coupling")
SAME_OBJECTIVE = 1e-9
TABLES = {
    "3,000 Amazon rows": lambda: (part[:3000] for part in inputs.reviews()),
    "3,000 × 200 dense": lambda: inputs.labelled(3000, 200, n_classes=2)[:2],
}
PEERS = [
    *(
        (
            ds.CoRegularizedClassifier,
            f"`LogisticRegression`, {name}",
            LogisticRegression(solver=name),
        )
        for name in ("lbfgs", "newton-cg", "liblinear")
    ),
    (ds.CoRegularizedRegressor, "`Ridge`", Ridge()),
]


def same_objective(kind, peer, make):
    """scikit-learn's fit on a ready augmented matrix, at the loosest `tol` that is as good."""
    (X, y), domains = make(), np.repeat(["source", "target"], [2000, 1000])
    is_ridge, peer = isinstance(peer, Ridge), clone(peer)
    y = y.astype(float) if is_ridge else y
    # With three equal penalties of a third each, the cost is plain EasyAdapt's.
    ours = kind(source_weight=2 / 3, fit_intercept=False, **dict.fromkeys(PENALTIES, PENALTY / 3))
    yield (fit := partial(ours.fit, X, y, domains=domains))
    least, augmented = fit().objective_, ds.EasyAdapt().fit_transform(X, domains=domains)
    strength = {"alpha": PENALTY * len(y)} if is_ridge else {"C": 1 / (2 * PENALTY * len(y))}
    for tol in 10.0 ** -np.arange(3, 12):
        peer.set_params(tol=tol, fit_intercept=False, max_iter=5000, **strength).fit(augmented, y)
        z = augmented @ peer.coef_.ravel()
        losses = (z - y) ** 2 if is_ridge else np.logaddexp(0, (1 - 2 * y) * z)
        if losses.mean() + PENALTY * np.sum(peer.coef_**2) <= least * (1 + SAME_OBJECTIVE):
            break
    yield partial(peer.fit, augmented, y)


def default_search():
    X, y, domains = inputs.labelled(7000, 128, n_classes=6, n_domains=2)
    source, target = np.flatnonzero(domains == 0)[:3000], np.flatnonzero(domains)[:FEW_LABELS]
    fit = partial(ds.CoRegularizedClassifier().fit, X_target=X[target], y_target=y[target])
    return (partial(call, X[source], y[source]) for call in (fit, LogisticRegression().fit))


def easy_adapt_gram(scene):
    rows = scene.head(QUADRATIC_ROWS)

    def peer():
        codes = np.unique(rows.domains, return_inverse=True)[1]
        return rbf_kernel(rows.X, gamma=1e-3) * (1 + (codes[:, None] == codes))

    return partial(ds.easy_adapt_gram, rows.X, domains=rows.domains, gamma=1e-3), peer


def co_regularized(kind, scene):
    ours = kind(source_weight=0.5, unlabelled_penalty=0, **dict.fromkeys(PENALTIES, PENALTY))
    fit, peer = supervised(ours, FEW_LABELS, lambda *a: plain.Augmented(linear_model(*a)), scene)
    return fit, partial(peer, scene.domains[~np.isnan(scene.hide(scene.y, FEW_LABELS))])


def prior(kind, scene):
    ours = kind(**dict.fromkeys(PENALTIES, PENALTY))
    fit, _ = supervised(ours, FEW_LABELS, linear_model, scene)
    peer = plain.SourceThenTarget(
        *(linear_model(ours, n) for n in (len(scene.source.y), FEW_LABELS))
    )
    return fit, partial(peer.fit, *fit.args, scene.domains)


CASES = [
    Case(
        "`CoRegularizedClassifier().fit`, 3,000 × 128, 6 classes, 60 labels",
        "one `LogisticRegression`",
        default_search,
        aim=1 / 15,
    ),
    *(
        Case(
            f"`{kind.__name__}.fit`, {name}",
            f"{against}, augmented",
            partial(same_objective, kind, peer, make),
            aim=2,
        )
        for name, make in TABLES.items()
        for kind, against, peer in PEERS
    ),
    *survey("`easy_adapt_gram`", "`rbf_kernel`", easy_adapt_gram),
    *survey_estimator(
        "`EasyAdapt`", "transform", "NumPy", partial(by_domain, ds.EasyAdapt(), plain.EasyAdapt())
    ),
    *(
        case
        for kind, against, fits in (
            (ds.CoRegularizedClassifier, "the augmented model", co_regularized),
            (ds.CoRegularizedRegressor, "the augmented model", co_regularized),
            (ds.PriorClassifier, "two linear models", prior),
            (ds.PriorRegressor, "two linear models", prior),
        )
        for case in survey_estimator(
            f"`{kind.__name__}`, fixed", "predict", against, partial(fits, kind)
        )
    ),
    *beside_one_linear_model(ds.CoRegularizedClassifier(), FEW_LABELS),
    *beside_one_linear_model(ds.CoRegularizedRegressor(), FEW_LABELS),
]
