import numpy as np

from nextbest import Categorical, Minimize, Preference, Real, Study
from nextbest.front.briefing import Briefing, leaders, open_question

SPACE = {"milk": Categorical(["no", "yes"]), "foam": Real(0, 1, when="milk == 'yes'"), "grind": Real(0, 1)}


def test_the_favourite_is_one_of_the_context():
    study = Study(SPACE, Preference(), seed=0)
    white, black = study.add({"milk": "yes", "foam": 1, "grind": 0}), study.add({"milk": "no", "grind": 0})
    study.prefer(white, over=black)
    assert [trial.id for trial in leaders(study, None)] == [white.id]
    assert [trial.id for trial in leaders(study, {"milk": "no"})] == [black.id]


def test_a_question_stays_open_when_a_fixed_parameter_is_inactive_in_it():
    study = Study(SPACE, Preference(), seed=0)
    asked = study.ask(2, fixed={"milk": "no"})
    assert open_question(study, {"foam": 0.5}, ()) == asked
    assert {trial.params["milk"] for trial in open_question(study, {"milk": "yes"}, ())} == {"yes"}


def test_the_outcomes_that_a_function_reads_are_judged():
    study = Study({"x": Real(0, 1)}, Minimize("miss", of=lambda outcomes: abs(outcomes["ph"] - 7)), seed=0)
    for x in np.linspace(0, 1, 10):
        study.tell({"x": x}, {"ph": 4 + 5 * x})
    assert Briefing.of(study, None).verdicts["ph"].is_useful
