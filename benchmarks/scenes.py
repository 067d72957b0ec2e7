"""The kinds of input. Each has labelled sources and a target, in shuffled rows."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from benchmarks import inputs

FEW_LABELS = 60
# Work that grows with the square of the rows takes so many, or else landmarks.
QUADRATIC_ROWS, EXACT_ROWS, LANDMARKS = 2400, 4000, 300


@dataclass
class Scene:
    X: Any
    y: np.ndarray
    domains: np.ndarray
    # Whether only the first row is transformed or predicted.
    one_row: bool = False

    def take(self, rows):
        X = self.X.iloc[rows] if isinstance(self.X, pd.DataFrame) else self.X[rows]
        if isinstance(X, np.ndarray) and self.X.flags.f_contiguous:
            X = np.asfortranarray(X)
        return replace(self, X=X, y=self.y[rows], domains=self.domains[rows])

    def head(self, n_rows):
        """For work that grows with the square of the rows. None keeps them all."""
        return self if n_rows is None else self.take(slice(n_rows))

    @cached_property
    def is_target(self):
        return self.domains == "target"

    @cached_property
    def source(self):
        return self.take(np.flatnonzero(~self.is_target))

    @cached_property
    def target(self):
        return self.take(np.flatnonzero(self.is_target))

    @cached_property
    def new(self):
        """The rows to transform or predict."""
        return self.head(1) if self.one_row else self

    @cached_property
    def responses(self):
        return self.y + np.random.default_rng(0).standard_normal(len(self.y))

    @property
    def kernel_settings(self):
        n_rows, width = self.X.shape
        return {"gamma": 0.3 / width, "n_landmarks": None if n_rows <= EXACT_ROWS else LANDMARKS}

    def hide(self, labels, n_kept=0):
        """The labels, missing in all but so many target rows."""
        return np.where(self.is_target & (self.is_target.cumsum() > n_kept), np.nan, labels)


@cache
def make_scene(n_rows, n_features, n_classes=3, n_domains=3, convert=np.asarray, one_row=False):
    X, _, codes = inputs.labelled(n_rows, n_features, 1, n_domains, seed=5)
    # The classes take turns within each domain, so that it has them all.
    y = pd.Series(codes).groupby(codes).cumcount().to_numpy() % n_classes
    X += 2 * np.random.default_rng(7).standard_normal((n_classes, n_features))[y] / n_features**0.5
    names = np.array(["target", *(f"site {k}" for k in range(1, n_domains))], object)
    return Scene(convert(X), y, names[codes], one_row)


def as_counts(X):
    counts = inputs.counts(*X.shape, per_row=40, seed=5)
    counts.data[X[counts.nonzero()] < 0] = 0
    counts.eliminate_zeros()
    return sp.csr_array(counts)


MEDIUM = 3000, 150
SCENES = {
    "1 row": partial(make_scene, *MEDIUM, one_row=True),
    "small": partial(make_scene, 200, 12, n_classes=2),
    "tall": partial(make_scene, 60_000, 20, n_classes=2),
    "wide": partial(make_scene, 300, 1500),
    "large": partial(make_scene, 12_000, 500),
    "sparse": partial(make_scene, 2400, 2000, n_classes=2, convert=as_counts),
    "float32": partial(make_scene, *MEDIUM, convert=partial(np.asarray, dtype=np.float32)),
    "Fortran": partial(make_scene, *MEDIUM, convert=np.asfortranarray),
    "frame": partial(make_scene, *MEDIUM, convert=lambda X: pd.DataFrame(X).add_prefix("x")),
    "classes": partial(make_scene, 3000, 60, n_classes=30),
    "domains": partial(make_scene, 3000, 60, n_domains=25),
}
MANY_ROWS = [name for name in SCENES if name != "1 row"]
