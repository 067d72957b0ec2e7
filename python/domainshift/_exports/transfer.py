"""Public names."""

from domainshift.weighting.importance import ImportanceWeights

__all__ = ["ImportanceWeights"]
