"""The proxy A-distance: how well a classifier tells two samples apart."""

from typing import Any

import numpy as np

from domainshift._inputs.matrices import check_pair
from domainshift._inputs.parameters import check_flag
from domainshift._inputs.rows import as_rows, count_rows, join_rows
from domainshift._inputs.types import Column, Data, Floats, Mask, Seed
from domainshift._models.repeats import check_paired_groups
from domainshift.distances.domain_classifier import domain_logits


def proxy_a_distance(
    X: Data,
    Y: Data,
    *,
    groups: tuple[Column, Column] | None = None,
    classifier: Any = None,
    n_folds: int = 5,
    clip: bool = True,
    random_state: Seed = None,
) -> float:
    """2 (1 - 2 error) for a classifier that tells `X` from `Y` (Ben-David et al. 2006).

    It is 0 if the classifier does no better than chance, and 2 if it is always right. The error is
    out of fold, and both samples weigh the same whatever their sizes.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
        The rows of one sample.
    Y : array, sparse matrix or frame of shape (m, d)
        The rows of the other. With a `classifier`, both may be any rows that it takes, such as
        texts.
    groups : pair of arrays of shapes (n,) and (m,), optional
        The group of each row of `X` and of `Y`. A group is held out whole, as copies of a row are.
    classifier : scikit-learn classifier, optional
        By default logistic regression on standardised features, which sees a change in the means
        but hardly one in the spread.
    n_folds : int, default=5
        The number of folds, or fewer if a sample has fewer rows or groups.
    clip : bool, default=True
        Whether to raise a negative result, which is noise, to 0.
    random_state : int, generator or None, default=None
        Sets the folds. None is the same as 0.

    Returns
    -------
    float
        The distance: at most 2, and with `clip` at least 0.

    References
    ----------
    Ben-David, Blitzer, Crammer and Pereira (2006). Analysis of representations for domain
    adaptation. NeurIPS.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> X, Y = data.X[data.domains == "source1"], data.X[data.domains == "target"]
    >>> round(ds.proxy_a_distance(X, Y), 1)
    1.4
    """
    clip = check_flag("clip", clip)
    units = None if groups is None else check_paired_groups(groups, X, Y, ("X", "Y"))
    if classifier is None:
        X, Y = check_pair(X, Y, min_rows=2)
    X, Y = as_rows(X), as_rows(Y, "Y")
    is_target = np.repeat([False, True], [count_rows(X), count_rows(Y)])
    logits = domain_logits(
        join_rows(X, Y, ("X", "Y")),
        is_target,
        classifier,
        groups=units,
        n_folds=n_folds,
        random_state=0 if random_state is None else random_state,
    )
    distance = distance_from_logits(logits, is_target)
    return max(distance, 0.0) if clip else distance


def distance_from_logits(logits: Floats, is_target: Mask) -> float:
    """The unclipped distance. A logit of 0, up to rounding, counts as half an error."""
    votes = np.sign(logits) * (np.abs(logits) > 1e-9)
    return float(votes[is_target].mean() - votes[~is_target].mean())
