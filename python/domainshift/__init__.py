"""Measure how far your data moved, adapt to it, and check that it helped."""

from importlib import import_module
from types import ModuleType

from domainshift import bounds, datasets, learners
from domainshift._steps.labelled_only import LabelledOnly
from domainshift._steps.roles import StepRole, step_role
from domainshift._stored.public_names import _unpickle, pickle_by_public_names  # noqa: F401
from domainshift.alignment.columns import ColumnAligner
from domainshift.alignment.combat import ComBat
from domainshift.alignment.coral import CORAL
from domainshift.alignment.harmony import Harmony
from domainshift.alignment.jda import JDA
from domainshift.alignment.jdot import JDOTClassifier, JDOTRegressor
from domainshift.alignment.linear_monge import LinearMonge
from domainshift.alignment.scaler import DomainScaler
from domainshift.alignment.subspace_alignment import SubspaceAlignment
from domainshift.alignment.tca import TCA
from domainshift.alignment.transport import OptimalTransport
from domainshift.auto.estimators import AutoAdaptClassifier, AutoAdaptRegressor
from domainshift.base import (
    DomainEstimator,
    DomainTransformer,
    DomainWeighter,
    TargetClassifier,
    TargetRegressor,
)
from domainshift.distances.lisi import lisi
from domainshift.distances.mmd import mmd
from domainshift.distances.pairwise import domain_distances
from domainshift.distances.permutation import MMDTestResult, mmd_test
from domainshift.distances.proxy import proxy_a_distance
from domainshift.distances.thresholds import h_divergence
from domainshift.distances.traces import TraceSimilarity, trace_similarity
from domainshift.evaluation.compare import compare
from domainshift.evaluation.comparison import Comparison
from domainshift.evaluation.label_free import (
    confidence_score,
    importance_weighted_score,
    reverse_validation_score,
)
from domainshift.evaluation.search import DomainSearchCV
from domainshift.evaluation.sensitivity import Sensitivity, sensitivity_analysis
from domainshift.monitoring.batch_report import BatchReport
from domainshift.monitoring.conformal import ConformalClassifier, ConformalRegressor
from domainshift.monitoring.monitor import ShiftMonitor
from domainshift.monitoring.performance import PerformanceEstimator, estimate_performance
from domainshift.monitoring.performance_result import PerformanceEstimate
from domainshift.monitoring.report import shift_report
from domainshift.monitoring.report_result import ShiftReport
from domainshift.pipeline import DomainPipeline, make_pipeline
from domainshift.primitives.denoiser import marginalized_denoiser
from domainshift.primitives.gram import gram, gram_dot
from domainshift.primitives.moments import Moments, moments
from domainshift.primitives.scatter import ScatterMatrices, scatter_matrices
from domainshift.primitives.sinkhorn import SinkhornResult, sinkhorn, sinkhorn_divergence
from domainshift.primitives.whitening import coral, whitening_matrix
from domainshift.representation.mda import MDA
from domainshift.representation.mda_classifier import MDAClassifier
from domainshift.representation.msda import MSDA
from domainshift.representation.scl import SCL
from domainshift.robust.constrained_bayes import (
    ConstrainedBayesClassifier,
    ConstrainedBayesRegressor,
)
from domainshift.robust.divdis import DivDisClassifier
from domainshift.robust.group_dro import GroupDROClassifier, GroupDRORegressor
from domainshift.robust.irm import IRMClassifier, IRMRegressor
from domainshift.robust.scaled_posterior import ScaledPosteriorClassifier, ScaledPosteriorRegressor
from domainshift.self_training.pseudo_label import PseudoLabelClassifier
from domainshift.self_training.ridge import SelfTrainedRidgeClassifier
from domainshift.sharing.co_regularized import CoRegularizedClassifier, CoRegularizedRegressor
from domainshift.sharing.easy_adapt import EasyAdapt, easy_adapt_gram
from domainshift.sharing.prior import PriorClassifier, PriorRegressor
from domainshift.weighting.importance import ImportanceWeights
from domainshift.weighting.label_shift import LabelShiftClassifier
from domainshift.weighting.tradaboost import TrAdaBoostClassifier, TrAdaBoostRegressor

__version__ = "0.2.0"

__all__ = [
    "CORAL",
    "JDA",
    "MDA",
    "MSDA",
    "SCL",
    "TCA",
    "AutoAdaptClassifier",
    "AutoAdaptRegressor",
    "BatchReport",
    "CoRegularizedClassifier",
    "CoRegularizedRegressor",
    "ColumnAligner",
    "ComBat",
    "Comparison",
    "ConformalClassifier",
    "ConformalRegressor",
    "ConstrainedBayesClassifier",
    "ConstrainedBayesRegressor",
    "DivDisClassifier",
    "DomainEstimator",
    "DomainPipeline",
    "DomainScaler",
    "DomainSearchCV",
    "DomainTransformer",
    "DomainWeighter",
    "EasyAdapt",
    "GroupDROClassifier",
    "GroupDRORegressor",
    "Harmony",
    "IRMClassifier",
    "IRMRegressor",
    "ImportanceWeights",
    "JDOTClassifier",
    "JDOTRegressor",
    "LabelShiftClassifier",
    "LabelledOnly",
    "LinearMonge",
    "MDAClassifier",
    "MMDTestResult",
    "Moments",
    "OptimalTransport",
    "PerformanceEstimate",
    "PerformanceEstimator",
    "PriorClassifier",
    "PriorRegressor",
    "PseudoLabelClassifier",
    "ScaledPosteriorClassifier",
    "ScaledPosteriorRegressor",
    "ScatterMatrices",
    "SelfTrainedRidgeClassifier",
    "Sensitivity",
    "ShiftMonitor",
    "ShiftReport",
    "SinkhornResult",
    "StepRole",
    "SubspaceAlignment",
    "TargetClassifier",
    "TargetRegressor",
    "TrAdaBoostClassifier",
    "TrAdaBoostRegressor",
    "TraceSimilarity",
    "bounds",
    "compare",
    "confidence_score",
    "coral",
    "datasets",
    "domain_distances",
    "easy_adapt_gram",
    "estimate_performance",
    "gram",
    "gram_dot",
    "h_divergence",
    "importance_weighted_score",
    "learners",
    "lisi",
    "make_pipeline",
    "marginalized_denoiser",
    "mmd",
    "mmd_test",
    "moments",
    "proxy_a_distance",
    "reverse_validation_score",
    "scatter_matrices",
    "sensitivity_analysis",
    "shift_report",
    "sinkhorn",
    "sinkhorn_divergence",
    "step_role",
    "trace_similarity",
    "whitening_matrix",
]


def __getattr__(name: str) -> ModuleType:
    """`ds.plot` and `ds.neural` need extras, so they load on first use."""
    if name in ("neural", "plot"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


pickle_by_public_names(__name__)
