"""Public names."""

from domainshift.representation.pseudo_label import PseudoLabelClassifier

__all__ = ["PseudoLabelClassifier"]
