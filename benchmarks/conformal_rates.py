"""Coverage of 90% conformal sets and intervals, in simulations that meet each assumption."""

import argparse

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression

import domainshift as ds

N_NEW = 500


def draw(rng, n_rows, has_classes, move=0.0, offset=0.0):
    """The noise grows along the first column, which `move` shifts. `offset` changes the rule."""
    X = rng.normal(size=(n_rows, 3)) + np.array([move, 0, 0])
    y = 2 * X[:, 1] + offset + np.exp(X[:, 0] / 2) * rng.normal(size=n_rows)
    return X, np.digitize(y, [-1, 1]) if has_classes else y


def no_shift(rng, has_classes):
    return draw(rng, 99, has_classes), {}, draw(rng, N_NEW, has_classes)


def covariate_shift(rng, has_classes):
    shown, new = (draw(rng, N_NEW, has_classes, move=1) for _ in range(2))
    return draw(rng, 1000, has_classes), {"X_target": shown[0]}, new


def new_domain(n_sources):
    def scenario(rng, has_classes):
        parts = [draw(rng, 60, has_classes, offset=rng.normal()) for _ in range(n_sources)]
        source = map(np.concatenate, zip(*parts, strict=True))
        new = draw(rng, N_NEW, has_classes, offset=rng.normal())
        return tuple(source), {"domains": np.repeat(np.arange(n_sources), 60)}, new

    return scenario


def target_labels(rng, has_classes):
    shown, new = (draw(rng, n, has_classes, move=1, offset=2) for n in (19, N_NEW))
    return draw(rng, 99, has_classes), {"X_target": shown[0], "y_target": shown[1]}, new


SCENARIOS = {
    "no shift": no_shift,
    "covariate shift": covariate_shift,
    "4 sources": new_domain(4),
    "20 sources": new_domain(20),
    "19 target labels": target_labels,
}


def covered(model, X, y):
    if hasattr(model, "predict_set"):
        return model.predict_set(X)[np.arange(len(y)), y].mean()
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def coverages(scenario, has_classes, is_frozen, n_runs, is_told=True):
    """Return the coverage of each run. A model that is not told gets the source's rows alone."""
    rng, found = np.random.default_rng(0), []
    model = LogisticRegression() if has_classes else LinearRegression()
    model = FrozenEstimator(model.fit(*draw(rng, 500, has_classes))) if is_frozen else model
    kind = ds.ConformalClassifier if has_classes else ds.ConformalRegressor
    for _ in range(n_runs):
        source, options, new = SCENARIOS[scenario](rng, has_classes)
        fitted = kind(model, assume_held_out=True).fit(*source, **options if is_told else {})
        found.append(covered(fitted, *new))
    return np.array(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    n_runs, table = parser.parse_args().runs, {}
    for name, has_classes in (("sets", True), ("intervals", False)):
        for how in ("source alone", "frozen", "unfitted"):
            runs = {
                scenario: coverages(
                    scenario, has_classes, how != "unfitted", n_runs, how != "source alone"
                )
                for scenario in SCENARIOS
            }
            table[name, how] = (100 * pd.DataFrame(runs)).apply(
                lambda found: f"{found.mean():.1f} ± {found.sem():.1f}"
            )
    print(pd.DataFrame(table).to_string())


if __name__ == "__main__":
    main()
