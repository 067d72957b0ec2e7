"""Reading a frame of scores."""

from typing import Any

import pandas as pd

from domainshift._inputs.names import listing


def of_metric(scores: pd.DataFrame, metric: str | None) -> tuple[pd.DataFrame, str]:
    """The rows of one metric, by default the first, and its name."""
    metrics = list(scores["metric"].unique())
    if metric is not None and metric not in metrics:
        raise ValueError(f"metric must be one of {listing(metrics)}; got {metric!r}.")
    name = metrics[0] if metric is None else metric
    return scores[scores["metric"] == name], name


def tasks(scores: pd.DataFrame) -> pd.Series:
    """What was held out: the domain, or for pairs "source → domain"."""
    if "source" not in scores:
        return scores["domain"]
    return (scores["source"].astype(str) + " → " + scores["domain"].astype(str)).rename("domain")


def mean_table(scores: pd.DataFrame, index: Any, columns: Any) -> pd.DataFrame:
    """Mean scores, with rows and columns in the order in which they first occur."""
    means = scores["score"].groupby([index, columns], sort=False).mean().unstack()
    return means.reindex(index=index.unique(), columns=columns.unique())
