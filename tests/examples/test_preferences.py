from examples.preferences import main


def test_it_learns_the_utility_from_comparisons(tmp_path):
    tau, regrets = main(seeds=1, questions=15, plot=tmp_path / "plot.png")
    assert tau > 0.85
    assert regrets["EUBO"] < 1  # a random setting falls 3.07 short
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
