import runpy
from pathlib import Path

import matplotlib
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("[!_]*.py")), ids=lambda path: path.stem)
def test_runs_on_a_part_of_the_data(script, data_home, tmp_path, monkeypatch, capsys):
    if "neural" in script.read_text("utf-8"):
        pytest.importorskip("torch")
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOMAINSHIFT_DATA", str(data_home))
    monkeypatch.setattr("sys.argv", [script.name, "--quick"])
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.strip()
