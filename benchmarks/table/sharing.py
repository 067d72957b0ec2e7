"""Co-regularisation and SCL."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier

import domainshift as ds
from benchmarks import inputs
from benchmarks.table.harness import Case

# With three equal penalties of 1 / 3 of this, the cost is plain EasyAdapt's.
PENALTY = 0.003
SAME_OBJECTIVE = 1e-9


def augmented_peer(peer, X, y, domains):
    """scikit-learn's fit on a ready augmented matrix, at the loosest `tol` that is as good."""
    augmented = ds.EasyAdapt().fit_transform(X, domains=domains)
    is_ridge = isinstance(peer, Ridge)
    ours = (ds.CoRegularizedRegressor if is_ridge else ds.CoRegularizedClassifier)(
        source_weight=np.mean(domains == "source"),
        **dict.fromkeys(["source_penalty", "target_penalty", "coupling"], PENALTY / 3),
        fit_intercept=False,
    )
    least = ours.fit(X, y, domains=domains).objective_
    strength = {"alpha": PENALTY * len(y)} if is_ridge else {"C": 1 / (2 * PENALTY * len(y))}
    for tol in 10.0 ** -np.arange(3, 12):
        peer.set_params(tol=tol, fit_intercept=False, max_iter=5000, **strength).fit(augmented, y)
        z = augmented @ peer.coef_.ravel()
        losses = (z - y) ** 2 if is_ridge else np.logaddexp(0, (1 - 2 * y) * z)
        if losses.mean() + PENALTY * np.sum(peer.coef_**2) <= least * (1 + SAME_OBJECTIVE):
            break
    return partial(ours.fit, X, y, domains=domains), partial(peer.fit, augmented, y)


def co_regularized_cases(reviews, y):
    domains = np.repeat(["source", "target"], [2000, 1000])
    tables = {
        "3,000 Amazon rows": (reviews[:3000], y[:3000]),
        "3,000 × 200 dense": inputs.labelled(3000, 200, n_classes=2)[:2],
    }
    for name, (X, labels) in tables.items():
        for solver in ("lbfgs", "newton-cg", "liblinear"):
            ours, peer = augmented_peer(LogisticRegression(solver=solver), X, labels, domains)
            against = f"`LogisticRegression`, {solver}, augmented"
            yield Case(f"`CoRegularizedClassifier.fit`, {name}", ours, against, peer, 2)
        ours, peer = augmented_peer(Ridge(), X, labels.astype(float), domains)
        yield Case(f"`CoRegularizedRegressor.fit`, {name}", ours, "`Ridge`, augmented", peer, 2)


def scl_cases(X, y):
    domains = np.repeat(["source", "target"], 2000)
    pivots = ds.SCL().fit(X, y, domains=domains).pivots_

    def one_by_one():
        for pivot in pivots:
            masked = X.copy()
            masked.data[X.indices == pivot] = 0
            present = X[:, [pivot]].toarray()[:, 0] > 0
            SGDClassifier(loss="modified_huber", random_state=0).fit(masked, present)

    for predictor in ("ridge", "modified_huber"):
        fit = partial(ds.SCL(predictor=predictor).fit, X, y, domains=domains)
        work = f"`SCL.fit`, {predictor}, 500 pivots, 4,000 Amazon rows"
        yield Case(work, fit, "one `SGDClassifier` a pivot", one_by_one, 3)


def cases():
    data = ds.datasets.fetch_amazon_reviews(split="train")
    rows = np.isin(data.domains, ["books", "kitchen"])
    X, y = sp.csr_array(data.X[rows]), data.y[rows]
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    yield from co_regularized_cases(X, y)
    yield from scl_cases(X, y)
