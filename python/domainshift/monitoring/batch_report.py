"""What a monitor found in one batch."""

import textwrap
from dataclasses import dataclass

import pandas as pd

from domainshift._inputs.types import Name
from domainshift.monitoring._score_words import score_sentence
from domainshift.monitoring.performance_result import PerformanceEstimate
from domainshift.monitoring.report_result import named, printable

_LINE = 88


@dataclass(frozen=True, repr=False, eq=False)
class BatchReport:
    """What `ShiftMonitor.update` found in one batch. Print it for a verdict.

    Attributes
    ----------
    name : name
        The batch's name, or else its number, from 1.
    n_rows : int
        The number of rows given.
    alarm : bool
        Whether the rows moved: the overall test or that of a column found a difference.
    harmful : bool or None
        Whether the estimated score fell by more than the tolerance. None without a model.
    estimate : PerformanceEstimate or None
        The model's score on the batch, with an interval. None without a model.
    moved : list
        The columns that moved, with those that moved most first.
    features : DataFrame
        Their `effect`, `pvalue` and `change`, as in `ShiftReport`.
    mmd, pvalue : float
        The statistic and p-value of `mmd_test`. Only as many splits are drawn as the verdict needs,
        so the p-value is no lower than 0.01 once a column has moved.
    proxy_a_distance : float
        How well a classifier tells the batch from the reference, from 0 to 2.
    untested : list
        The columns that could not be compared, such as identifiers and the dates of a later period.
    grouped_by : name or None
        The column whose values were taken as the groups of rows.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 300, 3))
    >>> ds.ShiftMonitor().fit(reference).update(batch + [0, 1, 0], name="May")
    Batch May (300 rows) differs from the reference in column 1.
    """

    name: Name
    n_rows: int
    alarm: bool
    harmful: bool | None
    estimate: PerformanceEstimate | None
    mmd: float
    pvalue: float
    proxy_a_distance: float
    untested: list[Name]
    grouped_by: Name
    # The name, effect, p-value and change of each column that moved.
    _findings: list[tuple[Name, float, float, str]]

    @property
    def moved(self) -> list[Name]:
        """The columns that moved, with those that moved most first."""
        return [finding[0] for finding in self._findings]

    @property
    def features(self) -> pd.DataFrame:
        """The effect, p-value and change of each column that moved."""
        index = pd.Index(self.moved, name="feature", tupleize_cols=False)
        rows = [finding[1:] for finding in self._findings]
        table = pd.DataFrame(rows, index, ["effect", "pvalue", "change"])
        return table.astype({"effect": float, "pvalue": float})

    def __repr__(self) -> str:
        verdict = "shows no clear shift" + " where tested" * bool(self.untested)
        if self.alarm:
            where = f"in {named(self.moved, 5)}" if self.moved else "as a whole, in no one column"
            verdict = f"differs from the reference {where}"
        parts = [f"Batch {printable(self.name)} ({self.n_rows:,} rows) {verdict}."]
        if self.untested:
            parts.append(f"Not tested: {named(self.untested, 5)}.")
        if self.estimate is not None:
            parts.append(score_sentence(self.estimate))
        if self.harmful:
            parts.append("That is harmful: it is worse by more than the tolerance.")
        return textwrap.fill(" ".join(parts), _LINE)
