"""No public name is left out of the reference or of the common checks."""

import importlib
import inspect
import pickle
import re
from pathlib import Path

import pytest
from sklearn.linear_model import LogisticRegression

import domainshift as ds
from conventions import site_data

TESTS = Path(__file__).parent
COMPOSITES = {"DomainPipeline", "DomainSearchCV", "LabelledOnly"}
ESTIMATORS = sorted({name for name in ds.__all__ if hasattr(getattr(ds, name), "fit")} - COMPOSITES)


def test_the_reference_lists_every_name():
    reference = (TESTS.parent / "docs" / "api.md").read_text("utf-8")
    entries = "".join(re.findall(r"^- (`[^:]+): \S", reference, re.MULTILINE))
    assert set(ds.__all__) <= set(re.findall(r"`(\w+)`", entries))


@pytest.mark.parametrize("name", [*ESTIMATORS, "DANNClassifier", "SDA"])
def test_every_estimator_is_held_to_the_conventions(name):
    sources = (path.read_text("utf-8") for path in TESTS.glob("*/test_*.py"))
    assert any(
        re.search(rf"^    estimator = \S*\b{name}\(", text, re.MULTILINE) for text in sources
    )


@pytest.mark.parametrize("suffix", ["", ".bounds", ".datasets", ".plot", ".neural"])
def test_every_public_name_shows_its_source(suffix):
    pytest.importorskip({".plot": "matplotlib", ".neural": "torch"}.get(suffix, "numpy"))
    module = importlib.import_module(f"domainshift{suffix}")
    for name in module.__all__:
        if callable(value := getattr(module, name)):
            assert re.search(rf"^(class|def) {name}\b", inspect.getsource(value), re.MULTILINE)


def test_composites_and_results_pickle_under_public_names():
    """`Conventions` checks the same for each method."""
    X, y, sites = site_data()
    linear = LogisticRegression()
    model = ds.make_pipeline(ds.ImportanceWeights(), ds.LabelledOnly(ds.MDA()), linear)
    options = {"domains": sites, "protocol": "unlabelled"}
    search = ds.DomainSearchCV(model, {}, scoring=ds.confidence_score)
    for value in (
        search.fit(X, y, domains=sites),
        ds.step_role(model),
        ds.compare({"model": model}, X, y, **options),
        ds.sensitivity_analysis({"coral": ds.CORAL()}, {"linear": linear}, X, y, **options),
        ds.shift_report(X[:60], X[60:], y_source=y[:60], model=linear),
        ds.mmd_test(X[:60], X[60:]),
        ds.moments(X),
    ):
        stored = pickle.dumps(value)
        assert b"domainshift." not in stored.replace(b"domainshift.bounds:", b"")
        assert type(pickle.loads(stored)) is type(value)
