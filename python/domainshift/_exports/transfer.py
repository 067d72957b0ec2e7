"""Public names."""

from domainshift.representation.jda import JDA
from domainshift.representation.subspace_alignment import SubspaceAlignment
from domainshift.representation.tca import TCA
from domainshift.weighting.importance import ImportanceWeights
from domainshift.weighting.label_shift import LabelShiftClassifier

__all__ = ["JDA", "TCA", "ImportanceWeights", "LabelShiftClassifier", "SubspaceAlignment"]
