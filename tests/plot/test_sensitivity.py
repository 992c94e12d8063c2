import numpy as np
import pytest

from nextbest import Categorical, Real, Space, plot
from nextbest.advice.importance import Importance
from nextbest.plot.sensitivity import draw_bars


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
