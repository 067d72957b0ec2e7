"""NannyML's estimates of accuracy, for `benchmarks.estimates`, which talks to this in JSON."""

import json
import sys
import warnings

import nannyml
import numpy as np
import pandas as pd


def frame(probabilities):
    names = np.arange(len(probabilities[0])).astype(str)
    return pd.DataFrame(probabilities, columns=names).assign(called=np.argmax(probabilities, 1))


def cbpe(reference, y, target):
    """The estimate and its band, which is three standard errors to each side."""
    n_classes = len(reference[0])
    estimator = nannyml.CBPE(
        y_pred_proba="1" if n_classes == 2 else {code: str(code) for code in range(n_classes)},
        y_pred="called",
        y_true="y",
        metrics=["accuracy"],
        problem_type=f"classification_{'binary' if n_classes == 2 else 'multiclass'}",
        chunk_number=1,
    )
    known = frame(reference).assign(y=y).query("y >= 0")
    # It refuses a class of one row, so that row is given twice.
    estimator.fit(pd.concat([known, known.drop_duplicates("y", keep=False)], ignore_index=True))
    found = estimator.estimate(frame(target)).filter(period="analysis").to_df()["accuracy"].iloc[0]
    return [
        found[key] for key in ("value", "lower_confidence_boundary", "upper_confidence_boundary")
    ]


if __name__ == "__main__":
    nannyml.disable_usage_logging()  # or it reports each call to its makers
    warnings.simplefilter("ignore")
    json.dump([cbpe(**outputs) for outputs in json.load(sys.stdin)], sys.stdout)
