"""`python -m domainshift.demo`: what moved, what it costs, what to do, and whether that helped.

The shifts are simulated, on scikit-learn's bundled data and on generated word counts.
"""

import argparse
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import Bunch

import domainshift as ds

_GAIN, _INSTRUMENT = 0.7, "an instrument reads low"
_LINE, _ROW = 88, "{:<25}{:<10}{:>6}{:>9}{:>20}  {}"


def two_laboratories(*, gain: float = 1.0, benign_kept: float = 1.0) -> Bunch:
    """Split the biopsies. The new half is read at `gain`, and keeps a share of its benign cases."""
    data = load_breast_cancer(as_frame=True)
    X, y = data.data.filter(like="mean "), data.target_names[data.target]
    is_new = np.arange(len(y)) % 2 == 1
    X = X.mul(np.where(is_new, gain, 1), axis=0)
    dropped = is_new & (y == "benign") & (np.random.default_rng(0).random(len(y)) > benign_kept)
    return Bunch(X=X[~dropped], y=y[~dropped], domains=np.where(is_new, "new", "old")[~dropped])


def two_vocabularies() -> Bunch:
    """Word counts of reviews. A few words of praise or blame are shared, and most are not."""
    rng, n_reviews, n_words = np.random.default_rng(0), 500, 100
    y, domains = rng.integers(2, size=2 * n_reviews), np.repeat(["old", "new"], n_reviews)
    vocabulary = np.repeat(["shared", "old", "new"], [n_words // 5, n_words, n_words])
    is_used = (vocabulary == "shared") | (vocabulary == domains[:, None])
    agrees = np.arange(len(vocabulary)) % 2 == y[:, None]
    return Bunch(X=rng.poisson(is_used * np.where(agrees, 0.15, 0.03)), y=y, domains=domains)


def logistic(*steps: Any) -> ds.DomainPipeline:
    return ds.make_pipeline(*steps, LogisticRegression(max_iter=1000))


def compare_on_new(data: Bunch, name: str, model: Any) -> ds.Comparison:
    """Score a model and its unadapted self on the new domain, whose rows come without labels."""
    return ds.compare(
        {name: model},
        data.X,
        data.y,
        domains=data.domains,
        protocol="unlabelled",
        targets=["new"],
        on_error="raise",
    )


def show_new_laboratory() -> ds.ShiftReport:
    data = two_laboratories(gain=_GAIN)
    old, new = data.domains == "old", data.domains == "new"
    model = logistic(StandardScaler())
    say(
        "A model tells malignant from benign biopsies, and is now used in a new laboratory. The "
        f"biopsies are real. The shift is simulated: the new instrument reads {1 - _GAIN:.0%} low."
    )

    heading("1. What moved, and how good is the model now? (without the new labels)")
    report = ds.shift_report(data.X[old], data.X[new], y_source=data.y[old], model=model)
    moved = report.features.query("moved")
    print(f"{len(moved)} of {len(report.features)} columns moved, and these the most:")
    for name, change in moved["change"].head(3).items():
        print(f"  {name:<24}{change}")
    print(f"\n{report.estimate}\n")

    heading("2. What should be done? (without the new labels)")
    adapted = ds.AutoAdaptClassifier(model).fit(data.X[old], data.y[old], X_target=data.X[new])
    print(adapted.explanation_, end="\n\n")

    heading("3. Did it help? (the new labels are used only to score)")
    print_outcomes({_INSTRUMENT: compare_on_new(data, "automatic", adapted)})
    say('The estimate in step 1 was for "plain". Far from the source, read its interval.')
    return report


def show_methods() -> None:
    heading("Each method is made for a kind of shift")
    digits = ds.datasets.load_rotated_digits()
    unseen = ds.compare(
        {"MDA": ds.MDAClassifier(), "SVC": SVC()},
        digits.X,
        digits.y,
        domains=digits.domains,
        protocol="unseen",
        baseline=logistic(),
        on_error="raise",
    )
    coral = "CORAL", logistic(StandardScaler(), ds.CORAL())
    print_outcomes(
        {
            "digits at unseen angles": unseen,
            "reviews in other words": compare_on_new(
                two_vocabularies(), "mSDA", logistic(ds.MSDA())
            ),
            _INSTRUMENT: compare_on_new(two_laboratories(gain=_GAIN), *coral),
            "fewer benign cases": compare_on_new(two_laboratories(benign_kept=0.2), *coral),
        }
    )
    say(
        "The plain model is logistic regression. MDA sees no row of the angle that is held out, "
        "and four angles leave a wide interval. An RBF support vector machine, which does not "
        f"adapt, scores {100 * unseen.summary().loc['SVC', 'mean']:.1f} there. The reviews are "
        "generated. The last shift is not one for CORAL, which assumes an unchanged mix of classes."
    )


def print_outcomes(results: dict[str, ds.Comparison]) -> None:
    """Print a line for the first model of each comparison, with accuracies in percent."""
    print(_ROW.format("shift", "method", "plain", "adapted", "gain, 95% interval", "verdict"))
    for shift, result in results.items():
        method = next(name for name in result.references if name not in result.baselines)
        row = result.summary().loc[method]
        score, gain, low, high = 100 * row[["mean", "gain", "gain_low", "gain_high"]]
        verdict = "helped" if low > 0 else "harmed" if high < 0 else "unclear"
        cells = f"{score - gain:.1f}", f"{score:.1f}", f"{low:+.1f} to {high:+.1f}"
        print(_ROW.format(shift, method, *cells, verdict))
    print()


def heading(text: str) -> None:
    print(text, "-" * len(text), sep="\n")


def say(text: str) -> None:
    print(textwrap.fill(text, _LINE), end="\n\n")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m domainshift.demo", description=__doc__)
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the shift report there")
    page = parser.parse_args(arguments).html
    if page and (page.is_dir() or not page.parent.is_dir()):
        parser.error(f"--html needs a file in a folder that exists; got {page}")
    report = show_new_laboratory()
    show_methods()
    if page:
        report.to_html(page, title="The new laboratory")
        print(f"The whole shift report is in {page}.")
    else:
        print("Add --html report.html for the whole shift report as a page.")


if __name__ == "__main__":
    main()
