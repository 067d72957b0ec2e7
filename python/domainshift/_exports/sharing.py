"""Public names."""

from domainshift.representation.scl import SCL
from domainshift.sharing.co_regularized import CoRegularizedClassifier, CoRegularizedRegressor
from domainshift.sharing.easy_adapt import EasyAdapt, easy_adapt_gram
from domainshift.sharing.prior import PriorClassifier, PriorRegressor

__all__ = [
    "SCL",
    "CoRegularizedClassifier",
    "CoRegularizedRegressor",
    "EasyAdapt",
    "PriorClassifier",
    "PriorRegressor",
    "easy_adapt_gram",
]
