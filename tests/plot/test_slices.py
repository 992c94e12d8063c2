import numpy as np
import pytest

from nextbest import Categorical, Integer, InvalidInput, Minimize, Mixture, NotReady, Real, Space, Study, plot

SQUARE = {"a": Real(0, 1), "b": Real(0, 1)}


def test_a_log_parameter_is_drawn_in_its_own_units(ax, drawn, surveyed):
    study = surveyed(
        {"lr": Real(1e-5, 1e-1, log=True), "b": Real(0, 1)}, lambda p: np.log10(p["lr"]) + p["b"]
    )
    plot.slice_1d(study, "lr", at={"b": 0.5}, ax=ax)
    x, y = drawn(ax, "Predicted").get_data()
    assert ax.get_xscale() == "log"
    np.testing.assert_allclose(x, np.geomspace(1e-5, 1e-1, len(x)))
    np.testing.assert_allclose(y, np.log10(x) + 0.5, atol=0.1)


def test_whole_numbers_stay_on_their_steps(ax, drawn, surveyed):
    plot.slice_1d(surveyed({"n": Integer(2, 11, step=3)}, lambda p: p["n"], 4), ax=ax)
    assert drawn(ax, "Predicted").get_xdata().tolist() == [2, 5, 8, 11]


def test_choices_are_named_and_a_retired_one_is_left_out(ax, drawn, surveyed):
    worth = {"tea": 1, None: 5, "milk": 3}
    study = surveyed({"drink": Categorical(list(worth)), "b": Real(0, 1)}, lambda p: worth[p["drink"]], 12)
    study.change_space({"drink": Categorical(["tea", None]), "b": Real(0, 1)})
    plot.slice_1d(study, "drink", ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["tea", "None"]
    np.testing.assert_allclose(
        [each[0, 1] for each in drawn(ax, "Predicted").get_segments()], [1, 5], atol=0.3
    )
    assert set(drawn(ax, "Results").get_ydata()) == {1, 5}


def test_a_conditional_parameter_is_switched_on_to_be_shown(ax, drawn, surveyed):
    space = {
        "kind": Categorical(["plain", "fancy"]),
        "trim": Categorical([False, True], when="kind == 'fancy'"),
        "width": Real(0, 1, when="trim"),
    }
    study = surveyed(space, lambda p: 0 if p["kind"] == "plain" else 1 + p.get("width", 0), 3)
    for width in np.linspace(0, 1, 8):
        study.tell({"kind": "fancy", "trim": True, "width": width}, 1 + width)
    assert "width" not in study.recommend().params
    x, y = drawn(plot.slice_1d(study, "width", ax=ax), "Predicted").get_data()
    np.testing.assert_allclose(y, 1 + x, atol=0.1)
    assert "where trim" in ax.get_xlabel()


def test_what_the_space_forbids_is_hatched(ax, drawn, surveyed, outline):
    study = surveyed(Space(SQUARE, ["a + b <= 1"]), lambda p: p["a"])
    x, y = drawn(plot.slice_1d(study, "a", at={"b": 0.3}, ax=ax), "Predicted").get_data()
    assert x[np.isfinite(y)].max() == pytest.approx(0.7, abs=0.01)
    assert outline(drawn(ax, "Not allowed")) == pytest.approx((0.7, 1), abs=0.01)


def test_what_should_break_an_outcome_constraint_is_shaded(ax, drawn, surveyed, outline):
    study = surveyed(SQUARE, lambda p: {"y": -p["a"], "heat": 10 * p["a"]}, constraints=["heat <= 6"])
    plot.slice_1d(study, "a", ax=ax)
    assert outline(drawn(ax, "Expected to break")) == pytest.approx((0.6, 1), abs=0.02)


def test_a_slice_of_a_mixture_keeps_its_sum(ax, drawn, surveyed):
    space = Space({**SQUARE, "c": Real(0, 1)}, [Mixture(["a", "b", "c"])])
    study = surveyed(space, lambda p: p["b"] + p["c"])
    x, y = drawn(plot.slice_1d(study, "a", ax=ax), "Predicted").get_data()
    np.testing.assert_allclose(y, 1 - x, atol=0.05)
    assert "others in proportion" in ax.get_xlabel()


def test_a_trace_is_smooth_whatever_the_steps_and_the_number_of_parts(ax, drawn, surveyed):
    space = Space({name: Real(0, 1, step=0.1) for name in "abcd"}, [Mixture([*"abcd"], at_most=3)])
    study = surveyed(space, lambda p: 3 * p["b"] + p["c"])
    at = {"a": 0.0, "b": 0.3, "c": 0.3, "d": 0.4}
    x, y = drawn(plot.slice_1d(study, "a", at=at, ax=ax), "Predicted").get_data()
    np.testing.assert_allclose(y, 1.2 * (1 - x), atol=0.04)


def test_a_trace_goes_on_once_a_part_is_at_its_bound(ax, drawn, surveyed):
    space = Space({"a": Real(0, 1), "b": Real(0, 0.6), "c": Real(0, 1)}, [Mixture([*"abc"])])
    study = surveyed(space, lambda p: p["b"])
    x, y = drawn(plot.slice_1d(study, "a", at={"a": 0.5, "b": 0.5, "c": 0}, ax=ax), "Predicted").get_data()
    np.testing.assert_allclose(y, np.minimum(1 - x, 0.6), atol=0.02)


def test_a_triangle_has_each_part_at_its_own_corner(ax, surveyed):
    space = Space({**SQUARE, "c": Real(0, 1)}, [Mixture(["a", "b", "c"])])
    plot.triangle(surveyed(space, lambda p: 2 * p["b"] + p["c"]), ["a", "b", "c"], ax=ax)
    mesh = ax.collections[0]
    x, y = mesh._triangulation.x, mesh._triangulation.y
    np.testing.assert_allclose(mesh.get_array(), 2 * x, atol=0.1)
    assert [each.get_text()[0] for each in ax.texts] == [*"abc"] and y.max() == pytest.approx(0.866, abs=1e-3)


@pytest.mark.parametrize("show", ["mean", "std"])
def test_a_map_has_its_axes_the_right_way_round(ax, surveyed, show):
    space = {"n": Integer(10, 13), "kind": Categorical(["p", "q"]), "b": Real(0, 1)}
    study = surveyed(space, lambda p: p["n"] + 5 * (p["kind"] == "q"))
    plot.slice_2d(study, "n", "kind", at={"b": 0.5}, show=show, ax=ax)
    expected = [[10, 11, 12, 13], [15, 16, 17, 18]] if show == "mean" else np.zeros((2, 4))
    np.testing.assert_allclose(ax.collections[0].get_array(), expected, atol=0.3)
    assert (ax.get_xlim(), ax.get_ylim()) == ((9.5, 13.5), (-0.5, 1.5))


def test_the_acquisition_peaks_at_the_suggestion(ax, drawn):
    def draw(study, event):
        if event.kind == "ask":
            plot.acquisition(study, event, ax=ax)

    study = Study({"x": Real(10, 20)}, Minimize("y"), callbacks=draw, seed=0)
    for x in (10, 12, 13, 17, 20):
        study.tell({"x": x}, (x - 15) ** 2)
    chosen = study.ask().params["x"]
    x, heights = drawn(ax, "Acquisition").get_paths()[0].vertices.T
    assert x[heights.argmax()] == pytest.approx(chosen, abs=0.1)
    assert drawn(ax, "Next").get_xdata()[0] == chosen


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda study: plot.slice_1d(study, "A"), "Did you mean 'a'"),
        (lambda study: plot.slice_1d(study, "a", "Y"), "Did you mean 'y'"),
        (lambda study: plot.slice_1d(study, "a", at={"c": 1}), "'c', which is not a parameter"),
        (lambda study: plot.slice_2d(study, "a", "a"), "Both axes"),
        (lambda study: plot.slice_2d(study, "a", "b", show="sd"), "'mean' or 'std'"),
    ],
)
def test_wrong_names_are_refused(surveyed, draw, words):
    with pytest.raises(InvalidInput, match=words):
        draw(surveyed(SQUARE, lambda p: p["a"], 5))


def test_a_slice_needs_a_result():
    with pytest.raises(NotReady, match="Tell a result"):
        plot.slice_1d(Study(SQUARE, Minimize("y")))


def test_many_results_are_thinned(ax, drawn, surveyed, monkeypatch):
    monkeypatch.setattr("nextbest.plot.slices.MOST_RESULTS", 4)
    plot.slice_1d(surveyed({"x": Real(0, 1)}, lambda p: p["x"], 12), ax=ax)
    assert len(drawn(ax, "Results").get_xdata()) == 4
