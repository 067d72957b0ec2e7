"""Containers that hold no plain values yet: tensors, Dask arrays and lazy frames."""

import sys

from domainshift._inputs.frames import is_lazy_frame
from domainshift._inputs.types import Data


def from_tensor(X: Data) -> Data:
    """A PyTorch tensor, or a list of them, as NumPy's; anything else as it is."""
    if (torch := sys.modules.get("torch")) is None:
        return X
    if isinstance(X, list) and X and isinstance(X[0], torch.Tensor):
        return [from_tensor(row) for row in X]
    if not isinstance(X, torch.Tensor):
        return X
    is_foreign_to_numpy = X.is_floating_point() and X.element_size() < 4
    return (X.float() if is_foreign_to_numpy else X).to_dense().numpy(force=True)


def is_dask(X: Data) -> bool:
    """Whether this is a Dask array."""
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "rechunk")


def refuse_lazy_frame(X: Data, name: str) -> None:
    is_dask_table = hasattr(type(X), "__dask_graph__") and not is_dask(X)
    if is_dask_table or is_lazy_frame(X):
        remedy = f"Collect it first, as {name}.collect() does in polars."
        if is_dask_table:
            remedy = f"Pass {name}.compute(), or {name}.to_dask_array() to work in chunks."
        raise ValueError(f"{name} is a lazy {type(X).__name__}, whose rows are not known. {remedy}")


def refuse_lazy(X: Data, name: str) -> None:
    """Converting a Dask collection would quietly gather all its rows in this process."""
    refuse_lazy_frame(X, name)
    if is_dask(X):
        raise ValueError(
            f"{name} is a Dask collection, which this call would have to gather in memory. Pass "
            f"{name}.compute(), or pass a Dask array to a call that works in chunks: moments, "
            "scatter_matrices, gram_dot, mmd, or the fit (not partial_fit) and transform of CORAL, "
            "ComBat, DomainScaler, MSDA or MDA."
        )
