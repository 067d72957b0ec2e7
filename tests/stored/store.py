"""Stores a fitted estimator for every branch of every estimator's state, with its answers.

Run it with a release installed: `python tests/stored/store.py tests/stored/<release>`.
With `--new` it stores only the cases that no folder has. A file that exists is never written again.

A case is `(model, branch, (X, y, domains))`, and then the name of the fitting method if that is not
`fit`. Cases come from this file, and from `cases()` in each `<family>_cases.py` beside it.
"""

import argparse
import gzip
import pickle
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import is_regressor

import domainshift as ds

METHODS = ("predict", "predict_proba", "decision_function", "predict_std", "transform")

HERE = Path(__file__).parent


def sites(n_rows=60, n_features=4, n_classes=2, move=1.0, gap=2.0, mix=None, seed=0):
    """The sources a and b, and a target whose rows are moved or whose classes are mixed anew."""
    rng = np.random.default_rng(seed)
    domains = np.repeat(["a", "b", "target"], n_rows // 3)
    y = np.arange(len(domains)) % n_classes
    if mix is not None:
        y[domains == "target"] = rng.choice(n_classes, n_rows // 3, p=mix)
    X = rng.normal(size=(len(y), n_features)) + gap * rng.normal(size=(n_classes, n_features))[y]
    X[domains == "target"] += move * rng.normal(size=n_features)
    return X, y, domains


def counts(n_features=40, **options):
    X, y, domains = sites(n_features=n_features, **options)
    return sp.csr_array(np.round(np.maximum(X - 2, 0))), y, domains


def with_X(data, change):
    return change(data[0]), *data[1:]


def unlabelled(data, n_kept=0):
    X, y, domains = data
    y = y.astype(object)
    y[np.flatnonzero(domains == "target")[n_kept:]] = None
    return X, y, domains


def sources(data):
    return tuple(part[data[2] != "target"] for part in data)


def opposite_rule(data):
    X, y, domains = data
    return X, np.where(domains == "target", 1 - y, y), domains


def fitted(model, data, how="fit"):
    """The model, and the rows to ask it about."""
    X, y, domains = data
    if is_regressor(model):
        y = y + np.asarray(X)[:, 0]
    if how == "fit_moments":
        return model.fit_moments(ds.moments(X, y, domains=domains)), X
    if how == "domain_column":
        X, new = X.assign(site=np.where(domains == "target", "oslo", domains)), domains == "target"
        return model.fit(X[~new], y[~new], X_target=X[new]), X
    return getattr(model, how)(X, y, domains=domains), X


def transformer_cases():
    plain, wide, words = sites(), sites(12, 10), counts()
    single = with_X(plain, np.float32)
    named = with_X(plain, lambda X: pd.DataFrame(X).add_prefix("x"))
    one_class = tuple(part[plain[1] == 0] for part in plain)
    for kind in (ds.CORAL, ds.DomainScaler, ds.SubspaceAlignment, ds.EasyAdapt):
        yield kind(), "plain", plain
        yield kind(), "wide", wide
        yield kind(), "float32", single
        yield kind(), "text-columns", named
        yield kind(), "integer-columns", with_X(plain, pd.DataFrame)
    for kind in (ds.CORAL, ds.DomainScaler, ds.SubspaceAlignment):
        yield kind(), "moments", plain, "fit_moments"
    yield ds.CORAL(ridge=0.5), "ridge", plain
    days = np.resize(np.array(["2020-01-01", "2020-01-02"], "datetime64[ns]"), 60)
    yield ds.DomainScaler(), "dates", (*plain[:2], days)
    yield ds.CORAL(ridge=0), "no-ridge", wide
    yield ds.CORAL(), "one-wide-domain", tuple(part[17:] for part in plain)
    yield ds.CORAL(), "awaits-target", sources(plain), "partial_fit"
    yield ds.DomainScaler(), "one-domain", (*plain[:2], None)
    yield ds.MDA(), "exact", sites(n_classes=3)
    yield ds.MDA(), "float32", single
    yield ds.MDA(kernel="polynomial"), "polynomial", plain
    yield ds.MDA(kernel="linear"), "linear", plain
    yield ds.MDA(kernel="linear"), "linear-wide", sites(12, 20)
    yield ds.MDA(kernel="linear"), "moments", plain, "fit_moments"
    yield ds.MDA(n_landmarks=8), "landmarks", plain, "partial_fit"
    yield ds.MDA(n_landmarks=8), "awaits-classes", one_class, "partial_fit"
    yield ds.MDA(), "sparse", words
    yield ds.MSDA(2), "weights", plain
    yield ds.MSDA(2), "factor", sites(6, 40)
    yield ds.MSDA(2, block_size=5), "blocks", words
    yield ds.SCL(2, n_pivots=3), "sparse", words
    yield ds.SCL(2, n_pivots=3, keep_input=False), "new-only", with_X(words, sp.csr_array.toarray)
    for kind in (ds.TCA, ds.JDA):
        yield kind(2), "exact", unlabelled(plain)
        yield kind(2, kernel=None, whiten=True), "features", unlabelled(plain)
        yield kind(2, n_landmarks=8), "landmarks", unlabelled(words)
    yield ds.ImportanceWeights(), "classifier", plain
    yield ds.ImportanceWeights("ulsif", min_effective_share=0.9), "ulsif", plain
    yield ds.LabelledOnly(ds.MDA()), "plain", plain
    yield ds.neural.SDA((3, 2), n_steps=5), "real", plain
    yield ds.neural.SDA(3, n_steps=5), "binary", with_X(plain, lambda X: 1.0 * (X > 0))


def predictor_cases():
    plain, three, words = sites(), sites(n_classes=3), counts()
    few_draws = {"n_chains": 2, "n_draws": 10}
    for kind in (ds.CoRegularizedClassifier, ds.PriorClassifier):
        yield kind(), "three-classes", unlabelled(three, 9)
    for kind in (
        ds.CoRegularizedClassifier,
        ds.PriorClassifier,
        ds.CoRegularizedRegressor,
        ds.PriorRegressor,
    ):
        yield kind(), "linear", plain
        yield kind(fit_intercept=False), "wide", sites(12, 30)
        yield kind(kernel="rbf"), "kernel", sites(18)
        yield kind(kernel="rbf", n_landmarks=8), "landmarks", plain
    for kind in (ds.ConstrainedBayesClassifier, ds.ScaledPosteriorClassifier):
        yield kind(**few_draws), "draws", plain
        yield kind(**few_draws), "three-classes", three
    yield ds.ConstrainedBayesClassifier(n_steps=20, **few_draws), "unmixed", sites(60, 30)
    yield ds.ConstrainedBayesClassifier(sampler="mode", risk="log_loss"), "mode", plain
    yield ds.ScaledPosteriorClassifier(sampler="mode"), "mode", plain
    yield ds.ConstrainedBayesRegressor(**few_draws), "draws", plain
    yield ds.ConstrainedBayesRegressor(sampler="mode"), "mode", plain
    for kind in (ds.ScaledPosteriorRegressor, ds.GroupDRORegressor, ds.IRMRegressor):
        yield kind(), "plain", plain
    for kind in (ds.GroupDROClassifier, ds.IRMClassifier, ds.DivDisClassifier):
        yield kind(), "two-classes", unlabelled(plain, 4)
        yield kind(), "three-classes", unlabelled(three)
    yield small_mda(), "exact", three
    yield small_mda(n_landmarks=8), "landmarks", words
    yield ds.PseudoLabelClassifier(4, scaling="standard"), "standard", unlabelled(plain)
    yield ds.PseudoLabelClassifier(4, scaling="standard"), "sparse", unlabelled(words)
    yield ds.PseudoLabelClassifier(4, scaling="root"), "roots", unlabelled(words, 4)
    yield ds.PseudoLabelClassifier(4, n_neighbors=0), "no-graph", unlabelled(three)
    yield ds.neural.DANNClassifier(3, n_steps=5), "layers", unlabelled(three)
    yield ds.neural.DANNClassifier(module=small_module(), n_steps=5), "module", unlabelled(plain)


def automatic_cases():
    """Between them, they give weight to each candidate, on standardised and on rooted columns."""
    moved = sites(90, move=3, gap=1)
    kind = ds.AutoAdaptClassifier
    yield kind(), "no-target", sources(sites(90))
    yield kind(), "no-shift", unlabelled(sites(move=0))
    yield kind(), "class-mix", unlabelled(sites(240, move=0, mix=[0.9, 0.1]))
    yield kind(), "self-trained", unlabelled(moved)
    words = unlabelled(counts(n_rows=90, move=3, gap=1, seed=2))
    yield kind(validate=False), "self-trained-roots", words
    other_rule = opposite_rule(sites(240, 2, move=0, gap=1, seed=2))
    yield kind(), "target-labels", unlabelled(other_rule, 50)


def composite_cases():
    plain = sites()
    named = with_X(plain, lambda X: pd.DataFrame(X).add_prefix("x"))
    steps = ds.DomainScaler(), "passthrough", ds.CORAL(), small_mda()
    yield ds.make_pipeline(*steps), "arrays", unlabelled(plain)
    by_column = ds.make_pipeline(ds.CORAL(), small_mda(), domain_column="site")
    yield by_column, "domain-column", named, "domain_column"
    yield ds.make_pipeline(ds.CORAL(), ds.MDA()), "transformer", unlabelled(named)
    grid = {"compactness": [3, 30]}
    yield ds.DomainSearchCV(small_mda(), grid), "source-domains", named
    one_source = *plain[:2], np.where(plain[2] == "b", "a", plain[2])
    yield ds.DomainSearchCV(small_mda(), grid), "target-labels", one_source
    yield ds.DomainSearchCV(small_mda(), grid), "label-free", unlabelled(one_source)
    yield ds.DomainSearchCV(small_mda(), grid), "source-folds", sources(one_source)
    mixed = unlabelled(sites(120, move=0, mix=[0.9, 0.1]))
    yield ds.LabelShiftClassifier(small_mda()), "em", mixed
    yield ds.LabelShiftClassifier(small_mda(), method="confusion"), "frame", unlabelled(named, 4)


def small_mda(**options):
    """Composites hold our own classes, since scikit-learn's pickles do not outlive its releases."""
    return ds.MDAClassifier(bandwidths=1, compactness=30, invariance=0, **options)


def small_module():
    import torch

    torch.manual_seed(0)
    return torch.nn.Linear(4, 3)


def answers(model, X):
    """What each method returns for rows of the target and of a source, or else that it refuses."""
    found = {}
    for method in filter(lambda name: hasattr(model, name), METHODS):
        for domains in (None, "a", "target"):
            try:
                output = getattr(model, method)(X, domains=domains)
            except ValueError:
                output = None
            found[method, domains] = as_array(output)
    return found


def attributes(model):
    """The fitted attributes that the class's docstring lists, as far as they are plain values."""
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    listed = [name for name in names if name in type(model).__doc__ and hasattr(model, name)]
    values = {name: getattr(model, name) for name in listed}
    return {name: as_array(value) for name, value in values.items() if not hasattr(value, "fit")}


def as_array(value):
    """Frames and sparse matrices as arrays, and anything else as it is."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_numpy()
    return value.toarray() if sp.issparse(value) else value


def portable(X):
    """A few rows, in a form whose pickle needs no particular version of pandas."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[-5:].to_dict("list")
    return X[-5:].toarray() if sp.issparse(X) else X[-5:]


def restored(rows):
    return pd.DataFrame(rows) if isinstance(rows, dict) else rows


def store(folder, only_new):
    folder.mkdir(exist_ok=True)
    families = [import_module(f"stored.{path.stem}").cases for path in HERE.glob("*_cases.py")]
    for cases in (transformer_cases, predictor_cases, automatic_cases, composite_cases, *families):
        for model, branch, *data in cases():
            name = f"{type(model).__name__}-{branch}.pickle.gz"
            if not ((folder / name).exists() or (only_new and any(HERE.glob(f"*/{name}")))):
                model, X = fitted(model, *data)
                rows = portable(X)
                record = model, rows, answers(model, restored(rows)), attributes(model)
                packed = gzip.compress(pickle.dumps(record, protocol=4), mtime=0)
                (folder / name).write_bytes(packed)
                print(f"Stored {folder / name}")
    if only_new:
        return
    X, y, domains = unlabelled(sites())
    whole = ds.moments(pd.DataFrame(X).add_prefix("x"), y, domains=domains)
    for detail in ("full", "pooled", "diagonal"):
        if not (path := folder / f"{detail}.moments").exists():
            whole.reduced(detail).save(path)
    if not (path := folder / "moments.pkl").exists():
        path.write_bytes(pickle.dumps(whole, protocol=4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--new", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    sys.path.insert(0, str(HERE.parent))
    store(arguments.folder, only_new=arguments.new)
