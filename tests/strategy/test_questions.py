import itertools
import math

import numpy as np
import pytest

from nextbest import Categorical, Integer, Preference, Real, Study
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


def values(option):
    return np.array(list(option.params.values()))


def consistently(study, liking, questions):
    """Answer by `liking`. Returns the options' values (questions, 2, P), winner first."""
    asked = []
    for _ in range(questions):
        best, other = sorted(study.ask(2), key=lambda each: -liking(values(each)))
        study.prefer(best, over=other)
        asked.append([values(best), values(other)])
    return np.array(asked)


@pytest.mark.parametrize(("parameter", "count"), [(Real(0, 1), 2), (Real(0, 1), 3), (Integer(0, 4), 2)])
def test_a_linear_utility_is_asked_nothing_twice_nor_nearly_so(parameter, count):
    weights = np.random.default_rng(count).normal(size=count)
    study = Study(dict.fromkeys("abc"[:count], parameter), Preference(), seed=count)
    for first, second in itertools.combinations(consistently(study, weights.dot, 30), 2):
        assert min(np.abs(first - second).max(), np.abs(first - second[::-1]).max()) > 0.01


def test_a_favourite_colour_near_a_corner_is_found_and_trusted():
    rng, misses, doubts = np.random.default_rng(0), [], 0
    for seed in range(10):
        favourite = 0.5 + rng.choice([-1, 1], 3) * rng.uniform(0.25, 0.4, 3)
        study = Study(dict.fromkeys("rgb", Real(0, 1)), Preference(), seed=seed)
        consistently(study, lambda colour, top=favourite: -math.dist(colour, top), 20)
        advice = study.recommend()
        misses.append(math.dist(values(advice), favourite))
        doubts += any("pattern" in caution for caution in advice.cautions)
    assert np.mean(misses) < 0.12  # The nearest corner is at least 0.17 away.
    assert doubts <= 1


@pytest.mark.parametrize("parameter", [Categorical([0, 1, 2]), Integer(0, 2)])
def test_six_answers_always_find_the_best_of_three(parameter):
    for seed, likings in enumerate(2 * list(itertools.permutations(range(3)))):
        study = Study({"tea": parameter}, Preference(), seed=seed)
        asked = consistently(study, lambda tea, likings=likings: likings[tea[0]], 6)
        assert len(np.unique(asked[:3], axis=0)) == 3
        assert likings[study.recommend().params["tea"]] == 2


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


def test_a_slip_against_the_favourite_is_asked_again():
    def asks_again(seed):
        study = Study({"x": Integer(0, 9)}, Preference(), seed=seed)
        for low, high in itertools.combinations(range(10), 2):
            if (low, high) == (6, 9):
                study.prefer({"x": low}, over={"x": high})
            elif low:
                study.prefer({"x": high}, over={"x": low})
        return {6, 9} in ({*each.ravel()} for each in consistently(study, sum, 2))

    assert all(map(asks_again, range(3)))
