"""Comparing models on domains that are held out in turn."""

import functools
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from domainshift._inputs.frames import is_frame, pop_column, require_same_order
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import check_flag, check_seed
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Column, Data, Floats, Mask, Name, Seed
from domainshift._models.fitting import fit_clone, part_of
from domainshift._models.folds import copies_among
from domainshift._models.frozen import refuse_other_labels, refuse_training_rows
from domainshift._models.repeats import check_groups
from domainshift._steps.roles import step_role
from domainshift.base import accepts
from domainshift.evaluation._baselines import (
    FEW_LABELS,
    NO_ADAPTATION,
    Baseline,
    adapts,
    choose_baselines,
    identity,
    withheld_from,
)
from domainshift.evaluation._fit_warnings import collecting, warn_with_places, with_warnings
from domainshift.evaluation._gains import jackknife_blocks
from domainshift.evaluation._metrics import Scorer
from domainshift.evaluation._order import check_order
from domainshift.evaluation._readable import negated_metrics, rmse_from_r2
from domainshift.evaluation._splits import Protocol, Split, check_protocol, domain_splits
from domainshift.evaluation._study import check_models, read_rows
from domainshift.evaluation._trials import (
    Outcome,
    TrialRunner,
    is_label_free,
    make_runner,
    named_scoring,
    run_all,
    tabulate,
    warn_of_failures,
)
from domainshift.evaluation.comparison import Comparison


def compare(
    models: Mapping[Any, Any],
    X: Data,
    y: Column,
    *,
    domains: Column,
    groups: Column = None,
    order: str | Sequence[Name] | None = None,
    protocol: str | int = "unseen",
    scoring: Any = None,
    n_jobs: int | None = None,
    baseline: Any = None,
    pairs: bool = False,
    targets: Any = None,
    n_repeats: int | None = None,
    score_on: str = "seen",
    also_unlabelled: bool = False,
    pos_label: Any = None,
    keep_predictions: bool = False,
    on_error: str = "report",
    assume_held_out: bool = False,
    random_state: Seed = 0,
) -> Comparison:
    """Hold out each domain in turn, and score every model there beside no adaptation.

    All models get the same splits. Put preprocessing inside each model, as a pipeline, and tuning
    as a `DomainSearchCV`: then the held-out domain reaches neither.

    Parameters
    ----------
    models : dict from name to estimator
        All classifiers or all regressors. Clones are fitted. One in a `FrozenEstimator` is scored
        as it is, so it must not have been trained on a held-out domain.
    X : rows of shape (n_samples, ...)
        Anything that the models take, such as an array, a frame or a list of texts.
    y : array-like of shape (n_samples,)
        Missing where a row has no label. Such rows are never scored.
    domains : array-like of shape (n_samples,), or the name of a column of `X`
        A named column is dropped from `X`.
    groups : array-like of shape (n_samples,), or the name of a column of `X`, default=None
        Rows that belong together, such as the visits of one patient. They count as one in the
        interval, and are not scored if one of them was trained on, in any domain. Copies of a row
        within a domain are found without it. A named column is dropped from `X`.
    order : "forward" or list of names, default=None
        For domains in time: train on the earlier ones only, so the first is never scored.
        `"forward"` orders numbers, dates, an ordered Categorical, and texts such as "week 9" or
        "2024Q3". List any other names from the earliest. By default all other domains train.
    protocol : {"unseen", "unlabelled"} or int, default="unseen"
        What a model sees of the held-out domain: nothing, its rows without labels, or that many
        labelled rows, drawn at random and never scored.
    scoring : str, scorer, or a list or dict of them, default=None
        Any of scikit-learn's scorers, `"sensitivity"`, `"specificity"`, `"auc"`, and the label-free
        `"importance_weighted"`, `"reverse_validation"` and `"confidence"`. By default accuracy or
        R². Higher is better.
    n_jobs : int, default=None
        How many fits joblib runs at once.
    baseline : estimator, default=None
        The model for "no adaptation". By default each adapting model is measured against itself
        without its adapting steps, and other models against the first such baseline.
    pairs : bool, default=False
        Train on each other domain alone, rather than on all of them.
    targets : name or list of names, default=None
        The domains to hold out; by default all that have labels.
    n_repeats : int, default=None
        By default 10 where rows are drawn at random, and otherwise 1.
    score_on : {"seen", "fresh"}, default="seen"
        Score on the unlabelled rows that the model saw, or show it half and score on the rest.
    also_unlabelled : bool, default=False
        With k labelled rows, also show the domain's other rows without their labels.
    pos_label : class label, default=None
        The positive class for sensitivity, specificity, recall, precision, F1, Jaccard and average
        precision. Needed for two classes unless the greater is 1 or True. Above two classes, the
        first three are by default the mean over classes.
    keep_predictions : bool, default=False
        Fill the result's `predictions`.
    on_error : {"report", "raise"}, default="report"
        What to do when a fit or a scorer fails. An undefined metric is always just reported.
    assume_held_out : bool, default=False
        State that no frozen model was trained on the rows that score it, even if they look so.
    random_state : int, generator or None, default=0
        The seed of the draws of rows. Models keep their own.

    Returns
    -------
    Comparison
        The scores. Print it for a table and a verdict on each model.

    Notes
    -----
    Random draws are not stratified, since that would reveal the domain's class mix. An estimator
    that knows nothing of domains gets just the labelled rows that the protocol allows. If a part
    that adapts gets no target rows, its verdict says so. Averages over classes, such as
    `"f1_macro"`, are over those that the domain has.

    A model's baseline keeps its preprocessing and any scikit-learn predictor, and differs in this:

    - `DomainScaler` becomes one scaling for all rows, and our other steps are left out.
    - Our wrapper around an `estimator` becomes that estimator.
    - `AutoAdaptClassifier` and `AutoAdaptRegressor` become `learners.PlainClassifier` and
      `learners.PlainRegressor`.
    - Our other predictors become logistic or ridge regression, standardised if the rows are dense.
    - `DomainSearchCV` searches the settings that remain.

    If no model adapts, the first is the baseline. A frozen baseline learns from no label, so it has
    no "target only" or "pooled".

    The interval over domains is Student's, widened as in [1]_, and never narrower than the sampling
    of rows allows. That for one target joins a jackknife over 20 blocks of its rows with the spread
    between repeats.

    References
    ----------
    .. [1] C. Nadeau and Y. Bengio, "Inference for the generalization error", Machine Learning,
       2003.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y, sites = [[0], [1], [10], [11]], [0, 1, 0, 1], ["a", "a", "b", "b"]
    >>> models = {"scaled": ds.make_pipeline(ds.DomainScaler(), LogisticRegression())}
    >>> result = ds.compare(models, X, y, domains=sites, protocol="unlabelled")
    >>> result.summary()["mean"].to_dict()
    {'scaled': 1.0, 'no adaptation': 0.5}
    """
    models = check_models(models, "models")
    if odd := [name for name in models if name is None or isinstance(name, tuple)]:
        raise ValueError(f"models must be named by text or numbers; got {listing(odd)}.")
    given = {} if baseline is None else check_models({NO_ADAPTATION: baseline}, "baseline")
    rules = check_protocol(protocol, n_repeats, score_on, also_unlabelled)
    if isinstance(groups, str):
        X, groups = pop_column(X, groups, "X")
    require_same_order(X=X, y=y, groups=groups)
    if isinstance(domains, str) and is_frame(X):  # `check_order` needs its type
        X, domains = pop_column(X, domains, "X")
    rows = read_rows(X, y, domains)
    in_time = check_order(order, rows.domains.names, domains)
    codes = rows.domains.codes
    groups = copies_among(rows.X, codes) if groups is None else check_groups(groups, len(codes))
    runner = make_runner(scoring, [*models.values(), *given.values()], rows, pos_label, on_error)
    runner = runner._replace(keeps_predictions=check_flag("keep_predictions", keep_predictions))
    splits = domain_splits(
        rows, rules, random_state, pairs=pairs, targets=targets, groups=groups, order=in_time
    )
    held_out = {split.domain: rows.domains.rows_of(split.domain) for split in splits}
    frozen = {name: one for name, one in (models | given).items() if step_role(one).is_frozen}
    for model in frozen.values():
        refuse_other_labels(model, rows.y)
    if check_flag("assume_held_out", assume_held_out):
        runner = runner._replace(scorers={k: _held_out(one) for k, one in runner.scorers.items()})
    else:
        _refuse_training_domains(frozen, rows, held_out)
    scored = [rows.labelled & inside for inside in held_out.values()]
    blocks = jackknife_blocks(scored, groups, check_seed(random_state))
    runner = runner._replace(blocks=blocks)

    baselines, references = _baselines_for(models, baseline, rules)
    outcomes = _run(models, baselines, runner, rows, splits, rules, n_jobs)

    scores, failures = tabulate(["model"], outcomes, splits, list(runner.scorers))
    warn_of_failures(failures)
    predictions = _predictions(outcomes, splits) if keep_predictions else None
    estimators = {name: model.estimator for name, model in baselines.items()}
    n_scored = {split.domain: len(split.test) for split in splits}
    withheld = {name: withheld_from(model, rules.shows_target) for name, model in models.items()}
    named = named_scoring(scoring, next(iter(models.values())))
    return Comparison(
        scores,
        failures,
        baselines=estimators,
        references=references,
        protocol=protocol,
        predictions=predictions,
        n_scored=n_scored,
        withheld={name: reason for name, reason in withheld.items() if reason},
        jackknifed=_jackknifed(outcomes, list(runner.scorers), blocks.max() + 1),
        order=in_time,
        negated=negated_metrics(named),
        rmse=rmse_from_r2(scores, named, rows, splits),
    )


def _baselines_for(
    models: dict[Any, Any], baseline: Any, rules: Protocol
) -> tuple[dict[str, Baseline], dict[Any, str]]:
    """Return the baselines by name, and the name of the one that each model is measured against."""
    plain, references = choose_baselines(models, baseline)
    baselines = {name: Baseline(estimator, "source") for name, estimator in plain.items()}
    if rules.n_labelled and not step_role(plain[NO_ADAPTATION]).is_frozen:
        baselines |= {name: Baseline(plain[NO_ADAPTATION], on) for name, on in FEW_LABELS.items()}
    if taken := [name for name in models if name in baselines]:
        raise ValueError(
            f"models uses the name {listing(taken)}, which belongs to a baseline. "
            "Rename the model, or pass it as baseline."
        )
    return baselines, references


def _run(
    models: dict[Any, Any],
    baselines: dict[str, Baseline],
    runner: TrialRunner,
    rows: Stack,
    splits: Sequence[Split],
    rules: Protocol,
    n_jobs: int | None,
) -> dict[tuple[Any], list[Outcome]]:
    """Return each entry's outcome on each split. Fits that would be the same are made once."""
    entries = models | baselines
    same_as = _same_fits(models, baselines, rules)
    jobs = [
        (name, group)
        for name, model in entries.items()
        if name not in same_as
        for group in _sharing_a_fit(model, splits, rules)
    ]
    work = functools.partial(with_warnings, runner.trials)
    with collecting():
        results = run_all(work, rows, [(entries[name], group) for name, group in jobs], n_jobs)
    found: dict[Any, list[Outcome]] = {name: [] for name in entries}
    fits = []
    for (name, group), (result, caught) in zip(jobs, results, strict=True):
        found[name] += result
        fits.append((name, group[0].domain, caught))
    warn_with_places(fits)
    return {(name,): found[same_as.get(name, name)] for name in entries}


def _held_out(scorer: Scorer) -> Scorer:
    """Have a label-free scorer assume that a frozen model never saw the rows."""
    checks_rows = is_label_free(scorer) and accepts(scorer, "assume_held_out")
    return functools.partial(scorer, assume_held_out=True) if checks_rows else scorer


def _refuse_training_domains(
    models: Mapping[Any, Any], rows: Stack, held_out: Mapping[Name, Mask]
) -> None:
    for name, model in models.items():
        for domain, inside in held_out.items():
            part = part_of(rows, np.flatnonzero(inside))
            try:
                ready = fit_clone(model, part)
            except Exception:  # which the trials report
                continue
            place = f"the domain {domain!r} ({name!r}; targets= can leave that domain out)"
            refuse_training_rows(ready, part, place)


def _jackknifed(
    outcomes: Mapping[tuple[Any], Sequence[Outcome]], metrics: list[str], n_blocks: int
) -> dict[tuple[Any, str], Floats]:
    missing = np.full(n_blocks, np.nan)
    return {
        (name, metric): np.array([(one.jackknifed or {}).get(metric, missing) for one in results])
        for (name,), results in outcomes.items()
        for metric in metrics
    }


def _same_fits(
    models: Mapping[Any, Any], baselines: Mapping[str, Baseline], rules: Protocol
) -> dict[str, Any]:
    """For each baseline that would repeat another entry's fits, that entry."""
    fitted: dict[tuple[str, str], Any] = {}
    for name, model in models.items():
        if not adapts(model) and not (rules.shows_target and step_role(model).takes("X_target")):
            fitted.setdefault((identity(model), "all" if rules.n_labelled else "source"), name)
    first = {
        name: fitted.setdefault((identity(baseline.estimator), baseline.rows), name)
        for name, baseline in baselines.items()
    }
    return {name: other for name, other in first.items() if other != name}


def _sharing_a_fit(model: Any, splits: Sequence[Split], rules: Protocol) -> list[list[Split]]:
    """Fresh draws of target rows change nothing for a model that learns from the source alone."""
    is_drawn = rules.n_labelled > 0 or rules.scores_fresh_rows
    if is_drawn and isinstance(model, Baseline) and model.rows == "source":
        return [
            list(same) for _, same in groupby(splits, lambda split: (split.domain, split.source))
        ]
    return [[split] for split in splits]


def _predictions(
    outcomes: Mapping[tuple[Any], Sequence[Outcome]], splits: Sequence[Split]
) -> pd.DataFrame:
    frames = []
    for (name,), results in outcomes.items():
        for split, outcome in zip(splits, results, strict=True):
            if outcome.predictions is not None:
                source = {} if split.source is None else {"source": split.source}
                place = {"model": name, **source, "domain": split.domain, "repeat": split.repeat}
                frames.append(pd.DataFrame(place | outcome.predictions))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
