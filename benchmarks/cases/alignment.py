"""Scaling, CORAL and the subspace methods. Against skada, they have its settings and objective."""

from functools import partial

from sklearn.decomposition import PCA, KernelPCA
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey_estimator
from benchmarks.pairs import by_domain, pooled

COMPONENTS, ROUNDS = 10, 3
SURF = {
    "SURF amazon to webcam, 1,253 × 800": partial(inputs.surf_pair, "amazon", "webcam"),
    "SURF caltech to amazon, 2,081 × 800": partial(inputs.surf_pair, "caltech", "amazon"),
}
TALL = {"Gaussian rows, 100,000 × 128": partial(inputs.gaussian_pair, 100_000, 128)}
SHORT = {"Gaussian rows, 4,000 × 64": partial(inputs.gaussian_pair, 4000, 64)}


def subspace_alignment(make, converged):
    X, sides = make()
    yield partial(ds.SubspaceAlignment(30, target_domain=-1).fit_transform, X, domains=sides)
    if converged:
        # skada's randomised PCA stops short on SURF. ARPACK is the quickest solver that does not.
        yield lambda: [PCA(30, svd_solver="arpack").fit_transform(X[sides == s]) for s in (1, -1)]
    else:
        peer = plain.skada().SubspaceAlignmentAdapter(30, 0)
        yield partial(peer.fit_transform, X, sample_domain=sides)


def tca_and_skada(make):
    X, sides = make()
    # skada's mu weighs the other term, and its bandwidth is 1 / d.
    ours = ds.TCA(30, gamma=1 / X.shape[1], mu=10, target_domain=-1)
    yield partial(ours.fit_transform, X, domains=sides)
    peer = plain.skada().TransferComponentAnalysisAdapter("rbf", 30, mu=0.1)
    yield partial(peer.fit_transform, X, sample_domain=sides)


def kernel_pca(gamma, n_landmarks):
    if n_landmarks:
        return make_pipeline(Nystroem(gamma=gamma, n_components=n_landmarks), PCA(COMPONENTS))
    return KernelPCA(COMPONENTS, kernel="rbf", gamma=gamma, eigen_solver="randomized")


def tca(scene):
    settings = scene.kernel_settings
    return pooled(ds.TCA(COMPONENTS, **settings), kernel_pca(**settings), scene)


def jda(scene):
    ours = ds.JDA(COMPONENTS, max_iter=ROUNDS, **scene.kernel_settings)
    yield partial(ours.fit, scene.X, scene.hide(scene.y), domains=scene.domains)
    step = kernel_pca(**scene.kernel_settings)
    yield partial(plain.fit_jda, step, scene.X, scene.y, scene.is_target, ROUNDS)


scaler = partial(by_domain, ds.DomainScaler(), plain.PerDomain(StandardScaler()))
coral = partial(by_domain, ds.CORAL(), plain.Coral())
subspaces = partial(
    by_domain, ds.SubspaceAlignment(COMPONENTS), plain.SubspaceAlignment(COMPONENTS)
)

CASES = [
    *(
        Case(
            f"`SubspaceAlignment.fit_transform`, {name}",
            against,
            partial(subspace_alignment, make, converged),
            aim=2,
        )
        for against, converged, data in (
            ("skada `SubspaceAlignmentAdapter`", False, SURF | TALL),
            ("`PCA` of each domain, converged", True, SURF),
        )
        for name, make in data.items()
    ),
    *(
        Case(
            f"`TCA.fit_transform`, {name}",
            "skada `TransferComponentAnalysisAdapter`",
            partial(tca_and_skada, make),
            aim=10,
        )
        for name, make in (SURF | SHORT).items()
    ),
    *survey_estimator("`DomainScaler`", "transform", "`StandardScaler` on each", scaler),
    *survey_estimator("`CORAL`", "transform", "NumPy", coral),
    *survey_estimator("`SubspaceAlignment`", "transform", "`PCA` on each", subspaces),
    *survey_estimator("`TCA`", "transform", "`KernelPCA`, or `Nystroem` and `PCA`", tca),
    *survey_estimator("`JDA`", "transform", "those in rounds", jda),
]
