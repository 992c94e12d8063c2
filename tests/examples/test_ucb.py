from examples import ucb, ucb_by_hand


def test_a_study_finds_the_corner(tmp_path):
    runs = ucb.main(seeds=1, rounds=10, plot=tmp_path / "plot.png")
    assert runs.regret["UCB"][0, -1] < 1e-3 < runs.regret["Random"][0, -1]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_loop_on_arrays_finds_the_corner(tmp_path):
    assert ucb_by_hand.main(seeds=1, rounds=10, plot=tmp_path / "plot.png")[0] < 1e-3
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
