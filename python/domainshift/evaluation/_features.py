"""Numbers for rows of any kind, for work that is not done by the user's own model."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, scale

from domainshift._inputs.frames import is_frame, is_polars, non_numeric_columns
from domainshift._inputs.matrices import check_matrix
from domainshift._inputs.rows import as_rows
from domainshift._inputs.types import Data, Matrix

_MOST_WORDS = 5000
_MOST_LEVELS = 50


def plain_features(X: Data) -> Matrix:
    """Texts become TF-IDF rows. Gaps get the median, and text columns become indicators.

    Numbers keep their units, unless they stand beside indicators.
    """
    X = as_rows(X)
    if sp.issparse(X):
        return check_matrix(X)
    if not is_frame(X) and isinstance(next(iter(X), None), str):
        return check_matrix(TfidfVectorizer(max_features=_MOST_WORDS).fit_transform(X))
    frame = pd.DataFrame(X.to_dict(as_series=False) if is_polars(X) else X)
    text = non_numeric_columns(frame)
    numbers = frame.drop(columns=text).to_numpy(float, na_value=np.nan)
    if np.isnan(numbers).any():
        numbers = SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(numbers)
    if not text:
        return check_matrix(numbers)
    encoder = OneHotEncoder(max_categories=_MOST_LEVELS, sparse_output=False)
    indicators = encoder.fit_transform(frame[text].astype(str).to_numpy(object))
    return check_matrix(np.hstack([scale(numbers) if numbers.size else numbers, indicators]))
