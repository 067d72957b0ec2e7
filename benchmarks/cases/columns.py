"""`ColumnAligner`, against the same steps in NumPy."""

import numpy as np
import pandas as pd

import domainshift as ds
from benchmarks import plain
from benchmarks.pairs import survey_step


class PlainAligner(plain.Step):
    """Each domain's clipped moments, which allow for gaps, are moved onto the sources' mean."""

    def fit(self, X, domains):
        X, groups, moments = plain.dense(X), plain.rows_by_domain(domains), []
        for rows in groups.values():
            part = X[rows]
            low, high = np.nanquantile(part, [0.01, 0.99], axis=0)
            part = part.clip(1.5 * low - high / 2, 1.5 * high - low / 2)
            moments.append([np.nanmean(part, axis=0), np.nanstd(part, axis=0) + 1e-12])
        self.names, (means, deviations) = pd.Index(groups), np.swapaxes(moments, 0, 1)
        self.gains = deviations[self.names != "target"].mean(axis=0) / deviations
        self.offsets = means[self.names != "target"].mean(axis=0) - self.gains * means
        return self

    def transform(self, X, domains):
        codes = self.names.get_indexer(domains)
        moved = plain.dense(X) * self.gains[codes] + self.offsets[codes]
        return pd.DataFrame(moved, X.index, X.columns) if isinstance(X, pd.DataFrame) else moved


CASES = survey_step("`ColumnAligner`", "NumPy", ds.ColumnAligner(), PlainAligner())
