"""Edits of the space: trials keep their meaning, and an edit that is refused leaves a study that opens."""

import pytest

from nextbest import Categorical, InvalidInput, Maximize, Ordinal, Real, Study

DOSE = {"dose": Real(0, 1)}


@pytest.mark.parametrize("kind", [Categorical, Ordinal])
def test_a_constraint_on_parameters_judges_new_and_dropped_choices_by_their_values(kind, tmp_path):
    path = tmp_path / "study.db"
    study = Study(DOSE | {"n": kind([1, 20, 30])}, Maximize("y"), constraints="n * dose <= 5", storage=path)
    for n in (1, 20):
        study.tell({"n": n, "dose": 0.5}, 1.0)
    study.change_space(DOSE | {"n": kind([8, 9, 11])})
    for n in (9, 11):
        study.tell({"n": n, "dose": 0.5}, 1.0)
    for each in (study, Study.load(path)):
        assert [trial.feasible for trial in each.trials] == [True, False, True, False]


def test_a_choice_that_the_goal_names_must_exist(tmp_path):
    path, space = tmp_path / "study.db", DOSE | {"salt": Categorical(["NaCl", "KCl"])}
    limit = "dose <= where(salt == '{}', 0.5, 1)"
    with pytest.raises(InvalidInput, match="Did you mean 'KCl'"):
        Study(space, Maximize("y"), constraints=limit.format("KCL"), storage=path)
    study = Study(space, Maximize("y"), constraints=limit.format("KCl"), storage=path)
    with pytest.raises(InvalidInput, match="cannot be 'KCl'"):
        study.change_space(DOSE | {"salt": Categorical(["NaCl", "LiCl"])})
    assert Study.load(path).space.parameters == space


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        (Ordinal(["low", "high"]), "low", Real(1, 2)),
        (Ordinal(["low", "high"]), "low", Real(1, 2, log=True)),
        (Real(0, 1), 0, Real(0.1, 1, log=True)),
    ],
)
def test_a_range_must_have_a_place_for_every_trial(before, value, after):
    study = Study({"x": before}, Maximize("y"))
    study.tell({"x": value}, 1.0)
    with pytest.raises(InvalidInput, match="trial 0 has the value"):
        study.change_space({"x": after})
