"""Public names."""

from domainshift.robust.constrained_bayes import (
    ConstrainedBayesClassifier,
    ConstrainedBayesRegressor,
)
from domainshift.robust.divdis import DivDisClassifier
from domainshift.robust.group_dro import GroupDROClassifier, GroupDRORegressor
from domainshift.robust.irm import IRMClassifier, IRMRegressor
from domainshift.robust.scaled_posterior import ScaledPosteriorClassifier, ScaledPosteriorRegressor

__all__ = [
    "ConstrainedBayesClassifier",
    "ConstrainedBayesRegressor",
    "DivDisClassifier",
    "GroupDROClassifier",
    "GroupDRORegressor",
    "IRMClassifier",
    "IRMRegressor",
    "ScaledPosteriorClassifier",
    "ScaledPosteriorRegressor",
]
