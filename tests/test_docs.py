"""Runs each page's `python` blocks, in order. Blocks fenced as `py` are not run."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    code = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    for extra, sign in (("torch", "neural"), ("dask", "import dask")):
        if sign in code:
            pytest.importorskip(extra)
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)

    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
