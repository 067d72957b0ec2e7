"""NumPy archives as prepared files."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def npz_bytes(**arrays: Any) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def read_npz(path: Path, *names: str) -> list[NDArray[Any]]:
    with path.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
        return [archive[name] for name in names]
