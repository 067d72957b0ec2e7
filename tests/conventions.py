"""The properties that every estimator has. Subclass `Conventions` once for each."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from oracles import assert_close


def site_data(n_rows=120, n_features=6, n_classes=3, seed=0):
    """Rows from the sites a, b and target, with an offset for each class and each site."""
    rng = np.random.default_rng(seed)
    y, site = np.arange(n_rows) % n_classes, rng.permutation(n_rows) % 3
    X = rng.normal(size=(n_rows, n_features)) + 1.5 * rng.normal(size=(n_classes, n_features))[y]
    X = (
        X * rng.uniform(0.8, 1.25, (3, n_features))[site]
        + rng.normal(size=(3, n_features))[site] / 2
    )
    return X, y, np.array(["a", "b", "target"])[site]


def dense(values):
    return values.toarray() if sp.issparse(values) else np.asarray(values)


def supplying_domains(estimator, target):
    """A copy of a subclass that makes up the domains, which scikit-learn's checks never pass."""
    base = type(estimator)

    def names(X):
        n_rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        return np.resize(["source", "target"], n_rows)

    class Transformer(base):
        def fit(self, X, y=None):
            return super().fit(X, y, domains=names(X))

        def fit_transform(self, X, y=None):
            return self.fit(X, y).transform(X)

        def transform(self, X):
            return super().transform(X, domains="source")

        if hasattr(estimator, "partial_fit"):

            def partial_fit(self, X, y=None):
                return super().partial_fit(X, y, domains=names(X))

    class Predictor(base):
        def fit(self, X, y=None):
            return super().fit(X, y, X_target=X, y_target=y if target == "labelled" else None)

    made = Predictor if hasattr(estimator, "predict") else Transformer
    made.__name__, made.__qualname__, made.__module__ = base.__name__, base.__name__, __name__
    globals()[base.__name__] = made  # for pickle
    return made(**clone(estimator).get_params(deep=False))


class Conventions:
    estimator = None
    # What it needs of the target: "unseen" (nothing), "unlabelled" or "labelled" rows.
    target = "unseen"
    n_classes = 3
    takes_gaps = False
    # Random methods are reproducible, but need not ignore the order of the rows.
    ignores_order = True
    tolerance = 1e-8
    float32_tolerance = 1e-3
    # scikit-learn's checks that cannot hold, each with the reason.
    expected_failures = {}  # noqa: RUF012

    @property
    def supervised(self):
        return get_tags(self.estimator).target_tags.required

    def data(self, **sizes):
        X, y, domains = site_data(n_classes=self.n_classes, **sizes)
        return X, (y + X[:, 0] / 3 if is_regressor(self.estimator) else y), domains

    def fit(self, X, y, domains):
        if self.target == "unlabelled":
            y = [
                None if name == "target" else label for label, name in zip(y, domains, strict=False)
            ]
        return clone(self.estimator).fit(X, y, domains=domains)

    def output(self, model, X, domains):
        name = next(
            m
            for m in ("predict_proba", "decision_function", "predict", "transform")
            if hasattr(model, m)
        )
        return dense(getattr(model, name)(X, domains=domains))

    def result(self, X, y, domains):
        return self.output(self.fit(X, y, domains), X, domains)

    def test_scikit_learns_checks(self):
        model = self.estimator
        if self.target != "unseen":
            model = supplying_domains(model, self.target)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = check_estimator(
                model, expected_failed_checks=self.expected_failures, on_fail=None
            )
        failed = {r["check_name"]: repr(r["exception"]) for r in results if r["status"] == "failed"}
        assert failed == {}

    @pytest.mark.parametrize(
        "convert",
        [
            np.asfortranarray,
            lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
            np.ndarray.tolist,
            sp.csr_matrix,
            sp.coo_array,
            lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x"),
            pl.DataFrame,
        ],
        ids=["fortran", "strided", "list", "csr", "coo", "pandas", "polars"],
    )
    def test_any_container_gives_the_same_result(self, convert):
        X, y, domains = self.data()
        X[np.abs(X) < 0.3] = 0
        assert_close(
            self.result(convert(X), y, domains), self.result(X, y, domains), self.tolerance
        )

    def test_float32_stays_float32(self):
        X, y, domains = self.data()
        single = self.result(X.astype(np.float32), y, domains)
        assert single.dtype == np.float32
        assert_close(single, self.result(X, y, domains), self.float32_tolerance)

    def test_inputs_are_neither_modified_nor_kept(self):
        X, y, domains = self.data()
        rows = X.copy()
        for array in (rows, y, domains):
            array.flags.writeable = False
        model = self.fit(rows, y, domains)
        before = self.output(model, rows, domains)
        np.testing.assert_array_equal(rows, X)
        rows.flags.writeable = True
        rows[:] = 0
        assert_close(self.output(model, X, domains), before, 1e-12)

    def test_a_row_does_not_depend_on_its_batch(self):
        X, y, domains = self.data()
        model = self.fit(X, y, domains)
        alone = [self.output(model, X[[i]], domains[i])[0] for i in range(8)]
        assert_close(alone, self.output(model, X, domains)[:8], 1e-10)

    def test_order_of_rows_and_names_of_domains_do_not_matter(self):
        X, y, domains = self.data()
        order, renamed = np.arange(len(X)), domains
        if self.ignores_order:
            order = np.random.default_rng(1).permutation(len(X))
            renamed = np.array([{"a": 7, "b": 3}.get(name, name) for name in domains], dtype=object)
        model = self.fit(X[order], y[order], renamed[order])
        assert_close(self.output(model, X, renamed), self.result(X, y, domains), self.tolerance)

    def test_thread_count_does_not_matter(self):
        data = self.data(n_rows=420, n_features=40)
        results = []
        for n_threads in (1, 2):
            with threadpool_limits(n_threads):
                results.append(self.result(*data))
        assert_close(*results, self.tolerance)

    def test_pickles_under_its_public_name(self):
        X, y, domains = self.data()
        model = self.fit(X, y, domains)
        stored = pickle.dumps(model)
        assert b"domainshift." not in re.sub(rb"domainshift.(neural|learners):", b"", stored)
        restored = self.output(pickle.loads(stored), X, domains)
        assert_close(restored, self.output(model, X, domains), 1e-12)

    def test_frames_are_matched_by_column_name(self):
        X, y, domains = self.data()
        frame = pd.DataFrame(X).add_prefix("x")
        model = self.fit(frame, y, domains)
        reordered = self.output(model, frame[frame.columns[::-1]], domains)
        assert_close(reordered, self.output(model, frame, domains), 1e-12)
        with pytest.raises(ValueError, match="x2"):
            self.output(model, frame.rename(columns={"x2": "other"}), domains)

    def test_integer_column_labels_are_matched_too(self):
        X, y, domains = self.data()
        frame = pd.DataFrame(X)
        model = self.fit(frame, y, domains)
        assert not hasattr(model, "feature_names_in_")
        for same in (frame.iloc[:, ::-1], frame.set_axis(range(1, 7), axis=1)):
            assert_close(self.output(model, same, domains), self.output(model, X, domains), 1e-12)

    def test_a_column_with_the_index_in_another_order_is_refused_or_not_used(self):
        X, y, domains = self.data()
        frame, expected = pd.DataFrame(X, np.arange(len(X))[::-1]), self.result(X, y, domains)
        fitted = self.fit(frame, y, domains)
        calls = [
            lambda: self.output(fitted, frame, pd.Series(domains)),
            lambda: self.output(self.fit(frame, y, pd.Series(domains)), X, domains),
        ]
        if self.supervised:
            calls.append(lambda: clone(self.estimator).fit(frame, pd.Series(y), domains=domains))
        for call in calls:
            try:
                found = call()
            except ValueError as error:
                assert "another order" in str(error)  # noqa: PT017
            else:  # which is right only if the names play no part
                assert_close(found, expected, self.tolerance)
                assert_close(self.output(fitted, X, "a"), expected, self.tolerance)

    def test_labels_are_used_as_given(self):
        X, y, domains = self.data()
        expected = self.result(X, y, domains)
        if is_regressor(self.estimator):
            assert_close(self.result(X, pd.Series(y), domains), expected, self.tolerance)
            return
        for names in (np.array([-1, 1, 7]), np.array(["bad", "fair", "good"])):
            model = self.fit(X, names[y], domains)
            assert_close(self.output(model, X, domains), expected, self.tolerance)
            if is_classifier(model):
                predicted = model.predict(X, domains=domains)
                assert set(predicted) <= set(names)
                assert (predicted == names[y]).mean() > 0.7

    def test_bad_input_is_refused_and_loses_nothing(self):
        X, y, domains = self.data()
        model = self.fit(X, y, domains)
        before = self.output(model, X, domains)
        cases = [
            (np.where(X > 2, np.inf, X), y, domains, "infinity"),
            (X[:0], y[:0], domains[:0], "0 sample"),
            (X[:, :4], y, domains[1:], "119.*120"),
        ]
        if not self.takes_gaps:
            cases.append((np.where(X > 2, np.nan, X), y, domains, "NaN"))
        if self.supervised:
            cases.append((X, y[1:], domains, "119.*120"))
        if self.supervised and not is_regressor(model):
            cases += [(X, y * 0, domains, "one class"), (X, X[:, 0], domains, "continuous")]
        if self.target != "unseen":
            cases.append((X, y, np.where(domains == "target", "c", domains), "'target'"))
        for rows, labels, names, cause in cases:
            with pytest.raises(ValueError, match=cause):
                model.fit(rows, labels, domains=names)
        assert_close(self.output(model, X, domains), before, 1e-12)
        with pytest.raises(ValueError, match=r"4 features.*6"):
            self.output(model, X[:, :4], domains)
        with pytest.raises(NotFittedError):
            self.output(clone(model), X, domains)

    @pytest.mark.parametrize(
        "kind",
        ["constant column", "repeated column", "zero row", "repeated rows", "wide", "absent class"],
    )
    def test_degenerate_data_gives_finite_results(self, kind):
        X, y, domains = self.data(**({"n_rows": 45, "n_features": 80} if kind == "wide" else {}))
        if kind == "constant column":
            X[:, 1] = 0.1
        elif kind == "repeated column":
            X[:, 1] = X[:, 2]
        elif kind == "zero row":
            X[::40] = 0
        elif kind == "repeated rows":
            X, y, domains = (np.concatenate([values[:40]] * 3) for values in (X, y, domains))
        elif kind == "absent class":
            kept = (domains != "a") | (y != 0)
            X, y, domains = X[kept], y[kept], domains[kept]
        assert np.isfinite(self.result(X, y, domains)).all()
