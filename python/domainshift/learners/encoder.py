"""A frame as it comes, as numbers that any model can take."""

from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._features.robust_columns import find_gap_codes
from domainshift._inputs.frames import column_names, is_frame
from domainshift._inputs.gaps import check_matrix_with_gaps
from domainshift._inputs.matrices import (
    match_fitted_columns,
    record_columns,
    require_fitted_width,
    to_dense,
)
from domainshift._inputs.mixed_tables import DISJOINT_DATES, as_frame, read_table
from domainshift._inputs.rows import as_rows
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Mask, Matrix
from domainshift.base import DomainTransformer, all_or_nothing
from domainshift.learners._columns import Codec, as_words, encode_column, fit_column, with_topics

# Above this many columns, trees are slow and weak, and sparse rows stay sparse.
WIDE = 500


class TableEncoder(DomainTransformer):
    """Turn a frame with text, categories, dates and gaps into a matrix.

    Numbers stay as they are, with NaN for a gap. A category becomes one column of codes. A date
    becomes its time, month, weekday and hour, as far as they vary. Prose becomes 100 components of
    its words, or sparse word counts if there is nothing else. Identifiers, row numbers and
    constant columns are left out. A numeric array passes through, and so do sparse rows of more
    than 500 columns; narrower ones become dense.

    Attributes
    ----------
    origins_ : ndarray of shape (n_features_out,)
        The input column of each output.
    is_category_, is_quantity_ : ndarray of bool of shape (n_features_out,)
        Which outputs are the codes of a category, and which are amounts and not parts of a date.
    left_out_ : dict
        The reason for each column that was left out.
    gap_codes_ : dict
        By a column's position, the value such as -999 that is read as a gap there: it is all nines,
        repeats, and is farther from the other values than they are from each other.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Notes
    -----
    A value or word is stored only if three or more rows have it. A column's 100 most common values
    get codes, and all others, new ones too, share one. Case is ignored, unless a domain has
    both spellings.

    Examples
    --------
    >>> import pandas as pd
    >>> import domainshift as ds
    >>> X = pd.DataFrame({"ward": ["a", "a", "b", None] * 3, "age": ["31", "58", "", "70"] * 3})
    >>> ds.learners.TableEncoder().fit(X.astype({"age": object})).transform(X[:1]).shape
    (1, 2)
    """

    uses_domains = False

    def fit(self, X: Data, y: Column = None) -> Self:
        """Find what each column holds.

        Parameters
        ----------
        X : {frame, array-like, sparse matrix} of shape (n_samples, n_features), or list of str
            The rows.
        y : None, default=None
            Ignored.

        Returns
        -------
        self
            The fitted encoder.
        """
        return self._fit(X, None)

    @all_or_nothing
    def _fit(self, X: Data, is_target: Mask | None) -> Self:
        """Given the target's rows, also leave out what only tells them from the source's."""
        self._codecs: list[Codec] | None = None
        self.left_out_: dict[Any, str] = {}
        if not _has_mixed_columns(X := as_rows(X)):
            matrix = check_matrix_with_gaps(X, self, is_fit=True)
            self._describe(np.arange(matrix.shape[1]), np.full(matrix.shape[1], "number"))
            codes = np.empty(0) if sp.issparse(matrix) else find_gap_codes(matrix)
        else:
            record_columns(self, (frame := as_frame(X, "X")).shape[1], column_names(X))
            self._use(codecs := self._fit_columns(frame, is_target))
            codes = np.full(frame.shape[1], np.nan)
            for codec in codecs:
                if codec["kind"] == "number":
                    values = encode_column(frame.iloc[:, codec["column"]], codec)
                    [codes[codec["column"]]] = find_gap_codes(values[:, None])
        self.gap_codes_ = {int(j): float(codes[j]) for j in np.flatnonzero(~np.isnan(codes))}
        return self

    def _use(self, codecs: list[Codec]) -> None:
        self._codecs, widths = codecs, [codec["width"] for codec in codecs]
        self._describe(*(np.repeat([c[key] for c in codecs], widths) for key in ("column", "kind")))

    def _describe(self, origins: Integers, kinds: Array) -> None:
        self.origins_, self.is_category_ = origins, kinds == "category"
        self.is_quantity_ = (kinds == "number") | (kinds == "text")

    @property
    def _is_topic(self) -> Mask:
        """Mark the outputs that stand in for so many words that they could be sparse."""
        prose = [codec for codec in self._codecs or () if "topics" in codec]
        is_wide = sum(len(codec["words"]) for codec in prose) > WIDE
        return np.isin(self.origins_, [codec["column"] for codec in prose]) & is_wide

    def _keep_words(self, features: Floats) -> None:
        """Give sparse counts from now on. `features` is some of the output so far."""
        self._use(
            [
                as_words(codec, features[:, self.origins_ == codec["column"]])
                | {"column": codec["column"]}
                for codec in self._codecs or ()
            ]
        )
        self.gap_codes_ = {}

    def _fit_columns(self, frame: pd.DataFrame, is_target: Mask | None) -> list[Codec]:
        if len(frame) < 2 or frame.shape[1] == 0:
            raise ValueError(f"X has {len(frame)} sample(s) of {frame.shape[1]} feature(s).")
        if frame.columns.has_duplicates:
            repeated = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"X has several columns named {repeated!r}; rename them.")
        if is_target is None or is_target.all() or not is_target.any():
            is_target = np.arange(len(frame)) % 2 == 1
        table = read_table(frame[~is_target], frame[is_target])
        kinds = {feature.name: feature.kind for feature in table.features}
        # The calendar repeats, even where the dates do not.
        kinds |= {name: "calendar" for name, why in table.left_out.items() if why == DISJOINT_DATES}
        codecs = [
            fit_column(column, kinds[name], is_target) | {"column": position}
            for position, (name, column) in enumerate(frame.items())
            if name in kinds
        ]
        codecs = [codec for codec in codecs if codec["width"]]
        used = {frame.columns[codec["column"]] for codec in codecs}
        self.left_out_ = {
            name: table.left_out.get(name, "no value repeats") for name in frame if name not in used
        }
        if not codecs:
            reasons = ", ".join(f"{name!r} ({why})" for name, why in self.left_out_.items())
            raise ValueError(f"X has no column to learn from: {reasons:.300}.")
        if all(codec["kind"] == "text" for codec in codecs):
            return codecs
        return [
            with_topics(codec, frame.iloc[:, codec["column"]]) if "words" in codec else codec
            for codec in codecs
        ]

    def transform(self, X: Data) -> Matrix:
        """Return the matrix, which is dense unless the rows were sparse and wide, or only prose."""
        check_is_fitted(self, "origins_")
        if self._codecs is None:
            matrix = check_matrix_with_gaps(X, self)
        else:
            frame = as_frame(match_fitted_columns(self, X), "X")
            require_fitted_width(self, frame.shape[1])
            parts = [encode_column(frame.iloc[:, c["column"]], c) for c in self._codecs]
            joined = sp.hstack(parts, "csr") if sp.issparse(parts[0]) else np.column_stack(parts)
            is_single = all(dtype == np.float32 for dtype in frame.dtypes)
            matrix = check_matrix_with_gaps(joined.astype(np.float32) if is_single else joined)
        if self.gap_codes_:
            codes = pd.Series(self.gap_codes_).reindex(self.origins_).to_numpy(matrix.dtype)
            return np.where((matrix := to_dense(matrix)) == codes, np.nan, matrix)
        return matrix if matrix.shape[1] > WIDE else to_dense(matrix)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _has_mixed_columns(X: Data) -> bool:
    """Floats need no reading. Whole numbers in a frame may be identifiers or codes."""
    if sp.issparse(X):
        return False
    if isinstance(X, np.ndarray) and X.dtype.kind != "O":
        return X.dtype.kind not in "biufc"
    if isinstance(X, list) and (not X or isinstance(X[0], str)):
        return bool(X)
    if not is_frame(X) and np.ndim(X) != 2:
        return any(isinstance(value, str) for value in X)
    kinds = {dtype.kind for dtype in as_frame(X, "X").infer_objects().dtypes}
    is_named = any(isinstance(name, str) for name in column_names(X) or ())
    return not kinds <= set("f" if is_named and X.shape[1] <= WIDE else "biuf")
