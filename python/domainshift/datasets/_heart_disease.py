"""Heart disease at four hospitals."""

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from domainshift._inputs.parameters import check_flag
from domainshift.datasets._cache import DataHome, RemoteFile, fetch_files, resolve_data_home

_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/heart-disease/"
_SHA256 = {
    "cleveland": "a74b7efa387bc9d108d7d0115d831fe9b414b29ae7124f331b622b4efa0427c8",
    "hungarian": "d1ad108f785768cd3d7e82dc522e6f5a61eea93cccfb3a46ee8076f73fc3d796",
    "switzerland": "834a405ccf5b66ab4056bb77794adc8df0b7125186454c0a1d002d33c6c3b314",
    "va": "e7c93d8d0d2acdadfa4c5e8de768e2191e7f618b952e29623f1f0d5949ff6b8f",
}
_FILES = {
    hospital: RemoteFile(
        f"heart/processed.{hospital}.data", f"{_URL}processed.{hospital}.data", sha256
    )
    for hospital, sha256 in _SHA256.items()
}

_WIDELY_RECORDED = [
    "age",
    "sex",
    "cp",
    "trestbps",
    "chol",
    "fbs",
    "restecg",
    "thalach",
    "exang",
    "oldpeak",
]
_FEATURES = [*_WIDELY_RECORDED, "slope", "ca", "thal"]
_ZERO_MEANS_MISSING = ["trestbps", "chol"]
_CATEGORIES = {
    "sex": {0: "female", 1: "male"},
    "cp": {1: "typical angina", 2: "atypical angina", 3: "non-anginal pain", 4: "asymptomatic"},
    "fbs": {0: "normal", 1: "high"},
    "restecg": {0: "normal", 1: "ST-T abnormality", 2: "hypertrophy"},
    "exang": {0: "no", 1: "yes"},
    "slope": {1: "up", 2: "flat", 3: "down"},
    "thal": {3: "normal", 6: "fixed defect", 7: "reversible defect"},
}


def fetch_heart_disease(
    *, complete_rows: bool = False, as_frame: bool = False, data_home: DataHome = None
) -> Bunch:
    """Fetch the records of 920 patients tested for heart disease at four hospitals.

    By Janosi, Steinbrunn, Pfisterer and Detrano (UCI, 1989), under CC BY 4.0.

    Parameters
    ----------
    complete_rows : bool, default=False
        If False, give all 920 rows and 13 columns, with NaN for every missing value, including
        a ``chol`` or ``trestbps`` recorded as 0. If True, follow the usual benchmark: the first
        ten columns, the 740 rows with no ``?`` in them, and zeros left as they are.
    as_frame : bool, default=False
        Give `X` as a pandas frame with named columns, the categorical ones as text.
    data_home : path, optional
        The data folder. By default ``DOMAINSHIFT_DATA``, or else ``~/.cache/domainshift``.

    Returns
    -------
    Bunch
        ``X`` of shape (920, 13) or (740, 10); ``y``, 1 for disease and 0 for none; ``domains``,
        cleveland, hungarian, switzerland or va; ``feature_names``.

    Notes
    -----
    The hospitals have 303, 294, 123 and 200 rows, and 46, 36, 93 and 74% of their patients have the
    disease. Switzerland has no ``chol``; ``slope``, ``ca`` and ``thal`` are largely missing outside
    Cleveland.

    References
    ----------
    Detrano et al. (1989). International application of a new probability algorithm for the
    diagnosis of coronary artery disease. American Journal of Cardiology 64.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.fetch_heart_disease(as_frame=True)  # doctest: +SKIP
    >>> data.X.shape  # doctest: +SKIP
    (920, 13)
    """
    check_flag("complete_rows", complete_rows)
    check_flag("as_frame", as_frame)
    paths = fetch_files(list(_FILES.values()), resolve_data_home(data_home))
    hospitals = [
        pd.read_csv(path, names=[*_FEATURES, "num"], na_values="?", dtype=float).assign(
            hospital=name
        )
        for name, path in zip(_FILES, paths, strict=True)
    ]
    patients = pd.concat(hospitals, ignore_index=True)

    if complete_rows:
        patients = patients.dropna(subset=_WIDELY_RECORDED, ignore_index=True)
        features = patients[_WIDELY_RECORDED]
    else:
        features = patients[_FEATURES].replace(dict.fromkeys(_ZERO_MEANS_MISSING, 0), np.nan)
    return Bunch(
        X=_with_text_categories(features) if as_frame else np.array(features, order="C"),
        y=(patients["num"] > 0).to_numpy(dtype=np.int64),
        domains=patients["hospital"].to_numpy(dtype=str),
        feature_names=list(features),
    )


def _with_text_categories(features: pd.DataFrame) -> pd.DataFrame:
    coded = [name for name in features if name in _CATEGORIES]
    return features.assign(**{name: features[name].map(_CATEGORIES[name]) for name in coded})
