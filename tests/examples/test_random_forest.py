from examples.random_forest import loss, main


def test_the_forest_chooses_better_than_the_first_design(tmp_path):
    losses = [loss(trial.params) for trial in main(budget=15, plot=tmp_path / "plot.png").trials]
    assert sum(losses[10:]) / 5 < sum(losses[:10]) / 10
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
