"""NumPy archives as prepared files."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from domainshift._inputs.types import Array
from domainshift.datasets._cache import read_prepared


def read_arrays(path: Path, prepare: Callable[[Path], dict[str, Any]], *names: str) -> list[Array]:
    """Read the named arrays. If the file is absent, `prepare(data folder)` makes them first."""

    def as_bytes() -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **prepare(path.parent))
        return buffer.getvalue()

    def read(path: Path) -> list[Array]:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            return [archive[name] for name in names]

    return read_prepared(path, prepare=as_bytes, read=read)
