import numpy as np

from nextbest import Binary, Categorical, Maximize, Minimize, Preference, Real, Study
from nextbest.advice import validation
from nextbest.advice.naming import Naming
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


def told(results, goal=None, **keywords):
    study = Study({"x": Real(0, 1)}, goal or Maximize("y"), seed=0, **keywords)
    for x, result in results:
        study.tell({"x": x}, result)
    return study


def test_a_lucky_result_is_named_by_its_row_with_the_reason_for_passing_it_over():
    rng = np.random.default_rng(0)
    results = [(x, 5 * x + rng.normal()) for x in np.repeat(np.linspace(0, 1, 5), 6)]
    briefing = Briefing.of(told([*results, (0.75, 6.5)]), None, Naming(range(2, 33)))
    remarks = " ".join(briefing.remarks)
    assert "It was tried in rows 26, 27, 28, 29, 30 and 31" in remarks
    assert "The best measured y is 6.5, in row 32, but all the results together suggest" in remarks
    assert "No setting was run twice" not in remarks
    assert [each["row"] for each in briefing.record()["best"]] == [32]


def test_a_best_result_that_is_no_longer_allowed_and_unmeasured_noise_are_mentioned():
    study = told((x, x) for x in np.linspace(0, 1, 10))
    study.change_space({"x": Real(0, 0.5)})
    remarks = " ".join(Briefing.of(study, None).remarks)
    assert "in trial 9, but its setting is outside what is now allowed" in remarks
    assert "No setting was run twice" in remarks


def test_a_pass_or_fail_is_forecast_as_a_chance():
    study = told(((x, x > 0.4) for x in np.linspace(0, 1, 20)), outcomes={"y": Binary()})
    briefing = Briefing.of(study, None)
    assert "% chance to pass" in str(briefing.forecasts["y"])
    assert "Brier" in briefing.verdicts["y"].text


def test_the_results_are_cross_validated_once_for_all_that_is_shown(monkeypatch):
    calls, refitted = [], validation._refitted
    monkeypatch.setattr(validation, "_refitted", lambda *given: calls.append(1) or refitted(*given))
    study = told((x, x) for x in np.linspace(0, 1, 10))
    briefing = Briefing.of(study, {"x": 0.5})
    assert briefing.cautions == study.recommend({"x": 0.5}).cautions
    assert study.cross_validate({"x": 0.5})["y"].r_squared > 0.9
    assert len(calls) == validation.FOLDS


def test_arbitrary_answers_are_not_trusted_and_careful_ones_are():
    def is_trusted(seed, answers, careful):
        rng, study = np.random.default_rng(seed), Study(dict.fromkeys("ab", Real(0, 1)), Preference(), seed=0)
        for pair in rng.random((answers, 2, 2)):
            ordered = sorted(pair, key=lambda each: np.sum((each - 0.3) ** 2)) if careful else pair
            study.prefer(*(dict(zip("ab", each, strict=True)) for each in ordered))
        warned = any("do not yet show a pattern" in each for each in study.recommend().cautions)
        assert warned == ("cannot be trusted" in Briefing.of(study, None).heading)
        return not warned

    assert sum(is_trusted(seed, 12, careful=False) for seed in range(6)) <= 1
    assert sum(is_trusted(seed, 20, careful=True) for seed in range(6)) >= 5


def test_limits_of_one_are_not_taken_for_passes():
    briefing = Briefing.of(told((x, "<1") for x in np.linspace(0, 1, 5)), None)
    assert "chance" not in str(briefing.forecasts["y"])


def test_huge_results_get_a_finite_error():
    assert (
        "inf" not in Briefing.of(told((x, 1e200 * x) for x in np.linspace(0, 1, 9)), None).verdicts["y"].text
    )
