import re

import pytest

from domainshift import demo

OUTCOME = re.compile(r"^(.{25})(\w+) +([\d.]+) +([\d.]+) +(\S+) to (\S+) +(\w+)$", re.MULTILINE)


def test_tells_the_story_and_writes_the_report(capsys, tmp_path):
    demo.main(["--html", str(page := tmp_path / "report.html")])

    printed = capsys.readouterr().out
    assert re.search("10 of 10 columns moved.*Estimated accuracy.*Chose: ", printed, re.DOTALL)
    outcomes = OUTCOME.findall(printed)
    assert [(method, verdict) for _, method, *_, verdict in outcomes] == [
        ("automatic", "helped"),
        ("MDA", "unclear"),
        ("mSDA", "helped"),
        ("CORAL", "helped"),
        ("CORAL", "harmed"),
    ]
    for _, _, plain, adapted, low, high, _ in outcomes:
        assert float(low) < float(adapted) - float(plain) < float(high)
    assert "mean fractal dimension" in page.read_text("utf-8")


@pytest.mark.parametrize("name", ["", "missing/report.html"])
def test_refuses_a_page_that_it_cannot_write_before_any_work(name, capsys, tmp_path):
    with pytest.raises(SystemExit):
        demo.main(["--html", str(tmp_path / name)])

    printed = capsys.readouterr()
    assert not printed.out
    assert "a folder that exists" in printed.err
