"""A result that the goal cannot use is refused whole."""

import math

import numpy as np
import pytest

from nextbest import InvalidInput, Maximize, Minimize, Real, Study

SPACE = {"x": Real(0, 1)}
Y = [1.0, 2.0, 4.0]


@pytest.mark.parametrize(
    ("of", "message"),
    [
        (lambda o: o["y"], r"shape \(3,\)"),
        ("2 * y", r"shape \(3,\)"),
        (lambda o: o["y"].sum(), "independently"),
        (lambda o: o["y"][0], "independently"),
        (lambda o: (o["y"] - o["y"].mean()).max(axis=-1), "independently"),
        (lambda o: math.fsum(o["y"]), "independently"),
        (lambda o: (o["y"] * o["x"]).sum(axis=-1), r"\[\.\.\., None\]"),
        (lambda o: o["y"][..., 5], "IndexError"),
        (lambda o: "low", "ValueError"),
        (lambda o: o["Y"].sum(axis=-1), "reads 'Y'.* has 'y'"),
        ("sum(yy)", "reads 'yy'.* has 'y'"),
    ],
)
def test_a_faulty_objective(of, message):
    study = Study(SPACE, Maximize("score", of=of))
    with pytest.raises(InvalidInput, match=message):
        study.tell({"x": 0.5}, {"y": Y})
    assert study.trials == ()


@pytest.mark.parametrize("of", [lambda o: np.log(-o["y"]).sum(axis=-1), "1 / (y[0] - 1)"])
def test_a_measurement_is_kept_where_the_objective_is_undefined(of, caplog):
    study = Study(SPACE, Maximize("score", of=of))
    trial = study.tell(study.ask(), {"y": Y})
    assert (trial.state, trial.outcomes["y"].tolist(), study.best) == ("done", Y, None)
    assert "NaN or infinite for y" in caplog.text


@pytest.mark.parametrize(
    ("constraint", "message"),
    [("impurty <= 2", "reads 'impurty'.* has 'impurity'"), (lambda o: o["impurity"] - 2, "must return True")],
)
def test_a_faulty_constraint(constraint, message):
    study = Study(SPACE, Maximize("yield"), constraints=[constraint])
    with pytest.raises(InvalidInput, match=message):
        study.tell(study.ask(), {"yield": 1, "impurity": 1})
    assert study.trials[0].state == "pending"


@pytest.mark.parametrize("earlier", [0, 2])
def test_a_misspelt_name_is_put_right_by_telling_again(earlier):
    study = Study(SPACE, Minimize("loss"))
    for x in range(earlier):
        study.tell({"x": x}, 1.0)
    trial = study.ask()
    with pytest.raises(InvalidInput, match="Did you mean 'loss'"):
        study.tell(trial, {"los": 0.3})
    assert study.trials[-1] == trial
    assert study.tell(trial, {"loss": 0.3}) == study.best
    assert "los" not in study.to_frame()


def test_what_is_merely_missing_is_no_fault():
    study = Study(SPACE, Minimize("miss", of="sum(y) + z"))
    study.tell({"x": 0.1}, {"y": math.nan, "z": 1})
    study.tell({"x": 0.2}, {"y": [1, math.nan], "z": 1})
    study.tell({"x": 0.3}, {"y": [1, 2]})
    assert study.best is None
    assert study.tell({"x": 0.4}, {"y": [1, 2], "z": 1, "seconds": 5}).outcomes["miss"] == 4


def test_an_objective_that_reads_an_inactive_parameter_is_shown_the_way_out(caplog):
    space = SPACE | {"dose": Real(0, 1, when="x > 0.5")}
    Study(space, Minimize("cost", of="y + dose")).tell({"x": 0.1}, 2)
    assert "where(condition" in caplog.text
    study = Study(space, Minimize("cost", of="y + where(x > 0.5, dose, 0)"))
    assert study.tell({"x": 0.1}, 2).outcomes["cost"] == 2
