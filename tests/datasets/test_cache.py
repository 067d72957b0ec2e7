import gzip
import hashlib

import pytest

from domainshift import datasets
from domainshift.datasets._cache import (
    RemoteFile,
    fetch_concatenation,
    fetch_files,
    read_prepared,
    resolve_data_home,
)

FETCHERS = [name for name in datasets.__all__ if name.startswith("fetch_")]


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


FILE = RemoteFile("set/rows.csv", "https://data.invalid/rows.csv", sha256(b"1,2"))


def test_downloads_once_into_a_new_folder(mirror, tmp_path):
    mirror.publish(FILE.url, b"1,2")
    for _ in range(2):
        (path,) = fetch_files([FILE], tmp_path / "new")
        assert path.read_bytes() == b"1,2"
    assert mirror.requested == [FILE.url]
    assert list(path.parent.iterdir()) == [tmp_path / "new/set/rows.csv"]


def test_a_full_cache_is_not_written_to(mirror, tmp_path):
    path = tmp_path / FILE.name
    path.parent.mkdir()
    path.write_bytes(b"1,2")
    entries = [tmp_path, path.parent, path]
    before = [entry.stat().st_mtime_ns for entry in entries]
    assert fetch_files([FILE], tmp_path) == [path]
    assert [entry.stat().st_mtime_ns for entry in entries] == before
    assert mirror.requested == []


def test_a_users_file_with_the_wrong_hash_is_kept(mirror, tmp_path):
    mirror.publish(FILE.url, b"1,2")
    path = tmp_path / FILE.name
    path.parent.mkdir()
    path.write_bytes(b"mine")
    with pytest.raises(OSError, match=f"rows.csv has SHA-256 {sha256(b'mine')}, but {FILE.sha256}"):
        fetch_files([FILE], tmp_path)
    assert path.read_bytes() == b"mine"


def test_a_broken_link_is_kept(mirror, tmp_path):
    mirror.publish(FILE.url, b"1,2")
    path = tmp_path / FILE.name
    path.parent.mkdir()
    path.symlink_to(tmp_path / "unmounted")
    with pytest.raises(OSError, match="broken link"):
        fetch_files([FILE], tmp_path)
    assert path.is_symlink()


def test_a_download_with_the_wrong_hash_is_discarded(mirror, tmp_path):
    mirror.publish(FILE.url, b"<html>Sign in</html>")
    with pytest.raises(OSError, match="the download has SHA-256"):
        fetch_files([FILE], tmp_path)
    assert files_in(tmp_path) == []


def test_a_missing_file_is_reported_at_once(mirror, tmp_path):
    with pytest.raises(OSError, match=r"Could not fetch set/rows\.csv: 404"):
        fetch_files([FILE], tmp_path)
    assert mirror.waits == []


@pytest.mark.parametrize(
    ("failures", "waits"),
    [
        ([(429, {"Retry-After": "7"})], [7]),
        ([(429, {"Retry-After": "86400"})], [60]),
        ([(429, {}), (502, {}), (503, {})], [2, 4]),
        ([(None, {})], []),
    ],
)
def test_a_busy_server_is_asked_again(mirror, tmp_path, failures, waits):
    mirror.publish(FILE.url, b"1,2")
    mirror.failures += failures
    assert fetch_files([FILE], tmp_path)[0].read_bytes() == b"1,2"
    assert (mirror.failures, mirror.waits) == ([], waits)


def test_each_of_many_files_has_its_own_retries(mirror, tmp_path, monkeypatch):
    parts = [RemoteFile(f"set/{k}", f"https://data.invalid/{k}", None) for k in range(8)]
    for part in parts:
        mirror.publish(part.url, b"A")

    def busy_before_each(files, _):
        for file in files:
            mirror.failures.append((429, {"Retry-After": "1"}))
            yield file

    monkeypatch.setattr("domainshift.datasets._cache.progress", busy_before_each)
    assert fetch_concatenation(parts, sha256(8 * b"A"), tmp_path) == 8 * b"A"
    assert mirror.waits == 8 * [1]


@pytest.mark.parametrize(
    ("failures", "message"),
    [(6 * [(503, {})], "503"), ([(200, {"Content-Length": "3"})], "IncompleteRead")],
)
def test_a_download_that_fails_for_good_leaves_nothing(mirror, tmp_path, failures, message):
    mirror.publish(FILE.url, b"1,2")
    mirror.failures += failures
    with pytest.raises(OSError, match=f"(?s){message}.*DOMAINSHIFT_DATA"):
        fetch_files([FILE], tmp_path)
    assert files_in(tmp_path) == []


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("name", FETCHERS)
def test_offline_error_says_which_file_to_put_where(name, mirror, tmp_path):
    if name == "fetch_mnist_usps":
        pytest.importorskip("h5py")
    with pytest.raises(OSError, match="DOMAINSHIFT_DATA") as caught:
        getattr(datasets, name)()
    (url,) = mirror.requested
    assert f"{url}\n    as {tmp_path}" in str(caught.value)
    assert files_in(tmp_path) == []


def test_parts_are_checked_together(mirror, tmp_path):
    parts = [RemoteFile(f"set/{name}", f"https://data.invalid/{name}", None) for name in "ab"]
    mirror.publish(parts[0].url, b"A")
    mirror.publish(parts[1].url, b"B")
    assert fetch_concatenation(parts, sha256(b"AB"), tmp_path) == b"AB"
    (tmp_path / "set/b").write_bytes(b"edited")
    with pytest.raises(OSError, match="together have SHA-256"):
        fetch_concatenation(parts, sha256(b"AB"), tmp_path)
    assert (tmp_path / "set/b").read_bytes() == b"edited"


def test_a_prepared_file_is_made_once(tmp_path):
    for content in (b"first", b"second"):
        got = read_prepared(
            tmp_path / "a", prepare=lambda made=content: made, read=lambda path: path.read_bytes()
        )
        assert got == b"first"


@pytest.mark.usefixtures("offline")
def test_offline_error_also_offers_the_prepared_file():
    with pytest.raises(OSError, match=r"Or copy craft\.tsv\.gz"):
        datasets.fetch_part_of_speech(corpus="craft")


@pytest.mark.parametrize(
    "content", [b"", b"junk", b"PK\x03\x04", gzip.compress(b"text", mtime=0)[:-9]]
)
@pytest.mark.parametrize(
    ("fetch", "name"),
    [
        (datasets.fetch_amazon_text, "amazon_text.jsonl.gz"),
        (datasets.fetch_mnist_sample, "mnist_5k.npz"),
        (datasets.fetch_part_of_speech, "pos/ewt.tsv.gz"),
    ],
)
def test_a_damaged_prepared_file_is_named_and_kept(fetch, name, content, tmp_path):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    with pytest.raises(OSError, match=f"{path.name} cannot be read"):
        fetch()
    assert path.read_bytes() == content


def test_data_home_beats_the_environment_which_beats_the_default(tmp_path, monkeypatch):
    assert resolve_data_home(str(tmp_path / "given")) == tmp_path / "given"
    assert resolve_data_home(None) == tmp_path
    monkeypatch.delenv("DOMAINSHIFT_DATA")
    assert resolve_data_home(None).parts[-2:] == (".cache", "domainshift")
