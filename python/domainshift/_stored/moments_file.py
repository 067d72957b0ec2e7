"""The file format of saved moments: a NumPy `.npz` archive with a JSON header and no pickle."""

import json
import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = "domainshift.Moments"
VERSION = 1
_ARRAYS = ("counts", "means", "scatters")
_SETTINGS = ("cells", "feature_names", "detail", "single_precision")


def write_moments(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    header = {"format": FORMAT, "version": VERSION} | {name: fields[name] for name in _SETTINGS}
    if names := fields["feature_names"]:  # other labels are matched by how they are spelt
        header["feature_names"] = [n if isinstance(n, str | int | float) else str(n) for n in names]
    text = json.dumps(header, default=_plain_name)
    with tempfile.TemporaryDirectory(dir=Path(path).resolve().parent) as folder:
        draft = Path(folder, "moments.npz")
        np.savez(draft, header=np.array(text), **{name: fields[name] for name in _ARRAYS})
        draft.replace(Path(path).resolve())


def _plain_name(name: Any) -> Any:
    if isinstance(name, np.number | np.bool_):
        return name.item()
    raise ValueError(f"Only text and numbers can be saved as domains and classes; got {name!r}.")


def read_moments(path: str | os.PathLike[str]) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            return _read(file)
        except (
            EOFError,
            KeyError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise ValueError(
                f"{os.fspath(path)} cannot be read as saved moments: it is damaged or of another "
                f"kind ({error}). Ask for the file again."
            ) from error


def _read(file: Any) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        if (member := archive.testzip()) is not None:
            raise ValueError(f"the checksum of {member} is wrong")
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        header = json.loads(str(arrays["header"]))
        if (header["format"], header["version"]) != (FORMAT, VERSION):
            raise ValueError(
                f"its format is {header['format']} {header['version']}, but this release reads "
                f"version {VERSION}; a newer domainshift may open it"
            )
        fields = {name: arrays[name] for name in _ARRAYS} | {s: header[s] for s in _SETTINGS}
    fields["cells"] = [(domain, label) for domain, label in fields["cells"]]
    n_cells, width = fields["means"].shape
    shapes = {
        "full": (n_cells, width, width),
        "pooled": (1, width, width),
        "diagonal": (n_cells, width),
    }
    if not (
        len(set(fields["cells"])) == len(fields["cells"]) == n_cells > 0
        and fields["counts"].shape == (n_cells,)
        and fields["counts"].dtype.kind == "i"
        and (fields["counts"] > 0).all()
        and fields["scatters"].shape == shapes[fields["detail"]]
        and len(fields["feature_names"] or range(width)) == width
        and np.isfinite(fields["means"]).all()
        and np.isfinite(fields["scatters"]).all()
    ):
        raise ValueError("its counts, means and scatter matrices do not fit together")
    return fields
