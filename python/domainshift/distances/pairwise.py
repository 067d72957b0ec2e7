"""Distances between all pairs of domains."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from domainshift._compute.kernels import make_kernel
from domainshift._compute.progress import progress
from domainshift._inputs.domains import Domains, check_domains
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.matrices import check_matrix
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import check_choice, check_flag
from domainshift._inputs.rows import as_rows, count_rows, take_rows
from domainshift._inputs.types import Column, Data, Floats
from domainshift.distances.mmd import pairwise_mmd
from domainshift.distances.proxy import proxy_a_distance
from domainshift.distances.thresholds import h_divergence
from domainshift.primitives.sinkhorn import pairwise_divergences

_PAIR_METRICS: dict[str, Any] = {"proxy_a_distance": proxy_a_distance, "h_divergence": h_divergence}


def domain_distances(
    X: Data, *, domains: Column, metric: str = "mmd", **options: Any
) -> pd.DataFrame:
    """The distance between each pair of domains.

    With `"mmd"`, each pair of rows is visited once, and all domains share one bandwidth so that
    the entries can be compared. With `"sinkhorn_divergence"` they share one `epsilon`, which is a
    share of the mean squared distance among all rows.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
        The rows of all domains.
    domains : array of shape (n,)
        The domain of each row. Each needs two rows or more.
    metric : {"mmd", "sinkhorn_divergence", "proxy_a_distance", "h_divergence"}, default="mmd"
        The function that measures a pair.
    **options : dict
        Passed to that function, such as `kernel`, `epsilon` or `classifier`.

    Returns
    -------
    DataFrame of shape (n_domains, n_domains)
        Symmetric, with the sorted domains as index and columns, and zeros on the diagonal.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> ds.domain_distances(data.X, domains=data.domains).round(2)
             source1  source2  target
    source1     0.00     0.20    0.37
    source2     0.20     0.00    0.51
    target      0.37     0.51    0.00
    """
    check_choice("metric", metric, ("mmd", "sinkhorn_divergence", *_PAIR_METRICS))
    require_same_order(X=X, domains=domains)
    X = check_matrix(X) if options.get("classifier") is None else as_rows(X)
    found = check_domains(domains, count_rows(X))
    if len(found.names) < 2:
        raise ValueError(f"domains names only {listing(found.names)}; a distance needs two.")
    sizes = np.bincount(found.codes)
    if sizes.min() < 2:
        raise ValueError(
            f"The domain {found.names[sizes.argmin()]!r} has 1 sample, but a distance needs two. "
            "Add rows, or merge it with another domain."
        )
    if metric == "mmd":
        distances = _mmd_matrix(X, found, **options)
    elif metric == "sinkhorn_divergence":
        parts = [take_rows(X, rows) for rows in found.groups()]
        distances = pairwise_divergences(X, parts, **options)
    else:
        parts = [take_rows(X, rows) for rows in found.groups()]
        distances = np.zeros((len(parts), len(parts)))
        for i, j in progress(list(combinations(range(len(parts)), 2)), "Distances"):
            distances[i, j] = distances[j, i] = _PAIR_METRICS[metric](parts[i], parts[j], **options)
    return pd.DataFrame(distances, index=found.names, columns=found.names)


def _mmd_matrix(
    X: Data, domains: Domains, *, kernel: str = "rbf", unbiased: bool = True, **parameters: Any
) -> Floats:
    chosen = make_kernel(X, kernel, **parameters)
    grouped = take_rows(X, np.argsort(domains.codes, kind="stable"))
    sizes = np.bincount(domains.codes)
    return pairwise_mmd(chosen, grouped, sizes, check_flag("unbiased", unbiased))
