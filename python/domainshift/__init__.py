"""Measure how far your data moved, adapt to it, and check that it helped."""

from importlib import import_module
from types import ModuleType

from domainshift import datasets
from domainshift._exports import auto as _auto
from domainshift._exports import comparing as _comparing
from domainshift._exports import measuring as _measuring
from domainshift._exports import robust as _robust
from domainshift._exports import sharing as _sharing
from domainshift._exports import transfer as _transfer
from domainshift._exports.auto import *  # noqa: F403
from domainshift._exports.comparing import *  # noqa: F403
from domainshift._exports.measuring import *  # noqa: F403
from domainshift._exports.robust import *  # noqa: F403
from domainshift._exports.sharing import *  # noqa: F403
from domainshift._exports.transfer import *  # noqa: F403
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

__all__ += _auto.__all__
__all__ += _comparing.__all__
__all__ += _measuring.__all__
__all__ += _robust.__all__
__all__ += _sharing.__all__
__all__ += _transfer.__all__


def __getattr__(name: str) -> ModuleType:
    """`ds.plot` and `ds.neural` need extras, so they load on first use."""
    if name in ("neural", "plot"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Classes pickle under their public name, so that files outlive a move of the code.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
