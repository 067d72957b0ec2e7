"""The classifiers and regressors, and the tools that compare them."""

from functools import partial

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_score
from sklearn.neural_network import MLPClassifier

import domainshift as ds
from benchmarks.survey import plain
from benchmarks.survey.scenes import FEW_LABELS
from benchmarks.survey.work import Work, estimator_works, on_many_rows

PENALTY = 0.003
# Enough to time a step. Chains this short do not mix.
STEPS = 20
# These predict from hundreds of draws, or from several models.
AVERAGING = (
    ds.ConstrainedBayesClassifier,
    ds.ScaledPosteriorClassifier,
    ds.PseudoLabelClassifier,
    ds.AutoAdaptClassifier,
)


def plain_model(ours, n_rows):
    """scikit-learn's linear model with the same penalty, converged about as far as ours."""
    if "Regressor" in type(ours).__name__:
        return Ridge(PENALTY * n_rows, tol=1e-6)
    return LogisticRegression(C=1 / (2 * PENALTY * n_rows), tol=1e-6, max_iter=1000)


def fits(ours, n_target_labels, make_peer=plain_model):
    """Ours on all rows, and the peer on the labelled ones."""

    def calls(scene):
        labels = scene.responses if "Regressor" in type(ours).__name__ else scene.y
        y = scene.hide(labels, n_target_labels)
        known = np.flatnonzero(~np.isnan(y))
        X, peer = scene.take(known).X, make_peer(ours, len(known))
        return (
            partial(ours.fit, scene.X, y, domains=scene.domains),
            partial(peer.fit, X, labels[known]),
        )

    return calls


def co_regularized(kind):
    penalties = dict.fromkeys(["source_penalty", "target_penalty", "coupling"], PENALTY)
    ours = kind(source_weight=0.5, unlabelled_penalty=0, **penalties)

    def calls(scene):
        fit, _ = fits(ours, FEW_LABELS)(scene)
        y = fit.args[1]
        known = scene.take(np.flatnonzero(~np.isnan(y)))
        peer = plain.Augmented(plain_model(ours, len(known.y)))
        return fit, partial(peer.fit, known.X, y[~np.isnan(y)], known.domains)

    return calls


def prior(kind):
    ours = kind(source_penalty=PENALTY, target_penalty=PENALTY, coupling=PENALTY)

    def calls(scene):
        fit, _ = fits(ours, FEW_LABELS)(scene)
        y = fit.args[1]
        peer = plain.SourceThenTarget(
            *(plain_model(ours, n) for n in (len(scene.source.y), FEW_LABELS))
        )
        return fit, partial(peer.fit, scene.X, y, scene.domains)

    return calls


def calibrated(ours, n_rows):
    return CalibratedClassifierCV(ours.estimator, ensemble=False)


def network(ours, n_rows):
    """As many steps of the same size, on half as many rows: it has no target's to visit."""
    epochs = max(1, STEPS * ours.batch_size // n_rows)
    return MLPClassifier(ours.hidden_layer_sizes, "logistic", batch_size=64, max_iter=epochs)


def kernel_classifier(scene):
    rows = scene.source.head(1500)
    peer = plain.KernelProjection(kernel="rbf")
    return (
        partial(ds.MDAClassifier().fit, rows.X, rows.y, domains=rows.domains),
        partial(peer.fit, rows.X, np.eye(scene.y.max() + 1)[rows.y]),
    )


def autoencoder(scene):
    ours = ds.neural.SDA((100,), n_steps=STEPS, batch_size=64)
    peer = plain.Encoder(network(ours, len(scene.y)))
    return partial(ours.fit, scene.X), partial(peer.fit, scene.X, scene.y)


def compare(scene):
    model, folds = RidgeClassifier(), {"cv": LeaveOneGroupOut(), "groups": scene.domains}
    return (
        partial(ds.compare, {"ridge": model}, scene.X, scene.y, domains=scene.domains),
        partial(cross_val_score, model, scene.X, scene.y, **folds),
    )


def search(scene):
    model, grid = RidgeClassifier(), {"alpha": [0.1, 10.0]}
    peer = GridSearchCV(model, grid, cv=LeaveOneGroupOut())
    rows = scene.source
    return (
        partial(ds.DomainSearchCV(model, grid).fit, rows.X, rows.y, domains=rows.domains),
        partial(peer.fit, rows.X, rows.y, groups=rows.domains),
    )


def label_free(score):
    def calls(scene):
        model, source = LogisticRegression(), scene.source
        return (
            partial(score, model, source.X, source.y, X_target=scene.target.X),
            partial(cross_val_score, model, source.X, source.y, cv=3),
        )

    return on_many_rows(calls)


def works():
    for kind in (ds.CoRegularizedClassifier, ds.CoRegularizedRegressor):
        name = f"`{kind.__name__}`, fixed"
        yield from estimator_works(name, "predict", co_regularized(kind), "the augmented model")
    for kind in (ds.PriorClassifier, ds.PriorRegressor):
        name = f"`{kind.__name__}`, fixed"
        yield from estimator_works(name, "predict", prior(kind), "two linear models")
    calls = fits(ds.LabelShiftClassifier(LogisticRegression()), 0, calibrated)
    yield from estimator_works(
        "`LabelShiftClassifier`", "predict", calls, "`CalibratedClassifierCV`"
    )
    yield Work("`compare`", "`cross_val_score`", on_many_rows(compare))
    yield from estimator_works("`DomainSearchCV`", "predict", search, "`GridSearchCV`")

    yardstick = partial(estimator_works, equivalent=False)
    for ours, n_labels in (
        (ds.CoRegularizedClassifier(), FEW_LABELS),
        (ds.CoRegularizedRegressor(), FEW_LABELS),
        (ds.GroupDROClassifier(), 0),
        (ds.GroupDRORegressor(), 0),
        (ds.IRMClassifier(), 0),
        (ds.IRMRegressor(), 0),
        (ds.ConstrainedBayesClassifier(n_steps=STEPS), FEW_LABELS),
        (ds.ConstrainedBayesRegressor(n_steps=STEPS), FEW_LABELS),
        (ds.ScaledPosteriorClassifier(n_steps=STEPS), FEW_LABELS),
        (ds.ScaledPosteriorRegressor(), FEW_LABELS),
        (ds.DivDisClassifier(), FEW_LABELS),
        (ds.PseudoLabelClassifier(), 0),
        (ds.AutoAdaptClassifier(), 0),
    ):
        name = f"`{type(ours).__name__}`"
        calls, is_linear = fits(ours, n_labels), not isinstance(ours, AVERAGING)
        yield from yardstick(name, "predict", calls, "one linear model", same_model=is_linear)
    yield from yardstick(
        "`MDAClassifier`", "predict", kernel_classifier, "one `KernelRidge`", same_model=False
    )
    dann = fits(ds.neural.DANNClassifier(strength=0.1, n_steps=STEPS), 0, network)
    yield from yardstick("`DANNClassifier`", "predict", dann, "`MLPClassifier`")
    yield from yardstick("`SDA`", "transform", autoencoder, "`MLPClassifier`")
    for score in (ds.confidence_score, ds.importance_weighted_score, ds.reverse_validation_score):
        yield Work(f"`{score.__name__}`", "`cross_val_score`", label_free(score), False)
