"""What `shift_report` returns, and how it is shown in a terminal and in a notebook."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import pandas as pd

from domainshift._display import visible, without_mathematics
from domainshift._inputs.mixed_tables import ALL_MISSING, CONSTANT
from domainshift._inputs.names import abridged
from domainshift._inputs.types import Name
from domainshift.bounds import Bound
from domainshift.monitoring._distributions import Distribution
from domainshift.monitoring._html import deliver
from domainshift.monitoring._report_page import report_page
from domainshift.monitoring.performance_result import PerformanceEstimate, in_words

_MOST_SHOWN = 10
_LONGEST_NAME, _LINE = 32, 88


class _Table(NamedTuple):
    """Rows of text under a header. `sides` has < or > for each column's alignment."""

    rows: list[tuple[str, ...]]
    sides: str

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        formats = [f"  {{:{side}{width}}}" for side, width in zip(self.sides, widths, strict=True)]
        return "\n".join("".join(formats).format(*row).rstrip() for row in self.rows)

    def html(self) -> str:
        def line(row: tuple[str, ...], tag: str) -> str:
            sides = ("left" if side == "<" else "right" for side in self.sides)
            cells = (
                f'<{tag} style="text-align:{side};padding:0.2em 0.6em">{escape(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line(row, "td") for row in self.rows[1:])
        head = f"<thead>{line(self.rows[0], 'th')}</thead>"
        return f'<table style="margin:0 0 1em">{head}<tbody>{body}</tbody></table>'


@dataclass(frozen=True, repr=False, eq=False)
class ShiftReport:
    """Whether the target differs from the source, where, and what that does to a model.

    Attributes
    ----------
    shifted : bool
        Whether the overall test or that of any feature found a difference.
    mmd, pvalue : float
        The statistic and the p-value of `mmd_test` on the encoded rows.
    proxy_a_distance : float
        How well a classifier tells the domains apart, from 0 to 2.
    features : DataFrame
        One row for each feature by name, with those that moved most first. `effect` is the gap
        between two shares of rows, from 0 to 1. `pvalue` allows for testing all, `moved` says
        whether it is significant, and `change` describes it.
    left_out : dict
        For each column that was not compared, the reason.
    untested : list
        Those of them that may have changed, of which `shifted` says nothing.
    grouped_by : name or None
        The column whose values were taken as the groups of rows.
    advice : str
        What to try next.
    n_source, n_target : int
        The numbers of rows given.
    subsampled : bool
        Whether the overall test, the distance, the estimate and the bound used only some rows.
    notes : tuple of str
        Remarks on how the report was made, and on its limits.
    estimate : PerformanceEstimate or None
        The model's estimated score on the target, with a 90% interval.
    source_error : float or None
        The classifier's out-of-fold error rate.
    class_mix : DataFrame or None
        For each class, its share of the `source` and its estimated share of the `target`.
        None if a side has too few rows for that.
    bound : Bound or None
        The disagreement bound on the classifier's target error.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> source, target = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> report = ds.shift_report(source, target)
    >>> report.shifted, list(report.features)
    (False, ['effect', 'pvalue', 'moved', 'change'])
    """

    shifted: bool
    mmd: float
    pvalue: float
    proxy_a_distance: float
    features: pd.DataFrame
    left_out: dict[Name, str]
    advice: str
    n_source: int
    n_target: int
    subsampled: bool
    notes: tuple[str, ...] = ()
    source_error: float | None = None
    class_mix: pd.DataFrame | None = None
    bound: Bound | None = None
    grouped_by: Name = None
    estimate: PerformanceEstimate | None = None
    # Those of the first rows of `features`.
    _distributions: tuple[Distribution, ...] = ()

    @property
    def untested(self) -> list[Name]:
        """The columns that were left out, and may have changed."""
        return untested_among(self.left_out)

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, title: str = "Shift report"
    ) -> str | None:
        """Write one self-contained page with the verdict and the moved columns' distributions.

        Parameters
        ----------
        path : str or path, default=None
            The file to write. By default the page is returned.
        title : str, default="Shift report"
            The page's title.

        Returns
        -------
        str or None
            The page, if there is no `path`.
        """
        return deliver(report_page(title, self), path)

    def __repr__(self) -> str:
        blocks = (
            textwrap.fill(block, _LINE) if isinstance(block, str) else block.text()
            for block in (self._headline(), *self._blocks())
        )
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        blocks = "".join(
            f"<p>{escape(block)}</p>" if isinstance(block, str) else block.html()
            for block in self._blocks()
        )
        return without_mathematics(f"<p><b>{escape(self._headline())}</b></p>{blocks}")

    def _headline(self) -> str:
        verdict = "The target differs from the source" if self.shifted else "No clear shift"
        if self.untested and not self.shifted:
            verdict = f"{verdict} where tested" if len(self.features) else "Nothing could be tested"
        parts = [f"{verdict} ({self.n_source:,} source rows, {self.n_target:,} target rows)."]
        if self.untested:
            parts.append(f"Not tested: {named(self.untested, _MOST_SHOWN)}.")
        if self.grouped_by is not None:
            parts.append(f"Rows are grouped by {named([self.grouped_by])}.")
        return " ".join(parts)

    def _blocks(self) -> Iterator[str | _Table]:
        if self.estimate is not None:
            yield in_words(self.estimate)
        yield self._overview()
        if self.features["moved"].any():
            moved = self.features[self.features["moved"]].head(_MOST_SHOWN)
            rows: list[tuple[str, ...]] = [
                (printable(row.Index), f"{row.effect:.2f}", _pvalue(row.pvalue), row.change)
                for row in moved.itertuples()
            ]
            yield _Table([("moved most", "effect", "p-value", "source -> target"), *rows], "<>><")
        if self.class_mix is not None:
            change = (self.class_mix["target"] - self.class_mix["source"]).abs()
            shown = self.class_mix[change.rank(method="first", ascending=False) <= _MOST_SHOWN]
            rows = [(printable(name), f"{a:.1%}", f"{b:.1%}") for name, a, b in shown.itertuples()]
            title = "class" + f" ({len(shown)} of {len(change)})" * (len(shown) < len(change))
            yield _Table([(title, "source", "target (estimated)"), *rows], "<>>")
        if self.left_out:
            listed = [f"{printable(name)} ({reason})" for name, reason in self.left_out.items()]
            yield f"Left out: {abridged(listed, _MOST_SHOWN)}."
        yield from self.notes
        yield f"What to try: {self.advice}"

    def _overview(self) -> _Table:
        n_moved = self.features["moved"].sum()
        rows: list[tuple[str, ...]] = [
            ("measure", "value", ""),
            ("p-value of the MMD test", _pvalue(self.pvalue), ""),
            ("proxy A-distance", f"{self.proxy_a_distance:.2f}", "0 is alike, 2 is apart"),
            ("features that moved", f"{n_moved:,}", f"of {len(self.features):,}"),
        ]
        if self.bound is not None:
            sure = f"{1 - (self.bound.delta or 0):.10g}"
            meaning = "vacuous" if self.bound.vacuous else f"at confidence {sure}"
            rows.append(("source error", f"{self.source_error:.1%}", "out of fold"))
            rows.append(("target error at most", f"{min(self.bound.value, 1):.1%}", meaning))
        return _Table(rows, "<><")


def untested_among(left_out: dict[Name, str]) -> list[Name]:
    """A column that is the same in all rows is known not to have changed."""
    return [name for name, reason in left_out.items() if reason not in (CONSTANT, ALL_MISSING)]


def named(columns: Sequence[Name], most: int = 3) -> str:
    texts = zip(columns, map(printable, columns), strict=True)
    return abridged([repr(t) if isinstance(n, str) else f"column {t}" for n, t in texts], most)


def printable(name: object) -> str:
    """A name as plain text on one short line."""
    text = visible(str(name))
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}...{text[2 - half :]}"


def _pvalue(pvalue: float) -> str:
    return "<0.0001" if pvalue < 1e-4 else f"{pvalue:.4f}"
