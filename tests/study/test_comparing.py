import math

import numpy as np
import pytest

from nextbest import Categorical, Integer, InvalidInput, NotReady, Preference, Real, Study
from nextbest.gp import PreferenceGP, Probit

LINE = {"x": Real(0, 10)}


def liking(option):
    return -abs(option.params["x"] - 3)


def answer(study, count, options=2, liking=liking):
    for _ in range(count):
        best, *rest = sorted(study.ask(options), key=liking, reverse=True)
        study.prefer(best, over=rest)
    return study


@pytest.mark.parametrize(
    ("goal", "options", "model"),
    [
        (Preference(), 2, None),
        (Preference(), 3, None),
        (Preference(challenge=True), 2, None),
        (Preference(), 2, PreferenceGP(likelihood=Probit())),
    ],
    ids=["pairs", "best of three", "challenge", "own model"],
)
def test_answers_lead_to_the_favourite(goal, options, model):
    study = answer(Study(LINE, goal, seed=0, model=model), 14, options)
    assert study.recommend().params["x"] == pytest.approx(3, abs=1)
    assert study.ranking()[0].trial.params["x"] == pytest.approx(3, abs=1)
    assert study.probability({"x": 3}, over={"x": 9}) > 0.8
    assert np.argmax(study.predict([{"x": x} for x in (0, 3, 6, 9)])["utility"].mean) == 1


def test_a_challenge_needs_only_one_new_sample():
    study = answer(Study(LINE, Preference(challenge=True), seed=0), 4)
    favourite = study.ranking()[0].trial
    assert favourite in study.ask(2)


def test_undo_restores_the_question_and_the_ranking():
    study = answer(Study(LINE, Preference(), seed=0), 4)
    pair = study.ask(2)
    trials, ranking = study.trials, study.ranking()
    study.prefer(pair[1], over=pair[0])
    assert study.question is None
    assert study.undo().winner == pair[1].id
    assert (study.question, study.trials, study.ranking()) == (pair, trials, ranking)


def test_questions_about_the_answers_never_change_suggestions():
    def pry(study, event):
        if study.comparisons:
            _ = study.ranking(), study.disagreements(), study.recommend()

    curious, plain = (answer(Study(LINE, Preference(), seed=0, callbacks=each), 5) for each in ([pry], []))
    assert curious.trials == plain.trials


@pytest.mark.parametrize("answers", [0, 5])
def test_a_skipped_or_spoilt_question_is_followed_by_another(answers):
    study = answer(Study(LINE, Preference(), seed=0), answers)
    skipped = study.ask(2)
    study.skip()
    assert study.question is None
    pair = study.ask(2)
    assert not set(pair) & set(skipped)
    study.fail(pair[0], "it burnt", correct=True)
    assert study.question is None
    assert pair[0].params not in [option.params for option in study.ask(2)]
    assert len(study.comparisons) == answers


def test_ties_draw_options_together():
    study = Study(LINE, Preference())
    study.prefer({"x": 1}, over={"x": 9})
    before = study.probability({"x": 1}, over={"x": 9})
    for _ in range(24):
        study.tie({"x": 1}, {"x": 9})
    assert 0.5 < study.probability({"x": 1}, over={"x": 9}) < before - 0.05
    assert study.probability({"x": 1}, over={"x": 1}) == 0.5


def test_an_answer_that_the_rest_contradict_is_listed():
    study = Study(LINE, Preference())
    for low, high in [(0, 2), (2, 4), (4, 6), (6, 8), (0, 4), (2, 6), (4, 8), (0, 6), (2, 8)] * 2:
        study.prefer({"x": high}, over={"x": low})
    assert study.disagreements() == []
    study.prefer({"x": 0}, over={"x": 8})
    assert [(each.winner.params["x"], each.loser.params["x"]) for each in study.disagreements()] == [(0, 8)]


def test_a_finite_space_never_runs_out():
    study = Study({"x": Integer(3, 4), "cup": Categorical(["tall"])}, Preference(), seed=0)
    answer(study, 8)
    assert len(study.trials) == 2
    assert study.recommend().params == {"x": 3, "cup": "tall"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s: s.tell({"x": 1}, 0.5), InvalidInput, "study.prefer"),
        (lambda s: s.prefer({"x": 1}, over=[]), InvalidInput, "two options"),
        (lambda s: s.prefer({"x": 1}, over=7), InvalidInput, "no trial 7"),
        (lambda s: s.prefer({"x": 1}, over={"X": 2}), InvalidInput, "Did you mean"),
        (lambda s: s.undo(), NotReady, "no answer"),
        (lambda s: s.skip(), NotReady, "no open question"),
        (lambda s: s.recommend(), NotReady, "answer"),
    ],
)
def test_a_refusal_changes_nothing(call, error, message):
    study = Study(LINE, Preference())
    with pytest.raises(error, match=message):
        call(study)
    assert (study.trials, study.comparisons) == ((), ())


def test_preferences_over_outcomes():
    def measure(p):
        return {"sweet": p["x"] / 10, "notes": [math.sin(p["x"] / 3), 1 - (p["x"] / 10) ** 2]}

    def taste(trial):
        return 2 * trial.outcomes["notes"][0] + 0.3 * trial.outcomes["sweet"]

    study = Study(LINE, Preference(["sweet", "notes"]), seed=0)
    with pytest.raises(NotReady, match="two complete results"):
        study.ask_comparison()
    for budget in (6, 8, 10):
        study.run(measure, budget)
        for _ in range(5):
            best, other = sorted(study.ask_comparison(), key=taste, reverse=True)
            study.prefer(best, over=other)
    assert study.recommend().params["x"] == pytest.approx(4.85, abs=1.3)
    assert study.predict([{"x": 5}, {"x": 10}])["utility"].mean.argmax() == 0
    assert len(study.ranking()) == 10
    with pytest.raises(InvalidInput, match="Tell its outcomes first"):
        study.prefer(0, over=study.ask())


@pytest.mark.parametrize("asks_again", [False, True])
def test_undo_takes_back_skips_and_answers_in_turn(tmp_path, asks_again):
    study, questions = Study(LINE, Preference(), seed=0, storage=tmp_path / "study.db"), []
    for answers in (False, True, False, False):
        questions.append([option.id for option in study.ask(2)])
        study.tie(*questions[-1]) if answers else study.skip()
    if asks_again:
        study.ask(2)
    for question, answers in zip(questions[::-1], (1, 1, 0, 0), strict=True):
        study = Study.load(tmp_path / "study.db")
        study.undo()
        assert ([option.id for option in study.question], len(study.comparisons)) == (question, answers)
    with pytest.raises(NotReady):
        study.undo()


def test_undo_keeps_the_answer_when_a_skipped_pair_is_the_only_one():
    study = Study(LINE, Preference(outcomes=["y"]), seed=0)
    study.prefer(*[study.tell({"x": x}, {"y": x}) for x in (1, 2)])
    study.skip(*study.ask_comparison())
    study.ask_comparison()
    assert study.undo() is None
    assert (len(study.comparisons), study.skipped) == (1, ())


def test_undo_keeps_the_sides_that_the_options_were_offered_on():
    study = Study(LINE, Preference(), strategy=lambda request: [{"x": 9}, {"x": 1}])
    study.add({"x": 1})
    study.prefer(*study.ask(2))
    study.undo()
    assert [option.id for option in study.question] == [1, 0]


def test_a_setting_keeps_its_one_trial():
    study = answer(Study(LINE, Preference(), seed=0), 1)
    first, second = study.trials
    assert study.add(first.params) == first
    assert study.fail(dict(first.params), "it burnt", correct=True).id == first.id
    study.prefer(first.params, over=second)
    assert [(trial.state, trial.error) for trial in study.trials] == [("done", None)] * 2


def test_nothing_is_ranked_once_every_option_is_withdrawn():
    study = answer(Study(LINE, Preference(), seed=0), 1)
    for trial in study.trials:
        study.cancel(trial, correct=True)
    assert study.ranking() == study.disagreements() == []


def test_any_answer_can_be_taken_back():
    study = Study(LINE, Preference(), seed=0)
    for winner, loser in [(1, 2), (9, 3), (3, 4)]:
        study.prefer({"x": winner}, over={"x": loser})
    question = study.ask(2)
    assert study.retract(1).winner == 2
    assert [each.winner for each in study.comparisons] == [0, 3]
    assert (study.question, study.trials[2].state) == (question, "pending")
    assert study.undo().winner == 3
    with pytest.raises(InvalidInput, match="from 0 to 0"):
        study.retract(1)
