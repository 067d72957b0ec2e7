"""The benchmark cases run, and they are the ones that the manual reports. No time is asserted."""

import re
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import timing, tracked
from benchmarks.__main__ import main
from benchmarks.case import Case, all_cases
from domainshift._compute.native import core

CASES = all_cases()


@pytest.mark.filterwarnings("ignore")  # Chains and networks stop after a few steps.
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.scene == "small"])
def test_both_sides_of_a_small_case_run(name):
    if "/neural/" in name:
        pytest.importorskip("torch")
    ours, peer = CASES[name].calls()
    assert ours() is not None
    assert peer() is not None


def test_each_line_of_the_manual_has_its_case():
    page = (Path(__file__).parents[1] / "docs" / "performance.md").read_text("utf-8")
    tables = re.findall(r"^\| Work .*Against.*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)
    works = {line.split("|")[1].strip(" †") for table in tables for line in table.splitlines()}
    assert len(tables) == 1
    assert works <= {case.work for case in CASES.values()}


def test_the_command_prints_the_cases_that_match_all_patterns(capsys, monkeypatch):
    monkeypatch.setattr(timing, "SETTLE_SECONDS", 0)
    main(["/moments", "100 × 10|small"])
    lines = re.findall(r"^\| `.*", capsys.readouterr().out, re.MULTILINE)
    assert len(lines) == 2
    assert re.fullmatch(
        r"\| `moments`, 100 × 10 \| .*s \|  \| NumPy \| .*s \| .*× \| 1×.*", lines[0]
    )
    assert re.fullmatch(r"\| `moments` \| `numpy.cov` \|  \| [\d.*]+ \|(  \|)+", lines[1])


def test_asv_has_a_benchmark_for_each_piece_of_work():
    kinds = [kind for kind in vars(tracked).values() if hasattr(kind, "params")]
    found = {(case.work, case.scene) for kind in kinds for case in kind.cases.values()}
    assert found == {(case.work, case.scene) for case in CASES.values()}
    benchmark = tracked.survey_moments()
    benchmark.setup("small")
    assert benchmark.call().shape == (12, 12)


@pytest.mark.parametrize("table", ["aims", "survey"])
def test_a_case_whose_peer_is_not_installed_is_skipped(table, capsys, monkeypatch):
    def absent():
        return import_module("no_such_peer")

    calls = {"early": lambda: (int, absent()), "late": lambda: (int, absent)}
    calls["present"] = lambda: (int, int)
    cases = {work: Case(work, "a peer", calls[work], table=table, scene="small") for work in calls}
    monkeypatch.setattr("benchmarks.__main__.all_cases", lambda: cases)
    monkeypatch.setattr("benchmarks.__main__.best_seconds", lambda call, *_, **__: call() + 1)
    monkeypatch.setattr("benchmarks.__main__.peer_seconds", lambda call, *_, **__: call() + 1)
    main([])
    out, err = capsys.readouterr()
    assert re.findall(r"^\| ([a-z]+) ", out, re.MULTILINE) == ["present"]
    assert re.findall(r"Skipped (\w+).*no_such_peer", err) == ["early", "late"]


@pytest.mark.skipif("avx2" not in core.instruction_sets(), reason="Peers are held only on x86.")
def test_held_instructions_bind_the_peers_too(capfd, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    with pytest.raises(SystemExit, match="0"):
        main(["--instructions", "baseline", "/moments, 100 × 10"])
    header = capfd.readouterr().out
    assert "openblas" not in header or "openblas (Nehalem)" in header
    assert re.search(r"^Kernels on baseline; NumPy on (?!.*(AVX|V3))", header, re.MULTILINE)


def test_a_paused_call_follows_a_pause_and_the_first_is_left_out(monkeypatch):
    events, clock = [], iter([0, 0.9, 0, 0.01, 0, 0.05, 0, 0.02, 0, 0.04, 0, 0.03])
    fake = SimpleNamespace(sleep=events.append, perf_counter=clock.__next__)
    monkeypatch.setattr(timing, "time", fake)
    assert timing.paused_seconds(lambda: events.append("call")) == 0.03
    assert events == [0.25, "call"] * 6
