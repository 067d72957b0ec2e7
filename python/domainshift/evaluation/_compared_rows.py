"""Source and target rows of any kind, as a shift report needs them."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._fitting.shuffling import shuffled_order
from domainshift._inputs.frames import column_names
from domainshift._inputs.matrices import check_pair
from domainshift._inputs.mixed_tables import Feature, encode, read_features
from domainshift._inputs.rows import count_rows, join_rows
from domainshift._inputs.types import Data, Integers, Matrix, Name
from domainshift.evaluation._moved_features import compare_features, compare_sparse, feature_table


class ComparedRows:
    """Sparse rows are kept as they are, and any others are read column by column."""

    def __init__(self, source: Data, target: Data) -> None:
        self.n_source = count_rows(source)
        self._features: list[Feature] = []
        self._sparse: Matrix = None
        self.left_out: dict[Name, str]
        if sp.issparse(source) or sp.issparse(target):
            pair = check_pair(source, target, ("X_source", "X_target"))
            self._sparse = self._identity = join_rows(*pair)
            names = column_names(source) or range(self._sparse.shape[1])
            found = compare_sparse(self._sparse[: self.n_source], self._sparse[self.n_source :])
            self._names: list[Name] = [names[j] for j in found]
            self._findings = list(found.values())
            self.left_out = {name: "constant" for j, name in enumerate(names) if j not in found}
        else:
            self._features, self.left_out = read_features(source, target)
            self._names = [feature.name for feature in self._features]
            self._findings = compare_features(self._features, self.n_source)
            self._identity = _fingerprints(self._features, self.n_source + count_rows(target))

    @property
    def is_text(self) -> bool:
        """Whether the rows are sparse counts or nothing but prose."""
        return all(feature.kind == "text" for feature in self._features)

    def feature_table(self, level: float) -> pd.DataFrame:
        return feature_table(self._names, self._findings, level)

    def orders(
        self, rng: np.random.Generator, labels: Integers | None
    ) -> tuple[Integers, Integers]:
        """The source's and the target's rows, shuffled whatever order they came in."""
        source, target = self._identity[: self.n_source], self._identity[self.n_source :]
        return shuffled_order(source, rng, labels), shuffled_order(target, rng)

    def matrix(self, source_rows: Integers, target_rows: Integers) -> Matrix:
        """Some source rows above some target rows, as numbers."""
        rows = np.append(source_rows, self.n_source + target_rows)
        return encode(self._features, rows) if self._sparse is None else self._sparse[rows]


def _fingerprints(features: list[Feature], n_rows: int) -> Matrix:
    """One number for each row, which depends on its values alone."""
    keys = np.zeros(n_rows, np.uint64)
    for feature in features:
        values = feature.values
        if feature.events:
            values = values @ np.random.default_rng(0).random(len(feature.events))
        keys = pd.util.hash_array(keys ^ pd.util.hash_array(np.nan_to_num(values, nan=np.pi)))
    return keys.astype(np.float64)[:, None]
