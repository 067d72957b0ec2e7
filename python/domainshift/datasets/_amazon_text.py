"""Amazon reviews, as text."""

import gzip
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from sklearn.utils import Bunch

from domainshift._inputs.parameters import check_flag
from domainshift.datasets._amazon_text_sources import LABELLED_FILES, POOL_FILES
from domainshift.datasets._cache import DataHome, fetch_files, read_prepared, resolve_data_home

_N_UNLABELLED_PER_SENTIMENT = 1500

_Review = dict[str, str | int | None]


def fetch_amazon_text(*, unlabelled: bool = True, data_home: DataHome = None) -> Bunch:
    """Fetch the text of reviews of four kinds of product.

    Each domain has 1,000 positive and 1,000 negative reviews collected by Blitzer, Dredze and
    Pereira (2007), labelled from the reviewers' stars. No licence is stated.

    Its 3,000 unlabelled reviews are **not the unlabelled set used in papers**. They are 1,500
    positive and 1,500 negative reviews from Li, Wei, Zhang and Yang (2018) with the labels
    removed, so results are only roughly comparable with published ones.

    Parameters
    ----------
    unlabelled : bool, default=True
        Whether to include the unlabelled reviews.
    data_home : path, optional
        The data folder. By default ``DOMAINSHIFT_DATA``, or else ``~/.cache/domainshift``.

    Returns
    -------
    Bunch
        ``X``, an object array of 20,000 strings, or 8,000 without the unlabelled ones; ``y``, 1
        for positive, 0 for negative and NaN for unlabelled (integers without those rows);
        ``domains``, books, dvd, electronics or kitchen.

    Notes
    -----
    The labelled reviews are sorted by label. The unlabelled ones are drawn after dropping repeats
    and matches with those (the same last 80 letters and digits). Their layout differs: ``Title.
    Body`` on one line, against a title, a newline and the body. The draw is the same on every
    machine, but an ``amazon_text.jsonl.gz`` made by other means may hold another.

    References
    ----------
    Blitzer, Dredze and Pereira (2007). Biographies, Bollywood, boom-boxes and blenders: domain
    adaptation for sentiment classification. ACL.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.fetch_amazon_text(unlabelled=False)  # doctest: +SKIP
    >>> data.X.shape  # doctest: +SKIP
    (8000,)
    """
    check_flag("unlabelled", unlabelled)
    home = resolve_data_home(data_home)
    reviews = read_prepared(
        home / "amazon_text.jsonl.gz", prepare=lambda: _prepare(home), read=_read
    )
    if unlabelled:
        return reviews
    keep = ~np.isnan(reviews.y)
    return Bunch(
        X=reviews.X[keep], y=reviews.y[keep].astype(np.int64), domains=reviews.domains[keep]
    )


def _read(path: Path) -> Bunch:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        reviews = [json.loads(line) for line in lines]
    if not reviews:
        raise ValueError("it holds no reviews")
    return Bunch(
        X=np.array([review["text"] for review in reviews], dtype=object),
        y=np.array([review["label"] for review in reviews], dtype=np.float64),
        domains=np.array([review["domain"] for review in reviews]),
    )


def _prepare(home: Path) -> bytes:
    fetch_files([*LABELLED_FILES.values(), *POOL_FILES.values()], home)
    labelled = list(_labelled_reviews(home))
    seen = {_fingerprint(str(review["text"])) for review in labelled}
    reviews = [*labelled, *_unlabelled_reviews(home, seen)]
    return gzip.compress("".join(json.dumps(review) + "\n" for review in reviews).encode())


def _labelled_reviews(home: Path) -> Iterator[_Review]:
    for (domain, sentiment), file in LABELLED_FILES.items():
        for element in ElementTree.parse(home / file.name).iter("review"):
            text = "".join(element.itertext()).strip()
            yield {"text": text, "label": int(sentiment == "positive"), "domain": domain}


def _unlabelled_reviews(home: Path, seen: set[str]) -> Iterator[_Review]:
    """Draw from the pool, skipping and extending the fingerprints in `seen`."""
    drawn: dict[str, list[str]] = defaultdict(list)
    for (domain, _), file in POOL_FILES.items():
        fresh = []
        # Not splitlines: it also breaks at control characters inside a review.
        for line in (home / file.name).read_bytes().decode("utf-8").split("\n"):
            fingerprint = _fingerprint(line)
            if fingerprint and fingerprint not in seen:
                seen.add(fingerprint)
                fresh.append(line.strip())
        drawn[domain] += _shuffled(fresh, salt="draw")[:_N_UNLABELLED_PER_SENTIMENT]
    for domain, texts in drawn.items():
        for text in _shuffled(texts, salt="mix"):
            yield {"text": text, "label": None, "domain": domain}


def _fingerprint(text: str) -> str:
    """Identify a review by its ending, since the two sources lay out titles differently."""
    return re.sub(r"[^a-z0-9]", "", text.lower())[-80:]


def _shuffled(texts: list[str], *, salt: str) -> list[str]:
    """Order by hash, which unlike a random generator is the same in every NumPy release."""
    return sorted(texts, key=lambda text: hashlib.sha256((salt + text).encode()).digest())
