"""Public names."""

from domainshift.evaluation.compare import compare
from domainshift.evaluation.comparison import Comparison
from domainshift.evaluation.label_free import (
    confidence_score,
    importance_weighted_score,
    reverse_validation_score,
)
from domainshift.evaluation.search import DomainSearchCV
from domainshift.evaluation.sensitivity import Sensitivity, sensitivity_analysis

__all__ = [
    "Comparison",
    "DomainSearchCV",
    "Sensitivity",
    "compare",
    "confidence_score",
    "importance_weighted_score",
    "reverse_validation_score",
    "sensitivity_analysis",
]
