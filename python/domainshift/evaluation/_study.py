"""The models and rows of a study, and the part of the rows that a split shows a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from domainshift._inputs.frames import is_frame, pop_column
from domainshift._inputs.labels import require_labels
from domainshift._inputs.stacking import Stack, stack
from domainshift._inputs.types import Column, Data
from domainshift._models.fitting import part_of
from domainshift.evaluation._splits import Split


def check_models(models: Any, name: str, method: str = "fit") -> dict[Any, Any]:
    """Estimators by name. In place of a transformer there may be None or "passthrough"."""
    if not isinstance(models, Mapping) or not models:
        raise ValueError(
            f"{name} must be a non-empty dict from names to estimators; got {models!r:.60}."
        )
    for key, model in models.items():
        if method == "transform" and (model is None or model == "passthrough"):
            continue
        if isinstance(model, type) or not all(hasattr(model, m) for m in (method, "get_params")):
            raise ValueError(
                f"{name}[{key!r}] must be an estimator with a {method} method; got {model!r:.60}."
            )
    return dict(models)


def read_rows(X: Data, y: Column, domains: Column) -> Stack:
    """The rows of a study. `domains` may name a column of the frame, which is then dropped."""
    if isinstance(domains, str) and is_frame(X):
        X, domains = pop_column(X, domains, "X")
    return stack(X, require_labels(y), domains)


def shown_rows(rows: Stack, split: Split) -> tuple[Stack, Stack | None]:
    """The source rows, and the target's with all other labels erased rather than just masked."""
    seen = np.union1d(split.labelled, split.unlabelled)
    if len(seen) == 0:
        return part_of(rows, split.train), None
    y = None
    if len(split.labelled):
        labels = np.asarray(rows.y)
        y = np.ma.MaskedArray(np.zeros(len(seen), labels.dtype), True)
        y[np.searchsorted(seen, split.labelled)] = labels[split.labelled]
    return part_of(rows, split.train), part_of(rows, seen)._replace(y=y)
