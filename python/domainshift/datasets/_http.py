"""Downloads that outlast a busy server."""

from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

_RETRY = Retry(
    total=5,
    # No network and a bad certificate seldom pass, so the user hears of them soon.
    connect=2,
    other=1,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    backoff_factor=1,
    retry_after_max=60,
    raise_on_status=False,
)


def retrying_session() -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
    return session


def download(session: requests.Session, url: str, path: Path) -> None:
    """Save the file, or raise an `OSError`, as all of requests' errors are."""
    with session.get(url, stream=True, timeout=30) as response, path.open("wb") as file:
        response.raise_for_status()
        file.writelines(response.iter_content(1 << 16))
