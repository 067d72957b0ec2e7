"""The three cases in which the constrained posterior can be checked against a known answer.

    python examples/constrained_bayes_theory.py [--quick]

All use a stated bound and prior, and no intercept.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

import domainshift as ds

PLAIN = {"standardize": False, "fit_intercept": False}


def fit(model, data, n_labels):
    in_target = data.domains == "target"
    hidden = in_target & (np.cumsum(in_target) > n_labels)
    return model.fit(data.X, np.ma.MaskedArray(data.y, hidden), domains=data.domains)


def linear_gaussian(repeats):
    """Squared distance from the target's true coefficients."""
    prior = {"prior_scale": 0.05**0.5, **PLAIN}
    for kind in ("zero", "opposite", "fresh"):
        for seed in range(repeats):
            data = ds.datasets.make_linear_gaussian(
                n_target=640, target_spurious=kind, random_state=seed
            )
            errors = pd.Series((data.X @ data.invariant_coef - data.y) ** 2)
            bound = errors.groupby(data.domains).mean().drop("target").max() + 0.05
            settings = {"noise": 0.5, **prior}
            models = {
                "ERM": ds.ScaledPosteriorRegressor(1, **settings),
                "Group DRO": ds.GroupDRORegressor(**prior),
                "P0": ds.ScaledPosteriorRegressor(0, **settings),
                "P1": ds.ScaledPosteriorRegressor(1, **settings),
                "Point": ds.ConstrainedBayesRegressor(bound, sampler="mode", **settings),
                "Constrained Bayes": ds.ConstrainedBayesRegressor(bound, n_steps=100, **settings),
            }
            for name, model in models.items():
                for count in (0,) if name in ("ERM", "Group DRO") else (10, 40, 160, 640):
                    gaps = fit(model, data, count).coef_ - data.coef["target"]
                    yield f"{kind}: {name}", count, gaps @ gaps


def pathology(n_rows):
    """Probability of the true label of a target row."""
    data = ds.datasets.make_spurious("pathology", n_per_source=n_rows, random_state=0)
    settings = {"prior_scale": 1, "n_steps": 1000, "n_draws": 500, **PLAIN}
    models = {
        "P0": ds.ScaledPosteriorClassifier(0, **settings),
        "P1 (mode)": ds.ScaledPosteriorClassifier(1, sampler="mode", **settings),
        "Constrained Bayes": ds.ConstrainedBayesClassifier(0.05, **settings),
    }
    for name, model in models.items():
        for count in (1, 4, 16, 900, 1100):
            yield name, count, fit(model, data, count).predict_proba([[1, -1]])[0, 1]


def noisy_spurious(repeats):
    """Accuracy on the unlabelled target rows."""
    settings = {"prior_scale": 1, "n_steps": 800, **PLAIN}
    models = {
        "P0": ds.ScaledPosteriorClassifier(0, **settings),
        "P1 (mode)": ds.ScaledPosteriorClassifier(1, sampler="mode", **settings),
        "Exact": ds.ConstrainedBayesClassifier(0.1, **settings),
        "Line search": ds.ConstrainedBayesClassifier(0.1, sampler="langevin", **settings),
    }
    for seed in range(repeats):
        data = ds.datasets.make_spurious(random_state=seed)
        for name, model in models.items():
            for count in (4, 16, 64, 256):
                yield name, count, fit(model, data, count).score(data.X[-1700:], data.y[-1700:])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a smoke run on small subsets")
    quick = parser.parse_args().quick
    # These runs are short on purpose, and are averaged.
    warnings.simplefilter("ignore", ConvergenceWarning)
    studies = {linear_gaussian: (30, 1), pathology: (100_000, 1000), noisy_spurious: (12, 1)}
    for study, sizes in studies.items():
        frame = pd.DataFrame(study(sizes[quick]), columns=["method", "labels", "value"])
        means = frame.pivot_table("value", "method", "labels", sort=False).sort_index(axis=1)
        print(f"\n{study.__name__}: {study.__doc__}\n{means.round(3).to_string(na_rep='')}")


if __name__ == "__main__":
    main()
