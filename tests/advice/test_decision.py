import numpy as np
import pytest

from nextbest import (
    Categorical,
    Integer,
    InvalidInput,
    Maximize,
    Minimize,
    Mixture,
    Preference,
    Real,
    Space,
    Study,
)

LINE = {"x": Real(0, 1)}
SQUARE = {"x": Real(0, 1), "z": Real(0, 1)}


def told(space, goal, function, settings, **options):
    study = Study(space, goal, seed=0, **options)
    for setting in settings:
        study.tell(setting, function(**setting))
    return study


def along(count, high=1.0):
    return [{"x": x} for x in np.linspace(0, high, count)]


def scattered(count):
    return [{"x": x, "z": z} for x, z in np.random.default_rng(0).random((count, 2))]


def hill(x):
    return 100 - 160 * (x - 0.5) ** 2


def test_it_says_go_on_while_most_of_the_space_is_unseen():
    decision = told(LINE, Maximize("y"), lambda x: 9 * np.sin(9 * x) + 30 * x, along(9, 0.15)).decide(1)
    assert decision.action == "go on" and decision.chance_of_gain > 0.2
    assert decision.worthwhile == {"y": 1} and not decision.assumed


def test_a_found_peak_is_confirmed_by_a_repeat_and_then_it_says_stop():
    study = told(LINE, Maximize("y"), hill, along(17))
    before = study.decide()
    # The median of the hill is 90.
    assert before.worthwhile["y"] == pytest.approx(1.0, abs=0.15) and before.assumed == ("y",)
    assert (before.action, before.confirming_runs, before.repeatability) == ("confirm", 1, {"y": None})
    assert "never measured" in str(before) and before.window is None
    study.tell({"x": 0.5}, 100.2)
    after = study.decide()
    assert (after.action, after.confirming_runs) == ("stop", 0)
    assert after.repeatability == {"y": 0.14}


def test_the_confirming_runs_narrow_the_range_to_the_worthwhile_gain():
    rng, choices = np.random.default_rng(0), {"c": Categorical(list("abcdef"))}
    settings = [{"c": c} for c in "bcdef" * 6 + "aa"]
    study = told(choices, Minimize("y"), lambda c: 20 * "abcdef".index(c) + rng.normal(), settings)
    decision = study.decide(0.5)
    assert decision.action == "confirm" and decision.repeatability["y"] == pytest.approx(1, abs=0.35)
    # A mean of n readings is known to 1.645 sd / √n, and there are two so far.
    needed = (1.645 * decision.repeatability["y"] / 0.5) ** 2
    assert decision.confirming_runs == pytest.approx(needed - 2, abs=2) and decision.confirming_runs > 1
    assert study.decide(5).action == "stop"


def test_results_that_cannot_be_predicted_never_say_stop():
    rng = np.random.default_rng(1)
    decision = told(LINE, Maximize("y"), lambda x: rng.normal(), along(12)).decide(50)
    assert decision.chance_of_gain < 0.1 and decision.action == "go on" and "trusted" in decision.reason


def test_equal_results_give_sensible_figures():
    decision = told(LINE, Maximize("y"), lambda x: 3.0, along(5) * 2).decide()
    assert decision.action == "go on" and decision.worthwhile["y"] > 1e-6 and decision.confirming_runs <= 10


def test_nothing_feasible_means_go_on():
    study = told(LINE, Maximize("y"), lambda x: {"y": hill(x), "w": 5 + x}, along(9), constraints=["w <= 1"])
    decision = study.decide(50)
    assert decision.action == "go on" and "meets every limit" in decision.reason and decision.window is None


@pytest.mark.parametrize(("high", "low_chance"), [(1.0, True), (0.25, False)])
def test_with_several_objectives_a_gain_must_add_to_the_whole_front(high, low_chance):
    def both(x):
        return {"y": hill(x), "w": hill(x + 0.2)}

    study = told(LINE, [Maximize("y"), Maximize("w")], both, along(41, high**2))
    decision = study.decide({"y": 1})
    assert (decision.chance_of_gain < 0.1) == low_chance and decision.assumed == ("w",)


def test_every_corner_of_the_window_meets_a_limit_that_two_settings_share():
    def run(x, z, n):
        return {"y": -((x - 0.3) ** 2) - (z - 0.3) ** 2, "w": x + z}

    settings = [each | {"n": 1 + index % 5} for index, each in enumerate(scattered(24))]
    study = told(SQUARE | {"n": Integer(1, 5)}, Maximize("y"), run, settings, constraints=["w <= 1"])
    window, pick = study.decide(5).window, study.recommend().params
    assert window.chance >= 0.9 and window.ranges["n"] == (1, 5)
    assert window.ranges["x"][0] == window.ranges["z"][0] == 0
    assert 0.85 < window.ranges["x"][1] + window.ranges["z"][1] <= 1
    assert all(low <= pick[name] <= high for name, (low, high) in window.ranges.items())


def test_a_window_keeps_to_the_context_and_to_a_mixture():
    space = Space(SQUARE | {"t": Real(0, 1)}, [Mixture(["x", "z"])])
    settings = [{"x": each["x"], "z": 1 - each["x"], "t": each["z"]} for each in scattered(16)]
    study = told(
        space,
        Maximize("y"),
        lambda x, z, t: {"y": hill(x), "w": x},
        settings,
        constraints=["0.3 <= w <= 0.7"],
    )
    ranges = study.decide(50, fixed={"t": 0.5}).window.ranges
    (x_low, x_high), (z_low, z_high) = ranges.pop("x"), ranges.pop("z")
    assert not ranges
    assert 0.3 <= max(x_low, 1 - z_high) < 0.42 and 0.58 < min(x_high, 1 - z_low) <= 0.7


@pytest.mark.parametrize(
    ("goal", "worthwhile", "message"),
    [
        (Maximize("y"), 0, "positive"),
        (Maximize("y"), "much", "worthwhile"),
        (Maximize("yield"), {"yeild": 1}, "Did you mean 'yield'"),
        ([Maximize("y"), Minimize("w")], 1, "several objectives"),
        (Preference(), None, "preference study"),
    ],
)
def test_a_wrong_worthwhile_gain_is_explained(goal, worthwhile, message):
    with pytest.raises(InvalidInput, match=message):
        Study(LINE, goal).decide(worthwhile)
