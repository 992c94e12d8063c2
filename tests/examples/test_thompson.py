from examples.thompson import OPTIMUM, main, optimise


def test_it_draws_each_round(tmp_path, capsys):
    study = main(rounds=2, plot=tmp_path / "plot.png")
    assert len(study.trials) == 7
    assert "Best: " in capsys.readouterr().out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_most_runs_find_the_deep_valley():
    assert sum(optimise(10, seed).best.outcomes["y"] < OPTIMUM + 0.01 for seed in range(3)) >= 2


def test_a_batch_has_distinct_points():
    assert len({trial.params["x"] for trial in optimise(1, seed=0, batch=3).trials}) == 8
