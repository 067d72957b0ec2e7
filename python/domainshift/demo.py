"""`python -m domainshift.demo`: three methods on rotated digits, each angle held out in turn."""

from typing import Any

import pandas as pd
from sklearn.linear_model import LogisticRegression

import domainshift as ds


def held_out_accuracy() -> pd.DataFrame:
    """Accuracy in percent, with a row for each held-out domain and a column for each method."""
    data = ds.datasets.load_rotated_digits()

    def with_logistic(*steps: Any) -> ds.DomainPipeline:
        return ds.make_pipeline(*steps, LogisticRegression(max_iter=1000))

    models = {
        "MDA": ds.make_pipeline(ds.MDAClassifier()),
        "mSDA": with_logistic(ds.MSDA()),
        "CORAL": with_logistic(ds.CORAL()),
    }
    result = ds.compare(
        models,
        data.X,
        data.y,
        domains=data.domains,
        protocol="unlabelled",
        baseline=with_logistic(),
        on_error="raise",
    )
    table = 100 * result.table().T[["no adaptation", *models]].rename_axis(index=None, columns=None)
    table.loc["mean"] = table.mean()
    return table


def main() -> None:
    print("Digits rotated by four angles. Each angle is held out, and the others train.")
    print("MDA never sees the held-out angle; mSDA and CORAL see its rows without labels.\n")
    table = held_out_accuracy()
    print(table.round(1).to_string(), end="\n\n")
    baseline, *_ = means = table.loc["mean"]
    for name, mean in means.iloc[1:].items():
        verdict = "better" if mean > baseline else "no better"
        print(f"{name} is {verdict} than no adaptation here: {mean:.1f} against {baseline:.1f}.")


if __name__ == "__main__":
    main()
