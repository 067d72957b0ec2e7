"""Bounds from held-out rows, which need no measure of the model's capacity."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainccinv

from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import read_classes
from domainshift._inputs.parameters import check_count, check_seed
from domainshift._inputs.rows import as_rows, take_rows
from domainshift._inputs.types import Column, Data, Floats, Integers, Mask, Seed
from domainshift._models.folds import copies_among
from domainshift._models.outputs import class_scores, predictions, target_of
from domainshift._models.repeats import effective_share
from domainshift.bounds import observed
from domainshift.bounds.critic import N_FOLDS, Outputs, held_out_disagreement
from domainshift.bounds.label_shift import error_under_label_shift
from domainshift.bounds.result import Bound, check_delta, check_error

_EITHER_ASSUMPTION = (
    "Assumes that the true labels contradict the model no more than the critic does, or that only "
    "the mix of classes changed."
)


def disagreement(
    model: Any = None,
    X_source: Data = None,
    y_source: Column = None,
    X_target: Data = None,
    *,
    domains: Column = None,
    source_error: float | None = None,
    source_disagreement: float | None = None,
    target_disagreement: float | None = None,
    n_source: int | None = None,
    n_target: int | None = None,
    delta: float = 0.05,
    assume_held_out: bool = False,
    random_state: Seed = 0,
) -> Bound:
    """Bound a classifier's target error without target labels (Rosenfeld and Garg 2023).

    A linear critic on the model's scores and features learns to agree with it on the source and
    to contradict it on the target. The bound assumes that the true labels do this no better than
    the critic, or else that only the mix of classes changed; it is the larger of the two limits.
    It can fail if the labelling rule changed, or if the features were trained to align the domains.

    Parameters
    ----------
    model : fitted classifier, optional
        For a pipeline, the features are the input of its last step.
    X_source : rows of shape (n, d), optional
        Source rows that the model was **not** trained on, of any kind that it takes.
    y_source : array of shape (n,), optional
        Their labels.
    X_target : rows of shape (m, d), optional
        Unlabelled target rows.
    domains : array of shape (n,) or one name, optional
        The domains of the source rows, for a model that takes them. By default `"source"`.
    source_error, source_disagreement, target_disagreement : float in [0, 1], optional
        In place of a model and data: its error, and how often your own critic contradicts it.
    n_source, n_target : int, optional
        The numbers of rows that those were measured on, which neither of the two was trained on.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.
    assume_held_out : bool, default=False
        Skip the check that refuses labelled rows which look like the model's training rows.
    random_state : int, generator or None, default=0
        Sets the halves on which critics are fitted and scored.

    Returns
    -------
    Bound
        With a model, `details` has how often the critic contradicts it in each domain.

    Notes
    -----
    Critics are fitted on one half of the rows and scored on the other, both ways round, and the
    sampling term counts one half. Copies of a row count once.

    Critics follow the model's scores, so they miss a class that it hardly ever predicts. The second
    limit covers that: the most that the error can be under any mix of classes that fits the
    target's scores. Any excess is shown as the term "class mix".

    In `shift_report` the model's outputs are pooled over five folds, and the bound is never below
    the error that the report's own class mix implies.

    References
    ----------
    Rosenfeld and Garg (2023). (Almost) provable error bounds under distribution shift via
    disagreement discrepancy. NeurIPS.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = ds.datasets.make_shifted_gaussians(1000, n_classes=2, shift=0.5, random_state=0)
    >>> X, y = data.X.reshape(3, 1000, 2), data.y.reshape(3, 1000)  # by domain
    >>> model = LogisticRegression().fit(X[0, :500], y[0, :500])
    >>> round(ds.bounds.disagreement(model, X[0, 500:], y[0, 500:], X[2]).value, 1)
    0.2
    """
    delta = check_delta(delta)
    numbers = {
        "source_error": source_error,
        "source_disagreement": source_disagreement,
        "target_disagreement": target_disagreement,
    }
    if not observed.uses_data(model, X_source=X_source, y_source=y_source, X_target=X_target):
        error, on_source, on_target = (check_error(*item) for item in numbers.items())
        sizes = check_count("n_source", n_source), check_count("n_target", n_target)
        return _sum_of_terms(error, on_target - on_source, *sizes, delta)

    observed.refuse_numbers(**numbers, n_source=n_source, n_target=n_target)
    rng, domains = check_seed(random_state), observed.source_domains(model, domains)
    require_same_order(X_source=X_source, y_source=y_source, domains=domains)
    source, target = observed.source_and_target_rows(model, X_source, X_target)
    on_both = predictions(model, source, domains), predictions(model, target)
    labelled, wrong = observed.mistakes(model, on_both[0], y_source, "y_source")
    if len(wrong) < 4:
        raise ValueError(f"y_source has {len(wrong)} label(s); at least 4 are needed.")
    observed.require_held_out(model, source, y_source, domains, "X_source", assume_held_out)
    outputs = Outputs(
        observed.stacked_features(model, source, target, domains),
        np.vstack([class_scores(model, source, domains), class_scores(model, target)]),
        pd.Index(model.classes_).get_indexer(np.concatenate(on_both)),
        np.repeat([False, True], [len(part) for part in on_both]),
    )
    if not labelled.all():
        outputs = outputs.take(np.append(labelled, np.ones(len(on_both[1]), bool)))
    labels = read_classes(y_source, len(labelled)).codes[labelled]
    copies = copies_among(outputs.features, 1 * outputs.is_target)
    return disagreement_of(outputs, labels, wrong, copies, delta, rng)


def disagreement_of(
    outputs: Outputs,
    labels: Integers,
    wrong: Mask,
    groups: Integers | None,
    delta: float,
    rng: np.random.Generator,
    class_mix: Floats | None = None,
) -> Bound:
    """The bound for a model's outputs on rows that it was not trained on.

    `labels` and `wrong` are for the source's rows, and `groups` for all. It is never below the
    error that an estimate of the target's `class_mix` implies.
    """
    on_source, on_target = held_out_disagreement(outputs, rng)
    sides = ~outputs.is_target, outputs.is_target
    row_share = np.array([effective_share(None if groups is None else groups[s]) for s in sides])
    # The halves' estimates depend on each other, so their mean is only as sure as one of them.
    n_source, n_target = np.maximum(np.bincount(outputs.is_target) * row_share // N_FOLDS, 1)
    bound = _sum_of_terms(float(wrong.mean()), on_target - on_source, n_source, n_target, delta)
    # Critics follow the model's scores, so they miss a class that it hardly ever predicts.
    mix_error = error_under_label_shift(
        outputs.scores, outputs.is_target, labels, wrong, row_share, delta
    )
    if class_mix is not None:
        sizes = np.bincount(labels, minlength=len(class_mix))
        n_right = np.bincount(labels, ~wrong, len(class_mix))
        mix_error = max(mix_error, float(class_mix @ (1 - n_right / np.maximum(sizes, 1))))
    excess = mix_error - bound.value
    terms = bound.terms | ({"class mix": excess} if excess > 0 else {})
    details = {"source_disagreement": on_source, "target_disagreement": on_target}
    return replace(bound, terms=terms, details=details, notes=(_EITHER_ASSUMPTION,))


def _sum_of_terms(error: float, gap: float, n_source: int, n_target: int, delta: float) -> Bound:
    sampling = math.sqrt((1 / n_target + 4 / n_source) * math.log(1 / delta) / 2)
    return Bound(
        "Target error (disagreement)",
        {"source error": error, "disagreement": gap, "sampling": sampling},
        delta,
        notes=("Assumes that the true labels contradict the model no more than the critic does.",),
    )


def binomial(
    model: Any = None,
    X_target: Data = None,
    y_target: Column = None,
    *,
    n_errors: int | None = None,
    n_samples: int | None = None,
    n_candidates: int = 1,
    delta: float = 0.05,
    assume_held_out: bool = False,
) -> Bound:
    """Bound the target error from a random sample of labelled target rows (Clopper-Pearson).

    It assumes nothing about the shift.

    Parameters
    ----------
    model : fitted classifier, optional
        The model whose error is bounded.
    X_target : rows of shape (m, d), optional
        Rows that played no part in fitting or tuning. Copies of a row count as one.
    y_target : array of shape (m,), optional
        Their labels. Rows without one are left out.
    n_errors, n_samples : int, optional
        In place of a model and data: its mistakes, and the number of rows that it was tested on.
    n_candidates : int, default=1
        The number of models that you choose from by these rows, which share `delta`.
    delta : float in (0, 1), default=0.05
        The probability with which the bound may fail.
    assume_held_out : bool, default=False
        Skip the check that refuses labelled rows which look like the model's training rows.

    Returns
    -------
    Bound
        The observed error, plus a term for sampling.

    References
    ----------
    Clopper and Pearson (1934). The use of confidence or fiducial limits illustrated in the case of
    the binomial. Biometrika 26.

    Examples
    --------
    >>> import domainshift as ds
    >>> round(ds.bounds.binomial(n_errors=0, n_samples=100).value, 4)
    0.0295
    """
    delta = check_delta(delta)
    share = delta / check_count("n_candidates", n_candidates)
    row_share = 1.0
    if observed.uses_data(model, X_target=X_target, y_target=y_target):
        observed.refuse_numbers(n_errors=n_errors, n_samples=n_samples)
        require_same_order(X_target=X_target, y_target=y_target)
        rows = as_rows(X_target, "X_target")
        labelled, wrong = observed.mistakes(model, predictions(model, rows), y_target, "y_target")
        name = target_of(model, "target")
        observed.require_held_out(model, rows, y_target, name, "X_target", assume_held_out)
        n_errors, n_samples = int(wrong.sum()), len(wrong)
        row_share = effective_share(copies_among(take_rows(rows, labelled)))
    n = check_count("n_samples", n_samples)
    errors = check_count("n_errors", n_errors, at_least=0, at_most=n)
    upper = 1.0
    if errors < n:
        upper = float(betainccinv(row_share * errors + 1, row_share * (n - errors), share))
    terms = {"observed error": errors / n, "sampling": upper - errors / n}
    return Bound("Target error (binomial)", terms, delta, {"n_errors": errors, "n_samples": n})
