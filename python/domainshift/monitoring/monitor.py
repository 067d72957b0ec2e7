"""Watching rows that keep arriving: whether they moved, and whether that harms a model."""

import hashlib
import os
from dataclasses import replace
from itertools import count
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import ndtri
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.frames import column_names, has_column, pop_column, require_same_order
from domainshift._inputs.labels import as_column
from domainshift._inputs.matrices import (
    check_matrix,
    match_fitted_columns,
    record_columns,
    require_fitted_width,
    to_dense,
)
from domainshift._inputs.mixed_tables import IDENTIFIER, as_frame, read_table
from domainshift._inputs.names import listing, plain_name
from domainshift._inputs.parameters import check_count, check_number, check_seed
from domainshift._inputs.rows import as_rows, count_rows, take_rows
from domainshift._inputs.types import Column, Data, Integers, Name, Seed
from domainshift._models.fitting import copy_of, without_domain_column
from domainshift._models.folds import shuffled_order, value_keys
from domainshift._models.repeats import check_groups
from domainshift.base import DomainEstimator, all_or_nothing
from domainshift.monitoring._distributions import Distribution
from domainshift.monitoring._html import deliver
from domainshift.monitoring._monitor_page import monitor_page
from domainshift.monitoring._reference import Reference
from domainshift.monitoring._score_words import harm_limit, is_worse
from domainshift.monitoring._stored_rows import restore_rows, store_rows, with_names
from domainshift.monitoring.batch_report import BatchReport
from domainshift.monitoring.performance import PerformanceEstimator
from domainshift.monitoring.performance_result import PerformanceEstimate
from domainshift.monitoring.report_result import untested_among

_FEWEST_IN_REFERENCE, _FEWEST_IN_BATCH = 20, 4
_OF_DRIFT = ("n_rows", "alarm", "moved", "mmd", "pvalue", "proxy_a_distance")
_OF_SCORE = {"estimate": "value", "low": "low", "high": "high", "n_labels": "n_labels"}


class ShiftMonitor(DomainEstimator):
    """Compare each new batch of rows with a reference, and estimate a model's score on it.

    The tests are those of `shift_report`, at a level that holds for a whole stream of batches.
    `alarm` says that a batch's rows moved, and `harmful` that the estimated score fell.

    Parameters
    ----------
    model : fitted classifier or regressor, default=None
        Bare or in a `FrozenEstimator`. It is never changed. Without one, only the rows are watched.
    scoring : str, default=None
        A metric of `estimate_performance`. By default accuracy, or RMSE for a regressor.
    pos_label : label, default=None
        The positive class for sensitivity, specificity, precision and F1. Needed unless the labels
        are 0 and 1, or Boolean.
    tolerance : float, default=0.05
        The share of the reference's score by which a batch's may be worse. At an accuracy of 0.8,
        0.05 allows 0.76. In a batch without an alarm, a harmful fall must also be beyond chance.
    false_alarm_rate : float in (0, 1), default=0.05
        The most that the chance of any alarm may be, in `horizon` batches without a shift.
    horizon : int, default=20
        The number of batches that share this chance. The monitor goes on after them, and the rate
        holds for any run of so many.
    confidence : float in (0, 1), default=0.9
        That of the score's interval.
    groups : name of a column, default=None
        Rows that belong together, such as the visits of one patient. Each group then counts once.
        By default a column named like `patient_id` is used, if a batch has other patients.
    ignore : list of column names or positions, default=None
        Columns that are expected to move, such as the month. The model still gets them.
    max_rows : int or None, default=1000
        The most rows of each side for the overall test and the distances, and the most groups.
        Columns are compared, and the score is estimated, on all rows.
    keep_batches : int, default=20
        With a model, the rows of so many of the latest batches are kept for `add_labels`.
    assume_held_out : bool, default=False
        State that the model was not trained on the reference, even if it looks so.
    random_state : int, generator or None, default=0
        The seed of the samples and permutations.

    Attributes
    ----------
    history_ : DataFrame
        One row for each batch by name, with `n_rows`, `alarm`, `moved`, `mmd`, `pvalue` and
        `proxy_a_distance` as in `BatchReport`. With a model also `estimate`, its interval from
        `low` to `high`, `n_labels` and `harmful`.
    reports_ : list of BatchReport
        The report of each batch, in the order of arrival.
    estimator_ : PerformanceEstimator or None
        What estimates the score, if there is a model.
    n_reference_ : int
        The number of reference rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Notes
    -----
    A pickled monitor holds the reference's rows and the kept batches, so protect it as the data.

    References
    ----------
    .. [1] S. Rabanser, S. Günnemann and Z. Lipton, "Failing loudly: an empirical study of methods
       for detecting dataset shift", NeurIPS, 2019.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> import domainshift as ds
    >>> train, reference, batch = np.random.default_rng(0).normal(size=(3, 500, 3))
    >>> model = LogisticRegression().fit(train, train[:, 0] > 0)
    >>> monitor = ds.ShiftMonitor(model).fit(reference, reference[:, 0] > 0)
    >>> monitor.update(batch).alarm
    False
    >>> result = monitor.update(batch + [0, 0, 0.5], name="May")
    >>> result.alarm, result.moved
    (True, [2])
    >>> monitor.add_labels("May", batch[:, 0] > 1).harmful
    True
    """

    def __init__(
        self,
        model: Any = None,
        *,
        scoring: str | None = None,
        pos_label: Any = None,
        tolerance: float = 0.05,
        false_alarm_rate: float = 0.05,
        horizon: int = 20,
        confidence: float = 0.9,
        groups: Name = None,
        ignore: list[Name] | None = None,
        max_rows: int | None = 1000,
        keep_batches: int = 20,
        assume_held_out: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self.model = model
        self.scoring = scoring
        self.pos_label = pos_label
        self.tolerance = tolerance
        self.false_alarm_rate = false_alarm_rate
        self.horizon = horizon
        self.confidence = confidence
        self.groups = groups
        self.ignore = ignore
        self.max_rows = max_rows
        self.keep_batches = keep_batches
        self.assume_held_out = assume_held_out
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X_reference: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Keep the reference, and start an empty history. Settings take effect here.

        Parameters
        ----------
        X_reference : {array-like, sparse matrix, frame, list of texts} of n rows
            At least 20 rows of a time when all was well, which the model was not trained on. Frames
            may hold missing values, categories, dates and text.
        y : array-like of shape (n,), default=None
            Their labels, which a model needs. Without a model they are ignored.
        domains : array-like of shape (n,), default=None
            Their sites or periods, from which the estimate of the score learns how far it can err.

        Returns
        -------
        self
            The fitted monitor.
        """
        self._settings = self._checked_settings()
        rng = check_seed(self.random_state)
        given = _enough_rows(X_reference, "X_reference", _FEWEST_IN_REFERENCE)
        X = without_domain_column(self.model, given)
        table = _as_table(X, "X_reference")
        record_columns(self, table.shape[1], column_names(X))
        self._names = list(range(table.shape[1])) if sp.issparse(table) else list(table.columns)
        self._choose_columns(table)
        rows, groups = self._watched(table)
        order = shuffled_order(rows, rng)
        names = [self._names[j] for j in self._positions]
        self._stored = store_rows(take_rows(rows, order), names)
        self._stored["groups"] = None if groups is None else groups[order]
        self._seed, self.n_reference_ = int(rng.integers(2**63)), len(order)
        self.estimator_ = self._fit_estimator(given, y, domains)
        self.reports_: list[BatchReport] = []
        # A batch's place in `reports_` by its name and by a digest of its rows, and the rows kept.
        self._by_name: dict[Name, int] = {}
        self._by_digest: dict[bytes, int] = {}
        self._kept: dict[int, Data] = {}
        # The place of the latest batch in which columns moved, and their distributions.
        self._latest_moved: tuple[int, tuple[Distribution, ...]] | None = None
        self._reference: Reference | None = None
        self._read_reference().prepare()
        return self

    def update(self, batch: Data, y: Column = None, *, name: Name = None) -> BatchReport:
        """Compare a batch with the reference, and add it to the history.

        Parameters
        ----------
        batch : {array-like, sparse matrix, frame, list of texts} of m rows
            At least 4 rows with the reference's columns.
        y : array-like of shape (m,), default=None
            Any labels that are known already, and missing values for the others.
        name : str, number or date, default=None
            A name that no other batch has. By default the batch's number from 1, or the next
            that is free.

        Returns
        -------
        BatchReport
            The findings, such as `alarm`, `harmful` and `moved`.
        """
        check_is_fitted(self, "reports_")
        place = len(self.reports_)
        if name is None:
            name = next(number for number in count(place + 1) if number not in self._by_name)
        name = self._new_name(name)
        X, rows, groups = self._read_batch(batch)
        estimate = None if self.estimator_ is None and y is None else self._estimate(X, y)
        level, max_rows = self._level, self._settings["max_rows"]
        rng = np.random.default_rng(self._seed)
        drift = self._read_reference().compare(rows, groups, level, max_rows, rng)
        moved = drift.features[drift.features["moved"]].drop(columns="moved")
        grouped_by = drift.grouped_by if groups is None else self._names[self._group_position]
        untested = [*self._identifiers, *untested_among(drift.left_out)]
        report = BatchReport(
            name=name,
            n_rows=count_rows(X),
            alarm=drift.alarm,
            harmful=None if estimate is None else self._is_harmful(estimate, drift.alarm),
            estimate=estimate,
            mmd=drift.mmd,
            pvalue=drift.pvalue,
            proxy_a_distance=drift.proxy_a_distance,
            untested=[column for column in untested if column != grouped_by],
            grouped_by=grouped_by,
            _findings=list(moved.itertuples(name=None)),
        )
        if estimate is not None:
            digest, kept = _digest(rows), copy_of(X)
            self._by_digest[digest], self._kept[place] = place, kept
            self._kept.pop(place - self._settings["keep_batches"], None)
        if drift.distributions:
            self._latest_moved = place, drift.distributions
        self._by_name[name] = place
        self.reports_.append(report)
        return report

    def add_labels(self, batch: Any, y: Column, *, name: Name = None) -> BatchReport:
        """Estimate an earlier batch's score again, with labels that came late.

        Parameters
        ----------
        batch : name, BatchReport or rows
            The name or report of one of the latest `keep_batches` batches. For any batch, its rows
            may be given again, in any order.
        y : array-like of shape (m,)
            All labels that are known by now, and missing values for the other rows. They replace
            any earlier ones, and the labelled rows should be a random sample of the batch.
        name : name, default=None
            With rows, the batch that they are. By default the latest that had the same values.

        Returns
        -------
        BatchReport
            The batch's new report, which replaces the old one in the history.
        """
        check_is_fitted(self, "reports_")
        self._require_model()
        if y is None:
            raise ValueError("y is None; pass the batch's labels, missing where a row has none.")
        place, X = self._find(batch, name)
        estimate, report = self._estimate(X, y), self.reports_[place]
        harmful = self._is_harmful(estimate, report.alarm)
        self.reports_[place] = replace(report, estimate=estimate, harmful=harmful)
        return self.reports_[place]

    @property
    def history_(self) -> pd.DataFrame:
        """One row for each batch."""
        check_is_fitted(self, "reports_")
        reports = self.reports_
        columns = {field: [getattr(report, field) for report in reports] for field in _OF_DRIFT}
        if self.estimator_ is not None:
            for column, field in _OF_SCORE.items():
                columns[column] = [getattr(report.estimate, field) for report in reports]
            columns["harmful"] = [report.harmful for report in reports]
        history = pd.DataFrame(columns, pd.Index(list(self._by_name), name="batch"))
        return history.astype({flag: bool for flag in ("alarm", "harmful") if flag in columns})

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the history, with the alarms marked; see `plot.timeline`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from domainshift import plot

        return plot.timeline(self, ax=ax)

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, title: str = "Shift monitor"
    ) -> str | None:
        """Write one self-contained page with the verdict, the timeline and the moved columns.

        Parameters
        ----------
        path : str or path, default=None
            The file to write. By default the page is returned.
        title : str, default="Shift monitor"
            The page's title, such as the name of the model.

        Returns
        -------
        str or None
            The page, if there is no `path`.
        """
        check_is_fitted(self, "reports_")
        ignored = [self._names[j] for j in self._ignored]
        page = monitor_page(
            title, self.reports_, self._latest_moved, self.n_reference_, ignored, self._settings
        )
        return deliver(page, path)

    def _checked_settings(self) -> dict[str, Any]:
        rate = check_number("false_alarm_rate", self.false_alarm_rate, above=0, below=1)
        check_number("confidence", self.confidence, above=0, below=1)
        if self.max_rows is not None:
            check_count("max_rows", self.max_rows, at_least=_FEWEST_IN_REFERENCE, otherwise="None")
        return {
            "false_alarm_rate": rate,
            "horizon": check_count("horizon", self.horizon),
            "tolerance": check_number("tolerance", self.tolerance, at_least=0),
            "max_rows": self.max_rows,
            "keep_batches": check_count("keep_batches", self.keep_batches, at_least=0),
        }

    @property
    def _level(self) -> float:
        """Batches share one reference, so their tests are dependent. Bonferroni allows for that."""
        return self._settings["false_alarm_rate"] / self._settings["horizon"]

    def _choose_columns(self, table: Data) -> None:
        places = {name: j for j, name in enumerate(self._names)}
        if len(places) < len(self._names):
            repeated = table.columns[table.columns.duplicated()]
            raise ValueError(f"X_reference has several columns named {listing(repeated)}.")

        def position(argument: str, column: Any) -> int:
            if not pd.api.types.is_hashable(column) or column not in places:
                raise ValueError(
                    f"{argument} must name a column of X_reference, which has "
                    f"{listing(self._names)}; got {column!r:.60}."
                )
            return places[column]

        ignore: Any = [] if self.ignore is None else self.ignore
        listed = ignore if pd.api.types.is_list_like(ignore) else [ignore]
        self._ignored = [position("ignore", column) for column in listed]
        self._group_position: Any = None if self.groups is None else position("groups", self.groups)
        unwatched = {*self._ignored, self._group_position}
        candidates = [j for j in places.values() if j not in unwatched]
        self._identifiers = [] if sp.issparse(table) else _identifiers(table.iloc[:, candidates])
        self._positions = [j for j in candidates if self._names[j] not in self._identifiers]
        if not self._positions:
            raise ValueError(
                "X_reference has no column to watch: each is an identifier, or in groups or ignore."
            )

    def _watched(self, table: Data) -> tuple[Data, Integers | None]:
        """The columns that are compared, and the group of each row."""
        is_sparse, j, groups = sp.issparse(table), self._group_position, None
        if j is not None:
            column = to_dense(table[:, [j]]).ravel() if is_sparse else table.iloc[:, j]
            groups = check_groups(column, table.shape[0])
        if len(self._positions) < table.shape[1]:
            table = table[:, self._positions] if is_sparse else table.iloc[:, self._positions]
        return table, groups

    def _fit_estimator(self, X: Data, y: Column, domains: Column) -> PerformanceEstimator | None:
        self._unknown_to_model: list[Name] = []
        if self.model is None:
            if self.scoring is not None:
                raise ValueError(f"scoring={self.scoring!r} needs a model; pass a fitted one.")
            return None
        if y is None:
            raise ValueError("A model needs y, the reference's labels, to estimate its score.")
        if (known := getattr(self.model, "feature_names_in_", None)) is not None:
            extra = [j for j in range(len(self._names)) if j not in self._positions]
            self._unknown_to_model = [self._names[j] for j in extra if self._names[j] not in known]
        estimator = PerformanceEstimator(
            self.model,
            scoring=self.scoring,
            pos_label=self.pos_label,
            confidence=self.confidence,
            assume_held_out=self.assume_held_out,
        )
        return estimator.fit(self._for_model(X), y, domains=domains)

    def _for_model(self, X: Data) -> Data:
        for column in self._unknown_to_model:
            X = pop_column(X, column, "X")[0] if has_column(X, column) else X
        return X

    def _read_reference(self) -> Reference:
        if self._reference is None:
            self._reference = Reference(restore_rows(self._stored), self._stored["groups"])
        return self._reference

    def _new_name(self, name: Name) -> Name:
        if not pd.api.types.is_scalar(name) or pd.isna(name):
            raise ValueError(f"name must be a text, a number or a date; got {name!r:.60}.")
        if (name := plain_name(name)) in self._by_name:
            raise ValueError(f"The history has a batch named {name!r} already; pass another name.")
        return name

    def _read_batch(self, batch: Data) -> tuple[Data, Data, Integers | None]:
        """The rows with their columns in order, the watched columns, and the groups."""
        X = without_domain_column(self.model, _enough_rows(batch, "batch", _FEWEST_IN_BATCH))
        X = match_fitted_columns(self, X, "batch")
        if "csr" in self._stored:
            table = sp.csr_array(check_matrix(X, "batch"))
        else:
            table = _as_table(to_dense(X), "batch")
        require_fitted_width(self, table.shape[1], "batch")
        return X, *self._watched(table if sp.issparse(table) else with_names(table, self._names))

    def _require_model(self) -> PerformanceEstimator:
        if self.estimator_ is None:
            raise ValueError("Labels need a model to score; fit ShiftMonitor(model) to use them.")
        return self.estimator_

    def _estimate(self, X: Data, y: Column) -> PerformanceEstimate:
        estimator = self._require_model()
        if y is not None:
            require_same_order(batch=X, y=y)
            if isinstance(y, pd.Series) and len(y) < count_rows(X):
                raise ValueError(
                    f"y has {len(y):,} values for {count_rows(X):,} rows. Give one a row, missing "
                    "where there is no label yet, as y.reindex(batch.index) does."
                )
            as_column(y, count_rows(X), "y")
        return estimator.estimate(self._for_model(X), y)

    def _is_harmful(self, estimate: PerformanceEstimate, alarm: bool) -> bool:
        """Where the rows did not move, noise in the score must not raise alarms of its own."""
        if not is_worse(
            estimate.value, harm_limit(estimate, self._settings["tolerance"]), estimate
        ):
            return False
        best = estimate.high if estimate.greater_is_better else estimate.low
        stretch = ndtri(1 - self._level) / ndtri((1 + estimate.confidence) / 2)
        hoped = estimate.value + stretch * (best - estimate.value)
        return alarm or is_worse(hoped, estimate.reference, estimate)

    def _find(self, batch: Any, name: Name) -> tuple[int, Data]:
        """The batch's place in the history, and its rows."""
        if isinstance(batch, BatchReport) or pd.api.types.is_scalar(batch):
            place = self._place_of(batch.name if isinstance(batch, BatchReport) else batch)
            if place not in self._kept:
                raise ValueError(
                    f"The rows of the batch {self.reports_[place].name!r} are no longer kept. Pass "
                    "them in place of its name, or fit with a larger keep_batches."
                )
            return place, self._kept[place]
        X, rows, _ = self._read_batch(batch)
        found = self._by_digest.get(_digest(rows)) if name is None else self._place_of(name)
        if found is None:
            raise ValueError(
                "No batch in the history had these rows. Pass all rows of one batch, with missing "
                "values in y for those without a label; add name= if they are now stored otherwise."
            )
        if (report := self.reports_[found]).n_rows != count_rows(X):
            raise ValueError(
                f"The batch {report.name!r} had {report.n_rows} rows; got {count_rows(X)}. Pass "
                "them all, with missing values in y for those without a label."
            )
        return found, X

    def _place_of(self, name: Name) -> int:
        if not pd.api.types.is_scalar(name) or plain_name(name) not in self._by_name:
            latest = listing(reversed(self._by_name)) or "none"
            raise ValueError(f"No batch is named {name!r:.60}; the latest are {latest}.")
        return self._by_name[plain_name(name)]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_reference": None} if "_reference" in state else state

    def __sklearn_clone__(self) -> Self:
        """The model stays fitted, since the monitor never fits it."""
        settings = self.get_params(deep=False)
        model = settings.pop("model")
        return type(self)(model, **clone(settings, safe=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _enough_rows(X: Data, name: str, fewest: int) -> Data:
    if (n_rows := count_rows(X := as_rows(X, name))) < fewest:
        raise ValueError(
            f"{name} has {n_rows} sample(s), too few to test. Collect at least {fewest} rows."
        )
    return X


def _as_table(X: Data, name: str) -> Data:
    if sp.issparse(X):
        return sp.csr_array(check_matrix(X, name))
    frame = as_frame(X, name)
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise ValueError(f"Complex data not supported; give {name} real and imaginary columns.")
    return frame


def _identifiers(frame: pd.DataFrame) -> list[Name]:
    """The columns that name or count rows, which a small batch would not show by itself."""
    frame = frame.loc[:, [dtype.kind != "f" for dtype in frame.dtypes]]
    table = read_table(frame.iloc[: len(frame) // 2], frame.iloc[len(frame) // 2 :])
    found = (name for name, reason in table.left_out.items() if reason == IDENTIFIER)
    return [name for name in found if name not in table.subjects]


def _digest(rows: Data) -> bytes:
    """It ignores the order of the rows, and the last digits that another processor may change."""
    fractions = np.frexp(np.sort(value_keys(rows)).astype(np.float64))[0]
    return hashlib.sha256(fractions.astype(np.float32).tobytes()).digest()
