"""A first guess of the score on rows without labels, and how far those rows are from the known."""

from typing import NamedTuple, TypedDict

import numpy as np

from domainshift._compute.kernels import nearest_rows
from domainshift._inputs.types import Array, Floats, Integers
from domainshift._models.folds import shuffled_order
from domainshift._models.repeats import effective_share, first_of_each
from domainshift.monitoring._expected_scores import Metric
from domainshift.monitoring._second_opinions import Opinions, Rows, ask_opinions, fit_opinions

FEWEST_ROWS = 20
MOST_COMPARED, _N_NEIGHBOURS = 500, 3


class Reference(TypedDict):
    """What was learnt from labelled rows."""

    # The metric's value before any root, and the rows that it is worth.
    value: float
    worth: float
    n_rows: int
    opinions: Opinions
    # The stabilised score that each opinion expects of these very rows.
    expected: list[float]
    # The features and the outputs of a sample of them.
    sample: tuple[Floats, Floats]


class Guess(NamedTuple):
    """How the stabilised score differs from the reference's, if the rule is still the same."""

    change: float
    # The same by the model's own opinion alone.
    own_change: float
    # The rows that the target is worth, and its shift, from 0 to 1.
    worth: float
    shift: float
    beliefs: Floats


def can_learn_from(metric: Metric, y: Array) -> bool:
    return len(y) >= FEWEST_ROWS and bool(metric.power or np.sum(np.bincount(y) >= 2) >= 2)


def require_enough(metric: Metric, y: Array) -> None:
    if not can_learn_from(metric, y):
        found = "" if metric.power else f", and {np.sum(np.bincount(y) >= 2)} class(es) of two rows"
        raise ValueError(
            f"The reference has {len(y)} labelled rows{found}. An estimate needs at least "
            f"{FEWEST_ROWS} rows{'' if metric.power else ' and two such classes'}; label more."
        )


def fit_reference(metric: Metric, rows: Rows, y: Array) -> Reference:
    opinions, views = fit_opinions(metric, rows, y)
    truth, kept = metric.truth(rows.answers, y), _sample(rows)
    return Reference(
        value=metric.score(rows.answers, truth).value,
        worth=metric.worth(rows.answers, truth) * effective_share(rows.groups),
        n_rows=len(y),
        opinions=opinions,
        expected=[metric.stabilised(metric.score(rows.answers, b).value) for b in views.beliefs],
        sample=(rows.features[kept], views.outputs[kept]),
    )


def first_guess(metric: Metric, reference: Reference, rows: Rows) -> Guess:
    """Take the least hopeful opinion, as far as it differs from the model's own by more than noise.

    Each opinion only says how the score changes, so its bias on the reference cancels.
    """
    views, n_rows = ask_opinions(metric, reference["opinions"], rows), len(rows.features)
    scores = [metric.score(rows.answers, beliefs) for beliefs in views.beliefs]
    influences = [s.influences(beliefs) for s, beliefs in zip(scores, views.beliefs, strict=True)]
    share, n_reference, changes = effective_share(rows.groups), reference["n_rows"], []
    for score, own, expected in zip(scores, influences, reference["expected"], strict=True):
        noise = np.std(own - influences[0]) * np.sqrt(1 / (n_rows * share) + 1 / n_reference)
        hopeful = score.value - min(noise, score.value / 2) if metric.power else score.value + noise
        changes.append(metric.stabilised(hopeful) - expected)
    worth = min(metric.worth(rows.answers, beliefs) for beliefs in views.beliefs)
    if metric.power:  # expected losses do not show how the true ones scatter around them
        worth = min(worth, reference["worth"] * n_rows / n_reference)
    kept = _sample(rows)
    pairs = zip(reference["sample"], (rows.features[kept], views.outputs[kept]), strict=True)
    shift = float(np.mean([separation(*pair) for pair in pairs]))
    return Guess(min(changes), changes[0], worth * share, shift, views.beliefs[0])


def _sample(rows: Rows) -> Integers:
    order = shuffled_order(rows.features, np.random.default_rng(0))
    return first_of_each(order, rows.groups)[:MOST_COMPARED]


def separation(first: Floats, second: Floats) -> float:
    """The share of links between near rows that are missing between two samples, from 0 to 1.

    Two standard errors are taken off, so it is nearly always 0 for samples of one distribution.
    """
    n_rows = len(first) + len(second)
    # In a random order, so that ties between equal rows favour neither side.
    order = np.random.default_rng(0).permutation(n_rows)
    sides, count = order >= len(first), min(_N_NEIGHBOURS, n_rows - 1)
    near = nearest_rows(np.vstack([first, second])[order], None, count)
    expected = 2 * count * len(first) * len(second) / (n_rows - 1)
    # A binomial variance, doubled because links tend to come in mutual pairs.
    margin = 2 * np.sqrt(2 * (1 - expected / (count * n_rows)) / expected)
    missing = 1 - np.sum(sides[near] != sides[:, None]) / expected
    return float(max(missing - margin, 0) / (1 - margin)) if margin < 1 else 0.0
