"""Constrained Bayes beside its rivals, at 0, 4, 16, 64 and 256 target labels.

    python examples/constrained_bayes.py [task ...] [--repeats N] [--quick]

Each cell is mean / unfavourable accuracy. Unfavourable is the 20th percentile over the repeats, in
the target where that is lowest. Labelled rows are redrawn for each repeat and never scored. The
office task samples 8,010 parameters, and takes hours.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import normalize

import domainshift as ds

LABELS = (0, 4, 16, 64, 256)
LEAST_SCORED = 30


def generated(variant):
    def splits(repeats, quick):
        for seed in range(repeats):
            data = ds.datasets.make_spurious(
                variant, n_per_source=500 if quick else None, random_state=seed
            )
            yield data.X, data.y, data.domains, "target", [seed]

    return splits


def colored_digits(repeats, quick):
    digits = ds.datasets.fetch_mnist_sample()
    rows = slice(None, None, 5 if quick else 1)
    data = ds.datasets.make_colored_digits(
        digits.X[rows],
        digits.y[rows],
        label_noise=0.1,
        source_color_flips=(0, 0.05, 0.1),
        random_state=0,
    )
    features = PCA(50, random_state=0).fit(data.X[data.domains != "target"])
    yield features.transform(data.X), data.y, data.domains, "target", range(repeats)


def office_caltech(repeats, quick):
    data = ds.datasets.fetch_office_caltech()
    X = ds.DomainScaler().fit_transform(normalize(data.X, "l1"), domains=data.domains)
    X = X[:, : 20 if quick else None].astype(np.float32)
    for target in np.unique(data.domains)[: 1 if quick else None]:
        yield X, data.y, data.domains, target, range(repeats)


def hospitals(repeats, quick):
    data = ds.datasets.fetch_heart_disease()
    recorded = data.X[:, :10]
    for target in np.unique(data.domains):
        imputer = SimpleImputer(strategy="median").fit(recorded[data.domains != target])
        yield imputer.transform(recorded), data.y, data.domains, target, range(repeats)


TASKS = {
    "spurious": (generated("noisy"), 40),
    "pathology": (generated("pathology"), 1),
    "digits": (colored_digits, 10),
    "office": (office_caltech, 3),
    "hospitals": (hospitals, 20),
}


def scores(X, y, domains, target, seeds, labels, steps):
    """Rows of (method, labels, target, accuracy) for one split."""
    in_target = domains == target
    sources = {"X": X[~in_target], "y": y[~in_target], "domains": domains[~in_target]}
    X, y = X[in_target], y[in_target]
    # These do not train on the target's labels, so one fit serves all the repeats.
    fixed = {
        "ERM": ds.ScaledPosteriorClassifier(sampler="mode").fit(**sources, X_target=X),
        "Group DRO": ds.GroupDROClassifier().fit(**sources),
        "IRM": ds.IRMClassifier().fit(**sources),
    }
    divdis = ds.DivDisClassifier().fit(**sources, X_target=X)
    unselected = divdis.predict(X)
    # Sampling P1 reads every source row twice a step; with that many rows, its mode stands in.
    is_large = sources["X"].size > 5e4
    adaptive = {
        "P0": ds.ScaledPosteriorClassifier(0, n_steps=steps),
        "P1": ds.ScaledPosteriorClassifier(
            1, sampler="mode" if is_large else "exact", n_steps=steps
        ),
        "Constrained Bayes": ds.ConstrainedBayesClassifier(n_steps=steps),
    }
    for count in (count for count in labels if count + LEAST_SCORED <= len(y)):
        for seed in seeds if count else seeds[:1]:
            shown = np.random.default_rng(seed).permutation(len(y)) < count
            known = np.ma.MaskedArray(y, ~shown)
            predicted = {name: model.predict(X) for name, model in fixed.items()}
            predicted["DivDis"] = (
                divdis.select_head(X[shown], y[shown]).predict(X) if count else unselected
            )
            for name, model in adaptive.items():
                if count or name != "P0":
                    model.set_params(random_state=seed).fit(**sources, X_target=X, y_target=known)
                    predicted[name] = model.predict(X)
            for name, values in predicted.items():
                yield name, count, target, 100 * np.mean((values == y)[~shown])


def table(rows):
    frame = pd.DataFrame(rows, columns=["method", "labels", "target", "accuracy"])
    by_target = frame.groupby(["method", "labels", "target"]).accuracy
    mean = by_target.mean().groupby(["method", "labels"]).mean()
    unfavourable = by_target.quantile(0.2).groupby(["method", "labels"]).min()
    cells = (mean.map("{:.1f}".format) + " / " + unfavourable.map("{:.1f}".format)).unstack()
    cells["mean with labels"] = mean.unstack().drop(columns=0).mean(axis=1).map("{:.1f}".format)
    order = ["ERM", "Group DRO", "IRM", "DivDis", "P0", "P1", "Constrained Bayes"]
    return cells.loc[order].fillna("").to_string()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", help=f"some of {', '.join(TASKS)}; by default all")
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--quick", action="store_true", help="a smoke run on small subsets")
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(TASKS):
        parser.error(f"unknown tasks: {', '.join(sorted(unknown))}")
    if options.quick:  # too short for the chains to mix
        warnings.simplefilter("ignore", ConvergenceWarning)
    labels, steps = ((0, 16), 20) if options.quick else (LABELS, "auto")
    for name in options.tasks or TASKS:
        splits, repeats = TASKS[name]
        repeats = 1 if options.quick else options.repeats or repeats
        rows = [
            row for split in splits(repeats, options.quick) for row in scores(*split, labels, steps)
        ]
        print(f"\n{name}, {repeats} repeats\n{table(rows)}", flush=True)


if __name__ == "__main__":
    main()
