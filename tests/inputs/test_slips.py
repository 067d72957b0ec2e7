"""Input that is valid but not what was meant is refused, and its honest neighbours are not."""

import enum

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from conventions import site_data
from oracles import assert_close

X, Y, DOMAINS = site_data(n_classes=2)
NEW = DOMAINS == "target"
CLASSIFIERS = [
    ds.AutoAdaptClassifier(validate=False),
    ds.PseudoLabelClassifier(),
    ds.CoRegularizedClassifier(),
    ds.ScaledPosteriorClassifier(sampler="mode"),
    ds.LabelShiftClassifier(GaussianNB()),
    ds.DomainSearchCV(GaussianNB(), {}),
    ds.make_pipeline(ds.CORAL(), GaussianNB()),
]
each_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda m: type(m).__name__)


def calls_with_columns(frame, column):
    """Calls that take `column(values)` beside the frame."""
    model, y, domains = GaussianNB(), column(Y), column(DOMAINS)
    piped = ds.make_pipeline(ds.DomainScaler(), model).fit(frame, Y, domains=DOMAINS)
    fitted = GaussianNB().fit(frame, Y)
    return [
        lambda: ds.moments(frame, y),
        lambda: ds.scatter_matrices(frame, Y, domains=domains),
        lambda: ds.gram_dot(frame, frame, y),
        lambda: ds.easy_adapt_gram(frame, domains=domains),
        lambda: ds.domain_distances(frame, domains=domains),
        lambda: ds.compare({"m": model}, frame, y, domains=DOMAINS),
        lambda: ds.compare({"m": model}, frame, Y, domains=DOMAINS, groups=column(np.arange(120))),
        lambda: ds.shift_report(frame, frame, y_source=y),
        lambda: ds.confidence_score(model, frame, y, X_target=frame),
        lambda: ds.bounds.binomial(fitted, frame, y),
        lambda: ds.bounds.disagreement(fitted, frame, y, frame),
        lambda: ds.bounds.ben_david(fitted, frame, Y, frame, y, vc_dim=7),
        lambda: ds.make_pipeline(model).fit(frame, Y, X_target=frame, y_target=y),
        lambda: ds.make_pipeline(model).fit(frame, Y, sample_weight=y + 1),
        lambda: piped.predict(frame, domains=domains),
        lambda: piped.score(frame, y),
        lambda: ds.DomainSearchCV(model, {}).fit(frame, Y).score(frame, y),
    ]


def test_a_column_in_the_old_order_of_the_index_is_refused():
    frame = pd.DataFrame(X).sort_values(0)
    for call in calls_with_columns(frame, pd.Series):
        with pytest.raises(ValueError, match=r"same index.*another order.*\.to_numpy\(\)"):
            call()


@pytest.mark.parametrize("index", [np.arange(120) + 1, np.arange(120) // 2, None])
def test_other_indexes_go_by_position(index):
    frame = pd.DataFrame(X, np.arange(120)[::-1])
    y = pd.Series(Y, frame.index if index is None else index)
    assert_close(ds.moments(frame, y).means, ds.moments(X, Y).means)


@each_classifier
@pytest.mark.parametrize(
    ("names", "target"),
    [
        ([0, 1], [-1] * 40),
        (["no", "yes"], ["?"] * 30 + ["no", "yes"] * 5),
        ([0, 1], [1] * 30 + [2] * 10),
        ([0, 1], [1] * 30 + [-1] * 10),
    ],
)
def test_target_labels_that_no_source_has_are_refused(model, names, target):
    with pytest.raises(ValueError, match=r"labels are (-1|2|'\?'), which no source row has"):
        model.fit(X[~NEW], np.take(names, Y[~NEW]), X_target=X[NEW], y_target=target)


@pytest.mark.parametrize("target", [[7] * 19 + [None] * 21, [0, 1, 1, -1] * 10])
def test_a_new_class_is_an_ordinary_one_otherwise(target):
    model = ds.make_pipeline(GaussianNB()).fit(X[~NEW], Y[~NEW], X_target=X[NEW], y_target=target)
    assert len(model.classes_) == 3


def test_a_domain_with_classes_of_its_own_is_still_compared():
    models = {"m": ds.make_pipeline(ds.DomainScaler(), GaussianNB())}
    y = np.where(NEW, Y + 2, Y)
    assert ds.compare(models, X, y, domains=DOMAINS, protocol=25, n_repeats=1).failures.empty


@pytest.mark.parametrize(
    "model",
    [*CLASSIFIERS, ds.MDA(), ds.MDAClassifier(), ds.JDA(), ds.GroupDROClassifier()],
    ids=lambda model: type(model).__name__,
)
def test_a_whole_number_quantity_is_no_set_of_classes(model):
    with pytest.raises(ValueError, match=r"regression target.*CoRegularizedRegressor"):
        model.fit(X, np.round(100 + 20 * X[:, 0]), domains=DOMAINS)


def test_many_classes_and_whole_number_regression_pass(rng):
    for y in (np.arange(6000) % 1000, np.arange(100) // 2, np.arange(100).astype(str)):
        model = ds.make_pipeline(KNeighborsClassifier(1)).fit(rng.normal(size=(len(y), 2)), y)
        assert len(model.classes_) == len(set(y))
    quantity = np.round(100 + 20 * X[:, 0]).astype(int)
    model = ds.make_pipeline(ds.CORAL(), Ridge())
    assert model.fit(X, quantity, X_target=X, y_target=quantity).score(X, quantity) > 0.99


@each_classifier
@pytest.mark.parametrize("slip", ["Target", "target "])
def test_a_misspelt_target_is_no_source(model, slip):
    with pytest.raises(ValueError, match=f"set target_domain={slip!r}"):
        model.fit(X, Y, domains=np.where(NEW, slip, DOMAINS))


def test_a_source_may_be_called_target_where_no_target_is_used():
    domains = np.where(NEW, "Target", "Walmart")
    assert ds.make_pipeline(ds.MDA(), GaussianNB()).fit(X, Y, domains=domains).score(X, Y) > 0.9


@pytest.mark.parametrize(("fitted", "asked"), [("source", "Source"), (1, "1")])
def test_a_misspelt_domain_is_not_an_unseen_one(fitted, asked):
    model = ds.make_pipeline(ds.EasyAdapt(), GaussianNB()).fit(X, Y, domains=fitted)
    with pytest.raises(ValueError, match=f"but {fitted!r} was"):
        model.predict(X, domains=asked)
    assert len(model.predict(X, domains="elsewhere")) == len(X)


MONTHS = pd.date_range("2020-01-01", periods=3, freq="MS")
NAMES = {
    "periods": MONTHS.to_period("M"),
    "intervals": pd.cut([1, 2, 3], 3),
    "zoned": MONTHS.tz_localize("Europe/Oslo"),
    "numpy dates": MONTHS.to_numpy("datetime64[ns]"),
    "dates": MONTHS.date,
    "durations": (MONTHS - MONTHS[0]).to_numpy(),
    "enum": np.array(list(enum.Enum("Site", "a b c"))),
}


@pytest.mark.parametrize("kind", NAMES)
def test_any_scalar_names_a_domain(kind):
    codes, names = np.unique(DOMAINS, return_inverse=True)[1], NAMES[kind]
    models = {"m": ds.make_pipeline(ds.DomainScaler(), ds.CORAL(), LogisticRegression())}
    for options in ({}, {"pairs": True}, {"targets": names[1], "keep_predictions": True}):
        found = ds.compare(models, X, Y, domains=names[codes], protocol="unlabelled", **options)
        options |= {"targets": 1} if "targets" in options else {}
        expected = ds.compare(models, X, Y, domains=codes, protocol="unlabelled", **options)
        assert_close(found.table(), expected.table())
        assert "nan" not in repr(found).split("Rows scored")[1]
    scaler = ds.DomainScaler().fit(X, domains=pd.Series(names[codes]))
    assert_close(scaler.transform(X[codes == 1], domains=names[1]).std(axis=0), np.ones(6))


@pytest.mark.parametrize("step", [ds.CORAL(), ds.ImportanceWeights(), ds.LabelledOnly(ds.MDA())])
def test_a_step_that_cannot_adapt_a_frozen_model_is_refused(step):
    frozen = FrozenEstimator(GaussianNB().fit(X, Y))
    with pytest.raises(ValueError, match=r"not trained again.*LabelShiftClassifier"):
        ds.make_pipeline(step, frozen).fit(X, Y, X_target=X)


def test_scaling_before_a_frozen_model_and_frozen_transformers_are_allowed():
    frozen = FrozenEstimator(GaussianNB().fit(StandardScaler().fit_transform(X), Y))
    model = ds.make_pipeline(ds.DomainScaler(), frozen).fit(X, Y, X_target=3 * X + 9)
    assert model.score(3 * X + 9, Y) > 0.9
    mda = ds.MDA().fit(X, Y)
    steps = FrozenEstimator(mda), FrozenEstimator(GaussianNB().fit(mda.transform(X), Y))
    assert ds.make_pipeline(*steps).fit(X, Y).score(X, Y) > 0.9
