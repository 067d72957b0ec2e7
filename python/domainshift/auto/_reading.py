"""From the arguments of `fit` to a `Problem`."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from domainshift._inputs.frames import column_names
from domainshift._inputs.labels import UNLABELLED, check_classes, check_responses
from domainshift._inputs.matrices import record_columns
from domainshift._inputs.mixed_tables import as_frame
from domainshift._inputs.names import listing
from domainshift._inputs.rows import take_rows
from domainshift._inputs.slips import refuse_misspelt_target
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes
from domainshift._inputs.types import Array, Integers, Mask, Matrix, Name
from domainshift._inputs.warn import warn
from domainshift._models.folds import shuffled_order
from domainshift._models.frozen import refuse_other_labels, refuse_training_rows
from domainshift._models.subsamples import by_class
from domainshift._models.wrapping import check_wrapped
from domainshift._steps.roles import step_role
from domainshift.auto._problem import Problem
from domainshift.learners._own_model import for_encoded_rows, takes_rows_as_they_are
from domainshift.learners._prose import keep_words_if_they_decide
from domainshift.learners._recipe import plain_blend
from domainshift.learners.encoder import TableEncoder

# Boosting makes several float64 copies, so beyond this many it gets a quarter of the labelled rows.
_ROWS_ALWAYS_USED = 200_000
_MOST_UNLABELLED_ROWS = 20_000


def read_problem(owner: Any, rows: Stack) -> Problem:
    """Check the rows, and record their columns, domains and classes on the automatic estimator."""
    if rows.weights is not None and not rows.weights.all():
        rows = rows.take(rows.weights > 0)
    refuse_misspelt_target(rows.domains.names, owner.target_domain)
    in_target = rows.domains.rows_of(owner.target_domain)
    encoder = TableEncoder()._fit(rows.X, in_target)
    classes, y = _read_labels(owner, rows, in_target)
    owner.domains_ = rows.domains.names
    record_columns(owner, encoder.n_features_in_, column_names(rows.X))

    kept = _rows_to_use(rows, y, in_target, owner)
    if owner.estimator is None:
        labelled = kept[rows.labelled[kept]]
        keep_words_if_they_decide(encoder, rows.X, labelled, y[labelled], classes is not None)
    features = encoder.transform(take_rows(rows.X, kept))
    shuffled = shuffled_order(features, np.random.default_rng(0), y[kept])
    features, kept = features[shuffled], kept[shuffled]
    given = rows.take(kept) if owner.estimator is not None else None
    rows = rows._replace(X=np.empty((len(y), 0))).take(kept)._replace(X=features)
    make_model: Any = partial(_plain, encoder.is_category_, classes is not None)
    if given is not None:
        model = owner.estimator
        role = step_role(model)
        if given.weights is not None and role.weight_parameter is None and not role.is_frozen:
            raise ValueError(
                f"sample_weight was given, but the estimator, {type(model).__name__}, takes none. "
                "Use one that does."
            )
        if takes_rows_as_they_are(model, given):
            _refuse_new_gap_codes(rows := given, encoder, owner.target_domain)
        else:
            model = for_encoded_rows(model, features, encoder.is_category_)
        make_model = partial(_own, model)
    target = owner.target_domain
    problem = Problem(
        rows, features, encoder, y[kept], classes, target, make_model, given is not None
    )
    if problem.is_frozen and not owner.assume_held_out:
        refuse_training_rows(owner.estimator, rows.take(~problem.in_target))
    return problem


def _refuse_new_gap_codes(rows: Stack, encoder: TableEncoder, target: Name) -> None:
    """The user's model gets the columns as they are, and has learnt only the source's codes."""
    for position, code in encoder.gap_codes_.items():
        column = as_frame(rows.X, "X").iloc[:, position]
        if (is_code := column.isin([code])).any() and rows.domains.rows_of(target)[is_code].all():
            raise ValueError(
                f"The column {column.name!r} holds {code:.0f} in the target alone, far from its "
                "other values. That looks like a gap, which your model would take for a number. "
                "Mark gaps as the source does, such as with NaN."
            )


def _plain(is_category: Mask, classifies: bool, X: Matrix, is_trial: bool) -> Any:
    return plain_blend(X, is_category, classifies, quick=is_trial)


def _own(model: Any, X: Matrix, is_trial: bool) -> Any:
    return model


def _read_labels(owner: Any, rows: Stack, in_target: Mask) -> tuple[Array | None, Array]:
    if (model := owner.estimator) is not None:
        check_wrapped(owner, otherwise="None")
    classes: Array | None = None
    y: Array
    if is_classifier(owner):
        refuse_unlikely_classes(rows, owner.target_domain)
        classes, y = check_classes(rows.y, len(in_target))
        if step_role(model).is_frozen:
            refuse_other_labels(model, rows.y)
            own, classes = classes, np.union1d(classes, model.classes_)
            y = np.append(np.searchsorted(classes, own), UNLABELLED)[y]
        owner.classes_ = classes
    else:
        y = check_responses(rows.y, len(in_target))
    if not (rows.labelled & ~in_target).any():
        raise ValueError("y labels no source row; label some rows outside the target domain.")
    if not in_target.any() and (unlabelled := ~rows.labelled).any():
        warn(
            f"No row is in target_domain={owner.target_domain!r}, so nothing is adapted, and the "
            f"rows without a label in {listing(rows.domains.take(unlabelled).names)} are left out. "
            "If they are the target, set target_domain or pass them as X_target."
        )
    return classes, y


def _rows_to_use(rows: Stack, y: Array, in_target: Mask, owner: Any) -> Integers:
    """Return the labelled rows and the target's, or samples of them where there are very many."""
    source = np.flatnonzero(rows.labelled & ~in_target)
    unlabelled = np.flatnonzero(~rows.labelled & in_target)
    most = max(_ROWS_ALWAYS_USED, len(source) // 4) if owner.estimator is None else len(source)
    if len(source) > most or len(unlabelled) > _MOST_UNLABELLED_ROWS:
        order = shuffled_order(rows.X, np.random.default_rng(0))
        unlabelled = order[np.isin(order, unlabelled)][:_MOST_UNLABELLED_ROWS]
        if len(source) > most:
            source = order[np.isin(order, source)]
            strata = np.unique(y[source], return_inverse=True)[1] * is_classifier(owner)
            source = source[by_class(strata, most)]
    return np.sort(np.concatenate([source, unlabelled, np.flatnonzero(rows.labelled & in_target)]))
