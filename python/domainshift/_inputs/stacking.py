"""Source and target rows as one stack."""

from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import is_classifier

from domainshift._inputs.domains import Domains, check_beside_rows, check_domains, find_target
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import (
    Classes,
    as_column,
    check_weights,
    factorize,
    read_classes,
    read_codes,
)
from domainshift._inputs.matrices import check_fit_matrix
from domainshift._inputs.names import name_array, warn_of_near_duplicates
from domainshift._inputs.rows import as_rows, count_rows, join_rows, take_rows
from domainshift._inputs.slips import (
    refuse_foreign_target_labels,
    refuse_quantity,
)
from domainshift._inputs.types import Array, Column, Data, Floats, Mask, Matrix, Name


class Stack(NamedTuple):
    """Rows with their labels, masked where there is none, their domains and any weights."""

    X: Data
    y: np.ma.MaskedArray[Any, Any] | None
    domains: Domains
    weights: Floats | None = None

    @property
    def labelled(self) -> Mask:
        if self.y is None:
            return np.zeros(len(self.domains.codes), bool)
        return ~np.ma.getmaskarray(self.y)

    def take(self, rows: Array) -> "Stack":
        y, weights = (None if part is None else part[rows] for part in (self.y, self.weights))
        return Stack(take_rows(self.X, rows), cast(Any, y), self.domains.take(rows), weights)


def stack(
    X: Data,
    y: Column,
    domains: Column,
    X_target: Data = None,
    y_target: Column = None,
    target_domain: Name = "target",
    sample_weight: Column = None,
) -> Stack:
    """Put `X_target` below `X`. The rows may be of any kind, and their values are not checked."""
    check_beside_rows(X, y, domains)
    require_same_order(X_target=X_target, y_target=y_target)
    require_same_order(X=X, sample_weight=sample_weight)
    n_source = count_rows(X := as_rows(X))
    n_target = 0 if X_target is None else count_rows(X_target := as_rows(X_target, "X_target"))
    if n_source == 0:
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    labels = None if y is None else as_column(y, n_source, "y")
    source = check_domains(domains, n_source)
    if (weights := sample_weight) is not None:
        weights = check_weights(weights, n_source, n_source + n_target)
    if X_target is None:
        if y_target is not None:
            raise ValueError("y_target was given without X_target; pass the rows that it labels.")
        return Stack(X, labels, source, weights)

    if n_target == 0:
        raise ValueError("X_target has no rows; pass some, or leave it out.")
    if target_domain in source.names:
        raise ValueError(
            f"A source domain is named {target_domain!r}, as the rows of X_target are. Rename it "
            "or choose another target_domain."
        )
    names, position = factorize(name_array([*source.names, target_domain]))
    warn_of_near_duplicates(names, "domains, with the target's name,")
    codes = np.concatenate([position[source.codes], np.full(n_target, position[-1])])
    if y_target is not None or labels is not None:
        given = None if y_target is None else as_column(y_target, n_target, "y_target")
        labels = _join_labels((labels, given), (n_source, n_target))
    return Stack(join_rows(X, X_target), labels, Domains(names.tolist(), codes), weights)


def _join_labels(parts: tuple[Any, Any], sizes: tuple[int, int]) -> np.ma.MaskedArray[Any, Any]:
    known = [None if part is None else part.compressed() for part in parts]
    present = [values for values in known if values is not None and len(values)]
    if len({isinstance(values[0], str) for values in present}) > 1:
        raise ValueError("One of y and y_target is text and the other is not; use one kind.")
    dtype = np.result_type(*present) if present else np.dtype(float)
    # NaN among the target's labels makes floats of them, which should not change the classes.
    if len(present) == 2 and present[0].dtype.kind in "biu" and present[1].dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            same = (present[1].astype(present[0].dtype) == present[1]).all()
        dtype = present[0].dtype if same else dtype
    missing = np.concatenate(
        [
            np.ones(size, bool) if part is None else np.ma.getmaskarray(part)
            for part, size in zip(parts, sizes, strict=True)
        ]
    )
    values = np.zeros(len(missing), dtype)
    if present:
        values[~missing] = np.concatenate(present)
    return np.ma.MaskedArray(values, missing)


def check_source_and_target(
    estimator: Any,
    X: Data,
    y: Column,
    domains: Column,
    X_target: Data = None,
    y_target: Column = None,
) -> tuple[Stack, Mask]:
    """The checked rows of a `fit` that uses target rows, and which of them are the target's."""
    rows = stack(X, y, domains, X_target, y_target, estimator.target_domain)
    rows = rows._replace(X=check_fit_matrix(estimator, rows.X))
    find_target(rows.domains.names, estimator.target_domain)
    if is_classifier(estimator):
        refuse_unlikely_classes(rows, estimator.target_domain)
    return rows, rows.domains.rows_of(estimator.target_domain)


def refuse_unlikely_classes(rows: Stack, target_domain: Name) -> None:
    """Refuse labels that are a quantity, or that mean something else in the target."""
    if rows.y is not None:
        classes, codes = read_codes(rows.y, None, "y")
        if classes.dtype.kind != "f" or (classes == np.round(classes)).all():
            refuse_quantity(classes, codes)
            refuse_foreign_target_labels(classes, codes, rows.domains.rows_of(target_domain))


def labelled_rows(
    X: Matrix, y: Column, domains: Column, *, is_batch: bool = False
) -> tuple[Matrix, Classes, Domains]:
    """The checked rows that have a class, with their classes and domains."""
    classes, names = read_classes(y, X.shape[0]), check_domains(domains, X.shape[0])
    if not is_batch:
        refuse_quantity(*classes)
    if (labelled := classes.labelled).all():
        return X, classes, names
    classes = classes._replace(codes=classes.codes[labelled])
    return take_rows(X, labelled), classes, names.take(labelled)
