"""Which method suits which shift, and whether the automatic choice does harm.

    python examples/choosing.py [--quick] [methods] [unseen] [harm]

"methods" and "unseen" print the figures of docs/choosing.md.
Target labels are used for scoring only.
"""

import argparse
import warnings
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.ndimage import rotate
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from domainshift import datasets

PLAIN, AUTO = "No adaptation", "AutoAdaptClassifier"
TROUBLES = ["none", "label shift", "class missing", "5% positives (AUC)", "20 target rows"]


class Task(NamedTuple):
    X: object
    y: np.ndarray
    X_target: object
    X_test: object
    y_test: np.ndarray
    domains: object = None
    by_auc: bool = False


def split(X, y, source, target, domains=None):
    names = None if domains is None else domains[source]
    return Task(X[source], y[source], X[target], X[target], y[target], names)


def pairs(X, y, domains):
    names = np.unique(domains)
    return [split(X, y, domains == a, domains == b) for a, b in permutations(names, 2)]


def each_from_the_rest(X, y, domains):
    return [split(X, y, domains != name, domains == name, domains) for name in np.unique(domains)]


@cache
def rows_of(name):
    """Rows, labels and domains."""
    if name == "heart":
        data = datasets.fetch_heart_disease(complete_rows=True)
    elif name == "surf":
        data = datasets.fetch_office_caltech()
        data.X = data.X / data.X.sum(axis=1, keepdims=True)
    elif name == "digits":
        data = datasets.fetch_mnist_usps()
    else:
        data = datasets.fetch_amazon_reviews(split=name)
    return data.X, data.y, data.domains


def reviews():
    (X, y, domains), (X_test, y_test, test_domains) = rows_of("train"), rows_of("test")
    return [
        split(X, y, domains == a, domains == b)._replace(
            X_test=X_test[test_domains == b], y_test=y_test[test_domains == b]
        )
        for a, b in permutations(np.unique(domains), 2)
    ]


def raw_reviews():
    data = datasets.fetch_amazon_text(unlabelled=False)
    counts = CountVectorizer(max_features=10_000).fit_transform(data.X)
    return pairs(sp.csr_array(counts, dtype=float), data.y.astype(int), data.domains)


def turned_mnist():
    data = datasets.fetch_mnist_sample()
    upright, images, y = data.X[::2], data.X[1::2].reshape(-1, 28, 28), data.y[1::2]
    turned = (
        rotate(images, a, (1, 2), reshape=False, order=1).reshape(-1, 784) for a in (15, 30, 45)
    )
    return [Task(upright, data.y[::2], X, X, y) for X in turned]


def voices():
    data = datasets.fetch_parkinsons()
    groups = np.unique(data.domains, return_inverse=True)[1] % 4
    return each_from_the_rest(data.X, (data.y > np.median(data.y)).astype(int), groups)


def logistic(X):
    """The baseline. Word counts do better unscaled, so they are left so."""
    if sp.issparse(X):
        return LogisticRegression(C=0.1, max_iter=1000)
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))


def methods(X):
    last = LogisticRegression(max_iter=1000)
    weighted = [logistic(X)] if sp.issparse(X) else [StandardScaler(), last]
    models = {
        PLAIN: logistic(X),
        "LabelShiftClassifier": ds.LabelShiftClassifier(logistic(X)),
        "ImportanceWeights": ds.make_pipeline(*weighted[:-1], ds.ImportanceWeights(), weighted[-1]),
    }
    if not sp.issparse(X):
        models["DomainScaler"] = ds.make_pipeline(ds.DomainScaler(), last)
        for step in (ds.CORAL(), ds.SubspaceAlignment(), ds.TCA(), ds.JDA()):
            models[type(step).__name__] = ds.make_pipeline(ds.DomainScaler(), step, last)
    return models | {
        "PseudoLabelClassifier": ds.PseudoLabelClassifier(),
        AUTO: ds.AutoAdaptClassifier(),
    }


def score(name, model, task):
    extra = {} if name == PLAIN else {"X_target": task.X_target}
    if name == AUTO:
        extra["domains"] = task.domains
    model.fit(task.X, task.y, **extra)
    if task.by_auc:
        return 100 * roc_auc_score(task.y_test, model.predict_proba(task.X_test)[:, 1])
    return 100 * model.score(task.X_test, task.y_test)


def scores(tasks, names=None):
    """One row a task, one column a method."""
    return pd.DataFrame(
        {
            name: score(name, model, task)
            for name, model in methods(task.X).items()
            if names is None or name in names
        }
        for task in tasks
    )


def gains(tasks):
    found = scores(tasks, (PLAIN, AUTO))
    return found[AUTO] - found[PLAIN]


def with_trouble(task, trouble, seed):
    """The task on its test rows, with one of `TROUBLES`."""
    rng = np.random.default_rng(seed)
    X, y, X_test, y_test = task.X, task.y, task.X_test, task.y_test
    classes, kept = rng.permutation(np.unique(y)), np.arange(len(y_test))
    if trouble == "label shift":  # classes are thinned geometrically, the last to 15%
        rates = np.geomspace(1, 0.15, len(classes))[np.argsort(classes)]
        kept = kept[rng.random(len(kept)) < rates[y_test]]
    elif trouble == "class missing":
        kept = kept[y_test != classes[0]]
    elif trouble == "20 target rows":
        kept = rng.choice(kept, 20, replace=False)
    elif by_auc := trouble == "5% positives (AUC)":
        y, y_test = (y == classes[0]).astype(int), (y_test == classes[0]).astype(int)
        source, kept = few_positives(y, rng), few_positives(y_test, rng)
        return Task(X[source], y[source], X_test[kept], X_test[kept], y_test[kept], None, by_auc)
    return Task(X, y, X_test[kept], X_test[kept], y_test[kept])


def few_positives(y, rng):
    negatives, positives = np.flatnonzero(y == 0), rng.permutation(np.flatnonzero(y))
    return np.concatenate([negatives, positives[: max(3, len(negatives) // 19)]])


def halves(X, y, seed):
    order = np.random.default_rng(seed).permutation(len(y))[:1200]
    return split(X, y, order[::2], order[1::2])


def pools(quick):
    """Sets of rows with no shift inside them, and how many random splits each gets."""
    yield "wine", *load_wine(return_X_y=True), 2 if quick else 20
    if quick:
        return
    yield "breast cancer", *load_breast_cancer(return_X_y=True), 20
    yield "heart", *rows_of("heart")[:2], 20
    yield "8 × 8 digits", *load_digits(return_X_y=True), 10
    for title, name, domain in [
        ("SURF", "surf", "amazon"),
        ("MNIST", "digits", "mnist"),
        ("books", "train", "books"),
    ]:
        X, y, domains = rows_of(name)
        yield title, X[domains == domain], y[domains == domain], 5


def show(title, table):
    cells = table.map(lambda value: "" if np.isnan(value) else f"{value:.1f}")
    lines = [["", *cells.columns], ["---"] * (cells.shape[1] + 1), *cells.itertuples()]
    print(f"\n{title}\n", *("| " + " | ".join(line) + " |" for line in lines), sep="\n", flush=True)


def method_table(quick):
    tasks = {"Hospitals": each_from_the_rest(*rows_of("heart"))[: 1 if quick else None]}
    if not quick:
        tasks |= {
            "SURF": pairs(*rows_of("surf")),
            "MNIST/USPS": pairs(*rows_of("digits")),
            "Amazon": reviews(),
        }
    found = {name: scores(group) for name, group in tasks.items()}
    show(
        "Mean accuracy",
        pd.DataFrame(
            {name: table.mean() for name, table in found.items()}, index=found["Hospitals"].columns
        ),
    )
    for name, table in found.items():
        print(
            f"{name}, each task:", *(f"{a:.1f}>{b:.1f}" for a, b in table[[PLAIN, AUTO]].to_numpy())
        )


def unseen_table(quick):
    loaders = {"Parkinson's voices": voices}
    if not quick:
        loaders |= {"Amazon raw text": raw_reviews, "Turned MNIST": turned_mnist}
    table = {}
    for name, load in loaders.items():
        found = scores(load()[: 1 if quick else None], (PLAIN, AUTO))
        table[name] = {**found.mean(), "Least gain": (found[AUTO] - found[PLAIN]).min()}
    show("Data on which no setting was chosen", pd.DataFrame(table).T)


def harm_table(quick, first_seed=1000):
    table = {}
    for name, X, y, n_splits in pools(quick):
        table[name] = {}
        for trouble in TROUBLES:
            # One row in twenty is five points, so that case needs more splits.
            seeds = range(first_seed, first_seed + n_splits * (4 if trouble == TROUBLES[-1] else 1))
            table[name][trouble] = gains(
                with_trouble(halves(X, y, s), trouble, s) for s in seeds
            ).mean()
    if not quick:
        shifted = pairs(*rows_of("train"))
        table["Amazon, 12 pairs"] = {
            trouble: gains(
                with_trouble(task, trouble, first_seed + k) for k, task in enumerate(shifted)
            ).mean()
            for trouble in TROUBLES[1:]
        }
    show("Mean gain of AutoAdaptClassifier over no adaptation", pd.DataFrame(table).T)


if __name__ == "__main__":
    tables = {"methods": method_table, "unseen": unseen_table, "harm": harm_table}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}; all by default")
    parser.add_argument("--quick", action="store_true", help="a smoke run of a few seconds")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"unknown table: {', '.join(unknown)}")
    warnings.simplefilter("ignore", ConvergenceWarning)
    for table_name in arguments.tables or tables:
        tables[table_name](arguments.quick)
