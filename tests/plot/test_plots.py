import io
import itertools
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.text import Text
from scipy.stats import binomtest, gaussian_kde
from sklearn import config_context
from sklearn.calibration import calibration_curve
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB

import domainshift as ds
from conventions import site_data
from domainshift import plot
from domainshift.bounds.result import Bound

matplotlib.use("agg")
X, Y, DOMAINS = site_data(n_rows=200, n_classes=2)
X = X + np.random.default_rng(1).normal(size=X.shape) * 2
# Long, alike but for the end, and not valid as mathematics.
MANY = np.array(
    [f"_St Mary's $x^$ University Hospital, cardiology wing {i // 8}" for i in range(200)]
)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def comparison(domains=DOMAINS):
    return ds.compare({"bayes": GaussianNB()}, X, Y, domains=domains, baseline=LogisticRegression())


def grid():
    classifiers = {"bayes": GaussianNB(), "linear": LogisticRegression()}
    return ds.sensitivity_analysis(
        {"none": None, "PCA": PCA(1)}, classifiers, X, Y, domains=DOMAINS
    )


def points_of(ax):
    return np.vstack([dots.get_offsets() for dots in ax.collections])


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_scores_are_joined_to_their_baseline():
    result, given = comparison(), plt.subplots()[1]
    assert result.plot(ax=given) is given
    ends = np.array(given.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends.T, result.table().loc[["no adaptation", "bayes"]])


def test_the_heat_map_and_boxes_show_the_grid():
    result = grid()
    np.testing.assert_allclose(result.plot().images[0].get_array(), result.table())
    dots = plot.boxes(result, "classifier").lines[1].get_xdata()
    assert sorted(dots) == sorted(result.scores.query("classifier == 'linear'")["score"])


def test_curves_match_their_definitions():
    values, rows = pd.Series(np.where(DOMAINS == "b", np.nan, X[:, 0]), name="x"), DOMAINS == "a"
    ax = plot.densities(values, domains=DOMAINS)
    at, density = ax.lines[0].get_data()
    np.testing.assert_allclose(density, gaussian_kde(X[rows, 0])(at), atol=2e-3)
    assert (legend_of(ax), ax.get_xlabel()) == (
        [f"a (n = {rows.sum()})", "b (n = 0)", f"target (n = {np.sum(DOMAINS == 'target')})"],
        "x",
    )
    at, share = plot.cumulative_curves(values, domains=DOMAINS).lines[0].get_data()
    np.testing.assert_allclose(share[1:], (X[rows, :1] <= at[1:]).mean(axis=0))
    ax = plot.roc_curves(np.where(DOMAINS == "b", 1, Y), X[:, 0], domains=DOMAINS)
    area = np.trapezoid(*ax.lines[0].get_data()[::-1])
    assert area == pytest.approx(roc_auc_score(Y[rows], X[rows, 0]))
    assert legend_of(ax)[:2] == [f"a (AUC {area:.2f})", "b (one class)"]


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, pd.DataFrame])
def test_the_embedding_is_the_principal_components(convert):
    ax = plot.embedding(convert(X), [None, *Y[1:]], domains=DOMAINS, color="class")
    expected = np.sort(PCA(2).fit_transform(X), axis=0)
    np.testing.assert_allclose(np.sort(points_of(ax), axis=0), expected, atol=1e-9)
    assert legend_of(ax) == ["class 0", "class 1", "no label", "a", "b", "target"]


@pytest.mark.parametrize(
    ("rows", "y", "method"),
    [
        (X, Y, "mda"),
        (X, None, "tsne"),
        (X, X[:, 0], "pca"),
        ([f"word{i % 7} other{i % 3}" for i in range(200)], Y, "pca"),
        (pd.DataFrame({"x": np.where(Y, np.nan, X[:, 0]), "kind": DOMAINS}), Y, "pca"),
    ],
)
def test_before_and_after_draw_a_sample_of_any_rows(rows, y, method):
    axes = plot.before_after(rows, X, y, domains=DOMAINS, method=method, max_rows=25)
    assert axes.shape == (1 if y is None else 2, 2)
    assert all(np.isfinite(points_of(ax)).sum() == 50 for ax in axes.flat)


def test_regions_are_the_predictions():
    frame, y = pd.DataFrame(X[:, :2], columns=["p", "q"]), np.array(["no", "yes"])[Y]
    model = LogisticRegression().fit(frame, y)
    mesh = plot.decision_regions(model, frame, y, domains=DOMAINS).collections[-1]
    corners = mesh.get_coordinates()
    centres = pd.DataFrame(((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2).data)
    expected = model.predict(centres.set_axis(["p", "q"], axis=1)) == "yes"
    np.testing.assert_array_equal(mesh.get_array().ravel(), expected)


def test_the_terms_of_a_bound_add_up():
    ax = plot.bound_terms(Bound("error", {"first": 0.5, "second": 0.75}))
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [
        (0, 0.5),
        (0.5, 0.75),
        (0, 1.25),
    ]
    assert ax.get_yticklabels()[-1].get_text() == "bound (vacuous)"


@pytest.mark.filterwarnings("error:constrained_layout")
@pytest.mark.parametrize(
    "draw",
    [
        lambda: comparison(MANY).plot(),
        lambda: plot.distances(ds.domain_distances(X, domains=MANY)),
        lambda: plot.densities(X[:, 0], domains=MANY),
        lambda: plot.roc_curves(Y, X[:, 0], domains=MANY),
        lambda: plot.embedding(X, Y, domains=MANY),
        lambda: plot.reliability(Y, Y / 2, domains=MANY),
    ],
    ids=["scores", "distances", "densities", "roc", "embedding", "reliability"],
)
def test_25_long_names_are_all_legible(draw):
    ax = draw()
    ax.figure.draw_without_rendering()
    texts = ax.get_yticklabels() + (ax.get_legend().get_texts() if ax.get_legend() else [])
    names = [text for text in texts if "Mary" in text.get_text()]
    boxes, page = [text.get_window_extent() for text in names], ax.figure.bbox.padded(1)
    assert len({text.get_text() for text in names}) == 25
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(page.contains(*box.min) and page.contains(*box.max) for box in boxes)
    assert min(ax.bbox.size) > 3 * ax.figure.dpi


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: comparison().plot("auc"), "metric must be one of"),
        (lambda: plot.embedding(X, method="umap"), "method"),
        (lambda: plot.embedding(X, color="class"), "needs y"),
        (lambda: plot.before_after(X, X[1:], domains=DOMAINS), "same rows"),
        (lambda: plot.decision_regions(GaussianNB().fit(X, Y), X), "two columns"),
        (lambda: plot.distances(X), "square"),
        (lambda: plot.densities(X[:, 0] * np.nan, domains=DOMAINS), "all are missing"),
        (lambda: plot.roc_curves(DOMAINS, X[:, 0], domains=DOMAINS), "pos_label"),
        (lambda: plot.roc_curves(Y, X[:, 0], domains=DOMAINS, threshold="best"), "threshold"),
        (lambda: plot.reliability(Y, X[:, 0], domains=DOMAINS), "from 0 to 1"),
        (lambda: plot.reliability(Y, np.ones((200, 3)) / 3, domains=DOMAINS), "3 columns"),
    ],
)
def test_bad_arguments_are_refused(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw()


@pytest.mark.parametrize("method", ["pca", "tsne", "mda"])
@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_equal_rows_are_drawn_as_one_point(method, kind):
    ax = plot.embedding(kind(np.ones((20, 3))), Y[:20], method=method)
    np.testing.assert_array_equal(points_of(ax), np.zeros((20, 2)))


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_tsne_keeps_clusters_apart_in_any_unit(unit):
    rows = X[:30] + 100 * (np.arange(30) % 2)[:, None]
    points = points_of(plot.embedding(unit * rows, method="tsne"))
    assert np.bincount(KMeans(2, random_state=0).fit_predict(points)).tolist() == [15, 15]


@pytest.mark.parametrize("method", ["pca", "tsne", "mda"])
def test_embeddings_ignore_scikit_learns_output_setting(method):
    with config_context(transform_output="pandas"):
        points = points_of(plot.embedding(X[:30], Y[:30], method=method))
    np.testing.assert_allclose(points, points_of(plot.embedding(X[:30], Y[:30], method=method)))


def test_long_class_numbers_keep_their_digits():
    assert legend_of(plot.embedding(X, Y + 1234567))[1:] == ["class 1234567", "class 1234568"]


def test_the_density_of_a_narrow_range_of_large_numbers_integrates_to_one():
    places, heights = plot.densities(1e15 + 4 * Y, domains="all").lines[0].get_data()
    assert heights.sum() * 4.8 / len(places) == pytest.approx(1, abs=0.3)


def test_names_stay_text_in_figures_terminals_and_notebooks():
    name = "<b>$x^$\x1b[2J"
    result = ds.compare({name: GaussianNB()}, X, Y, domains=[name + site for site in DOMAINS])
    by_embedding = ds.sensitivity_analysis(
        {name: None}, {name: GaussianNB()}, X, Y, domains=DOMAINS
    )
    assert "\x1b" not in repr(result) + repr(by_embedding)
    html = result._repr_html_()
    assert html.startswith('<div class="tex2jax_ignore mathjax_ignore">')
    assert "<b>" not in html
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        result.plot().figure.savefig(svg := io.BytesIO(), format="svg")
    assert "<b>$x^$\\x1b[2J" in ElementTree.fromstring(svg.getvalue()).itertext()


NAME = "R&D #1, 50%"
NAMED = np.char.add(NAME, DOMAINS)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: comparison(NAMED).plot(),
        lambda: plot.distances(ds.domain_distances(X, domains=NAMED), label=NAME),
        lambda: plot.densities(pd.Series(X[:, 0], name=NAME), domains=NAMED),
        lambda: plot.cumulative_curves(pd.Series(X[:, 0], name=NAME), domains=NAMED),
        lambda: plot.bound_terms(Bound(NAME, {NAME: 0.5})),
        lambda: plot.decision_regions(
            GaussianNB().fit(frame := pd.DataFrame(X[:, :2]).add_prefix(NAME), Y), frame, Y
        ),
    ],
    ids=["scores", "distances", "densities", "cumulative", "bound", "regions"],
)
def test_names_never_go_to_tex(draw):
    with matplotlib.rc_context({"text.usetex": True}):
        names = [text for text in draw().figure.findobj(Text) if NAME in text.get_text()]
    assert {text.get_usetex() for text in names} == {False}


def test_the_last_row_has_the_mean_error_and_its_interval():
    models, metric = {"strong": Ridge(30)}, "neg_mean_absolute_error"
    result = ds.compare(models, X[:, 1:], X[:, 0], domains=MANY, baseline=Ridge(), scoring=metric)
    ax, (own, base) = result.plot(), result.summary().itertuples()
    np.testing.assert_allclose(ax.lines[0].get_xdata(), -result.table().loc["strong"])
    expected = -base.mean - np.array([own.gain_high, own.gain_low])
    np.testing.assert_allclose(ax.lines[1].get_xdata(), expected)
    assert ax.get_xlabel().startswith("MAE (lower is better)")
    assert all(text.get_text().endswith("(n = 8)") for text in ax.get_yticklabels()[:-1])
    assert ax.figure.get_figheight() < 7


def test_plots_of_a_grid_show_errors_as_positive_and_rmse_beside_r2():
    scoring = ["r2", "neg_root_mean_squared_error"]
    result = ds.sensitivity_analysis(
        {"none": None}, {"ridge": Ridge()}, X[:, 1:], X[:, 0], domains=DOMAINS, scoring=scoring
    )
    rmse = -result.table(scoring[1]).iloc[0, 0]
    assert result.plot(scoring[1]).texts[0].get_text() == f"{rmse:.3f}"
    assert result.plot().texts[0].get_text().endswith(f"RMSE {rmse:.3f}")
    assert plot.boxes(result, metric=scoring[1]).lines[0].get_xdata().mean() == pytest.approx(rmse)
    assert all(text in repr(result) for text in ("R²", "RMSE", f"{rmse:.3f}"))


@pytest.mark.parametrize(("decision", "cut"), [(X[:, 0], 0), (1 / (1 + np.exp(1 - X[:, 0])), 0.5)])
def test_roc_curves_mark_the_threshold(decision, cut):
    ax, called = plot.roc_curves(Y, decision, domains="all"), decision > cut
    expected = [1 - recall_score(Y, called, pos_label=0), recall_score(Y, called)]
    np.testing.assert_allclose(ax.lines[1].get_xydata()[0], expected)
    assert legend_of(ax)[-1] == f"threshold {cut}"


def test_distances_put_similar_domains_side_by_side():
    places = pd.Series([0, 10, 1, 12, 3], list("abcde"))
    matrix = places.apply(lambda place: (places - place).abs() - 0.5)
    for cluster, orders in ((True, ("acebd", "dbeca")), (False, ("abcde",))):
        ax = plot.distances(matrix, cluster=cluster)
        names = [text.get_text() for text in ax.get_yticklabels()]
        assert "".join(names) in orders
        np.testing.assert_array_equal(ax.images[0].get_array(), matrix.loc[names, names])


def test_whole_amounts_go_on_a_colour_scale():
    ages = pd.Series(np.where(Y, 20 + np.arange(200) % 50, np.nan), name="age")
    ax = plot.before_after(X, X, ages, domains=DOMAINS)[1, 1]
    assert (ax.get_title(), ax.get_legend(), len(points_of(ax))) == ("after, by age", None, 200)
    np.testing.assert_array_equal(ax.collections[0].get_array().filled(np.nan), ages)


def test_reliability_matches_the_calibration_curve():
    rng = np.random.default_rng(0)
    p, sites = rng.random(1000), np.repeat(["a", "b"], 500)
    y = np.where(rng.random(1000) < np.where(sites == "a", p, p**2), "yes", "no")
    shares, means = calibration_curve(
        y[500:], p[500:], pos_label="yes", n_bins=10, strategy="quantile"
    )
    for given in (p, np.c_[1 - p, p]):
        ax = plot.reliability(y, given, domains=sites)
        np.testing.assert_allclose(ax.lines[1].get_data(), [means, shares])
    assert legend_of(ax)[1] == f"b (n = 500, ECE {np.abs(shares - means).mean():.2f})"
    wilson = binomtest(round(50 * shares[5]), 50).proportion_ci(method="wilson")
    np.testing.assert_allclose(ax.collections[1].get_segments()[5][:, 1], wilson, atol=1e-4)


def test_reliability_of_many_classes_is_that_of_the_likeliest():
    ax = plot.reliability([0, 1, 2, 2, None], [[0.1, 0.2, 0.7]] * 5, domains=list("aaaab"))
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.7, 0.5]])
    assert legend_of(ax)[1] == "b (no labels)"
