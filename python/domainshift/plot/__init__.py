"""Pictures of domains and results. Each function draws on `ax`, or a new figure, and returns it."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("Plots need matplotlib. Install it with: pip install matplotlib")

from domainshift.plot._bound import bound_terms
from domainshift.plot._curves import cumulative_curves, densities, roc_curves
from domainshift.plot._matrices import distances, heat_map
from domainshift.plot._points import before_after, decision_regions, embedding
from domainshift.plot._reliability import reliability
from domainshift.plot._scores import boxes, scores
from domainshift.plot._timeline import timeline

__all__ = [
    "before_after",
    "bound_terms",
    "boxes",
    "cumulative_curves",
    "decision_regions",
    "densities",
    "distances",
    "embedding",
    "heat_map",
    "reliability",
    "roc_curves",
    "scores",
    "timeline",
]
