"""What `estimate_performance` returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PerformanceEstimate:
    """A model's estimated score on target rows, with an interval."""

    value: float
    low: float
    high: float
    reference: float
    metric: str
    greater_is_better: bool
    confidence: float
    n_rows: int
    n_labels: int
