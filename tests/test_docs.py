"""Runs each page's `python` blocks, in order. Blocks fenced as `py` are not run.

On a page of docs/jobs, a `text` block is what the code above it prints, and the picture is the one
that it saves. `UPDATE_DOCS=1 pytest tests/test_docs.py -k jobs` writes both anew.
"""

import os
import re
import shutil
from decimal import Decimal
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?")
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
JOBS = sorted(ROOT.glob("docs/jobs/*.md"))


@pytest.fixture
def run(request, tmp_path, monkeypatch, capsys):
    """Run blocks in one namespace and an empty folder, and return what each printed."""
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}

    def run_block(code):
        for extra, sign in (("torch", "neural"), ("dask", "import dask")):
            if sign in code:
                pytest.importorskip(extra)
        if "datasets.fetch_" in code:
            monkeypatch.setenv("DOMAINSHIFT_DATA", str(request.getfixturevalue("data_home")))
        exec(compile(code, request.node.name, "exec"), namespace)
        return capsys.readouterr().out

    yield run_block
    plt.close("all")


def assert_reads_the_same(printed, shown):
    """The words are equal. Numbers may differ a little, as they do between versions of trees."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
    for got, want in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        last_digit = 10.0 ** Decimal(want).as_tuple().exponent
        assert float(got) == pytest.approx(float(want), rel=0.03, abs=2.5 * last_digit), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, run):
    run("\n".join(code for code, _ in BLOCK.findall(page.read_text("utf-8"))))


@pytest.mark.filterwarnings("error::UserWarning")  # a reader would see it, and the page would not
@pytest.mark.parametrize("page", JOBS, ids=lambda page: page.name)
def test_jobs_show_their_own_output(page, run):
    update = os.environ.get("UPDATE_DOCS") == "1"

    def with_fresh_output(block):
        code, shown = block.groups("")
        printed = re.sub(r" +$", "", run(code), flags=re.MULTILINE)
        if not update:
            assert_reads_the_same(printed, shown)
        return f"```python\n{code}```" + (f"\n\n```text\n{printed}```" if printed else "")

    text = BLOCK.sub(with_fresh_output, page.read_text("utf-8"))
    (picture,) = Path().glob("*.png")
    assert f"](../images/{picture.name})" in text
    if update:
        page.write_text(text, "utf-8")
        shutil.copy(picture, ROOT / "docs" / "images")
