import numpy as np
import pytest

from nextbest import Below, Binary, Categorical, InvalidInput, NotReady, Preference, Real, Space, Study, plot
from nextbest.advice.importance import Importance
from nextbest.gp import GP, MultiTaskGP
from nextbest.plot.models import draw_bars


def test_calibration_of_a_smooth_function_keeps_to_the_diagonal(ax, surveyed):
    plot.calibration(surveyed({"x": Real(0, 1)}, lambda p: 100 + 10 * p["x"], 12), ax=ax)
    points = np.concatenate([line.get_xydata() for line in ax.lines if line.get_marker() == "o"])
    assert len(points) == 12
    np.testing.assert_allclose(points[:, 1], points[:, 0], atol=0.5)
    assert ax.get_xlim() == ax.get_ylim()


def test_calibration_of_one_result_is_refused(surveyed):
    with pytest.raises(NotReady, match="two results"):
        plot.calibration(surveyed({"x": Real(0, 1)}, lambda p: 1, 1))


def test_the_favourite_is_ranked_on_top(ax):
    study = Study({"sugar": Real(0, 10)}, Preference(), seed=0)
    with pytest.raises(NotReady, match="Nothing has been compared"):
        plot.ranking(study)
    for more, less in [(9, 5), (5, 1), (9, 1)]:
        study.prefer({"sugar": more}, over={"sugar": less})
    plot.ranking(study, top=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sugar 9  #0", "sugar 5  #1"]
    assert ax.yaxis_inverted()


def test_correlations_show_tasks_that_mirror_each_other(ax):
    x = np.linspace(0, 1, 12)[:, None]
    posterior = MultiTaskGP().fit(x, np.sin(5 * x) * [1, -3])
    plot.correlations(posterior, ["up", "$x^$"], ax=ax).figure.draw_without_rendering()
    np.testing.assert_allclose(ax.images[0].get_array(), [[1, -1], [-1, 1]], atol=0.05)
    with pytest.raises(InvalidInput, match="1 labels for 2 tasks"):
        plot.correlations(posterior, ["up"])
    with pytest.raises(InvalidInput, match="MultiTaskGP"):
        plot.correlations(GP().fit(x, x[:, 0]))


def test_calibration_marks_limits_and_does_not_count_them_as_misses(ax, drawn, surveyed):
    study = surveyed({"x": Real(0, 1)}, lambda p: Below(0.5) if p["x"] < 0.5 else p["x"], 16)
    plot.calibration(study, ax=ax)
    assert len(drawn(ax, "Somewhere below").get_xdata()) == sum(bool(each.censored) for each in study.trials)
    assert float(ax.texts[0].get_text().split()[-1]) > 0.9


def test_calibration_of_passes_sets_rates_against_chances(ax, drawn, surveyed):
    plot.calibration(surveyed({"x": Real(0, 1)}, lambda p: p["x"] > 0.5, outcomes={"y": Binary()}), ax=ax)
    chances, rates = drawn(ax, "Groups").get_data()
    assert rates[[0, -1]].tolist() == [0, 1]
    assert chances == pytest.approx(rates, abs=0.25)


def test_shares_match_the_variances_of_an_additive_function(surveyed):
    """The variances are 1/12 of (2 × 2)² for two decades, 1/4 of 1² for the choice, and 0."""
    space = {"idle": Real(0, 1), "kind": Categorical(["p", "q"]), "rate": Real(1, 100, log=True)}
    shares = plot.importances(surveyed(space, lambda p: 2 * np.log10(p["rate"]) + (p["kind"] == "q")))
    assert list(shares) == ["rate", "kind", "idle"]
    assert shares == pytest.approx({"rate": 16 / 19, "kind": 3 / 19, "idle": 0}, abs=0.04)


def test_only_the_feasible_region_counts(surveyed):
    space = Space({"a": Real(0, 1), "b": Real(0, 1)}, ["a <= 0.1"])
    assert plot.importances(surveyed(space, lambda p: p["a"] + p["b"]))["b"] > 0.95


def test_equal_results_give_no_shares(ax, surveyed):
    plot.importance(surveyed({"a": Real(0, 1), "b": Real(0, 1)}, lambda p: 7.5, 6), ax=ax)
    assert [bar.get_width() for bar in ax.patches] == [0, 0]


def test_bars_show_their_ranges_and_what_was_not_varied(ax):
    draw_bars(ax, "y", {"a": Importance(0.8, 0.6, 0.9, True), "b": Importance(0, 0, 0, False)})
    assert [text.get_text() for text in ax.texts] == ["80%", "not varied"]
    assert ax.collections[0].get_segments()[0][:, 0].tolist() == [0.6, 0.9]


def test_the_least_of_many_parameters_share_a_bar(ax):
    draw_bars(ax, "y", {f"x{index}": Importance(0.01, 0, 0.02, True) for index in range(100)})
    assert ax.get_yticklabels()[-1].get_text() == "81 others"
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(1)
