"""Public names."""

from domainshift import bounds
from domainshift.distances.mmd import mmd
from domainshift.distances.pairwise import domain_distances
from domainshift.distances.permutation import MMDTestResult, mmd_test
from domainshift.distances.proxy import proxy_a_distance
from domainshift.distances.thresholds import h_divergence
from domainshift.distances.traces import TraceSimilarity, trace_similarity
from domainshift.evaluation.shift import shift_report
from domainshift.evaluation.shift_result import ShiftReport

__all__ = [
    "MMDTestResult",
    "ShiftReport",
    "TraceSimilarity",
    "bounds",
    "domain_distances",
    "h_divergence",
    "mmd",
    "mmd_test",
    "proxy_a_distance",
    "shift_report",
    "trace_similarity",
]
