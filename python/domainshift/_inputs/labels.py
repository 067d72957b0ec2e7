"""Labels: which rows have one, and their classes or numbers."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from domainshift._inputs.containers import from_tensor, refuse_lazy_frame
from domainshift._inputs.frames import NUMBERS, as_pandas, is_foreign_series, is_frame
from domainshift._inputs.names import listing, name_array, sorted_names, warn_of_near_duplicates
from domainshift._inputs.slips import refuse_quantity
from domainshift._inputs.types import Array, Column, Floats, Integers, Mask

UNLABELLED = -1


class Classes(NamedTuple):
    """Sorted classes, and each row's position among them, or `UNLABELLED`."""

    names: Array
    codes: Integers

    @property
    def labelled(self) -> Mask:
        return self.codes != UNLABELLED


def as_column(values: Column, n_rows: int | None, name: str) -> np.ma.MaskedArray[Any, Any]:
    """One value a row in its own dtype, masked where it is missing."""
    array, missing = read_column(values, n_rows, name)
    return np.ma.MaskedArray(array, np.zeros(len(array), bool) if missing is None else missing)


def read_column(values: Column, n_rows: int | None, name: str) -> tuple[Array, Mask | None]:
    """The values, with a stand-in where one is missing, and where that is (None for nowhere)."""
    refuse_lazy_frame(values, name)
    array, missing = _raw_values(from_tensor(values))
    if array.ndim == 2 and array.shape[1] == 1:
        array, missing = column_or_1d(array, warn=not is_frame(values)), missing.ravel()
    if array.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, one value a row; got shape {array.shape}.")
    if n_rows is not None and len(array) != n_rows:
        raise ValueError(f"{name} has {len(array)} values for {n_rows} rows; give one a row.")
    if array.dtype.kind in "OU":
        missing = missing | _is_blank(array, name)
    if array.dtype == object:
        array = _natural_dtype(array, missing)
    elif array.dtype.kind == "U" and (array == "nan").any():
        raise ValueError(
            f"{name} holds the text 'nan', which NumPy makes of a missing value among strings. "
            "Pass a list, a Series or an array with dtype=object instead."
        )
    return array, missing if missing.any() else None


def _raw_values(values: Column) -> tuple[Array, Mask]:
    if isinstance(values, np.ma.MaskedArray):
        return values.data, np.ma.getmaskarray(values) | pd.isna(values.data)
    if is_foreign_series(values) or is_frame(values):
        values = as_pandas(values)
    if isinstance(values, list | tuple):
        # As objects, so that NumPy turns neither NaN nor numbers into text.
        array = np.array(values, dtype=object)
    elif isinstance(getattr(values, "dtype", None), pd.api.extensions.ExtensionDtype):
        array = np.asarray(values.astype(object))
    else:
        array = np.asarray(values)
    if array.dtype.kind == "T":
        array = array.astype(object)
    is_complete = array.dtype.kind in "biu"
    return array, np.zeros(array.shape, bool) if is_complete else np.asarray(pd.isna(array))


def _is_blank(array: Array, name: str) -> Mask:
    """Empty cells, as readers other than pandas give them."""
    if array.dtype != object:
        return (array == "") | np.strings.isspace(array)
    try:
        distinct = pd.unique(array)
    except TypeError as error:
        raise ValueError(f"{name} should hold one number or name a row ({error}).") from error
    blanks = [value for value in distinct if isinstance(value, str) and not value.strip()]
    return pd.Series(array, dtype=object).isin(blanks).to_numpy() if blanks else np.zeros(1, bool)


def _natural_dtype(array: Array, missing: Mask) -> Array:
    """Objects that are all numbers, or all Booleans, as an array of that type."""
    known = array[~missing]
    if pd.api.types.infer_dtype(known) not in set(NUMBERS) - {"decimal", "empty"}:
        return array
    typed = np.array(known.tolist())
    result = np.zeros(len(array), typed.dtype)
    result[~missing] = typed
    return result


def factorize(values: Array) -> tuple[Array, Integers]:
    """Sorted distinct values, numbers before text, and each value's position among them."""
    is_integer = values.dtype.kind in "iu" and len(values) > 0
    if is_integer and (least := int(values.min())) > -4096 and values.max() < 4096:
        offsets = values.astype(np.intp, copy=False) - least
        present = np.bincount(offsets) > 0
        return (present.nonzero()[0] + least).astype(values.dtype), (present.cumsum() - 1)[offsets]
    if values.dtype == object:
        codes, found = pd.factorize(values)
        ranks = {name: rank for rank, name in enumerate(sorted_names(found))}
        return name_array(list(ranks)), np.array([ranks[name] for name in found], np.int64)[codes]
    if values.dtype.kind == "f" and len(values) > 1000:
        codes, names = pd.factorize(values, sort=True)
        return names, codes
    names = np.unique(values)
    return names, np.searchsorted(names, values)


def read_codes(column: Column, n_rows: int | None, name: str) -> tuple[Array, Integers]:
    """A user's sorted distinct values, and each row's position among them or `UNLABELLED`."""
    if (found := _code_text(column)) is not None and n_rows in (None, len(column)):
        return found
    values, missing = read_column(column, n_rows, name)
    if missing is None:
        return factorize(values)
    codes = np.full(len(values), UNLABELLED)
    names, codes[~missing] = factorize(values[~missing])
    return names, codes


def _code_text(column: Column) -> tuple[Array, Integers] | None:
    """Code a column of plain text in one pass, or return None for any other column."""
    if type(column) not in (np.ndarray, pd.Series) or column.dtype.kind != "O" or column.ndim != 1:
        return None
    try:
        codes, found = pd.factorize(column) if len(column) != 1 else ([0], column)
    except TypeError:  # `read_column` explains it
        return None
    distinct = found.tolist()
    if not (distinct and all(type(text) is str and text.strip() for text in distinct)):
        return None
    ranks = {text: rank for rank, text in enumerate(sorted(distinct))}
    return np.array(list(ranks), object), np.array([*map(ranks.get, distinct), UNLABELLED])[codes]


def read_classes(y: Column, n_rows: int | None, name: str = "y") -> Classes:
    """Code class labels, however few there are."""
    names, codes = read_codes(require_labels(y), n_rows, name)
    if names.dtype.kind in "fc" and not (np.isfinite(names) & (names == np.round(names))).all():
        raise ValueError(
            f"Unknown label type: continuous. {name} holds values such as {listing(names[-3:])}, "
            "but this method needs classes. Bin them, or use a regressor."
        )
    if names.dtype == object and len({isinstance(label, str) for label in names}) > 1:
        raise ValueError(f"{name} mixes text and other labels: {listing(names)}. Use one kind.")
    if names.dtype.kind in "OU":
        warn_of_near_duplicates(names.tolist(), name)
    return Classes(names, codes)


def check_classes(y: Column, n_rows: int | None, name: str = "y") -> Classes:
    """Code class labels, of which there must be two or more."""
    classes = read_classes(y, n_rows, name)
    require_two_classes(classes.names, name)
    refuse_quantity(*classes, name)
    return classes


def require_two_classes(names: Any, name: str = "y") -> None:
    if len(names) < 2:
        found = f"only one class, {listing(names)}" if len(names) else "no labels"
        raise ValueError(f"{name} has {found}; at least two classes are needed.")


def check_responses(y: Column, n_rows: int | None, name: str = "y") -> Floats:
    """Regression targets as float64, with NaN for the rows that have none."""
    values, missing = read_column(require_labels(y), n_rows, name)
    known = slice(None) if missing is None else ~missing
    if values.dtype.kind not in "biuf" and len(values[known]):
        raise ValueError(
            f"{name} must be numbers; got values such as {listing(values[known][:3])}."
        )
    responses = np.full(len(values), np.nan)
    responses[known] = values[known]
    if np.isinf(responses).any():
        raise ValueError(f"{name} contains infinity. Replace it, or mark it as missing with NaN.")
    return responses


def check_weights(
    weights: Column, n_source: int, n_rows: int, name: str = "sample_weight"
) -> Floats:
    """Return a weight for each row. Those after the first `n_source` weigh 1 unless given."""
    values = check_responses(weights, None, name)
    if len(values) not in (n_source, n_rows):
        raise ValueError(f"{name} has {len(values)} values for {n_source} rows; give one a row.")
    if not (is_valid := values >= 0).all():
        row = is_valid.argmin()
        raise ValueError(
            f"{name} must not be negative or missing, but it is {values[row]:g} for row {row}. "
            "Give 0 to leave a row out."
        )
    if not values.any():
        raise ValueError(f"{name} is zero for all rows; give some a weight above zero.")
    return np.append(values, np.ones(n_rows - len(values)))


def labels_to_score(y: Column, n_rows: int | None) -> Array:
    """The labels, of which none may be missing."""
    values, missing = read_column(require_labels(y), n_rows, "y")
    if missing is not None:
        raise ValueError(f"y is missing for row {missing.argmax()}; score labelled rows only.")
    return values


def require_labels(y: Column) -> Column:
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    return y
