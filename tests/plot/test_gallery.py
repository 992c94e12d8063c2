import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from nextbest import Bounded, Categorical, Maximize, Minimize, Preference, Real, Study, plot

# The oldest matplotlib that we allow calls pyparsing by names that it has since deprecated.
pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:.* deprecated.* use '[a-z_]+':UserWarning"
)
LINE = {"x": Real(0, 1)}


def texts(svg):
    return "\n".join(ElementTree.fromstring(svg).itertext())


def test_hostile_names_stay_text_in_every_plot(surveyed):
    space = {"<b>x</b>": Real(0, 1), "=1+1": Categorical(["$x^$", "温度", "\x00\\$"])}
    goal = [Minimize("$y_$"), Maximize("_z")]
    study = surveyed(space, lambda p: {"$y_$": p["<b>x</b>"], "_z": p["<b>x</b>"] ** 2}, 9, goal)
    before = dict(matplotlib.rcParams)
    drawn = {key: texts(each.svg()) for key, each in plot.figures(study).items() if not key.endswith("-2")}
    assert list(drawn) == ["pareto", "progress", "calibration", "importance", "slices", "surface"]
    assert all("$y_$" in text for text in drawn.values())
    for name in ("<b>x</b>", "=1+1", "$x^$", "温度", "\\$"):
        assert name in drawn["slices"]
        assert name in drawn["surface"]
    assert dict(matplotlib.rcParams) == before


def test_a_name_that_begins_with_an_underscore_keeps_its_place_in_a_legend(surveyed):
    study = surveyed({"x": Real(0, 1), "_by": Real(0, 1)}, lambda p: p["x"] * p["_by"], 9, Minimize("y"))
    entries = plot.interaction(study, "x", "_by").get_legend().get_texts()
    assert [each.get_text().strip() for each in entries] == ["_by = 0", "_by = 1"]


def test_plots_appear_as_results_do():
    study = Study(LINE, Minimize("y"), seed=0)
    study.fail(study.ask())
    assert plot.figures(study) == {}
    study.tell(study.ask(), 7.5)
    assert list(plot.figures(study)) == ["progress"]
    for trial in study.ask(2):
        study.tell(trial, 7.5)
    plots = plot.figures(study)
    assert list(plots) == ["progress", "calibration", "slices"]
    assert all("y" in texts(each.svg()) for each in plots.values())


def test_a_preference_over_outcomes_has_plots_of_both(surveyed):
    study = surveyed(LINE, lambda p: {"y": p["x"] * np.ones(3)}, 4, Preference(outcomes=["y"]))
    assert plot.figures(study) == {}
    study.prefer(0, over=1)
    plots = plot.figures(study)
    assert list(plots) == ["ranking", "vector", "calibration", "slices"]
    assert all(each().axes[0].has_data() for each in plots.values())


def test_a_constant_that_is_printed_beside_the_result_gets_no_plots(surveyed):
    study = surveyed(LINE, lambda p: {"y": p["x"], "epochs": 3, "seconds": 2 * p["x"]}, 4)
    titles = " ".join(each.title for each in plot.figures(study).values())
    assert "seconds" in titles
    assert "epochs" not in titles


def test_plotting_changes_no_suggestion(surveyed):
    plotted, untouched = (surveyed(LINE, lambda p: (p["x"] - 0.3) ** 2, 5) for _ in range(2))
    for each in plot.figures(plotted).values():
        each()
    assert plotted.ask().params == untouched.ask().params


def test_figures_need_no_pyplot_and_a_study_no_matplotlib():
    script = """
import sys, nextbest
study = nextbest.Study({"x": nextbest.Real(0, 1)}, nextbest.Minimize("y"))
study.tell(study.ask(), 1)
study._repr_html_()
assert "matplotlib" not in sys.modules
from nextbest.plot import figures
figures(study)["progress"].svg()
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_plot_keeps_to_the_context(surveyed, drawn):
    def results(p):
        bonus = 100 * (p["site"] == "north")
        return {"gain": p["x"] + bonus, "ease": 1 - p["x"] + bonus}

    space = {"x": Real(0, 1), "site": Categorical(["north", "south"])}
    study = surveyed(space, results, 8, [Maximize("gain"), Maximize("ease")])
    plots = plot.figures(study, {"site": "south"})
    assert not plots.keys() & {"importance", "surface"}
    front = drawn(plots["pareto"]().axes[0], "Pareto front").get_xdata()
    assert sorted(front) == sorted(
        each.params["x"] for each in study.trials if each.params["site"] == "south"
    )
    for key in ("progress", "slices"):
        (ax,) = plots[key]().axes
        assert drawn(ax, "Result").get_ydata().max() <= 1


def test_no_plot_leaves_an_outcomes_bounds(surveyed):
    space, kinds = {"x": Real(0, 1), "z": Real(0, 1)}, {"y": Bounded(0, 100)}
    study = surveyed(space, lambda p: min(max(200 * p["x"] - 50, 0), 100), 8, Maximize("y"), outcomes=kinds)
    plots = plot.figures(study)
    shown = [plots[key]().axes[0] for key in ("progress", "calibration", "slices")]
    for ax in shown:
        assert ax.get_ylim() == pytest.approx((-3, 103))
