import math

import numpy as np
import pytest
from matplotlib.figure import Figure

from nextbest import InvalidInput, Maximize, Minimize, NotReady, Preference, Real, Space, Study, plot
from nextbest.advice.naming import Naming
from nextbest.advice.validation import is_extreme

SPACE = {"x": Real(0, 1)}


def told(objective, results, **keywords):
    study = Study(SPACE, objective, **keywords)
    for x, result in zip(np.linspace(0, 1, len(results)), results, strict=True):
        study.tell({"x": x}, result)
    return study


@pytest.mark.parametrize(("kind", "best"), [(Minimize, [3, 3, 3, 1, 1]), (Maximize, [3, 5, 5, 5, 5])])
def test_progress_follows_the_direction_past_a_failure(ax, drawn, kind, best):
    assert plot.progress(told(kind("y"), [3, 5, np.nan, 1, 2]), ax=ax) is ax
    assert drawn(ax, "Best so far").get_ydata().tolist() == best
    assert drawn(ax, "Failed").get_xdata().tolist() == [2]
    assert drawn(ax, "Result").get_xdata().tolist() == [0, 1, 3, 4]


def test_an_infeasible_result_is_never_the_best(ax, drawn):
    results = [{"y": 0, "c": 9}, {"y": 5, "c": 1}, {"y": 1, "c": 9}, {"y": 4, "c": 1}]
    plot.progress(told(Minimize("y"), results, constraints=["c <= 2"]), ax=ax)
    np.testing.assert_equal(drawn(ax, "Best so far").get_ydata(), [np.nan, 5, 5, 4])
    assert drawn(ax, "Breaks").get_xdata().tolist() == [0, 2]


def test_one_wild_loss_does_not_flatten_the_rest(ax, drawn):
    plot.progress(told(Minimize("y"), [1e30, *np.linspace(0.5, 0.1, 10)]), ax=ax)
    assert ax.get_ylim()[1] < 1
    assert drawn(ax, "Off the scale").get_xdata().tolist() == [0]


def test_a_steady_fall_is_not_wild_and_gets_a_log_scale(ax):
    losses = np.geomspace(1e3, 1e-9, 30)
    assert not is_extreme(losses).any()
    assert plot.progress(told(Minimize("y"), losses), ax=ax).get_yscale() == "log"


def test_the_first_design_of_a_converged_run_is_not_wild():
    assert not is_extreme(np.r_[3, 1, 4, 2, 5, np.linspace(0, 1e-9, 40)]).any()


def test_progress_marks_limits_and_credits_only_what_is_known():
    study = Study({"x": Real(0, 1)}, Minimize("y"))
    for result in (5, ">1", "<2", 3):
        study.tell({"x": 0}, result)
    lines = {line.get_label(): line.get_xydata() for line in plot.progress(study).lines}
    assert lines["Somewhere above"].tolist() == [[1, 1]]
    np.testing.assert_allclose(lines["Best so far"][:, 1], [5, 5, 2, 2])
    np.testing.assert_allclose(lines["Best: <2"], [[2, 2]])


def test_progress_of_an_empty_study_opens_a_pyplot_figure():
    from matplotlib import pyplot

    ax = plot.progress(Study(SPACE, Minimize("y")))
    assert pyplot.gcf() is ax.figure
    pyplot.close(ax.figure)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_front_is_a_staircase_that_claims_nothing_unattained(ax, drawn, sign):
    pairs = [(1, 1), (2, 3), (2, 5), (4, 4), (0, 2)]
    goal = [(Maximize if sign > 0 else Minimize)("gain"), Minimize("cost")]
    plot.pareto(told(goal, [{"gain": sign * gain, "cost": cost} for gain, cost in pairs]), ax=ax)
    steps = drawn(ax, "Pareto front").get_path().vertices * [sign, 1]
    assert steps.tolist() == [[1, 1], [1, 3], [2, 3], [2, 4], [4, 4]]
    assert drawn(ax, "Beaten").get_ydata().tolist() == [5, 2]


def test_curves_show_each_result_and_the_forecast(ax, drawn, surveyed):
    times = np.linspace(0, 1, 5)
    goal = Minimize("miss", of="norm(y - [0, 0.1, 0.2, 0.3, 0.4])")
    plot.vector(surveyed(SPACE, lambda p: {"y": p["x"] * times}, 8, goal), ax=ax)
    assert len(drawn(ax, "Results").get_segments()) == 8
    np.testing.assert_allclose(drawn(ax, "Predicted").get_ydata(), 0.4 * times, atol=0.05)


@pytest.mark.parametrize(
    ("draw", "error", "words"),
    [
        (lambda study: plot.progress(study, "los"), InvalidInput, "Did you mean 'loss'"),
        (lambda study: plot.progress(Study(SPACE, Preference())), InvalidInput, "plot.ranking"),
        (plot.pareto, InvalidInput, "two or more"),
        (plot.vector, NotReady, "no vector outcome"),
    ],
)
def test_the_wrong_plot_is_refused(draw, error, words):
    with pytest.raises(error, match=words):
        draw(told(Minimize("loss"), [1, 2]))


def test_numbers_on_a_front_are_rows_and_do_not_meet(ax):
    results = [{"a": a, "b": 1 - a} for a in (0, 0.5, 0.501, 1)]
    plot.pareto(told([Maximize("a"), Maximize("b")], results), naming=Naming([2, 3, 4, 5]), ax=ax)
    assert [text.get_text() for text in ax.texts] == ["2", "3", "5"]


@pytest.fixture
def study():
    study = Study({"x": Real(0, 1)}, Minimize("y"), steps=4, stopping=lambda trial, _: trial.id == 1)
    for x, curve in ((0.1, [9, 8, 7, 6]), (0.2, [1]), (0.3, [7, 6, 5, 4])):
        trial = study.add({"x": x})
        for step, value in enumerate(curve, 1):
            study.report(trial, step, value)
    return study


def test_curves_are_drawn_by_how_they_ended(study):
    ax = plot.curves(study, ax=Figure().subplots())
    ends = {each.get_label(): [line[-1, 1] for line in each.get_segments()] for each in ax.collections}
    assert ends == {"Stopped": [1], "Finished": [6, 4], "Best": [4]}
    assert {"curves", "spending"} <= plot.figures(study).keys()


def test_a_stopped_trial_adds_to_the_cost_and_never_to_the_best(study, drawn):
    ax = plot.spending(study, ax=Figure().subplots())
    assert drawn(ax, "Best so far").get_xydata().tolist() == [[1, 6], [1.25, 6], [2.25, 4]]
    assert drawn(ax, "Stopped").get_xydata().tolist() == [[1.25, 1]]


@pytest.mark.parametrize(
    ("draw", "places"),
    [
        (plot.progress, [[1, 7], [3, 9]]),
        (plot.spending, [[2, 7], [4, 9]]),
        (plot.vector, [[1, 8], [1, 5]]),
        (plot.pareto, [[7, 8], [9, 5]]),
        (lambda study, ax: plot.slice_1d(study, "x", ax=ax), [[0.7, 7], [0.9, 9]]),
        (lambda study, ax: plot.slice_2d(study, "x", "z", ax=ax), [[0.7, 0.8], [0.9, 0.5]]),
    ],
)
def test_runs_that_break_a_constraint_on_parameters_are_ringed(ax, drawn, draw, places):
    """One is beaten, and the other is the best."""
    study = Study(Space(SPACE | {"z": Real(0, 1)}, ["x + z <= 1"]), [Maximize("gain"), Minimize("cost")])
    for gain, cost in [(1, 1), (7, 8), (4, 3), (9, 5)]:
        study.tell({"x": gain / 10, "z": cost / 10}, {"gain": gain, "cost": cost, "both": [gain, cost]})
    assert drawn(draw(study, ax=ax), "Setting not allowed").get_xydata().tolist() == places


def test_a_curve_is_ringed_where_a_constraint_in_code_cannot_be_evaluated(ax, drawn):
    space = Space(SPACE, [lambda params: math.sqrt(params["x"]) < 0.9])
    study = Study(space, Minimize("y"), steps=3)
    for x in (0.5, -0.01, 1):
        study.report(study.add({"x": x}), 2, x)
    rings = drawn(plot.curves(study, ax=ax), "Setting not allowed")
    assert rings.get_xydata().tolist() == [[2, -0.01], [2, 1]]


def test_an_option_that_breaks_a_constraint_is_ringed_in_the_ranking(ax, drawn):
    study = Study(Space(SPACE, ["x <= 0.8"]), Preference(), seed=0)
    study.prefer({"x": 0.1}, over={"x": 0.9})
    assert drawn(plot.ranking(study, ax=ax), "Setting not allowed").get_ydata().tolist() == [1]
