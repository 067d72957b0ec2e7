"""Measure how far your data moved, adapt to it, and check that it helped."""

from domainshift import datasets
from domainshift.pipeline import DomainPipeline, LabelledOnly, make_pipeline
from domainshift.primitives.denoiser import marginalized_denoiser
from domainshift.primitives.gram import gram, gram_dot
from domainshift.primitives.moments import Moments, moments
from domainshift.primitives.scatter import ScatterMatrices, scatter_matrices
from domainshift.primitives.whitening import coral, whitening_matrix
from domainshift.representation.coral import CORAL
from domainshift.representation.mda import MDA
from domainshift.representation.mda_classifier import MDAClassifier
from domainshift.representation.msda import MSDA
from domainshift.representation.scaler import DomainScaler

__version__ = "0.1.0.dev0"

__all__ = [
    "CORAL",
    "MDA",
    "MSDA",
    "DomainPipeline",
    "DomainScaler",
    "LabelledOnly",
    "MDAClassifier",
    "Moments",
    "ScatterMatrices",
    "coral",
    "datasets",
    "gram",
    "gram_dot",
    "make_pipeline",
    "marginalized_denoiser",
    "moments",
    "scatter_matrices",
    "whitening_matrix",
]

# Classes pickle under their public name, so that files outlive a move of the code.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
