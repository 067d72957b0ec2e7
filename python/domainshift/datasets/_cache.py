"""The folder of data files: find them, download them, check them, and overwrite none."""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar
from zipfile import BadZipFile

from domainshift._compute.progress import progress

DataHome: TypeAlias = str | os.PathLike[str] | None
Content = TypeVar("Content")

_MAX_FILES_LISTED = 16


@dataclass(frozen=True)
class RemoteFile:
    """A file's place under the data folder, its address and its SHA-256.

    Only the parts given to `fetch_concatenation` go without a hash of their own.
    """

    name: str
    url: str
    sha256: str | None


def resolve_data_home(data_home: DataHome) -> Path:
    """Return the data folder without creating it, since a full cache may be read-only."""
    if data_home is None:
        data_home = os.environ.get("DOMAINSHIFT_DATA") or "~/.cache/domainshift"
    if not isinstance(data_home, str | os.PathLike):
        raise ValueError(f"data_home must be the path of a folder, or None; got {data_home!r}.")
    home = Path(data_home).expanduser().absolute()
    if home.is_file():
        raise ValueError(
            f"data_home (or DOMAINSHIFT_DATA) must be a folder; got the file {home}. "
            "Give the folder that holds the data."
        )
    return home


def fetch_files(files: Sequence[RemoteFile], home: Path) -> list[Path]:
    """Return the paths of `files`, checking those present and downloading the others."""
    missing = []
    for file in files:
        path = home / file.name
        if not _is_present(path):
            missing.append(file)
        elif mismatch := _hash_mismatch(path, file.sha256):
            raise OSError(
                f"{path} {mismatch}. It was left as it is. Move it away to download it again, "
                f"or replace it with {file.url}"
            )
    if missing:
        _download_all(missing, home)
    return [home / file.name for file in files]


def fetch_concatenation(parts: Sequence[RemoteFile], sha256: str, home: Path) -> bytes:
    """Return the joined bytes of many small files that share one hash."""
    paths = fetch_files(parts, home)
    content = b"".join(path.read_bytes() for path in paths)
    found = hashlib.sha256(content).hexdigest()
    if found != sha256:
        raise OSError(
            f"The {len(paths)} files in {os.path.commonpath(paths)} together have SHA-256 {found}, "
            f"but {sha256} was expected. They were left as they are. Move that folder away to "
            "download them again."
        )
    return content


def read_prepared(
    path: Path, *, prepare: Callable[[], bytes], read: Callable[[Path], Content]
) -> Content:
    """Read a file that is made from upstream files, making it first if it is absent."""
    if not _is_present(path):
        try:
            content = prepare()
            with _new_file(path) as draft:
                draft.write_bytes(content)
        except (ImportError, OSError) as error:
            error.add_note(f"Or copy {path.name} from a machine that has fetched it to {path}")
            raise
    try:
        return read(path)
    except (BadZipFile, EOFError, KeyError, OSError, TypeError, ValueError, zlib.error) as error:
        raise OSError(
            f"{path} cannot be read ({error!r}). It was left as it is. "
            "Move it away to have it made again."
        ) from error


def _is_present(path: Path) -> bool:
    if os.path.lexists(path) and not path.is_file():
        raise OSError(f"{path} should be a file, but is a folder or a broken link. Move it away.")
    return path.is_file()


def _hash_mismatch(path: Path, expected: str | None) -> str | None:
    if expected is None:
        return None
    with path.open("rb") as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()
    return None if found == expected else f"has SHA-256 {found}, but {expected} was expected"


def _download_all(files: Sequence[RemoteFile], home: Path) -> None:
    from domainshift.datasets import _http  # Slow to import, and a full cache never needs it.

    with _http.retrying_session() as session:
        for n_done, file in enumerate(progress(files, "Downloading")):
            try:
                with _new_file(home / file.name) as draft:
                    _http.download(session, file.url, draft)
                    if mismatch := _hash_mismatch(draft, file.sha256):
                        raise OSError(f"the download {mismatch}, so it was discarded")
            except OSError as error:
                raise OSError(
                    f"Could not fetch {file.name}: {error}\n{_instructions(files[n_done:], home)}"
                ) from error


def _instructions(files: Sequence[RemoteFile], home: Path) -> str:
    lines = ["Set data_home or DOMAINSHIFT_DATA to a folder that has the data, or save"]
    lines += [f"  {file.url}\n    as {home / file.name}" for file in files[:_MAX_FILES_LISTED]]
    if len(files) > _MAX_FILES_LISTED:
        lines.append(f"  and {len(files) - _MAX_FILES_LISTED} more files like these.")
    return "\n".join(lines)


@contextmanager
def _new_file(path: Path) -> Iterator[Path]:
    """Yield a draft that becomes `path` on success, so that no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
