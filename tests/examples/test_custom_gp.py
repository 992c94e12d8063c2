from examples.custom_gp import main


def test_it_prints_four_fits_and_saves_a_plot(tmp_path, capsys):
    posteriors = main(points=15, plot=tmp_path / "plot.png")
    assert capsys.readouterr().out.count("kernel.lengthscales") == 4
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    known, extra = posteriors["Noise known for each point"], posteriors["Known noise plus a learnt extra"]
    assert extra.log_marginal_likelihood > known.log_marginal_likelihood - 0.1  # it contains the other model
