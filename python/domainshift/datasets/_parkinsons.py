"""Parkinson's telemonitoring: symptom scores from voice recordings."""

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from domainshift._inputs.parameters import check_choice, check_flag
from domainshift.datasets._cache import DataHome, RemoteFile, fetch_files, resolve_data_home

_URL = (
    "https://raw.githubusercontent.com/behnazrzf/Parkinson-s_Telemonitoring/"
    "f603774b38bfc967f20b4752bec4b6f872917d98/"
)
_FILE = RemoteFile(
    "parkinsons_telemonitoring.csv",
    f"{_URL}data/parkinsons_updrs.data",
    "f2c7d5025dec4e92e7feae367a5f7ccf58789a10ac6b54bdf15976c599f9dd39",
)
_SCORES = ("total_UPDRS", "motor_UPDRS")


def fetch_parkinsons(
    *,
    score: str = "total_UPDRS",
    domain: str = "subject",
    as_frame: bool = False,
    data_home: DataHome = None,
) -> Bunch:
    """Fetch 5,875 voice recordings of 42 people with Parkinson's disease, for regression.

    By Tsanas, Little, McSharry and Ramig (2010), scored by clinicians, under CC BY 4.0. Scores
    are interpolated between clinic visits, so hold out whole subjects: random splits leak.

    Parameters
    ----------
    score : {"total_UPDRS", "motor_UPDRS"}, default="total_UPDRS"
        The symptom score to give as `y`.
    domain : {"subject", "sex"}, default="subject"
        What names the domains: the subject's number, 1 to 42, or female and male.
    as_frame : bool, default=False
        Give `X` as a pandas frame with named columns.
    data_home : path, optional
        The data folder. By default ``DOMAINSHIFT_DATA``, or else ``~/.cache/domainshift``.

    Returns
    -------
    Bunch
        ``X`` of shape (5875, 16), the voice measures; ``y``; ``domains``; ``feature_names``; and
        for each row ``subject``, ``age``, ``sex`` and ``test_time`` (days into the trial). These
        stay out of `X` because age nearly identifies the subject.

    References
    ----------
    Tsanas, Little, McSharry and Ramig (2010). Accurate telemonitoring of Parkinson's disease
    progression by noninvasive speech tests. IEEE Transactions on Biomedical Engineering 57.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.fetch_parkinsons()  # doctest: +SKIP
    >>> data.X.shape, len(set(data.domains))  # doctest: +SKIP
    ((5875, 16), 42)
    """
    check_choice("score", score, _SCORES)
    check_choice("domain", domain, ("subject", "sex"))
    check_flag("as_frame", as_frame)
    (path,) = fetch_files([_FILE], resolve_data_home(data_home))
    recordings = pd.read_csv(path)
    voice = recordings.drop(columns=["subject#", "age", "sex", "test_time", *_SCORES])
    details = {
        "subject": np.array(recordings["subject#"]),
        "age": np.array(recordings["age"]),
        "sex": np.where(recordings["sex"] == 0, "male", "female"),
        "test_time": np.array(recordings["test_time"]),
    }
    return Bunch(
        X=voice if as_frame else np.array(voice, order="C"),
        y=np.array(recordings[score]),
        domains=details[domain].copy(),
        feature_names=list(voice),
        **details,
    )
