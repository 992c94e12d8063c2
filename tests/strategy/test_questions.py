import itertools
import math

import pytest

from nextbest import Categorical, Preference, Real, Study
from nextbest.acquisition import Thompson

SQUARE = {"x": Real(0, 1), "z": Real(0, 1)}
IDEAL = {"x": 0.2, "z": 0.75}


def distance(first, second):
    return math.dist(first.values(), second.values())


def answer(study, questions, options=2):
    for _ in range(questions):
        best, *rest = sorted(study.ask(options), key=lambda each: distance(each.params, IDEAL))
        study.prefer(best, over=rest)
    return study


@pytest.mark.parametrize(
    ("challenge", "acquisition", "options"),
    [(False, None, 2), (True, None, 2), (False, Thompson(), 2), (False, None, 3)],
)
def test_every_way_of_asking_closes_in(challenge, acquisition, options):
    study = Study(SQUARE, Preference(challenge=challenge), acquisition=acquisition, seed=0)
    assert distance(answer(study, 20, options).recommend().params, IDEAL) < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_early_options_can_be_told_from_each_other_and_from_those_skipped(seed):
    study = answer(Study(SQUARE, Preference(), seed=seed), 3)
    skipped = study.ask(2)
    study.skip()
    first, second = study.ask(2)
    pairs = [skipped, (first, second), *((new, old) for new in (first, second) for old in skipped)]
    assert min(distance(a.params, b.params) for a, b in pairs) > 0.2


def test_a_question_may_hold_every_option_there_is():
    study = Study({"tea": Categorical(list("abcd"))}, Preference(), seed=0)
    study.prefer({"tea": "a"}, over=[{"tea": tea} for tea in "bcd"])
    assert sorted(each.params["tea"] for each in study.ask(5)) == list("abcd")


@pytest.mark.parametrize("seed", range(3))
def test_an_unbeaten_favourite_in_a_corner_is_recommended(seed):
    study = Study(dict.fromkeys("abcd", Real(0, 1)), Preference(), seed=seed)
    for _ in range(25):
        study.prefer(*sorted(study.ask(2), key=lambda trial: -sum(trial.params.values())))
    assert sum(study.recommend().params.values()) > 3.9


def teas(study):
    return "".join(sorted(each.params["tea"] for each in study.ask(2)))


@pytest.mark.parametrize("order", ["abc", "acb", "bac", "bca", "cab", "cba"])
def test_among_three_choices_the_favourite_meets_both_others(order):
    study, asked = Study({"tea": Categorical(list("abc"))}, Preference(), seed=3), []
    for _ in range(8):
        asked.append(teas(study))
        study.prefer(*sorted(study.question, key=lambda each: order.index(each.params["tea"])))
    assert "".join(sorted(order[:2])) in asked
    assert all(first != second for first, second in itertools.pairwise(asked))
    assert study.recommend().params == {"tea": order[0]}


@pytest.mark.parametrize("answers", [0, 4])
def test_skipping_goes_through_every_pair_before_one_comes_again(answers):
    study, asked = Study({"tea": Categorical(list("abc"))}, Preference(), seed=0), []
    for _ in range(answers):
        study.prefer(*sorted(study.ask(2), key=lambda each: each.params["tea"]))
    for _ in range(3):
        asked.append(teas(study))
        study.skip()
    assert sorted(asked) == ["ab", "ac", "bc"]
