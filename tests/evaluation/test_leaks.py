"""A spy notes every row and label that reaches it. A row's first column is its number."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import domainshift as ds

N = 12
NUMBERS = np.arange(4 * N)
X = np.column_stack([NUMBERS, np.random.default_rng(0).normal(size=4 * N)])
Y = NUMBERS + 1000.0  # so that a label names its row too
DOMAINS = np.repeat(["a", "b", "c", "target"], N)
LOG = []


@pytest.fixture(autouse=True)
def _empty_log():
    LOG.clear()


def reachable(values):
    """All numbers in an array's memory, including those under a mask or behind a view."""
    if values is None:
        return np.zeros(0)
    values = np.ma.getdata(values)
    while isinstance(values.base, np.ndarray):
        values = np.ma.getdata(values.base)
    return np.array([v for v in values.ravel() if v is not None], float)


def note(rows, *labels):
    found = np.concatenate([reachable(part) for part in labels])
    seen = {int(number) for part in rows if part is not None for number in part[:, 0]}
    return seen, {int(label - 1000) for label in found[found >= 1000]}


class PlainSpy(RegressorMixin, BaseEstimator):
    def __init__(self, setting=0):
        self.setting = setting

    def fit(self, X, y):
        self.seen_ = note([X], y)
        return self

    def predict(self, X):
        LOG.append((*self.seen_, {int(number) for number in X[:, 0]}))
        return X[:, 1] * self.setting


class StackedSpy(PlainSpy):
    takes_unlabelled_rows = True

    def fit(self, X, y, *, domains=None):
        return super().fit(X, y)


class TargetSpy(PlainSpy):
    def fit(self, X, y, *, domains=None, X_target=None, y_target=None):
        self.seen_ = note([X, X_target], y, y_target)
        return self


class SpyStep(TransformerMixin, BaseEstimator):
    takes_unlabelled_rows = True

    def fit(self, X, y=None):
        self.seen_ = note([X], y)
        return self

    def fit_transform(self, X, y=None):
        self.fit(X, y)
        return X

    def transform(self, X):
        LOG.append((*self.seen_, {int(number) for number in X[:, 0]}))
        return X


def domain_of(scored):
    (code,) = {number // N for number in scored}
    return set(range(code * N, (code + 1) * N))


def check_log(n_rows_seen, n_labels_seen, n_scored):
    assert LOG
    for rows, labels, scored in LOG:
        held_out = domain_of(scored)
        assert not labels & scored
        assert (len(rows & held_out), len(labels & held_out)) == (n_rows_seen, n_labels_seen)
        assert len(scored) == n_scored
        assert n_rows_seen == N or not rows & scored


PROTOCOLS = [
    ({}, (0, 0, N)),
    ({"protocol": "unlabelled"}, (N, 0, N)),
    ({"protocol": "unlabelled", "score_on": "fresh", "n_repeats": 2}, (6, 0, 6)),
    ({"protocol": 4, "n_repeats": 2}, (4, 4, 8)),
    ({"protocol": 4, "n_repeats": 2, "pairs": True}, (4, 4, 8)),
]
WITH_UNLABELLED = ({"protocol": 4, "n_repeats": 2, "also_unlabelled": True}, (N, 4, 8))


@pytest.mark.parametrize(("options", "counts"), [*PROTOCOLS, WITH_UNLABELLED])
@pytest.mark.parametrize("spy", [StackedSpy(), TargetSpy(), ds.make_pipeline(SpyStep(), Ridge())])
def test_a_model_sees_exactly_what_the_protocol_allows(spy, options, counts):
    ds.compare({"spy": spy}, X, Y, domains=DOMAINS, baseline=Ridge(), **options)
    check_log(*counts)


@pytest.mark.parametrize(("options", "counts"), PROTOCOLS)
def test_an_embedding_sees_exactly_what_the_protocol_allows(options, counts):
    ds.sensitivity_analysis({"spy": SpyStep()}, {"r": Ridge()}, X, Y, domains=DOMAINS, **options)
    check_log(*counts)


def test_a_plain_model_gets_only_labelled_rows():
    ds.compare({"spy": PlainSpy()}, X, Y, domains=DOMAINS, protocol="unlabelled")
    check_log(0, 0, N)


def test_each_baseline_learns_from_its_own_rows():
    options = {"protocol": 4, "n_repeats": 1, "targets": "b", "baseline": PlainSpy()}
    ds.compare({"ridge": Ridge()}, X, Y, domains=DOMAINS, **options)
    assert [len(rows) for rows, _, _ in LOG] == [3 * N, 4, 3 * N + 4]
    assert all(rows == labels and not rows & scored for rows, labels, scored in LOG)


def test_all_models_get_the_same_splits_and_repeats_get_new_ones():
    models = {"one": TargetSpy(), "two": StackedSpy()}
    ds.compare(models, X, Y, domains=DOMAINS, protocol=4, n_repeats=3, baseline=Ridge())
    assert LOG[:12] == LOG[12:]
    assert len({frozenset(labels) for _, labels, _ in LOG}) == 12


@pytest.mark.parametrize("inner", ["unseen", "unlabelled", 3])
@pytest.mark.parametrize(("options", "counts"), PROTOCOLS[:4])
def test_the_outer_domain_reaches_nothing_in_a_nested_search(options, counts, inner):
    pipeline = ds.make_pipeline(SpyStep(), TargetSpy())
    search = ds.DomainSearchCV(
        pipeline, {"targetspy__setting": [0, 1]}, protocol=inner, n_repeats=1
    )
    for name in np.unique(DOMAINS):
        LOG.clear()
        once = options | {"n_repeats": 1, "targets": [name], "baseline": Ridge()}
        ds.compare({"search": search}, X, Y, domains=DOMAINS, **once)
        outer, tuning = set(NUMBERS[name == DOMAINS]), LOG[:-2]
        assert len(tuning) == 2 * 3 * 2  # candidates, inner domains, spies
        for rows, labels, scored in tuning:
            assert not (rows | labels | scored) & outer
            assert not labels & scored
        for _, labels, scored in LOG[-2:]:
            assert scored <= outer
            assert not labels & scored
            assert len(labels & outer) == counts[1]
        assert len(LOG[-2][0] & outer) == counts[0]


def test_label_free_scores_ignore_the_target_labels():
    def scores(y):
        names = ["importance_weighted", "reverse_validation"]
        options = {"protocol": "unlabelled", "scoring": names, "targets": "b"}
        return ds.compare({"r": Ridge()}, X[:, 1:], y, domains=DOMAINS, **options).scores["score"]

    np.testing.assert_array_equal(scores(Y), scores(np.where(DOMAINS == "b", -Y, Y)))


def test_steps_that_work_in_place_spoil_nothing():
    rows, model = X.copy(), ds.make_pipeline(StandardScaler(copy=False), Ridge(copy_X=False))
    ds.compare({"in place": model}, rows, Y, domains=DOMAINS, pairs=True)
    ds.DomainSearchCV(model, {"ridge__alpha": [1, 2]}).fit(rows, Y, domains=DOMAINS)
    np.testing.assert_array_equal(rows, X)
