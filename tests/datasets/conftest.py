import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest
from requests.adapters import HTTPAdapter

from domainshift.datasets import _cache


class Mirror:
    """Stands in for the internet: every download goes to a port of ours on loopback."""

    def __init__(self, folder, port):
        self.folder = folder
        self.port = port
        self.requested = []
        # The status and headers of the next answers, and the seconds that retries would have slept.
        self.failures = []
        self.waits = []

    def publish(self, url, content):
        path = self.folder / url.removeprefix("https://")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.server.failures:
            return super().do_GET()
        status, headers = self.server.failures.pop(0)
        if status is not None:  # or else hang up
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()


@pytest.fixture(scope="session")
def file_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, server
        server.shutdown()


@pytest.fixture(autouse=True)
def mirror(file_server, tmp_path, monkeypatch):
    """Used by every test, so that none can reach a real address or the user's own cache."""
    served, server = file_server
    mirror = Mirror(served / tmp_path.name, server.server_port)
    server.failures = mirror.failures
    send = HTTPAdapter.send

    def send_to_mirror(self, request, **options):
        mirror.requested.append(request.url)
        path = f"{tmp_path.name}/{request.url.removeprefix('https://')}"
        request.url = f"http://127.0.0.1:{mirror.port}/{path}"
        return send(self, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_to_mirror)
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=mirror.waits.append))
    monkeypatch.setenv("no_proxy", "*")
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
