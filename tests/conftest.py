import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; tests that need it are skipped without it."""
    folder = os.environ.get("DOMAINSHIFT_TEST_DATA")
    if not folder:
        pytest.skip("DOMAINSHIFT_TEST_DATA is not set")
    return Path(folder)
