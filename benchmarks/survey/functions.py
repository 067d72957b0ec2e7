"""The primitives, distances and bounds."""

from functools import partial
from itertools import combinations

import numpy as np
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import row_norms

import domainshift as ds
from benchmarks import printed
from benchmarks.survey.work import Work, dense, on_many_rows

KERNELS = ("linear", "rbf", "laplacian", "polynomial", "cosine")
QUADRATIC_ROWS = 2400
GAMMA = 1e-3


def gram(kernel, scene):
    X, Y = scene.new.head(20 * QUADRATIC_ROWS).X, scene.target.head(500).X
    return (
        partial(ds.gram, X, Y, kernel=kernel, gamma=GAMMA),
        partial(pairwise_kernels, X, Y, kernel, filter_params=True, gamma=GAMMA),
    )


def gram_dot(scene):
    X, Y, V = scene.new.X, scene.target.head(500).X, np.ones((500, 3))
    V = V[: Y.shape[0]]
    return partial(ds.gram_dot, X, Y, V, gamma=GAMMA), lambda: rbf_kernel(X, Y, gamma=GAMMA) @ V


def easy_adapt_gram(scene):
    rows = scene.head(QUADRATIC_ROWS)

    def plain():
        codes = np.unique(rows.domains, return_inverse=True)[1]
        return rbf_kernel(rows.X, gamma=GAMMA) * (1 + (codes[:, None] == codes))

    return partial(ds.easy_adapt_gram, rows.X, domains=rows.domains, gamma=GAMMA), plain


def moments(scene):
    return lambda: ds.moments(scene.X).covariance, lambda: np.cov(dense(scene.X), rowvar=False)


def scatter_matrices(scene):
    return (
        partial(ds.scatter_matrices, scene.X, scene.y, domains=scene.domains),
        lambda: printed.scatter_matrices(
            dense(scene.X), scene.y, np.unique(scene.domains, return_inverse=True)[1]
        ),
    )


def of_rows(ours, plain):
    return lambda scene: (partial(ours, scene.X), lambda: plain(dense(scene.X)))


def of_pair(ours, plain, n_rows=None):
    def calls(scene):
        X, Y = scene.source.head(n_rows).X, scene.target.head(n_rows).X
        return partial(ours, X, Y), partial(plain, X, Y)

    return calls


def domain_distances(scene):
    rows = scene.head(QUADRATIC_ROWS)

    def plain():
        gram = rbf_kernel(rows.X, gamma=GAMMA)
        shares = (rows.domains[:, None] == np.unique(rows.domains)).astype(gram.dtype)
        shares /= shares.sum(axis=0)
        means = shares.T @ gram @ shares
        pairs = combinations(range(len(means)), 2)
        return [means[i, i] + means[j, j] - 2 * means[i, j] for i, j in pairs]

    return partial(ds.domain_distances, rows.X, domains=rows.domains, gamma=GAMMA), plain


def cross_validated(scene):
    model = make_pipeline(
        StandardScaler(with_mean=not hasattr(scene.X, "nnz")), LogisticRegression()
    )
    return partial(cross_val_score, model, scene.X, scene.is_target)


def beside_a_domain_classifier(ours):
    return lambda scene: (partial(ours, scene.source.X, scene.target.X), cross_validated(scene))


def bound(function, *, labelled_target=False):
    def calls(scene):
        source, target = scene.source, scene.target
        if labelled_target and len(source.y) <= scene.X.shape[1]:
            return None  # the VC bounds need more rows than features
        model = LogisticRegression().fit(source.X, source.y > 0)
        data = {"X_source": source.X, "y_source": source.y > 0, "X_target": target.X}
        data |= {"y_target": target.y > 0} if labelled_target else {}
        return partial(function, model=model, **data), cross_validated(scene)

    return calls


def largest_ks(X, Y):
    return ks_2samp(dense(X), dense(Y), method="asymp").statistic.max()


def traces(X, Y):
    return [row_norms(Z if hasattr(Z, "nnz") else np.asarray(Z), True).mean() for Z in (X, Y)]


def works():
    for kernel in KERNELS:
        yield Work(f"`gram`, {kernel}", "`pairwise_kernels`", partial(gram, kernel))
    yield Work("`gram_dot`", "`rbf_kernel`", gram_dot)
    whitening = partial(printed.covariance_power, exponent=-0.5)
    mmd, mmd_test = (partial(f, gamma=GAMMA) for f in (ds.mmd, ds.mmd_test))
    stored = partial(printed.mmd, gamma=GAMMA)
    stored_test = partial(printed.mmd_test, gamma=GAMMA, n_permutations=1000)
    classifier = "a cross-validated classifier"
    for work in (
        Work("`easy_adapt_gram`", "`rbf_kernel`", easy_adapt_gram),
        Work("`moments`", "`numpy.cov`", moments),
        Work("`scatter_matrices`", "NumPy", scatter_matrices),
        Work("`whitening_matrix`", "NumPy", of_rows(ds.whitening_matrix, whitening)),
        Work(
            "`marginalized_denoiser`", "NumPy", of_rows(ds.marginalized_denoiser, printed.denoiser)
        ),
        Work("`coral`", "NumPy", of_pair(ds.coral, lambda X, Y: printed.coral(dense(X), dense(Y)))),
        Work("`mmd`", "`rbf_kernel`", of_pair(mmd, stored, QUADRATIC_ROWS)),
        Work("`mmd_test`", "a stored Gram matrix", of_pair(mmd_test, stored_test, 1000)),
        Work("`domain_distances`", "`rbf_kernel`", domain_distances),
        Work("`h_divergence`", "`ks_2samp`", of_pair(ds.h_divergence, largest_ks)),
        Work("`trace_similarity`", "`row_norms`", of_pair(ds.trace_similarity, traces)),
        Work("`proxy_a_distance`", classifier, beside_a_domain_classifier(ds.proxy_a_distance)),
        Work("`shift_report`", classifier, beside_a_domain_classifier(ds.shift_report), False),
        Work("`bounds.disagreement`", classifier, bound(ds.bounds.disagreement), False),
        Work(
            "`bounds.ben_david`",
            classifier,
            bound(ds.bounds.ben_david, labelled_target=True),
            False,
        ),
    ):
        yield work._replace(calls=on_many_rows(work.calls))
