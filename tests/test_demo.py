from domainshift import demo


def test_prints_each_domain_beside_no_adaptation(capsys):
    demo.main()
    printed = capsys.readouterr().out
    rows = {words[0]: words[1:] for line in printed.splitlines() if len(words := line.split()) == 5}
    assert rows["no"] == ["adaptation", "MDA", "mSDA", "CORAL"]
    assert {"0deg", "15deg", "30deg", "45deg"} < set(rows)
    baseline, *means = map(float, rows["mean"])
    assert means[0] > baseline + 5
    for name, mean in zip(rows["no"][1:], means, strict=True):
        assert f"{name} is {'better' if mean > baseline else 'no better'} than" in printed
