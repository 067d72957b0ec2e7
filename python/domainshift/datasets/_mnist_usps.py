"""Handwritten digits from MNIST and from the US Postal Service."""

import importlib
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from domainshift._inputs.types import Array
from domainshift.datasets._cache import DataHome, RemoteFile, fetch_files, resolve_data_home
from domainshift.datasets._npz import read_arrays

_URL = "https://raw.githubusercontent.com/chamwen/JPDA/b056e5eca625fc480aa605242348809f9199d5f8/"
_FILE = RemoteFile(
    "mnist/MNIST_vs_USPS.mat",
    f"{_URL}data/MNIST_vs_USPS.mat",
    "7fbb67f14af7236e18a38dc8a0a836142361e9e720e4b763a5e2db511d306d6c",
)


def fetch_mnist_usps(*, data_home: DataHome = None) -> Bunch:
    """Fetch 2,000 MNIST and 1,800 USPS digits, 16 by 16 pixels.

    MNIST is by LeCun, Cortes and Burges, USPS by Hull (1994), and the subset by Long, Wang, Ding,
    Sun and Yu (2013). No licence is stated. The first call needs h5py to convert the download.

    Parameters
    ----------
    data_home : path, optional
        The data folder. By default ``DOMAINSHIFT_DATA``, or else ``~/.cache/domainshift``.

    Returns
    -------
    Bunch
        ``X`` of shape (3800, 256), from 0 to 1; ``y``, the digits; ``domains``, mnist or usps;
        ``image_shape``.

    Notes
    -----
    The usual protocol scales each row to unit length.

    References
    ----------
    Long, Wang, Ding, Sun and Yu (2013). Transfer feature learning with joint distribution
    adaptation. ICCV.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.fetch_mnist_usps()  # doctest: +SKIP
    >>> data.X[data.domains == "usps"].shape  # doctest: +SKIP
    (1800, 256)
    """
    path = resolve_data_home(data_home) / "mnist_usps.npz"
    pixels, digits, domains = read_arrays(path, _prepare, "X", "y", "domains")
    return Bunch(
        X=pixels.astype(np.float64, order="C"), y=digits, domains=domains, image_shape=(16, 16)
    )


def _prepare(home: Path) -> dict[str, Array]:
    try:
        h5py = importlib.import_module("h5py")
    except ImportError as error:
        raise ImportError(
            "fetch_mnist_usps needs h5py to read its download: pip install h5py"
        ) from error
    (path,) = fetch_files([_FILE], home)
    with h5py.File(path, "r") as matlab:
        # An image is a column in MATLAB, which HDF5 shows as a row.
        mnist, usps = matlab["Xs"][()], matlab["Xt"][()]
        labels = np.concatenate([matlab["Ys"][()].ravel(), matlab["Yt"][()].ravel()])
    return {
        "X": np.vstack([mnist, usps]).astype(np.float32),
        "y": labels.astype(np.int64) - 1,
        "domains": np.repeat(["mnist", "usps"], [len(mnist), len(usps)]),
    }
