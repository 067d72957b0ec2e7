"""The columns that an aligner may move without changing what they mean to the model."""

from copy import copy

import numpy as np
import pandas as pd

from domainshift._inputs.frames import as_pandas, is_frame
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Floats, Mask
from domainshift._models.frozen import unfrozen
from domainshift._models.outputs import model_outputs
from domainshift._steps.roles import step_role
from domainshift.alignment.columns import ColumnAligner
from domainshift.auto._problem import Problem

_ROWS_TO_TRY, _NUDGE = 200, 0.01


def columns_to_align(problem: Problem, converted: tuple[int, ...]) -> Mask:
    """Mark those of `rows.X`. If some features are `converted`, only they are marked."""
    encoder = problem.encoder
    chosen = np.isin(np.arange(len(encoder.origins_)), converted) if converted else None
    if problem.is_encoded:
        return encoder.is_quantity_ if chosen is None else chosen
    movable = np.ones(encoder.n_features_in_, bool)
    if chosen is not None:
        movable = np.isin(np.arange(len(movable)), encoder.origins_[chosen])
    movable[list(encoder.gap_codes_)] = False
    if _may_have_categories(problem):
        movable[_categories_among(problem, movable)] = False
    return movable


def _may_have_categories(problem: Problem) -> bool:
    settings = [vars(part.step) for part in step_role(unfrozen(problem.model)).parts]
    given = [own.get("categorical_features") for own in settings]
    names_categories = any(not (c is None or isinstance(c, str)) for c in given)
    return names_categories or any("handle_unknown" in own for own in settings)


def _categories_among(problem: Problem, movable: Mask) -> list[int]:
    """Nudge each column of whole numbers. Up and down are the same to a category: unknown."""
    rows = problem.rows
    aligner = ColumnAligner(columns=movable, target_domain=problem.target)
    aligner.fit(rows.X, domains=rows.domains)
    X = take_rows(rows.X, np.flatnonzero(rows.labelled)[:_ROWS_TO_TRY])
    table = pd.DataFrame(as_pandas(X) if is_frame(X) else X)
    base = model_outputs(problem.unadapted, X, problem.classes, problem.target)

    def nudged(column: int, step: float) -> Floats:
        mover, ones = copy(aligner), np.ones((len(aligner.domains_), 1))
        mover.columns_, mover.gains_, mover.offsets_ = np.array([column]), ones, step * ones
        moved = mover.transform(X, domains=problem.target)
        return model_outputs(problem.unadapted, moved, problem.classes, problem.target)

    def is_category(column: int) -> bool:
        try:
            up, down = nudged(column, _NUDGE), nudged(column, -_NUDGE)
        except ValueError:
            return True
        return bool(np.abs(up - down).sum() < np.abs(up - base).sum() / 2)

    whole = [j for j in aligner.columns_ if not (table.iloc[:, j].dropna() % 1).any()]
    return list(filter(is_category, whole))
