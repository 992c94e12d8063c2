from benchmarks import workloads


def test_a_shortfall_is_reported(monkeypatch, capsys):
    assert workloads.main(["preferences", "--seeds", "1"])
    monkeypatch.setitem(workloads.CHECKS, "ucb", workloads.Check(lambda seeds: [0] * 8 + [1] * 2, 0.5))
    assert not workloads.main(["ucb", "--seeds", "10"])
    assert "SHORT 8 of 10" in capsys.readouterr().out
