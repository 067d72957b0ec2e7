import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import domainshift as ds
from conventions import Conventions, supplying_domains
from domainshift._compute import blocks
from oracles import assert_close, tolerance_of

# Three features and a covariate.
SMALL = np.c_[
    [1.0, 2, 4, 5, 9, 7, 12], [2, 5, 5, 3, 4, 8, 6], [0, 4, 5, 9, 2, 6, 7], [0, 1, 1, 0, 0, 1, 1]
]
SMALL_SITES = list("AAABBBB")


def study(n_rows=150, n_features=9, seed=0):
    """Age, a group coded 0 to 2, and features. The sites differ in age too."""
    rng = np.random.default_rng(seed)
    site, group = rng.permutation(n_rows) % 3, rng.permutation(n_rows) % 3
    age = rng.uniform(10, 60, n_rows) + 8 * site
    X = rng.normal(size=(n_rows, n_features)) * rng.uniform(0.5, 2, (3, n_features))[site]
    X += rng.normal(size=(n_rows, 1)) * rng.normal(size=(3, n_features))[site]
    X += rng.normal(size=(3, n_features))[site] + rng.normal(size=(3, n_features))[group]
    X += np.outer(age / 20, rng.normal(size=n_features))
    return np.c_[age, group, X], np.array(["a", "b", "c"])[site]


def as_frame(X):
    frame = pd.DataFrame(X).add_prefix("x").rename(columns={"x0": "age", "x1": "group"})
    return frame.assign(group=np.array(["u", "v", "w"])[X[:, 1].astype(int)])


def plain_combat(X, C, sites, reference=None, shrink=True, mean_only=False):
    """The paper's steps on the rows. Returns the output, and its part that is not noise."""
    names = sorted(set(sites))
    member = np.array([np.asarray(sites) == name for name in names]).T
    design, expected, scale = np.c_[member, C], np.empty(X.shape), np.empty(X.shape[1])
    for j, x in enumerate(X.T):
        seen = ~np.isnan(x)
        beta = np.linalg.lstsq(design[seen], x[seen])[0]
        pooled = seen if reference is None else seen & member[:, names.index(reference)]
        expected[:, j] = (member[pooled] @ beta[: len(names)]).mean() + C @ beta[len(names) :]
        scale[j] = np.sqrt(np.mean((x - design @ beta)[pooled] ** 2))
    Z = (X - expected) / scale
    for name, rows in zip(names, member.T, strict=True):
        if name != reference:
            Z[rows] = plain_site(Z[rows], shrink, mean_only)
    return expected + scale * Z, expected


def plain_site(z, shrink=True, mean_only=False):
    n, g, v = (~np.isnan(z)).sum(axis=0), np.nanmean(z, axis=0), np.nanvar(z, axis=0, ddof=1)
    gamma, delta2, tau2 = g, v, g.var(ddof=1)
    if mean_only:
        return z - ((tau2 * g + g.mean()) / (tau2 + 1) if shrink else g)
    m, s2 = v.mean(), v.var(ddof=1)
    a, b = (2 * s2 + m**2) / s2, (m * s2 + m**3) / s2
    for _ in range(100 * shrink):
        gamma = (n * tau2 * g + delta2 * g.mean()) / (n * tau2 + delta2)
        delta2 = (b + np.nansum((z - gamma) ** 2, axis=0) / 2) / (n / 2 + a - 1)
    return (z - gamma) / np.sqrt(delta2)


def plain_covbat(X, C, sites, share, reference=None):
    out, expected = plain_combat(X, C, sites, reference)
    residuals = out - expected
    Z = (residuals - residuals.mean(axis=0)) / residuals.std(axis=0)
    _, lengths, U = np.linalg.svd(Z, full_matrices=False)
    U = U[: np.argmax(np.cumsum(lengths**2) / np.sum(lengths**2) > share) + 1]
    moved = plain_combat(Z @ U.T, C[:, :0], sites, reference, shrink=False)[0]
    return out + (moved - Z @ U.T) @ U * residuals.std(axis=0)


def terms_of(X):
    return np.c_[X[:, 0], X[:, 1] == 1, X[:, 1] == 2]


def with_gaps(X, share=0.15):
    is_missing = np.random.default_rng(1).random(X.shape) < share
    is_missing[:, :2] = False
    return np.where(is_missing, np.nan, X)


def assert_same(got, want, tolerance=1e-8):
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    assert_close(np.nan_to_num(got), np.nan_to_num(want), tolerance)


class TestComBat(Conventions):
    estimator = ds.ComBat(keep=0)
    takes_gaps = True

    def test_scikit_learns_checks(self):
        model = supplying_domains(clone(self.estimator).set_params(keep=None), self.target)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = check_estimator(model, on_fail=None)
        assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}

    def test_fit_and_transform_refuse_the_same_rows(self):
        X, y, domains = self.data()
        model = self.fit(X, y, domains)
        before = self.output(model, X, domains)
        infinite = np.where(np.arange(6) == 3, np.where(X > 1, np.inf, np.nan), X)
        for rows, names, cause in [
            (np.where(X > 2, np.nan, X), domains, "covariate 0 is missing"),
            (infinite, domains, "infinity in row .*, column 3"),
            (X[:0], domains[:0], "0 sample"),
            (X[:, 0], domains, "rows and columns"),
            (X, domains[1:], "119.*120"),
            (X, None, "domains="),
        ]:
            for method in (model.fit, model.transform):
                with pytest.raises(ValueError, match=cause):
                    method(rows, domains=names)
        with pytest.raises(ValueError, match="too large"):
            model.fit(X * np.r_[1, [1e200] * 5], domains=domains)
        np.testing.assert_array_equal(self.output(model, X, domains), before)


class TestCovBat(TestComBat):
    estimator = ds.ComBat(smooth=0, covariance=0.9)

    def test_scikit_learns_checks(self):
        self.estimator = ds.ComBat(covariance=0.9)
        super().test_scikit_learns_checks()


@pytest.mark.parametrize(
    ("options", "first_row"),
    [
        ({"keep": 3}, [4.43824, 3.23587, 1.21140]),
        ({}, [3.58044, 2.98711, 1.77218]),
        ({"keep": 3, "mean_only": True}, [3.96241, 2.96004, 2.91668]),
        ({"keep": 3, "shrink": False}, [4.75409, 3.53230, 1.11826]),
        ({"keep": 3, "reference": "B"}, [7.27476, 4.14053, 1.87570]),
        ({"covariance": 0.8}, [5.22868, 3.64905, 1.67261]),
    ],
)
def test_worked_examples(options, first_row):
    X = SMALL if "keep" in options else SMALL[:, :3]
    got = ds.ComBat(**options).fit_transform(X, domains=SMALL_SITES)
    np.testing.assert_allclose(got[0, :3], first_row, atol=2e-5)


def test_worked_estimates_new_row_and_new_site():
    model = ds.ComBat(3).fit(SMALL, domains=SMALL_SITES)
    assert_close(model.coef_, [[2.3, 3.3, 2.4, 0]])
    assert_close(model.scale_**2, [3.22857, 0.37143, 4.34286, 0], 1e-5)
    assert_close(model.gamma_[0], [-1.90293, -1.66092, -1.07200, 0], 1e-5)
    assert_close(model.delta_[0] ** 2, [0.25280, 0.20337, 0.27065, 1], 1e-5)
    assert_close(
        model.transform([[3, 3, 3, 1]], domains="A"), [[6.14157, 1.43564, 4.76471, 1]], 1e-5
    )
    new = [[0, 1, 3, 0], [3, 7, 4, 1], [1, 2, 9, 1]]
    got = model.add_domain(new, "C").transform(new, domains="C")
    assert_close(got[0], [4.27418, 2.67093, 3.60938, 0], 1e-5)


def test_the_sixteen_results_of_r(real_data):
    stored = np.load(real_data / "harmonize" / "combat_r.npz")
    names = [name for name in stored.files if name.startswith(("plain", "kept"))]
    assert len(names) == 16
    for name in names:
        X = np.c_[stored["X"], stored["covariate"]] if "kept" in name else stored["X"]
        model = ds.ComBat(
            -1 if "kept" in name else None,
            reference=1 if "reference" in name else None,
            mean_only="mean_only" in name,
            shrink="no_eb" not in name,
        )
        got = model.fit_transform(X, domains=stored["domains"])[:, :200]
        np.testing.assert_allclose(got, stored[name], rtol=0, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("reference", [None, "b"])
@pytest.mark.parametrize("shrink", [True, False])
@pytest.mark.parametrize("mean_only", [True, False])
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_follows_the_paper(reference, shrink, mean_only, gaps):
    X, sites = study()
    X, options = with_gaps(X, gaps), {"shrink": shrink, "mean_only": mean_only}
    got = ds.ComBat(0, categorical=1, reference=reference, **options).fit_transform(
        X, domains=sites
    )
    assert_same(got[:, 2:], plain_combat(X[:, 2:], terms_of(X), sites, reference, **options)[0])
    assert got[:, :2].tobytes() == X[:, :2].tobytes()
    assert got[sites == reference].tobytes() == X[sites == reference].tobytes()


@pytest.mark.parametrize("shape", [(45, 1100), (2100, 21)])
def test_any_shape_on_any_instruction_set(shape, dtype, instruction_set):
    X, sites = study(*shape)
    X = with_gaps(X, 0.01).astype(dtype)
    got = ds.ComBat(0, categorical=1).fit_transform(X, domains=sites)
    want = plain_combat(X[:, 2:].astype(float), terms_of(X), sites)[0]
    assert_same(got[:, 2:], want, tolerance_of(dtype))


@pytest.mark.parametrize("shape", [(17_001, 5), (2100, 135), (40, 3300)])
@pytest.mark.parametrize("keep", [None, [0, 1]])
def test_rows_stored_by_column_give_the_same(dtype, shape, keep):
    X, sites = study(*shape)
    X[5, -1] = np.nan
    by_row, by_column = (np.array(X, dtype, order=order) for order in "CF")
    combat = ds.ComBat(keep, reference="a")
    want, got = (combat.fit_transform(rows, domains=sites) for rows in (by_row, by_column))
    assert_close(np.nan_to_num(got, nan=99), np.nan_to_num(want, nan=99), tolerance_of(dtype))
    assert np.array_equal(got[sites == "a"], by_row[sites == "a"], equal_nan=True)
    with threadpool_limits(1):
        assert np.array_equal(combat.fit_transform(by_column, domains=sites), got, equal_nan=True)
    by_column[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        combat.transform(by_column, domains=sites)


def test_threads_change_no_bit():
    X, sites = study(3000, 600)
    results = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            results.append(ds.ComBat([0, 1]).fit_transform(X, domains=sites))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("shape", [(150, 9), (45, 80), (90, 50)])
@pytest.mark.parametrize("reference", [None, "b"])
def test_covbat_follows_the_paper_in_any_units(shape, reference):
    X, sites = study(*shape)
    units = np.logspace(-4, 6, shape[1])
    model = ds.ComBat(0, categorical=1, reference=reference, covariance=0.9)
    got = model.fit_transform(X * np.r_[1, 1, units], domains=sites)
    want = plain_covbat(X[:, 2:], terms_of(X), sites, 0.9, reference)
    assert_close(got[:, 2:] / units, want)
    np.testing.assert_array_equal(got[:, :2], X[:, :2])
    np.testing.assert_array_equal(
        got[sites == reference], (X * np.r_[1, 1, units])[sites == reference]
    )


def test_covbat_refuses_gaps():
    X, sites = study()
    model = ds.ComBat(covariance=0.9).fit(X, domains=sites)
    for method in (model.fit, model.transform):
        with pytest.raises(ValueError, match=r"NaN.*covariance=None"):
            method(with_gaps(X), domains=sites)


def test_smooth_terms_are_natural_splines():
    X, sites = study()
    knots = np.array([20.0, 35, 50, 60])
    cubes = np.maximum(X[:, :1] - knots, 0) ** 3
    steps = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    basis = np.c_[X[:, :2], steps[:, :-1] - steps[:, -1:]]  # the truncated powers
    model = ds.ComBat(1, smooth={0: knots})
    assert_close(
        model.fit_transform(X, domains=sites)[:, 2:], plain_combat(X[:, 2:], basis, sites)[0]
    )
    assert model.terms_ == ["0 at 35", "0 at 50", "0 at 60", "1"]


def test_a_curved_effect_survives_only_a_smooth_term(rng):
    sites = np.repeat([0, 1, 2], 400)
    age = rng.uniform(0, 40, 1200) + 20 * sites
    truth = ((age[:, None] - 40) / 15) ** 2 + rng.normal(size=(1200, 5)) / 5
    X = np.c_[age, truth + np.array([-3, 1, 2])[sites, None]]
    errors = [
        (model.fit_transform(X, domains=sites)[:, 1:] - truth).std()
        for model in (ds.ComBat(smooth=0), ds.ComBat(keep=0))
    ]
    assert errors[0] < 0.1 < 1 < errors[1]


def test_a_smooth_column_with_few_values_gets_fewer_knots():
    X, sites = study()
    got = ds.ComBat(smooth=1).fit_transform(X, domains=sites)
    assert_close(got, ds.ComBat(categorical=1).fit_transform(X, domains=sites))
    X[:, 1] = np.arange(len(X)) < 4
    got = ds.ComBat(smooth=1).fit_transform(X, domains=sites)
    assert_close(got, ds.ComBat(keep=1).fit_transform(X, domains=sites))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.set_axis(frame.index[::-1]),
        lambda frame: frame.astype({"group": "category"}),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
        lambda frame: pa.table(frame.to_dict("list")),
        pd.DataFrame.to_numpy,
    ],
    ids=["pandas", "category", "polars", "pyarrow", "objects"],
)
def test_text_covariates_pass_through_in_place(convert):
    X, sites = study()
    X = with_gaps(X)
    given = convert(frame := as_frame(X))
    got = ds.ComBat([0, 1]).fit_transform(given, domains=sites)
    assert type(got) is type(given)
    if isinstance(given, pd.DataFrame):
        pd.testing.assert_frame_equal(got.iloc[:, :2], given.iloc[:, :2])
    values, before = (
        np.asarray(part.to_pandas() if hasattr(part, "to_pandas") else part)
        for part in (got, given)
    )
    assert list(values[:, 1]) == list(before[:, 1]) == list(frame["group"])
    want = ds.ComBat(0, categorical=1).fit_transform(X, domains=sites)
    assert_same(values[:, 2:].astype(float), want[:, 2:])


def test_frames_keep_their_names_and_precision():
    X, sites = study()
    frame, model = as_frame(X.astype(np.float32)), ds.ComBat(["age", "group"])
    got = model.set_output(transform="pandas").fit_transform(frame, domains=sites)
    pd.testing.assert_series_equal(got.dtypes, frame.dtypes)
    assert model.terms_ == ["age", "group=v", "group=w"]
    # Rows that have only some of the categories, and none of the first.
    some = (frame["group"] == "w").to_numpy()
    pd.testing.assert_frame_equal(model.transform(frame[some], domains=sites[some]), got[some])
    with pytest.raises(ValueError, match="lacks 'age'"):
        model.transform(frame.drop(columns="age"), domains=sites)
    with pytest.raises(ValueError, match=r"'group' is 'z'.*'u', 'v', 'w'"):
        model.transform(frame.assign(group="z"), domains=sites)


def test_large_offsets_and_redundant_covariates_change_nothing():
    X, sites = study()
    want = ds.ComBat(0, categorical=1).fit_transform(X, domains=sites)[:, 2:]
    redundant = np.c_[X[:, 2:], X[:, 0], 12 * X[:, 0], np.eye(3)[X[:, 1].astype(int)]]
    assert_close(ds.ComBat(range(9, 14)).fit_transform(redundant, domains=sites)[:, :9], want)
    got = ds.ComBat(0, categorical=1).fit_transform(X + 1e8, domains=sites)
    assert_close(got[:, 2:] - 1e8, want, 1e-7)


@pytest.mark.parametrize("covariance", [None, 0.9])
def test_columns_without_noise_pass_through_and_move_no_other(covariance):
    X, sites = study()
    extra = np.c_[np.full(len(X), 0.1), (sites == "a") * 0.3, 3 * X[:, 0] + (sites == "b")]
    model = ds.ComBat([0, 1], covariance=covariance)
    want = model.fit_transform(X, domains=sites)
    got = model.fit_transform(np.c_[X, extra], domains=sites)
    assert_close(got[:, :-3], want)
    np.testing.assert_array_equal(got[:, -3:], extra)
    assert model.harmonised_.tolist() == [False] * 2 + [True] * 9 + [False] * 3


@pytest.mark.parametrize("shrink", [True, False])
def test_features_that_a_site_lacks_or_holds_constant(shrink):
    X, sites = study()
    gappy, in_a = X.copy(), np.flatnonzero(sites == "a")
    gappy[:, 2] = np.nan
    gappy[in_a, 3] = gappy[in_a[1:], 4] = np.nan
    gappy[in_a, 5] = 7
    gappy[X[:, 1] == 0, 6] = np.nan
    gappy[(X[:, 1] == 1) != (sites == "a"), 7] = np.nan  # which ties group 1 to site a
    model = ds.ComBat(0, categorical=1, shrink=shrink)
    np.testing.assert_array_equal(
        np.isfinite(model.fit_transform(gappy, domains=sites)), np.isfinite(gappy)
    )
    assert np.flatnonzero(~model.harmonised_).tolist() == [0, 1, 2, 7]
    assert np.isfinite(model.transform(X, domains=sites)).all()
    if shrink:  # a feature that the site never measured gets the mean of its others
        raw = clone(model).set_params(shrink=False).fit(gappy[:, [0, 1, 3, 8, 9]], domains=sites)
        model.fit(gappy[:, [0, 1, 3, 8, 9]], domains=sites)
        assert_close(model.gamma_[0, 2], raw.gamma_[0, 3:].mean())
        assert_close(model.delta_[0, 2] ** 2, np.mean(raw.delta_[0, 3:] ** 2))
    else:
        assert (model.gamma_[0, 3:5] == 0).all()


def test_one_feature_or_equal_ones_are_not_shrunk():
    X, sites = study()
    want = ds.ComBat(shrink=False).fit_transform(X[:, 2:3], domains=sites)
    for copies in (1, 4):
        got = ds.ComBat().fit_transform(np.tile(X[:, 2:3], copies), domains=sites)
        assert_close(got, np.tile(want, copies))


def test_patients_of_one_site_keep_their_difference_after_a_fit_on_controls(rng):
    sites = np.repeat(["a", "b"], 500)
    controls = rng.normal(size=(1000, 20)) + 5 * (sites == "b")[:, None]
    model = ds.ComBat().fit(controls, domains=sites)
    a, b = np.split(model.transform(controls, domains=sites), 2)
    patients = model.transform(rng.normal(size=(500, 20)) + 7, domains="b")
    assert abs(a.mean() - b.mean()) < 0.02
    assert abs(patients.mean() - a.mean() - 2) < 0.1


X, SITES = study()
FRAME = as_frame(X)


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({"keep": "x2"}, {"x2": 1.0 * (SITES == "a")}, "'x2' is constant within every site"),
        ({"keep": ["age", "x2"]}, {"x2": 0.1}, "covariate 'x2' is constant within every site"),
        ({"smooth": "age"}, {"age": 30}, "'age' is constant within every site"),
        ({}, {"group": SITES}, "'group' is constant within every site"),
        ({}, {"group": FRAME["group"].where(SITES != "a", "z")}, "'group' is constant within"),
        ({"keep": ["age", "x2"]}, {"x2": X[:, 0] + 9 * (SITES == "a")}, "'age', 'x2' is constant"),
        ({}, {"group": FRAME["group"].where(FRAME.index != 4)}, "'group' is missing.*row 4"),
        ({"smooth": "age"}, {"age": FRAME["age"].shift()}, "'age' is missing.*row 0"),
        ({}, {"x2": "text"}, "not numbers: 'x2'"),
        ({"keep": "x2"}, {"x2": pd.Timestamp("2020")}, "not numbers: 'x2'"),
        ({"keep": "height"}, {}, "keep names the column 'height'"),
        ({"keep": [True, False]}, {}, "keep names the column True"),
        ({"keep": 11}, {}, "keep names the column 11"),
        ({"keep": list(FRAME)}, {}, "none is left"),
        ({"smooth": "group"}, {}, "smooth needs numbers"),
        ({"smooth": {"age": [3, 2, 1]}}, {}, "knots of 'age'"),
        ({"n_knots": 2}, {}, "n_knots"),
        ({"reference": "z"}, {}, "reference site 'z'.*'a', 'b', 'c'"),
        ({"reference": ["a"]}, {}, "reference must be the name of one"),
        ({"covariance": True}, {}, "covariance must be"),
        ({"shrink": "no"}, {}, "shrink must be"),
    ],
)
def test_refusals(options, change, cause):
    model = ds.ComBat(**{"categorical": "group"} | options)
    with pytest.raises(ValueError, match=cause):
        model.fit(FRAME.assign(**change), domains=SITES)
    assert vars(model) == vars(clone(model))


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="site 'z' has only 1 sample"):
        ds.ComBat().fit(X, domains=["z", *SITES[1:]])
    with pytest.raises(ValueError, match="4 samples are too few"):
        ds.ComBat([2, 3]).fit(X[:4], domains=list("aabb"))
    with pytest.raises(ValueError, match=r"no column names.*set_output"):
        ds.ComBat("age").fit(X, domains=SITES)


def test_a_covariate_that_nearly_names_the_site_is_warned_of():
    frame = FRAME.assign(age=X[:, 0] + 200 * (SITES == "a"))
    with pytest.warns(UserWarning, match="covariate 'age' is nearly constant"):
        ds.ComBat(["age", "group"]).fit(frame, domains=SITES)


STREAMED = [({}, 0), ({}, 0.02), ({"reference": "c"}, 0.1), ({"covariance": 0.9}, 0)]


@pytest.mark.parametrize(("options", "gaps"), STREAMED)
def test_batches_that_bring_new_sites_and_categories_give_the_fit_of_all(options, gaps):
    rows = with_gaps(X, gaps)
    model = ds.ComBat(categorical=1, smooth={0: [20, 40, 60]}, **options)
    want = clone(model).fit_transform(rows, domains=SITES)
    order = np.lexsort([SITES, -X[:, 1]])
    for batch in np.split(order, [1, 1, 4, 30, 100]):
        model = pickle.loads(pickle.dumps(model.partial_fit(rows[batch], domains=SITES[batch])))
        if len(batch) == 1:
            with pytest.raises(ValueError, match=r"not enough.*1 sample"):
                model.transform(rows[batch], domains=SITES[batch])
    assert_same(model.transform(rows, domains=SITES), want)


@pytest.mark.parametrize(("options", "gaps"), STREAMED)
def test_dask_gives_the_fit_of_all_and_stays_lazy(options, gaps):
    da = pytest.importorskip("dask.array")
    rows, model = with_gaps(X, gaps) + 1, ds.ComBat(categorical=1, smooth=0, **options)
    lazy = da.from_array(rows, chunks=((1, 0, 49, 100), 4))
    got = clone(model).fit_transform(lazy, domains=da.from_array(SITES, chunks=40))
    assert isinstance(got, da.Array)
    assert_same(got.compute(), model.fit_transform(rows, domains=SITES))
    added = [clone(model).fit(rows, domains=SITES).add_domain(new, "d") for new in (lazy, rows)]
    assert_same(*(each.transform(rows, domains="d") for each in added))


@pytest.mark.parametrize("convert", [as_frame, sp.csr_array])
def test_long_input_is_read_in_blocks(convert, monkeypatch):
    model = ds.ComBat(categorical=1, smooth=0)
    want = clone(model).fit(with_gaps(X), domains=SITES)
    monkeypatch.setattr(blocks, "_BLOCK_ROWS", 40)
    monkeypatch.setattr(blocks, "_FEWEST_ROWS", 10)
    assert_close(model.fit(convert(with_gaps(X)), domains=SITES).gamma_, want.gamma_)


@pytest.mark.parametrize("options", [{}, {"keep": "x0"}, {"keep": [0, 1], "covariance": 0.9}])
def test_shared_moment_files_give_the_fit_of_the_rows(options, tmp_path):
    frame = pd.DataFrame(X).add_prefix("x")
    for site in "abc":
        ds.moments(frame[site == SITES], domains=site).save(tmp_path / site)
    merged = sum(ds.Moments.load(tmp_path / site) for site in "abc")
    got = ds.ComBat(**options).fit_moments(merged).transform(frame, domains=SITES)
    assert_close(got, ds.ComBat(**options).fit_transform(frame, domains=SITES))
    with pytest.raises(ValueError, match="only linear effects"):
        ds.ComBat(smooth=0).fit_moments(merged)


def test_the_state_grows_with_neither_rows_nor_pairs_of_features():
    sizes = [
        len(pickle.dumps(ds.ComBat([0, 1]).fit(rows, domains=sites)))
        for rows, sites in (study(60, 500), study(240, 500), study(60, 1000))
    ]
    assert sizes[1] == sizes[0] > sizes[2] / 2


def test_a_new_site_is_shrunk_under_the_frozen_model():
    rows, new = with_gaps(X), SITES == "b"
    model = ds.ComBat(0, categorical=1).fit(rows[~new], domains=SITES[~new])
    some = rows[new & (X[:, 1] > 0)]
    expected = (model.intercept_ + terms_of(some) @ model.coef_)[:, 2:]
    want = expected + model.scale_[2:] * plain_site((some[:, 2:] - expected) / model.scale_[2:])
    assert_same(model.add_domain(some, "b").transform(some, domains="b")[:, 2:], want)
    with pytest.raises(ValueError, match="covariate 1 is 3"):
        model.add_domain(some + 1, "d")


@pytest.mark.parametrize("options", [{}, {"reference": "a"}, {"covariance": 0.9}])
def test_a_copy_of_a_site_is_added_as_that_site_was_fitted(options):
    model, rows = ds.ComBat(1, smooth=0, **options).fit(X, domains=SITES), X[SITES == "c"]
    model.add_domain(rows, "b2")
    assert_close(model.transform(rows, domains="b2"), model.transform(rows, domains="c"))


def test_labels_play_no_part_in_a_pipeline_or_its_folds():
    y = X[:, 2] > 0
    model = ds.make_pipeline(ds.ComBat([0, 1]), LogisticRegression(max_iter=1000))
    fits = [clone(model).fit(X, labels, domains=SITES)[0] for labels in (y, y[::-1])]
    np.testing.assert_array_equal(fits[0].gamma_, fits[1].gamma_)
    result = ds.compare({"ComBat": model}, X, y, domains=SITES, protocol="unlabelled")
    assert len(result.failures) == 0


def test_only_a_reference_site_serves_a_frozen_model():
    y, in_a = X[:, 2] > 0, SITES == "a"
    frozen = FrozenEstimator(LogisticRegression(max_iter=1000).fit(X[in_a], y[in_a]))
    model = ds.make_pipeline(ds.ComBat(reference="a"), frozen).fit(X, y, domains=SITES)
    np.testing.assert_array_equal(model.predict(X[in_a], domains="a"), frozen.predict(X[in_a]))
    with pytest.raises(ValueError, match="frozen model"):
        ds.make_pipeline(ds.ComBat(), frozen).fit(X, y, domains=SITES)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_kept_columns_of_a_frame_keep_their_types(library, rng):
    columns = {"x": rng.normal(size=40), "visits": rng.integers(9, size=40)}
    columns |= {"smokes": rng.random(40) < 0.5, "sex": rng.choice(["F", "M"], 40).tolist()}
    X = pytest.importorskip(library).DataFrame(columns)
    out = ds.ComBat(["visits", "smokes", "sex"]).fit_transform(X, domains=np.arange(40) % 2)
    assert list(out.dtypes) == list(X.dtypes)
    assert out["visits"].equals(X["visits"])


def test_identifiers_are_neither_harmonised_nor_taken_as_covariates(rng):
    sites = np.repeat(["a", "b"], 30)
    X = pd.DataFrame(rng.normal(size=(60, 3)) + (sites == "a")[:, None], columns=[*"xyz"])
    found = ds.ComBat().fit_transform(X.assign(scan_id=np.arange(1000, 1060)), domains=sites)
    np.testing.assert_array_equal(found[:, 3], np.arange(1000, 1060))
    np.testing.assert_allclose(found[:, :3], ds.ComBat().fit_transform(X, domains=sites))
    with pytest.raises(ValueError, match="'name' has a value for nearly each row"):
        ds.ComBat(keep="name").fit(X.assign(name=[f"s{k}" for k in range(60)]), domains=sites)
