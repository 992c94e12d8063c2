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


def test_a_dropped_choice_can_still_be_predicted_and_told():
    study = Study(DOSE | {"salt": Categorical(["a", "b", "c"])}, Maximize("y"), seed=0)
    for y, salt in enumerate("abc"):
        study.tell({"dose": 0.5, "salt": salt}, y)
    waiting = study.add({"dose": 0.1, "salt": "c"})
    study.change_space(DOSE | {"salt": Categorical(["a", "b"])})
    expected = study.predict(study.best)["y"].mean
    assert study.predict(study.best.params)["y"].mean == expected
    assert study.predict(study.to_frame())["y"].mean[2] == pytest.approx(expected)
    assert study.tell(dict(waiting.params), 1.0).id == waiting.id
    with pytest.raises(InvalidInput, match="cannot be 'd'"):
        study.predict({"dose": 0.5, "salt": "d"})


def aiming_at(target, limit=9):
    def is_pure(outcomes):
        return outcomes["y"] <= limit

    return {"score": lambda outcomes: -abs(outcomes["y"] - target), "is_pure": is_pure}


@pytest.mark.parametrize(("other", "name"), [(aiming_at(4), "score"), (aiming_at(1, limit=2), "is_pure")])
def test_another_function_of_the_same_name_is_noticed(other, name, tmp_path):
    def opened(functions):
        return Study(
            DOSE, Maximize("score", of=functions["score"]), constraints=functions["is_pure"], storage=path
        )

    path = tmp_path / "study.db"
    for y in (1, 4):
        opened(aiming_at(1)).tell({"dose": y / 10}, {"y": y})
    for reopen in (opened, lambda functions: Study.load(path, callables=functions)):
        with pytest.raises(InvalidInput, match=f"'{name}' is not the one.*rescore=True"):
            reopen(other)
    assert Study.load(path, callables=other, rescore=True).trials == opened(other).trials
    with pytest.raises(InvalidInput, match="is not the one"):
        opened(aiming_at(1))
