"""What can be read off a fitted classifier and some rows: errors, scores and features."""

from typing import Any

import scipy.sparse as sp
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from domainshift._features.any_rows import encode_pair
from domainshift._inputs.domains import SOURCE, read_domain_column
from domainshift._inputs.frames import column_names, match_columns
from domainshift._inputs.labels import read_classes
from domainshift._inputs.matrices import check_pair
from domainshift._inputs.parameters import check_classifier, check_flag
from domainshift._inputs.rows import as_rows, count_rows, join_rows
from domainshift._inputs.stacking import stack
from domainshift._inputs.types import Array, Column, Data, Mask, Matrix
from domainshift._models.fitting import domain_column_of, without_domain_column
from domainshift._models.frozen import refuse_other_labels, refuse_training_rows
from domainshift.base import call_with_domains


def uses_data(model: Any, **data: Any) -> bool:
    """Whether a bound was given a fitted classifier and all of its data, and not plain numbers."""
    missing = [name for name, value in {"model": model, **data}.items() if value is None]
    if len(missing) > len(data):
        return False
    if missing:
        raise ValueError(
            f"Pass model, {', '.join(data)} together, or plain numbers alone; {missing[0]} is None."
        )
    check_is_fitted(check_classifier("model", model))
    return True


def refuse_numbers(**numbers: Any) -> None:
    if given := [name for name, value in numbers.items() if value is not None]:
        raise ValueError(f"{given[0]} is measured from the data; pass numbers or data, not both.")


def source_and_target_rows(model: Any, X_source: Data, X_target: Data) -> tuple[Data, Data]:
    """Rows of any kind, with the target's columns in the source's order."""
    source, target = as_rows(X_source, "X_source"), as_rows(X_target, "X_target")
    for name, rows in (("X_source", source), ("X_target", target)):
        if count_rows(rows) < 4:
            raise ValueError(f"{name} has {count_rows(rows)} sample(s); at least 4 are needed.")
    if domain_column_of(model) is not None:  # which the target may lack; the pipeline matches them
        return source, target
    return source, match_columns(target, column_names(source), "X_target", "X_source")


def source_domains(model: Any, domains: Column) -> Column:
    """Return the domains to predict source rows with. Without any, a model assumes the target."""
    return SOURCE if domains is None and domain_column_of(model) is None else domains


def require_held_out(
    model: Any, X: Data, y: Column, domains: Column, name: str, assume_held_out: bool
) -> None:
    if not check_flag("assume_held_out", assume_held_out):
        X, domains = read_domain_column(domain_column_of(model), X, domains)
        refuse_training_rows(model, stack(X, y, domains), name)


def mistakes(model: Any, predicted: Array, y: Column, name: str) -> tuple[Mask, Mask]:
    """Which rows have a label, and which of those are predicted wrongly."""
    classes = read_classes(y, len(predicted), name)
    refuse_other_labels(model, y, name)
    labelled = classes.labelled
    return labelled, predicted[labelled] != classes.names[classes.codes[labelled]]


def stacked_features(model: Any, source: Data, target: Data, domains: Column) -> Matrix:
    """Return the input of the model's last step, source rows first, as a checked matrix."""
    if isinstance(model, Pipeline) and len(model) > 1 and hasattr(steps := model[:-1], "transform"):
        source = call_with_domains(steps.transform, source, domains=domains)
        target = steps.transform(target)
    source, target = (without_domain_column(model, part) for part in (source, target))
    if sp.issparse(source) or sp.issparse(target):
        return join_rows(*check_pair(source, target, ("X_source", "X_target")))
    return encode_pair(source, target)
