"""What each way of calibrating a conformal model promises, in plain sentences."""

import math

from scipy.special import betaincinv

from domainshift.monitoring._conformal_scores import fewest_rows

OUT_OF_FOLD = "The scores are from clones fitted on folds, so these rates are approximate."


def _percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def target_labels(n_labels: int, confidence: float) -> str:
    # Given the calibration rows, coverage follows the beta law of an order statistic.
    rank = min(math.ceil(round(confidence * (n_labels + 1), 9)), n_labels)
    low, high = betaincinv(rank, n_labels + 1 - rank, [0.05, 0.95])
    return (
        f"Exact: coverage is at least {_percent(confidence)} on average, under any shift, if the "
        f"{n_labels:,} labelled target rows were drawn at random. Nine such draws in ten give "
        f"{low:.0%} to {high:.0%}."
    )


def held_out_domains(n_domains: int, confidence: float, is_stand_in: bool) -> str:
    # A new domain is the hardest of all once in n + 1 times, and may then be missed entirely.
    least = confidence * n_domains / (n_domains + 1)
    model = "a stand-in, as the model could not be refitted" if is_stand_in else "its clones"
    return (
        f"On average over new domains like the {n_domains} sources, coverage aims at "
        f"{_percent(confidence)} and is at least {math.floor(100 * least + 1e-9)}%, if the model "
        f"transfers as well as {model}; any one domain may get less."
    )


def importance_weights(confidence: float) -> str:
    return (
        f"Coverage is at least {_percent(confidence)} if the target follows the source's rule for "
        "y and the estimated importance weights are right."
    )


def source_rows(confidence: float) -> str:
    return f"Coverage is at least {_percent(confidence)} if the target is like the source."


def no_overlap(beyond: float, confidence: float) -> str:
    return (
        f"No guarantee: {beyond:.0%} of the target's rows lie beyond the one source, so the "
        f"threshold was only raised by that share. {fewest_rows(confidence)} or more target labels "
        "would make coverage exact."
    )


def too_few_rows(n_labels: int, confidence: float) -> str:
    return (
        f"Nothing can be ruled out: {_percent(confidence)} coverage needs "
        f"{fewest_rows(confidence)} labelled rows, and the source has {n_labels}."
    )


def unused_labels(n_labels: int, confidence: float) -> str:
    needed = fewest_rows(confidence)
    return f" The {n_labels} target label(s) were not used: {needed} are needed." * (n_labels > 0)
