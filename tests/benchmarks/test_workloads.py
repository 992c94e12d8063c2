from benchmarks import workloads


def test_a_shortfall_is_reported(monkeypatch, capsys):
    assert workloads.main(["ucb", "--seeds", "1"])
    monkeypatch.setitem(workloads.CHECKS, "ucb", workloads.Check(lambda seeds: [0, 1], 0.5, 0.8))
    assert not workloads.main(["ucb", "--seeds", "2"])
    assert "SHORT 1 of 2" in capsys.readouterr().out
