"""The pages of the report and the monitor: what they say, and that users' text stays text."""

import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import domainshift as ds

MARKUP = '"><img src=x>&amp;'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.open, self.texts = set(), [], [], []
        self.feed(html)
        assert self.open == []
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        self.open += [tag] * (tag != "meta")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.texts += [data] * (self.open[-1:] != ["style"])


def pages(reference, batch, title="A title", name=None):
    monitor = ds.ShiftMonitor().fit(reference)
    monitor.update(batch, name=name)
    return [Page(one.to_html(title=title)) for one in (ds.shift_report(reference, batch), monitor)]


def test_users_text_stays_text_and_nothing_is_loaded(rng):
    def rows(move):
        level = np.where(rng.random(200) < 0.1 + 0.6 * move, f"{MARKUP} level", "\x1b[0m")
        return pd.DataFrame({f"{MARKUP} amount": rng.normal(2 * move, size=200), "ward": level})

    for page in pages(rows(0), rows(1), f"</title>{MARKUP} \ud800", f"{MARKUP} batch"):
        assert not page.tags & {"img", "script", "link", "a", "iframe"}
        assert not {name for name, _ in page.attributes} & {"src", "href"}
        for text in (f"{MARKUP} amount", f"{MARKUP} level", rf"</title>{MARKUP} \ud800"):
            assert text in page.text
        assert "\x1b" not in page.text
    assert f"{MARKUP} batch" in page.text


def test_the_bars_are_the_shares_of_rows(rng):
    reference = pd.DataFrame({"ward": ["a"] * 150 + ["b"] * 50, "age": np.arange(200) % 10})
    batch = pd.DataFrame({"ward": ["a"] * 20 + ["b"] * 80, "age": [9, 8, 7, None] * 25})
    for rows in (reference, batch):
        rows["noise"] = rng.normal(size=len(rows))
    for page in pages(reference, batch):
        assert "The data has changed" in page.text
        for bar in ("'a' 75.0% → 20.0%", "missing 0.0% → 25.0%", "8 to under 9: 10.0% → 25.0%"):
            assert bar in page.text
        assert "Values of noise" not in [value for _, value in page.attributes]


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * np.nan,
        lambda x: x * np.inf,
        lambda x: x * 1e30,
        lambda x: np.zeros(x.shape),
        lambda x: np.append(x[:1] * 1e9, x[1:] + 1),
    ],
)
def test_odd_columns_are_drawn_with_finite_sizes(change, rng):
    reference, batch = rng.normal(size=(2, 200, 2))
    batch[:, 0] = change(batch[:, 0])
    for page in pages(reference, batch):
        assert ("class", "card") in page.attributes
        assert not any(re.search(r"\b(nan|inf)\b", value) for _, value in page.attributes)


def test_many_sparse_columns_are_abridged(rng):
    reference, batch = (sp.csr_array(rng.poisson(mean, (200, 40))) for mean in (0.2, 2))
    for page in pages(reference, batch):
        assert page.attributes.count(("class", "card")) == 8
        assert re.search(r"Also moved: column \d+, .* and 12 more", page.text)


def test_a_calm_verdict_names_what_was_not_tested(rng):
    rows = pd.DataFrame({"x": rng.normal(size=400), "key": [f"k{j}" for j in range(400)]})
    for page in pages(rows[:200], rows[200:]):
        assert re.search("No clear change.*where tested.*Not tested: key", page.text)


def test_the_verdict_follows_the_history(rng, tmp_path):
    X = rng.normal(size=(5, 600, 2))
    y = 4 * X[:, :, 0] > rng.logistic(size=(5, 600))
    model = LogisticRegression().fit(X[0], y[0])
    monitor = ds.ShiftMonitor(model).fit(X[1], y[1])
    steps = [
        (lambda: None, "No batch has come in yet"),
        (lambda: monitor.update(X[2]), "No clear change in the latest batch"),
        (lambda: monitor.update(X[3] * [2, 1], X[3, :, 0] > 0), "the model seems to hold up"),
        (lambda: monitor.update(X[3] * [0.1, 1]), "The model has probably got worse"),
        (lambda: monitor.update(X[4]), "What moved in batch 3"),
        (lambda: monitor.add_labels(3, ~y[3]), "has got worse, by the latest labels"),
        (lambda: monitor.add_labels(4, ~y[4]), "The model has got worse"),
    ]
    for step, verdict in steps:
        step()
        assert monitor.to_html(path := tmp_path / "page.html") is None
        assert verdict in Page(path.read_text("utf-8")).text
    report = ds.shift_report(X[1], X[3] * [0.1, 1], y_source=y[1], model=model)
    assert "Estimated accuracy" in Page(report.to_html()).text


def test_pages_need_no_matplotlib():
    code = """
import sys
sys.modules["matplotlib"] = None
import numpy as np, domainshift as ds
X, Y = np.random.default_rng(0).normal(size=(2, 50, 2))
monitor = ds.ShiftMonitor().fit(X)
monitor.update(Y + 3)
assert "<svg" in monitor.to_html() and "<svg" in ds.shift_report(X, Y + 3).to_html()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
