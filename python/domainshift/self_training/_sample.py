"""The rows of one fit: labelled source rows, then the target's, each in a fixed order."""

from typing import Any, NamedTuple

import numpy as np

from domainshift._compute.sampling import row_keys
from domainshift._inputs.labels import UNLABELLED, check_classes
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Floats, Integers, Mask, Matrix
from domainshift._models.subsamples import evenly

# The neighbour graph is quadratic in the target's rows, and more of them teach little more.
MOST_TARGET_ROWS = 10_000


class Sample(NamedTuple):
    """Every class has rows among the first `n_source`. Domains are codes below `n_domains`."""

    X: Matrix
    labels: Integers
    domains: Integers
    n_source: int
    n_classes: int
    n_domains: int
    target_code: int

    @property
    def source(self) -> slice:
        return slice(0, self.n_source)

    @property
    def target(self) -> slice:
        return slice(self.n_source, len(self.labels))

    @property
    def n_target(self) -> int:
        return len(self.labels) - self.n_source

    @property
    def y(self) -> Integers:
        return self.labels[self.source]

    @property
    def prior(self) -> Floats:
        return np.bincount(self.y) / self.n_source

    @property
    def cells(self) -> Integers:
        """The class of each source row, and `n_classes` for the target's rows."""
        return np.concatenate([self.y, np.full(self.n_target, self.n_classes)])


def read_sample(estimator: Any, rows: Stack, is_target: Mask) -> Sample:
    """Order the checked rows, and record `classes_` and `domains_` on the estimator."""
    classes, names = check_classes(rows.y, len(is_target)), rows.domains.names
    if not (classes.labelled & ~is_target).any():
        raise ValueError("y labels no source row; label some rows outside the target domain.")
    estimator.classes_, estimator.domains_ = classes.names, names
    # Self-training would amplify the rounding that another order of the rows brings.
    order = np.lexsort((classes.codes, row_keys(rows.X)))
    target_code = names.index(estimator.target_domain) if is_target.any() else len(names)
    whole = Sample(
        rows.X,
        classes.codes,
        rows.domains.codes,
        0,
        len(classes.names),
        max(len(names), target_code + 1),
        target_code,
    )
    in_target = is_target[order]
    return arrange(whole, order[~in_target & classes.labelled[order]], order[in_target])


def arrange(sample: Sample, source: Integers, target: Integers) -> Sample:
    """Some rows of a sample as source and target. Target rows stand in for a missing class."""
    is_labelled = sample.labels[target] != UNLABELLED
    labelled = target[is_labelled]
    new = labelled[~np.isin(sample.labels[labelled], sample.labels[source])]
    kept = is_labelled.copy()
    kept[evenly(len(target), MOST_TARGET_ROWS)] = True
    rows = np.concatenate([source, new, target[kept]])
    return sample._replace(
        X=sample.X[rows],
        labels=sample.labels[rows],
        domains=sample.domains[rows],
        n_source=len(source) + len(new),
    )
