import tracemalloc

import numpy as np
import pandas as pd
import pytest

from nextbest.space import Categorical, Design, Integer, Real, Space
from nextbest.support.errors import InvalidInput, NoFeasiblePoint

PARAMETERS = {
    "x": Real(0.01, 3, log=True),
    "c": Categorical(["a", None]),
    "n": Integer(0, 9, when="c == 'a'"),
}
ROWS = [{"x": 0.3, "c": "a", "n": 2}, {"x": 1 / 7, "c": None}, {"x": 2.9, "c": "a", "n": 7}]


def listed(space, **fixed):
    return [space.decode(point) for point in space.region(fixed).listing(1)]


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        pd.DataFrame(ROWS).assign(result=1.0),
        pd.DataFrame(ROWS).convert_dtypes(),
        pd.DataFrame(ROWS).astype({"c": "category"}),
        {"n": [2, None, 7], "x": np.array([0.3, 1 / 7, 2.9]), "c": ["a", None, "a"]},
        [(0.3, "a", 2), (1 / 7, None, 0), (2.9, "a", 7)],
    ],
)
def test_rows_come_back_exactly(table):
    space = Space(PARAMETERS, candidates=table)
    assert repr(listed(space)) == repr(ROWS)
    np.testing.assert_array_equal(space.encode(ROWS), space.region().listing(1))
    assert Space(PARAMETERS, candidates=space.candidates) == space == Space.from_json(space.to_json())


def test_duplicates_and_rows_outside_the_space_are_left_out(caplog):
    strays = [{"x": 1 / 7, "c": None, "n": 5}, {"x": 4, "c": None}, {"x": 1, "c": "b"}, {**ROWS[0], "n": 2.5}]
    space = Space(PARAMETERS, ["x < 2"], candidates=ROWS + strays + ROWS)
    assert listed(space) == ROWS[:2]
    assert "3 candidates do not fit" in caplog.text


def test_a_context_picks_rows():
    space = Space(PARAMETERS, candidates=ROWS)
    assert listed(space, c="a") == ROWS[::2]
    assert listed(space, x=0.3) == ROWS[:1]
    with pytest.raises(NoFeasiblePoint, match=r"'x': 0\.5"):
        listed(space, x=0.5)
    with pytest.raises(NoFeasiblePoint, match="x > 5"):
        listed(Space(PARAMETERS, ["x > 5"], candidates=ROWS))


def test_repair_goes_to_the_nearest_feasible_row():
    space = Space({"x": Real(0, 1)}, ["x < 0.8"], candidates={"x": [0.1, 0.5, 0.9]})
    points, feasible = space.region().repair(np.array([[0.2], [0.5], [0.9]]))
    assert points[feasible, 0].tolist() == [0.1, 0.5, 0.5]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "no rows"),
        ({"X": [1], "c": ["a"]}, "no column 'x'. Did you mean 'X'"),
        ({"x": [1, 2], "c": ["a"]}, "equally long"),
        ([{"x": "n.d.", "c": None}], "Row 0 of candidates has 'n.d.' for 'x'"),
        ([{"x": 1, "c": "a"}], "None for 'n'"),
        ([{"x": 1, "c": {"a"}}], "cannot be a choice"),
        ([{"x": 9, "c": None}], "No row of candidates fits.*9 for 'x'"),
    ],
)
def test_unusable_tables_are_refused(table, message):
    with pytest.raises(InvalidInput, match=message):
        Space(PARAMETERS, candidates=table)


def test_a_large_table_takes_a_few_times_its_own_memory():
    table = np.random.default_rng(0).random((200_000, 8))
    tracemalloc.start()
    space = Space({f"x{i}": Real(0, 2) for i in range(8)}, ["x0 + x1 <= 1"], candidates=table)
    points = Design().points(space.region(), 5, np.empty((0, 8)), 5, seed=0)
    count = len(space.region().listing(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == np.sum(table[:, 0] + table[:, 1] <= 1)
    assert all((table == list(space.decode(point).values())).all(axis=1).any() for point in points)
    assert peak < 4 * table.nbytes
