"""Ways to pair one of our estimators with a peer on a `Scene`, which several families share."""

from functools import partial

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.linear_model import LogisticRegression, Ridge

import domainshift as ds
from benchmarks.case import survey, survey_estimator

PENALTY = 0.003
# Enough to time a step of a chain or a network. Chains this short do not mix.
STEPS = 200


def by_domain(ours, peer, scene):
    """Fits without labels, of a peer that takes the domains too."""
    fit = partial(clone(ours).fit, scene.X, domains=scene.domains)
    return fit, partial(peer.fit, scene.X, scene.domains)


def pooled(ours, peer, scene):
    """Fits without labels, of a peer that takes only the rows."""
    return partial(clone(ours).fit, scene.X, domains=scene.domains), partial(peer.fit, scene.X)


def supervised(ours, n_target_labels, make_peer, scene):
    """Our fit on all rows, and that of `make_peer(ours, n_rows)` on the labelled ones."""
    labels = scene.responses if is_regressor(ours) else scene.y
    y = scene.hide(labels, n_target_labels)
    known = np.flatnonzero(~np.isnan(y))
    return (
        partial(clone(ours).fit, scene.X, y, domains=scene.domains),
        partial(make_peer(ours, len(known)).fit, scene.take(known).X, labels[known]),
    )


def linear_model(ours, n_rows):
    """scikit-learn's linear model with `PENALTY`, converged about as far as ours."""
    if is_regressor(ours):
        return Ridge(PENALTY * n_rows, tol=1e-6)
    return LogisticRegression(C=1 / (2 * PENALTY * n_rows), tol=1e-6, max_iter=1000)


def beside_one_linear_model(ours, n_target_labels=0, is_linear=True):
    """The survey of a predictor that has no peer. If it `is_linear`, `predict` does have one."""
    name, fits = (
        f"`{type(ours).__name__}`",
        partial(supervised, ours, n_target_labels, linear_model),
    )
    aims = {"aim": None, "method_aim": 1 if is_linear else None}
    return survey_estimator(name, "predict", "one linear model", fits, **aims)


def survey_step(name, against, ours, peer, n_rows=None):
    """Survey a step's `fit` and `transform`, and a pipeline in which it stands before `Ridge`."""

    def alone(scene):
        return by_domain(ours, peer, scene.head(n_rows))

    def in_pipeline(scene):
        scene = scene.head(n_rows)
        X, y, domains, is_target = scene.X, scene.responses, scene.domains, scene.is_target
        pipeline, hidden, target = (
            ds.make_pipeline(clone(ours), Ridge()),
            scene.hide(y),
            scene.target.X,
        )

        def by_hand():
            moved = peer.fit_transform(X, domains)
            model = Ridge().fit(moved[~is_target], y[~is_target])
            return model.predict(peer.transform(target, domains[is_target]))

        return lambda: pipeline.fit(X, hidden, domains=domains).predict(target), by_hand

    return [
        *survey_estimator(name, "transform", against, alone),
        *survey(f"{name} in a pipeline, fit and predict", against, in_pipeline),
    ]
