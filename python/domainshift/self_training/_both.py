"""Both self-trained classifiers from one set of views, which cost most of either's fit."""

from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Floats, Name
from domainshift.self_training._base import SelfTrainer
from domainshift.self_training.pseudo_label import PseudoLabelClassifier
from domainshift.self_training.ridge import SelfTrainedRidgeClassifier


def fit_both(
    rows: Stack, target: Name, scaling: str, mix: Floats | None
) -> tuple[list[SelfTrainer], list[float], float]:
    """Return the two, the weight that each deserves, and the target's `class_variety`.

    Without `mix`, they estimate it.
    """
    clusters = PseudoLabelClassifier(scaling=scaling, target_domain=target)
    ridge = SelfTrainedRidgeClassifier(scaling=scaling, target_domain=target)
    sample, fitted = clusters._fit_wide_view(clusters.n_components, *rows[:3], mix=mix)
    settings = clusters.get_params()
    ridge.__dict__.update({k: value for k, value in vars(clusters).items() if k not in settings})
    check = clusters._train(sample, fitted)
    ridge._train(sample, fitted, check.ridge_sharpness)
    # The share is one of uncalibrated scores, whose say a calibrating factor would multiply.
    of_clusters = check.cluster_share / check.cluster_sharpness
    of_ridge = (1 - check.cluster_share) / check.ridge_sharpness
    weights = [weight / (of_clusters + of_ridge) for weight in (of_clusters, of_ridge)]
    return [clusters, ridge], weights, clusters._variety
