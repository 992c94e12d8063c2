import math

import numpy as np
import pytest

from nextbest import Above, Below, Bounded, Maximize, Minimize, Real, Study

SPACE = {"x": Real(0, 1)}
POSITIVE = {"b": Bounded(0, 10)}


@pytest.mark.parametrize(
    ("constraint", "reading", "kinds", "is_proved"),
    [
        ("b <= 2", Below(0.05), None, True),
        ("a <= 2", Above(5), None, True),
        ("b < 2", Below(2), None, True),
        ("b <= 2", Below(5), None, False),
        ("b <= 2", Above(1), None, False),
        ("b >= 0", Below(1), None, False),
        ("b >= 0", Below(1), POSITIVE, True),
        ("abs(b - 7) >= 1", Above(5), None, False),
        ("abs(b - 7) >= 1", Above(8), None, True),
        ("b + sum(v) + x <= 5", Below(2), None, True),
        (lambda o: o["b"] <= 2, Below(1), None, True),
        (lambda o: o["b"] <= 2, Above(1), None, False),
    ],
)
def test_a_limit_is_feasible_only_if_it_proves_the_constraint(constraint, reading, kinds, is_proved):
    study = Study(SPACE, Maximize("a"), constraints=constraint, outcomes=kinds)
    assert study.tell({"x": 0}, {"a": 1, "b": reading, "v": [1, 2]}).feasible == is_proved


@pytest.mark.parametrize(
    ("of", "a", "b", "kinds", "expected"),
    [
        ("a - b", 9, Below(2), None, Above(7)),
        (lambda o: o["a"] - o["b"], Below(9), Above(2), None, Below(7)),
        ("a - b", Above(9), Above(2), None, math.nan),
        ("a / b", 8, Below(2), None, math.nan),
        ("a / b", 8, Below(2), POSITIVE, Above(4)),
        ("min(a, 5)", Above(9), 0, None, 5),
        ("abs(a - 7)", Above(5), 0, None, math.nan),
        ("2 * a", 3, Below(1), None, 6),
    ],
)
def test_an_objective_computed_from_limits(of, a, b, kinds, expected):
    study = Study(SPACE, Maximize("score", of=of), outcomes=kinds)
    np.testing.assert_equal(study.tell({"x": 0}, {"a": a, "b": b}).readings["score"], expected)


@pytest.mark.parametrize(
    ("aim", "results", "best"),
    [
        (Maximize, [90, Above(90)], 1),
        (Maximize, [Above(90), 91], 1),
        (Maximize, [Below(5), 1], 1),
        (Minimize, [Above(1), 50], 1),
        (Minimize, [0.05, Below(0.05), 0.06], 1),
        (Maximize, [Below(5)], 0),
    ],
)
def test_the_best_is_credited_with_no_more_than_is_known(aim, results, best):
    study = Study(SPACE, aim("y"))
    for result in results:
        study.tell({"x": 0}, result)
    assert study.best.id == best


def test_so_is_the_front():
    study = Study(SPACE, [Maximize("a"), Minimize("b")])
    for result in ([Below(9), 2], [1, 2], [Below(9), 1], [Above(5), 3], [5, 3], [4, Above(0)]):
        study.tell({"x": 0}, result)
    assert [trial.id for trial in study.pareto] == [3, 1, 2]


def test_lack_of_memory_does_not_pass_for_a_missing_value():
    def score(outcomes):
        if np.any(outcomes["y"] > 5):
            raise MemoryError
        return outcomes["y"]

    study = Study(SPACE, Maximize("score", of=score))
    study.tell({"x": 0}, {"y": 1})
    with pytest.raises(MemoryError):
        study.tell({"x": 0}, {"y": 9})
