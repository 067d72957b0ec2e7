"""Both self-trained classifiers from one set of views, which cost most of either's fit."""

from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Name
from domainshift.self_training._base import SelfTrainer
from domainshift.self_training.pseudo_label import PseudoLabelClassifier
from domainshift.self_training.ridge import SelfTrainedRidgeClassifier


def fit_both(rows: Stack, target: Name) -> tuple[list[SelfTrainer], list[float]]:
    """Return the two, as their own `fit` would leave them, and the weight that each deserves."""
    clusters = PseudoLabelClassifier(target_domain=target)
    ridge = SelfTrainedRidgeClassifier(target_domain=target)
    sample, views, check = clusters._fit_views(clusters.n_components, rows.X, rows.y, rows.domains)
    settings = clusters.get_params()
    vars(ridge).update({k: value for k, value in vars(clusters).items() if k not in settings})
    for model in (clusters, ridge):
        model._train(sample, views, check)
    return [clusters, ridge], [check.cluster_share, 1 - check.cluster_share]
