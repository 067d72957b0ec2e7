"""No public name is left out of the reference or of the common checks."""

import re
from pathlib import Path

import pytest

import domainshift as ds

TESTS = Path(__file__).parent
COMPOSITES = {"DomainPipeline", "DomainSearchCV", "LabelledOnly"}
ESTIMATORS = sorted({name for name in ds.__all__ if hasattr(getattr(ds, name), "fit")} - COMPOSITES)


def test_the_reference_lists_every_name():
    reference = (TESTS.parent / "docs" / "api.md").read_text("utf-8")
    assert set(ds.__all__) <= set(re.findall(r"^::: domainshift\.(\w+)$", reference, re.MULTILINE))


@pytest.mark.parametrize("name", [*ESTIMATORS, "DANNClassifier", "SDA"])
def test_every_estimator_is_held_to_the_conventions(name):
    sources = (path.read_text("utf-8") for path in TESTS.glob("*/test_*.py"))
    assert any(
        re.search(rf"^    estimator = \S*\b{name}\(", text, re.MULTILINE) for text in sources
    )
