import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

from domainshift.datasets import _cache


class Mirror:
    """Stands in for the internet: every download goes to a port of ours on loopback."""

    def __init__(self, folder, port):
        self.folder = folder
        self.port = port
        self.requested = []

    def publish(self, url, content):
        path = self.folder / url.removeprefix("https://")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


@pytest.fixture(scope="session")
def file_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, server.server_port
        server.shutdown()


@pytest.fixture(autouse=True)
def mirror(file_server, tmp_path, monkeypatch):
    """Used by every test, so that none can reach a real address or the user's own cache."""
    served, port = file_server
    mirror = Mirror(served / tmp_path.name, port)
    download = pooch.HTTPDownloader.__call__

    def download_from_mirror(self, url, *args):
        mirror.requested.append(url)
        local = f"http://127.0.0.1:{mirror.port}/{tmp_path.name}/{url.removeprefix('https://')}"
        return download(self, local, *args)

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", download_from_mirror)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DOMAINSHIFT_DATA", str(tmp_path))
    return mirror


@pytest.fixture
def offline(mirror):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        mirror.port = silent.getsockname()[1]
        yield


@pytest.fixture
def any_hash(monkeypatch):
    """Let small made-up files stand in for the pinned ones."""
    monkeypatch.setattr(_cache, "_hash_mismatch", lambda path, expected: None)
