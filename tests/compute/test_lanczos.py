import numpy as np
import pytest

from domainshift._compute.lanczos import leading_eigenvectors
from oracles import assert_close

SIZE = 320
SPECTRA = {
    "decaying": 0.8 ** np.arange(SIZE),
    "flat": np.linspace(2, 1, SIZE),
    "low rank": np.r_[5.0, 3, 2, np.zeros(SIZE - 3)],
    "repeated": np.r_[np.full(17, 3.0), np.linspace(0.01, 0, SIZE - 17)],
    "few values": np.repeat([4.0, 3, 2, 1], SIZE // 4),
    "identity": np.ones(SIZE),
    "zero": np.zeros(SIZE),
}


@pytest.mark.parametrize(("count", "block"), [(1, 4), (20, 4), (20, 16), (150, 4)])
@pytest.mark.parametrize("name", SPECTRA)
def test_finds_a_known_spectrum(name, count, block, rng):
    rotation = np.linalg.qr(rng.normal(size=(SIZE, SIZE)))[0]
    matrix = rotation * SPECTRA[name] @ rotation.T
    values, vectors = leading_eigenvectors(lambda rows: rows @ matrix, SIZE, count, 1e-8, block)
    assert_close(values, SPECTRA[name][:count], 1e-10)
    assert_close(vectors @ vectors.T, np.eye(count), 1e-10)
    np.testing.assert_allclose(vectors @ matrix, values[:, None] * vectors, atol=1e-7)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_convergence_is_judged_in_any_units(unit):
    spectrum = SPECTRA["flat"]
    values, _ = leading_eigenvectors(lambda rows: rows * (unit * spectrum), SIZE, 5, 1e-8, 4)
    assert_close(values / unit, spectrum[:5], 1e-10)
