"""Public names."""

from domainshift.auto.classifier import AutoAdaptClassifier
from domainshift.representation.pseudo_label import PseudoLabelClassifier

__all__ = ["AutoAdaptClassifier", "PseudoLabelClassifier"]
