"""Gaussian classes that each domain moves and stretches."""

import numpy as np
from sklearn.utils import Bunch

from domainshift._inputs.parameters import check_count, check_number, check_seed
from domainshift._inputs.types import Seed
from domainshift.datasets._domain_names import sources_then_target


def make_shifted_gaussians(
    n_per_domain: int = 300,
    *,
    n_features: int = 2,
    n_classes: int = 3,
    n_sources: int = 2,
    separation: float = 4.0,
    shift: float = 2.0,
    stretch: float = 0.3,
    random_state: Seed = None,
) -> Bunch:
    """Generate Gaussian classes, moved and stretched differently in each domain.

    A row of class c in domain e is ``(class_means[c] + noise) * scales[e] + offsets[e]``, with
    standard normal noise.

    Parameters
    ----------
    n_per_domain : int, default=300
        Rows in each domain, split evenly between the classes.
    n_features : int, default=2
        At least 2. The class means lie on a circle in the first two features.
    n_classes : int, default=3
        At least 2.
    n_sources : int, default=2
        Source domains. The target is one more.
    separation : float, default=4.0
        Distance between neighbouring class means.
    shift : float, default=2.0
        Length of each domain's offset, whose direction is random.
    stretch : float, default=0.3
        Standard deviation of the logarithm of each domain's scale for each feature.
    random_state : int, Generator or RandomState, optional
        Give one for repeatable data.

    Returns
    -------
    Bunch
        ``X``; ``y``, from 0; ``domains``, source1, source2, ... and target; and the true
        ``class_means``, ``scales`` and ``offsets``.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> data.X.shape, sorted(set(data.domains.tolist()))
    ((300, 2), ['source1', 'source2', 'target'])
    """
    check_count("n_classes", n_classes, at_least=2)
    check_count("n_per_domain", n_per_domain, at_least=n_classes)
    check_count("n_features", n_features, at_least=2)
    check_count("n_sources", n_sources)
    check_number("separation", separation, at_least=0)
    check_number("shift", shift, at_least=0)
    check_number("stretch", stretch, at_least=0)
    rng = check_seed(random_state)
    names = sources_then_target(n_sources)

    turns = 2 * np.pi * np.arange(n_classes) / n_classes
    radius = separation / (2 * np.sin(np.pi / n_classes))
    class_means = np.zeros((n_classes, n_features))
    class_means[:, :2] = radius * np.column_stack([np.cos(turns), np.sin(turns)])
    directions = rng.normal(size=(len(names), n_features))
    offsets = shift * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    scales = np.exp(stretch * rng.normal(size=offsets.shape))

    domain = np.repeat(np.arange(len(names)), n_per_domain)
    y = np.concatenate([rng.permutation(n_per_domain) % n_classes for _ in names])
    unshifted = class_means[y] + rng.normal(size=(len(y), n_features))
    return Bunch(
        X=unshifted * scales[domain] + offsets[domain],
        y=y,
        domains=names[domain],
        class_means=class_means,
        scales=scales,
        offsets=offsets,
    )
