import numpy as np
import pytest

from nextbest import Categorical, InvalidInput, Maximize, Minimize, Mixture, Real, Space, Study

SQUARE = {"a": Real(0, 1), "b": Real(0, 1)}
BLEND = {"a": Real(0, 0.02), "b": Real(0, 0.2), "c": Real(0, 0.2), "water": Real(0, 1)}


def surveyed(space, function, count=24, goal=None, fixed=None):
    study = Study(space, goal or Maximize("y"), initial=count, seed=0)
    for trial in study.ask(count, fixed=fixed):
        study.tell(trial, function(trial.params))
    return study


def test_a_factor_that_was_never_varied_gets_no_share():
    found = surveyed(SQUARE, lambda p: p["a"], 10, fixed={"b": 0.3}).importance("y")
    assert found == {"a": (1, 1, 1, True), "b": (0, 0, 0, False)}


@pytest.mark.parametrize("part", ["water", "b"])
def test_the_one_part_of_a_mixture_that_matters_gets_the_share(part):
    study = surveyed(Space(BLEND, [Mixture(list(BLEND))]), lambda p: 10 * p[part])
    assert study.importance("y")[part].share > 0.9


def test_the_two_parts_of_a_blend_cannot_be_told_apart():
    found = surveyed(Space(SQUARE, [Mixture(["a", "b"])]), lambda p: p["a"], 10).importance("y")
    assert found["a"].share == pytest.approx(0.5, abs=0.05)


def test_a_share_is_less_sure_with_few_noisy_results():
    rng = np.random.default_rng(0)
    noisy = surveyed(SQUARE, lambda p: p["a"] + p["b"] + 0.5 * rng.normal(), 8).importance("y")["a"]
    exact = surveyed(SQUARE, lambda p: p["a"] + p["b"]).importance("y")["a"]
    assert exact.high - exact.low < 0.05 < 0.2 < noisy.high - noisy.low


def test_shares_keep_to_the_context_and_follow_a_formula():
    space = SQUARE | {"site": Categorical(["north", "south"])}
    goal = Minimize("cost", of="2 * y")
    study = surveyed(space, lambda p: {"y": p["a" if p["site"] == "north" else "b"]}, 30, goal)
    found = study.importance("cost", fixed={"site": "south"})
    assert list(found) == ["b", "a"]
    assert found["b"].share > 0.9


def test_an_unknown_outcome_is_refused():
    with pytest.raises(InvalidInput, match="no result for 'z'"):
        surveyed(SQUARE, lambda p: p["a"], 4).importance("z")
