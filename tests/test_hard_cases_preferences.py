"""Answers that trip preference models up, all under default settings and over several seeds."""

import math

import numpy as np
import pytest

from nextbest import InvalidInput, Preference, Real, Study

SQUARE = {"x": Real(0, 1), "z": Real(0, 1)}

each_seed = pytest.mark.parametrize("seed", range(5))


def items(count, seed):
    """Settings that lie well apart."""
    return [dict(trial.params) for trial in Study(SQUARE, Preference(), seed=seed, initial=count).ask(count)]


def distance(first, second):
    return math.dist(first.values(), second.values())


@each_seed
def test_the_first_pair(seed):
    a, b = Study(SQUARE, Preference(), seed=seed).ask(2)
    assert distance(a.params, b.params) > 0.25


@each_seed
def test_one_item_in_25_comparisons(seed):
    champion, *rivals = items(26, seed)
    study = Study(SQUARE, Preference(), seed=seed)
    for rival in rivals:
        study.prefer(champion, over=rival)
    assert (len(study.trials), len(study.comparisons)) == (26, 25)
    assert {each.winner for each in study.comparisons} == {0}
    assert study.ranking()[0].trial.params == champion


@pytest.mark.parametrize(
    "options",
    [
        *(items(4, seed) for seed in range(5)),
        *(
            [{"x": x, "z": 0.5} for x in xs]
            for xs in [(0.1, 0.35, 0.6, 0.9), (0.1, 0.5, 0.9, 0.3), (0.2, 0.4, 0.8, 0.6)]
        ),
    ],
)
def test_a_cycle_above_a_loser(options):
    a, b, c, d = options
    study = Study(SQUARE, Preference(), seed=0)
    for winner, loser in [(a, b), (b, c), (c, a), (a, d), (b, d), (c, d)]:
        study.prefer(winner, over=loser)
    *cycle, last = study.ranking()
    assert last.trial.params == d
    assert cycle[0].mean - cycle[-1].mean < cycle[-1].mean - last.mean


@each_seed
def test_five_wins_and_two_losses(seed):
    a, b = items(2, seed)
    study = Study(SQUARE, Preference(), seed=seed)
    for won in np.random.default_rng(seed).permutation(7) < 5:
        study.prefer(*((a, b) if won else (b, a)))
    assert study.ranking()[0].trial.params == a
    assert 0.65 < study.probability(a, over=b) < 0.97  # 0.86 from a uniform prior on A's chance of winning


def test_one_flipped_answer_among_twelve():
    moves = []
    for seed in range(4):
        favourite = dict(zip(SQUARE, np.random.default_rng(seed).uniform(0.2, 0.8, 2), strict=True))
        honest, answers = Study(SQUARE, Preference(), seed=seed), []
        for _ in range(12):
            answers.append(
                sorted((each.params for each in honest.ask(2)), key=lambda p, top=favourite: distance(p, top))
            )
            honest.prefer(*answers[-1])
        before = honest.recommend().params
        for flipped in range(seed % 2, 12, 2):
            study = Study(SQUARE, Preference(), seed=seed)
            for index, pair in enumerate(answers):
                study.prefer(*(pair[::-1] if index == flipped else pair))
            moves.append(distance(study.recommend().params, before))
    assert np.mean(np.array(moves) < 0.15) > 0.5, moves


def test_an_item_against_itself():
    study = Study(SQUARE, Preference(), seed=0)
    a, b = study.ask(2)
    new = {"x": 0.5, "z": 0.5}
    for first, second in [(a, a), (a, dict(a.params)), (a.id, [b, a]), (new, dict(new))]:
        with pytest.raises(InvalidInput, match="with itself"):
            study.prefer(first, over=second)
    with pytest.raises(InvalidInput, match="with itself"):
        study.tie(a, a)
    assert (len(study.trials), study.comparisons) == (2, ())
