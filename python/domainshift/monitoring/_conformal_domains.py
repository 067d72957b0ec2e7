"""A conformal threshold for a new domain, from source domains that are held out in turn."""

import warnings
from typing import Any

import numpy as np

from domainshift._compute.progress import progress
from domainshift._inputs.domains import check_domains
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Floats, Integers
from domainshift._models.fitting import fit_clone, part_of, target_name
from domainshift._models.frozen import unfrozen
from domainshift._models.outputs import model_outputs, target_of
from domainshift.learners.plain import PlainClassifier, PlainRegressor
from domainshift.monitoring._conformal_scores import nonconformity, quantile, ranked


def threshold_for_new_domains(
    estimator: Any,
    source: Stack,
    y: Array,
    classes: Array | None,
    own_outputs: Floats,
    *,
    confidence: float,
    n_folds: int,
    shows_target: bool,
) -> tuple[float, bool]:
    """Return the threshold, and whether a stand-in had to replace the model's clones.

    `y` holds class codes or responses, and `own_outputs` the model's for the same rows.
    """
    sizes = np.bincount(codes := source.domains.codes)
    # Each domain counts once, whatever its size, since the target is one more domain.
    weights = sizes.mean() / sizes[codes]
    folds = _domain_folds(sizes, np.bincount(codes, own_outputs[:, 0]), n_folds)[codes]
    try:
        outputs = _outputs(unfrozen(estimator), source, folds, classes, shows_target)
        is_stand_in = False
    except Exception:  # Anyone's model may be unable to be cloned, or to learn from these rows.
        stand_in = PlainRegressor() if classes is None else PlainClassifier()
        outputs, is_stand_in = _outputs(stand_in, source, folds, classes, False), True
    scores = nonconformity(outputs, y, classes is not None)
    threshold = quantile(*ranked(scores, weights), confidence)
    if is_stand_in and classes is not None:
        # Another model's probabilities are on another scale, so the size of its sets carries over.
        share = np.average((1 - outputs <= threshold).mean(axis=1), weights=weights)
        threshold = np.quantile(1 - own_outputs, min(share, 1), method="higher")
    return float(threshold), is_stand_in


def _domain_folds(sizes: Integers, keys: Array, n_folds: int) -> Integers:
    """Deal the domains to the folds by size. `keys` break ties, so that names do not."""
    return np.argsort(np.lexsort((keys, -sizes))) % n_folds


def _outputs(
    estimator: Any, source: Stack, folds: Integers, classes: Array | None, shows_target: bool
) -> Floats:
    """Answer each fold with a clone that saw no label of it, and takes it for the target."""
    outputs = np.empty((len(folds), 1 if classes is None else len(classes)))
    name = target_name(source.domains.names)
    for fold in progress(np.unique(folds).tolist(), "Holding out domains"):
        inside = folds == fold
        train, test = (part_of(source, np.flatnonzero(side)) for side in (~inside, inside))
        if classes is not None and len(labels := np.unique(np.asarray(train.y))) == 1:
            outputs[inside] = classes == labels[0]
            continue
        shown = Stack(test.X, None, check_domains(name, inside.sum())) if shows_target else None
        with warnings.catch_warnings(action="ignore"):  # about fits that the user never sees
            model = fit_clone(estimator, train, shown, name)
            outputs[inside] = model_outputs(model, test.X, classes, target_of(model, name))
    return outputs
