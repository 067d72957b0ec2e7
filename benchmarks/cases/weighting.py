"""Importance weights, label shift and TrAdaBoost."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
from scipy.optimize import Bounds, minimize
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import cross_val_predict

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey, survey_estimator
from benchmarks.pairs import supervised
from benchmarks.scenes import FEW_LABELS, QUADRATIC_ROWS

KMM_STEPS, KLIEP_STEPS = 10, 1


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
    """Both sides weigh the rows out of fold, and keep a fit on all rows for new ones."""
    X, is_target = scene.X, scene.is_target
    model = plain.scaled_logistic(X, C=10 / X.shape[1])

    def peer():
        cross_val_predict(model, X, is_target, method="decision_function")
        model.fit(X, is_target)
        return SimpleNamespace(predict_weights=lambda new: np.exp(model.decision_function(new)))

    return partial(ds.ImportanceWeights().fit, X, domains=scene.domains), peer


class PlainRatio:
    """A sum of RBF kernels on 100 target rows. Several settings are chosen among on five folds."""

    def __init__(self, solve, loss, gammas):
        self.solve, self.loss, self.gammas = solve, loss, gammas

    def fit(self, X, is_target):
        X = X if sp.issparse(X) else np.asarray(X)
        self.centres = (target := X[is_target])[:100]
        sides = [
            euclidean_distances(Z, self.centres, squared=True) for Z in (X[~is_target], target)
        ]
        self.gamma = (
            min(self.gammas, key=partial(self.held_out_loss, sides))
            if len(self.gammas) > 1
            else self.gammas[0]
        )
        source, target = (np.exp(-self.gamma * side) for side in sides)
        self.coef = self.solve(source, target)
        self.weights = source @ self.coef
        return self

    def held_out_loss(self, sides, gamma):
        sides, total = [np.exp(-gamma * side) for side in sides], 0
        for fold in range(5):
            coef = self.solve(*(np.delete(side, slice(fold, None, 5), axis=0) for side in sides))
            total += self.loss(*(side[fold::5] @ coef for side in sides))
        return total

    def predict_weights(self, X):
        return rbf_kernel(X, self.centres, gamma=self.gamma) @ self.coef


def least_squares(source, target):
    system = source.T @ source / len(source) + 0.1 * np.eye(source.shape[1], dtype=source.dtype)
    return np.linalg.solve(system, target.mean(axis=0)).clip(0)


def most_likely(source, target):
    """EM, to our tolerance."""
    means = source.mean(axis=0) + 1e-30
    values, shares = target / means, np.full_like(means, 1 / len(means))
    for _ in range(2000):
        factors = (1 / (values @ shares)) @ values / len(values)
        shares = np.maximum(shares * factors, 1e-15)
        if not factors.max() - 1 >= 1e-3:
            break
    return shares / means


RATIOS = {
    "uLSIF": (least_squares, lambda source, target: (source**2).mean() / 2 - target.mean()),
    "KLIEP": (most_likely, lambda source, target: np.log(source.mean() / target).mean()),
}


def kernel_ratio(method, multiples, scene):
    gammas = [scene.kernel_settings["gamma"] * multiple for multiple in multiples]
    # The same centres on both sides, since they decide how many steps EM takes.
    centres = scene.target.head(100).X
    ours = ds.ImportanceWeights(method.lower(), gamma=gammas, ridge=0.1, n_landmarks=centres)
    peer = PlainRatio(*RATIOS[method], gammas)
    return partial(ours.fit, scene.X, domains=scene.domains), partial(
        peer.fit, scene.X, scene.is_target
    )


def kernel_means(scene):
    """SciPy's L-BFGS-B on the same objective, without the constraint on the mean."""
    scene, ridge = scene.head(QUADRATIC_ROWS), 0.01
    source, target, gamma = scene.source.X, scene.target.X, scene.kernel_settings["gamma"]

    def peer():
        gram, n = rbf_kernel(source, gamma=gamma), source.shape[0]
        kappa = n * rbf_kernel(source, target, gamma=gamma).mean(axis=1)

        def objective(w):
            sums, excess = gram @ w.astype(gram.dtype), n * ridge * (w - 1)
            return w @ (sums / 2 - kappa) + excess @ (w - 1) / 2, sums - kappa + excess

        options = {"gtol": 1e-3 * n * ridge}
        return minimize(objective, np.ones(n), jac=True, bounds=Bounds(0, 1000), options=options).x

    ours = ds.ImportanceWeights("kmm", gamma=gamma, ridge=ridge)
    return partial(ours.fit, scene.X, domains=scene.domains), peer


def weighted_pipeline(scene):
    X, y, is_target = scene.X, scene.responses, scene.is_target
    ours, source = ds.make_pipeline(ds.ImportanceWeights(cv=None), Ridge()), scene.source.X

    def peer():
        classifier = plain.scaled_logistic(X, C=10 / X.shape[1]).fit(X, is_target)
        return Ridge().fit(source, y[~is_target], np.exp(classifier.decision_function(source)))

    return partial(ours.fit, X, scene.hide(y), domains=scene.domains), peer


def kmm(n_rows, by_default=False):
    """skada's objective, in as many steps as get below the value that skada's solver stops at."""
    X, sides = inputs.gaussian_pair(2 * n_rows, 32)
    settings = {"gamma": 1 / 32, "ridge": 0, "max_iter": KMM_STEPS, "tol": 0}
    ours = ds.ImportanceWeights("kmm", target_domain=-1, **{} if by_default else settings)
    yield partial(ours.fit, X, domains=sides)
    yield partial(plain.skada().KMMReweightAdapter(gamma=1 / 32).fit, X, sample_domain=sides)


def kliep(n_rows, by_default=False):
    """In as many steps as get above the likelihood at which skada stops."""
    X, sides = inputs.gaussian_pair(2 * n_rows, 32)
    settings = {} if by_default else {"max_iter": KLIEP_STEPS, "tol": 0}
    ours = ds.ImportanceWeights("kliep", gamma=1 / 32, target_domain=-1, **settings)
    yield partial(ours.fit, X, domains=sides)
    peer = plain.skada().KLIEPReweightAdapter(1 / 32, random_state=0)
    yield partial(peer.fit, X, sample_domain=sides)


class PlainTrAdaBoost:
    def __init__(self, model):
        self.model = model

    def fit(self, X, y, is_target):
        weights, self.models, self.votes = np.ones(len(y)), [], []
        discount = 1 / (1 + np.sqrt(2 * np.log((~is_target).sum()) / 10))
        for _ in range(10):
            weights /= weights.mean()
            model = clone(self.model).fit(X, y, weights)
            errors = model.predict(X) - y
            errors = errors != 0 if is_classifier(model) else abs(errors) / abs(errors).max()
            error = np.average(errors[is_target], weights=weights[is_target]).clip(0.001, 0.499)
            weights *= np.where(is_target, (1 - error) / error, discount) ** errors
            self.models.append(model)
            self.votes.append(np.log((1 - error) / error))
        return self

    def predict(self, X):
        models, votes = self.models[5:], np.array(self.votes[5:])
        if is_classifier(self.model):
            shares = np.average([model.predict_proba(X) for model in models], 0, votes)
            return models[0].classes_[shares.argmax(axis=1)]
        values = np.column_stack([model.predict(X) for model in models])
        order = values.argsort(axis=1)
        middle = (votes[order].cumsum(axis=1) < votes.sum() / 2).sum(axis=1, keepdims=True)
        return np.take_along_axis(values, np.take_along_axis(order, middle, 1), 1)[:, 0]


def tradaboost(kind, model, scene):
    labels = scene.y if is_classifier(model) else scene.responses
    y = scene.hide(labels, FEW_LABELS)
    known = scene.take(rows := np.flatnonzero(~np.isnan(y)))
    ours = partial(kind(model).fit, scene.X, y, domains=scene.domains)
    return ours, partial(PlainTrAdaBoost(model).fit, known.X, labels[rows], known.is_target)


def label_shift(scene):
    peer = CalibratedClassifierCV(LogisticRegression(), ensemble=False)
    return supervised(ds.LabelShiftClassifier(LogisticRegression()), 0, lambda *_: peer, scene)


GAUSSIAN = "`ImportanceWeights.fit_weights`, Gaussian rows, 200,000 × 24"
SURF = "`ImportanceWeights.fit_weights`, SURF caltech to amazon, 2,081 × 800"
SKADA = "skada `DiscriminatorReweightAdapter`"
BOOSTED = (ds.TrAdaBoostClassifier, LogisticRegression()), (ds.TrAdaBoostRegressor, Ridge())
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
            ("KLIEP", "skada `KLIEPReweightAdapter`", kliep, (3000,), 1),
            ("KLIEP's defaults", "the same", partial(kliep, by_default=True), (3000,), None),
        )
        for n in sizes
    ),
    *(
        case
        for kind, model in BOOSTED
        for case in survey_estimator(
            f"`{kind.__name__}`", "predict", "a loop", partial(tradaboost, kind, model)
        )
    ),
    *survey_estimator(
        "`ImportanceWeights`", "predict_weights", "`cross_val_predict`", classifier_weights
    ),
    *survey("`ImportanceWeights` in a pipeline, fit", "scikit-learn", weighted_pipeline),
    *survey("`ImportanceWeights`, KMM, fit", "L-BFGS-B", kernel_means),
    *(
        case
        for method in RATIOS
        for name in [f"`ImportanceWeights`, {method}"]
        for case in (
            *survey_estimator(name, "predict_weights", "NumPy", partial(kernel_ratio, method, [1])),
            *survey(
                f"{name}, three bandwidths", "NumPy", partial(kernel_ratio, method, [0.5, 1, 2])
            ),
        )
    ),
    *survey_estimator("`LabelShiftClassifier`", "predict", "`CalibratedClassifierCV`", label_shift),
]
