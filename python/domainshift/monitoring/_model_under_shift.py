"""What a shift does to a model: its held-out answers, its score, and the target's class mix."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._compute.kernels import Kernel
from domainshift._inputs.labels import Classes, factorize
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Data, Floats, Integers, Mask, Matrix
from domainshift._models.folds import folds_in_turn, stratified_folds
from domainshift._models.frozen import refuse_other_labels
from domainshift._models.held_out import held_out_outputs
from domainshift._models.outputs import predictions, scores_of_classes
from domainshift._models.repeats import effective_share, first_of_each
from domainshift._steps.roles import step_role
from domainshift.bounds.critic import Outputs
from domainshift.distances.mmd import mean_products
from domainshift.distances.permutation import MMDTestResult
from domainshift.monitoring._expected_scores import Answers, Metric
from domainshift.monitoring._held_out_domains import held_out_errors
from domainshift.monitoring._model_in_use import ask
from domainshift.monitoring._score_interval import estimate_score, with_classes
from domainshift.monitoring._second_opinions import Rows, commonest_columns
from domainshift.monitoring._unlabelled_score import can_learn_from, fit_reference
from domainshift.monitoring.performance_result import PerformanceEstimate
from domainshift.weighting.target_mix import TargetMix, estimate_target_mix

_N_FOLDS, _CONFIDENCE = 5, 0.9
# The class mix explains a shift if it moves this much, and leaves no more than this of the MMD.
_MIX_MOVED, _MMD_LEFT = 0.05, 0.2


class CrossFit(NamedTuple):
    """Held-out outputs for labelled source rows and then the target's, and the mix they imply."""

    scores: Floats
    predicted: Integers
    wrong: Mask
    mix: TargetMix
    # The source's classes, and then any others that a frozen model knows.
    names: Array

    def outputs(self, features: Matrix, positions: Integers) -> Outputs:
        """Return the outputs for the rows at some positions, whose features are given."""
        is_target = positions >= len(self.wrong)
        return Outputs(features, self.scores[positions], self.predicted[positions], is_target)


def cross_fit(
    model: Any,
    source: Stack,
    target: Stack,
    classes: Classes,
    groups: list[Integers] | None,
    assume_held_out: bool,
    rng: np.random.Generator,
) -> CrossFit:
    """Cross-fit on rows in a random order, of which the source's all have one of `classes`."""
    names = classes.names
    if step_role(model).is_frozen:
        refuse_other_labels(model, source.y, "y_source")
        known = pd.Index(model.classes_)
        names = np.append(names, known[~known.isin(names)])

    def answer(fitted: Any, X: Data) -> Floats:
        predicted = pd.Index(names).get_indexer(predictions(fitted, X))
        return np.column_stack([scores_of_classes(fitted, X, names), predicted])

    n_source = len(source.labelled)
    units = None if groups is None else factorize(groups[0])[1]
    shares = (1.0, 1.0) if groups is None else tuple(map(effective_share, groups))
    folds = stratified_folds(np.arange(n_source * 1.0), classes.codes, _N_FOLDS, rng, units)
    answers = held_out_outputs(
        answer, model, source, folds, target, assume_held_out=assume_held_out
    )
    scores, predicted = answers[:, :-1], answers[:, -1].astype(np.int64)
    held_out, on_target = np.split(scores[:, : len(classes.names)], [n_source])
    mix = estimate_target_mix(held_out, classes.codes, on_target, effective_shares=shares)
    mix = mix.validated(model, source, rng)
    return CrossFit(scores, predicted, predicted[:n_source] != classes.codes, mix, names)


def cross_fit_regressor(
    model: Any, source: Stack, target: Stack, groups: Integers | None, assume_held_out: bool
) -> Answers:
    """Cross-fit on rows in a random order, of which the source's all have a label."""
    order = np.arange(len(source.labelled))
    units = None if groups is None else factorize(groups)[1]
    folds = folds_in_turn(first_of_each(order, units), _N_FOLDS, units)
    predicted = held_out_outputs(
        lambda fitted, X: ask(fitted, X, None).predicted,
        model,
        source,
        folds,
        target,
        assume_held_out=assume_held_out,
    )
    return Answers(predicted, np.empty((len(predicted), 0)))


def estimate_from_answers(
    metric: Metric,
    model: Any,
    source: Stack,
    y: Array,
    classes: Array | None,
    rows: Rows,
    n_target: int,
) -> PerformanceEstimate | None:
    """Estimate the score if the labels suffice. `rows` has those of `source`, then the target's."""
    if sp.issparse(X := rows.features):
        X = to_dense(X[:, commonest_columns(X)])
    if not (X.shape[1] and can_learn_from(metric, y)):
        return None
    rows = rows._replace(features=X.astype(np.float64, copy=False))
    known, new = map(rows.take, np.split(np.arange(len(X)), [len(y)]))
    trials = held_out_errors(metric, model, source, known, y, classes)
    reference = fit_reference(metric, known, y)
    estimate = estimate_score(metric, _CONFIDENCE, reference, trials, new, n_target)
    return with_classes(estimate, metric, classes, classes, y)


def mix_explains(features: Matrix, codes: Integers, test: MMDTestResult, mix: TargetMix) -> bool:
    """Whether the source's classes, mixed in the estimated shares, look like the target."""
    source, target = mix.source, mix.label_shift_mix
    if np.abs(target - source).sum() / 2 < _MIX_MOVED or mix.trusted < 0.5:
        return False
    groups = np.append(codes, np.full(features.shape[0] - len(codes), len(source)))
    sizes = np.bincount(groups)
    grouped = features[np.argsort(groups, kind="stable")]
    products = mean_products(Kernel("rbf", test.gamma), grouped, sizes[sizes > 0])

    def gap(shares: Floats) -> float:
        # A class with one row has no unbiased product with itself.
        usable = np.where(sizes[:-1] > 1, shares, 0)
        contrast = np.append(usable / (usable.sum() or 1), -1)[sizes > 0]
        return float(contrast @ products @ contrast)

    before, after = gap(source), gap(target)
    noise = float(np.quantile(test.null_distribution, 0.95))
    return after < before and after <= max(_MMD_LEFT * before, noise)
