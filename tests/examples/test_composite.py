from examples.composite import main


def test_three_methods_go_on_from_the_same_start(tmp_path, capsys):
    runs = main(seeds=1, batches=1, plot=tmp_path / "plot.png")
    assert [best.shape for best in runs.best.values()] == [(1, 23)] * 3
    assert len({best[0, 19] for best in runs.best.values()}) == 1
    assert "Independent GPs" in capsys.readouterr().out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
