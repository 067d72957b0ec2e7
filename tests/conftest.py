import os
from pathlib import Path

import numpy as np
import pytest

from domainshift._compute.native import core


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; tests that need it are skipped without it."""
    folder = os.environ.get("DOMAINSHIFT_TEST_DATA")
    if not folder:
        pytest.skip("DOMAINSHIFT_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def data_home(real_data, tmp_path_factory):
    """One cache with both the prepared files and the original ones."""
    home = tmp_path_factory.mktemp("data_home")
    for entry in (*real_data.iterdir(), *(real_data / "upstream").iterdir()):
        os.symlink(entry.resolve(), home / entry.name)
    return home


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float64, np.float32], ids=["float64", "float32"])
def dtype(request):
    return request.param


@pytest.fixture(params=core.instruction_sets())
def instruction_set(request):
    """Run a test on each set of vector instructions that this processor has."""
    core.use_instruction_set(request.param)
    yield request.param
    core.use_instruction_set(core.instruction_sets()[-1])
