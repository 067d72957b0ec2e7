"""Whether the target differs, where, and how bad a model can get there, in one call."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from domainshift._fitting.class_mix import calibrate, class_mix_by_em, class_shares
from domainshift._inputs.labels import Classes, check_classes
from domainshift._inputs.parameters import check_count, check_seed
from domainshift._inputs.rows import count_rows
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix, Seed
from domainshift.bounds.critic import Outputs
from domainshift.bounds.held_out import disagreement_of
from domainshift.bounds.observed import source_and_target_rows, without_domain_column
from domainshift.bounds.result import check_delta
from domainshift.distances.mmd import mean_products
from domainshift.distances.permutation import MMDTestResult, mmd_test
from domainshift.distances.proxy import proxy_a_distance
from domainshift.evaluation._advice import advise
from domainshift.evaluation._compared_rows import ComparedRows
from domainshift.evaluation._cross_fit import cross_fit
from domainshift.evaluation.shift_result import ShiftReport
from domainshift.primitives.kernels import Kernel

# The class mix explains a shift if it moves this much, and leaves no more than this of the MMD.
_MIX_MOVED, _MMD_LEFT = 0.05, 0.2
_FEWEST_LABELS = 10


def shift_report(
    X_source: Data,
    X_target: Data,
    *,
    y_source: Column = None,
    model: Any = None,
    domains: Column = None,
    delta: float = 0.05,
    max_rows: int | None = 5000,
    random_state: Seed = 0,
) -> ShiftReport:
    """Test for a shift, find the features that moved, and say what it does to a classifier.

    Parameters
    ----------
    X_source, X_target : array, sparse matrix, frame or list of texts
        Frames may hold missing values, categories, dates and text. Identifiers, constant columns
        and dates that do not overlap are left out, and listed.
    y_source : array of shape (n,), optional
    model : scikit-learn classifier, optional
        With `y_source`, it adds the target's class mix and a bound on its error. Clones are fitted
        in five folds on the rows as they were given, so it need not be fitted and is not changed.
    domains : array of shape (n,), optional
        The domains of the source rows, for a model that takes them.
    delta : float in (0, 1)
        The chance of a false alarm, of which the overall test and the features' tests each get
        half. It is also the chance that the bound fails.
    max_rows : int or None
        The most rows of each domain for the overall test, the distance and the bound. Features
        are compared, and the model is fitted, on all rows.
    random_state : int, generator or None

    Returns
    -------
    ShiftReport
    """
    delta, rng = check_delta(delta), check_seed(random_state)
    if max_rows is not None:
        max_rows = check_count("max_rows", max_rows, at_least=_FEWEST_LABELS, otherwise="None")
    X = source_and_target_rows(model, X_source, X_target)
    n_source, n_target = map(count_rows, X)
    classes, notes = _classes(model, y_source, n_source)
    rows = ComparedRows(*(without_domain_column(model, part) for part in X))
    orders = rows.orders(rng, None if classes is None else classes.codes)

    sample = rows.matrix(*(order[:max_rows] for order in orders))
    n_sampled = len(orders[0][:max_rows])
    source, target = sample[:n_sampled], sample[n_sampled:]
    test = mmd_test(source, target, random_state=rng)
    distance = proxy_a_distance(source, target, random_state=rng)
    features = rows.feature_table(delta / 2)
    is_shifted = bool(test.pvalue <= delta / 2 or features["moved"].any())
    if subsampled := sample.shape[0] < n_source + n_target:
        notes.append(
            f"Subsampled to {n_sampled:,} + {target.shape[0]:,} rows, except for the tests of "
            "single features; raise max_rows to use more."
        )

    of_model: dict[str, Any] = {}
    is_label_shift = False
    if classes is not None:
        orders = orders[0][classes.labelled[orders[0]]], orders[1]
        fit = _CrossFit(classes.codes[orders[0]], *cross_fit(model, X, orders, classes, domains))
        mixes = fit.class_mixes()
        codes, outputs = fit.sample(rows.matrix(*(order[:max_rows] for order in orders)), max_rows)
        sampled_error = float(np.mean(outputs.predicted[: len(codes)] != codes))
        of_model = {
            "source_error": float(np.mean(fit.predicted[: len(fit.codes)] != fit.codes)),
            "class_mix": pd.DataFrame(mixes, pd.Index(classes.names, name="class")),
            "bound": disagreement_of(outputs, sampled_error, delta, rng),
        }
        is_label_shift = _mix_explains(outputs.features, codes, test, **mixes)
        if is_shifted and not is_label_shift:
            notes.append("More than the class mix changed, so its estimate may be far off.")
    advice = advise(features, is_shifted, distance, is_label_shift, rows.is_text)
    return ShiftReport(
        shifted=is_shifted,
        mmd=test.statistic,
        pvalue=test.pvalue,
        proxy_a_distance=distance,
        features=features,
        left_out=rows.left_out,
        advice=advice,
        n_source=n_source,
        n_target=n_target,
        subsampled=subsampled,
        notes=tuple(notes),
        **of_model,
    )


class _CrossFit(NamedTuple):
    """The source's true codes, and out-of-fold outputs for those rows and then the target's."""

    codes: Integers
    scores: Floats
    predicted: Integers

    def class_mixes(self) -> dict[str, Floats]:
        on_source, on_target = np.split(self.scores, [len(self.codes)])
        mix = class_shares(self.codes, self.scores.shape[1])
        probabilities = calibrate(on_source, self.codes).probabilities(on_target)
        return {"source": mix, "target": class_mix_by_em(probabilities, mix)}

    def sample(self, features: Matrix, max_rows: int | None) -> tuple[Integers, Outputs]:
        """The codes and outputs of each domain's first rows, whose features are given."""
        parts = np.split(np.arange(len(self.scores)), [len(self.codes)])
        kept = np.concatenate([part[:max_rows] for part in parts])
        outputs = Outputs(
            features, self.scores[kept], self.predicted[kept], kept >= len(self.codes)
        )
        return self.codes[:max_rows], outputs


def _classes(model: Any, y: Column, n_rows: int) -> tuple[Classes | None, list[str]]:
    """The source's classes if there is a classifier to fit, or else a note on why not."""
    if model is not None and (isinstance(model, type) or not hasattr(model, "get_params")):
        raise ValueError(f"model must be a scikit-learn estimator; got {model!r:.60}.")
    if model is not None and y is None:
        raise ValueError("model was given without y_source; pass the labels to fit it on.")
    if model is None or not is_classifier(model):
        needs = "The class mix and the error bound need a classifier as model."
        return None, [] if y is None else [needs]
    classes = check_classes(y, n_rows, "y_source")
    counts = np.sort(np.bincount(classes.codes[classes.labelled]))
    if counts.sum() < _FEWEST_LABELS or counts[-2] < 2:
        raise ValueError(
            f"y_source has {counts.sum()} labels, and {counts[-2]} in its second class; "
            f"cross-fitting needs {_FEWEST_LABELS} and 2. Label more rows, or leave out model."
        )
    return classes, []


def _mix_explains(
    features: Matrix, codes: Integers, test: MMDTestResult, source: Floats, target: Floats
) -> bool:
    """Whether the source's classes, mixed in the estimated shares, look like the target."""
    if np.abs(target - source).sum() / 2 < _MIX_MOVED:
        return False
    groups = np.append(codes, np.full(features.shape[0] - len(codes), len(source)))
    sizes = np.bincount(groups)
    grouped = features[np.argsort(groups, kind="stable")]
    products = mean_products(Kernel("rbf", test.gamma), grouped, sizes[sizes > 0])

    def gap(mix: Floats) -> float:
        # A class with one row has no unbiased product with itself.
        usable = np.where(sizes[:-1] > 1, mix, 0)
        contrast = np.append(usable / (usable.sum() or 1), -1)[sizes > 0]
        return float(contrast @ products @ contrast)

    before, after = gap(source), gap(target)
    noise = float(np.quantile(test.null_distribution, 0.95))
    return after < before and after <= max(_MMD_LEFT * before, noise)
