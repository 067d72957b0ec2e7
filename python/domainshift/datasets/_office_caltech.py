"""Office-Caltech photographs, as SURF histograms."""

import numpy as np
from scipy.io import loadmat
from sklearn.utils import Bunch

from domainshift.datasets._cache import DataHome, RemoteFile, fetch_files, resolve_data_home

_URL = "https://raw.githubusercontent.com/chamwen/JPDA/b056e5eca625fc480aa605242348809f9199d5f8/"
_SHA256 = {
    "amazon": "df32548b994e18d364c99e1f317e1fae100597259f0423a41b90f4f68187bb1f",
    "caltech": "4f9334c8ced489d5054de97a5fd51a61f017f3bcd1f38c9a85c6d78cb9d7bda5",
    "dslr": "44d673c68e1d07b837893aa74dba3b986e4a6cc3fd66f0dd357683bdef059216",
    "webcam": "a6a9c78b4b7181dfbb58bcfd351d4ebd737f171c31247b8884948aa156d3f700",
}
_FILES = {
    domain: RemoteFile(
        f"office_caltech/{domain}_SURF_L10.mat", f"{_URL}data/Office/{domain}_SURF_L10.mat", sha256
    )
    for domain, sha256 in _SHA256.items()
}
_CLASS_NAMES = (
    "backpack",
    "bike",
    "calculator",
    "headphones",
    "keyboard",
    "laptop",
    "monitor",
    "mouse",
    "mug",
    "projector",
)


def fetch_office_caltech(*, data_home: DataHome = None) -> Bunch:
    """Fetch SURF histograms of ten kinds of object, photographed in four settings.

    Features by Gong, Shi, Sha and Grauman (2012); images and labels by Saenko, Kulis, Fritz and
    Darrell (2010) and Griffin, Holub and Perona (2007). No licence is stated.

    Parameters
    ----------
    data_home : path, optional
        The data folder. By default ``DOMAINSHIFT_DATA``, or else ``~/.cache/domainshift``.

    Returns
    -------
    Bunch
        ``X`` of shape (2533, 800), raw counts as float64; ``y``, 0 to 9, sorted within each
        domain; ``domains``, amazon, caltech, dslr or webcam; ``class_names``.

    Notes
    -----
    The domains have 958, 1,123, 157 and 295 rows, and 26 rows are repeats. The usual protocol
    divides each row by its sum and then standardises each domain.

    References
    ----------
    Gong, Shi, Sha and Grauman (2012). Geodesic flow kernel for unsupervised domain adaptation.
    CVPR.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.fetch_office_caltech()  # doctest: +SKIP
    >>> data.X[data.domains == "webcam"].shape  # doctest: +SKIP
    (295, 800)
    """
    paths = fetch_files(list(_FILES.values()), resolve_data_home(data_home))
    parts = [loadmat(path) for path in paths]
    return Bunch(
        X=np.vstack([part["fts"] for part in parts]).astype(np.float64, order="C"),
        y=np.concatenate([part["labels"].ravel() for part in parts]).astype(np.int64) - 1,
        domains=np.repeat(list(_FILES), [len(part["fts"]) for part in parts]),
        class_names=list(_CLASS_NAMES),
    )
