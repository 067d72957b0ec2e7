"""The fetchers on the real files, against independently converted copies and known counts."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from domainshift import datasets


def test_heart_disease(real_data):
    home = real_data / "upstream"
    raw = datasets.fetch_heart_disease(data_home=home)
    assert Counter(raw.domains) == {
        "cleveland": 303,
        "hungarian": 294,
        "switzerland": 123,
        "va": 200,
    }
    assert np.isnan(raw.X[raw.domains == "switzerland", raw.feature_names.index("chol")]).all()
    frame = datasets.fetch_heart_disease(as_frame=True, data_home=home).X
    assert_array_equal(frame.isna(), np.isnan(raw.X))
    complete = datasets.fetch_heart_disease(complete_rows=True, data_home=home)
    assert complete.X.shape == (740, 10)
    assert np.isfinite(complete.X).all()


def test_office_caltech(real_data):
    data = datasets.fetch_office_caltech(data_home=real_data / "upstream")
    with np.load(real_data / "office_caltech_surf.npz") as want:
        for name in ("X", "y", "domains", "class_names"):
            assert_array_equal(data[name], want[name])


def test_amazon_reviews(real_data):
    data = datasets.fetch_amazon_reviews(data_home=real_data / "upstream")
    with np.load(real_data / "amazon_5000.npz") as want:
        counts = sparse.csr_array((want["data"], want["indices"], want["indptr"]))
        assert (counts != data.X).nnz == 0
        for name in ("y", "domains", "split"):
            assert_array_equal(data[name], want[name])


def test_amazon_text(real_data):
    data = datasets.fetch_amazon_text(data_home=real_data)
    assert set(Counter(data.domains).values()) == {5000}
    assert (np.isnan(data.y).sum(), np.nansum(data.y)) == (12_000, 4000)


def test_parkinsons(real_data):
    data = datasets.fetch_parkinsons(data_home=real_data)
    assert data.X.shape == (5875, 16)
    assert len(set(data.domains)) == 42
    assert len(set(data.subject[data.sex == "female"])) == 14


@pytest.mark.parametrize(
    ("corpus", "counts"), [("ewt", (254_818, 16_622)), ("craft", (793_651, 30_830))]
)
def test_part_of_speech(real_data, corpus, counts):
    data = datasets.fetch_part_of_speech(corpus=corpus, data_home=real_data)
    assert (len(data.X), data.sentence[-1] + 1) == counts


def test_mnist_sample(real_data):
    data = datasets.fetch_mnist_sample(data_home=real_data)
    assert (data.X.shape, data.X.max()) == ((5000, 784), 1)
    assert np.bincount(data.y).tolist() == [500] * 10


def test_mnist_usps(real_data):
    data = datasets.fetch_mnist_usps(data_home=real_data)
    assert data.X.shape == (3800, 256)
    assert Counter(data.domains) == {"mnist": 2000, "usps": 1800}
