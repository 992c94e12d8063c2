import json
import math

import numpy as np
import pytest

from nextbest import Categorical, InvalidInput, Maximize, Minimize, Preference, Real, Study
from nextbest.history import Goal


def at_most(limit):
    def small(o):
        return o["c"] <= limit

    return small


def test_a_goal_survives_json_and_asks_for_its_functions_by_name():
    total, first, second = np.sum, at_most(1), at_most(2)
    goal = Goal.of([Maximize("a", threshold=2), Minimize("b", of=total)], ["1 < c < 2", first, second])
    data = json.loads(json.dumps(goal.to_json()))
    assert Goal.from_json(data, {"b": total, "constraint 2": first, "constraint 3": second}) == goal
    with pytest.raises(InvalidInput, match=r"callables=\{'b'"):
        Goal.from_json(data, {})
    tasting = Goal.of(Preference(["a", "b"], challenge=True))
    assert Goal.from_json(tasting.to_json(), {}) == tasting


@pytest.mark.parametrize(
    "make",
    [
        lambda: Minimize(3),
        lambda: Minimize("y", of=3),
        lambda: Minimize("y", of="y + 1"),
        lambda: Minimize("y", of="open('file')"),
        lambda: Minimize("y", threshold=math.nan),
        lambda: Preference("taste"),
        lambda: Preference(3),
        lambda: Preference([]),
        lambda: Goal.of([Minimize(str(index)) for index in range(33)]),
    ],
)
def test_wrong_goals(make):
    with pytest.raises(InvalidInput):
        make()


@pytest.mark.parametrize(
    ("constraint", "feasible"),
    [
        ("c <= 2", [True, True, False, False]),
        ("c < 2", [True, False, False, False]),
        ("2 <= c <= 3 and x < 1", [False, True, True, False]),
        (at_most(2), [True, True, False, False]),
    ],
)
def test_feasibility_is_as_written_and_needs_a_measurement(constraint, feasible):
    study = Study({"x": Real(0, 1)}, Maximize("y"), constraints=constraint)
    assert [study.tell({"x": 0}, {"y": 1, "c": c}).feasible for c in (1, 2, 3, math.nan)] == feasible


def test_a_constraint_on_parameters_is_simply_obeyed_to_rounding_error():
    space = {name: Real(0, 1, step=0.1) for name in "ab"}
    study = Study(space, Maximize("y"), constraints=["a + b <= 0.3"], seed=0).run(
        lambda p: p["a"] + 2 * p["b"], 99
    )
    assert [trial.feasible for trial in study.trials] == [True] * 10
    assert not study.tell({"a": 1, "b": 1}, 3).feasible


@pytest.mark.parametrize(
    "of",
    [
        "sum((y - x)**2) + 0 * x",
        "sum((x - y + mean(y) - mean(y))**2)",
        lambda o: ((o["y"] - o["x"][..., None]) ** 2).sum(axis=-1),
    ],
)
def test_a_number_meets_every_entry_of_a_vector(of):
    study = Study({"x": Real(0, 5)}, Minimize("miss", of=of), seed=0)
    study.run(lambda p: {"y": np.array([1, 2, 3]) + 0.1 * p["x"]}, 9)
    assert study.best.params["x"] == pytest.approx(2 / 0.9, abs=0.1)
    assert study.best.outcomes["miss"] == pytest.approx(2, abs=0.05)


def test_a_formula_reads_choices_and_inactive_parameters():
    space = {
        "kind": Categorical(["plain", "rich"]),
        "cream": Real(1, 2, when="kind == 'rich'"),
        "size": Categorical([0.25, 0.5]),
    }
    price = np.vectorize({0.25: 3, 0.5: 5}.__getitem__)

    def cost(o):
        return o["labour"] + price(o["size"]) + np.where(o["kind"] == "rich", o["cream"], 0)

    study = Study(space, Minimize("cost", of=cost), seed=0).run(lambda p: {"labour": p["size"]}, 8)
    assert study.best.outcomes["cost"] == 3.25
    assert study.recommend().params == {"kind": "plain", "size": 0.25}


@pytest.mark.parametrize("of", ["10 * x + labour", lambda o: 10 * o["x"] + o["labour"]], ids=type)
@pytest.mark.parametrize("constraint", ["cost <= 6", lambda o: o["cost"] <= 6], ids=type)
def test_a_constraint_on_a_computed_objective(of, constraint):
    study = Study({"x": Real(0, 1)}, [Maximize("y"), Minimize("cost", of=of)], constraints=constraint, seed=0)
    study.run(lambda p: {"y": p["x"], "labour": 2 * p["x"]}, 8)
    assert [trial.feasible for trial in study.trials] == [trial.params["x"] <= 0.5 for trial in study.trials]
    assert max(trial.params["x"] for trial in study.trials[5:]) < 0.52


def test_a_missing_reading_meets_no_constraint():
    study = Study({"x": Real(0, 1)}, Minimize("y"), constraints=[lambda o: ~(o["dirt"] > 2)])
    for x, dirt in [(0.1, 1.0), (0.2, math.nan), (0.3, 3.0)]:
        study.tell({"x": x}, {"y": x, "dirt": dirt})
    assert [trial.feasible for trial in study.trials] == [True, False, False]
