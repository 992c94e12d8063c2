import json
import math
import pickle
from decimal import Decimal

import numpy as np
import pytest

from nextbest import Minimize, Study
from nextbest.space import Categorical, Integer, Mixture, Ordinal, Real, Space
from nextbest.support.errors import InvalidInput

SPACE = Space(
    {
        "nesterov": Categorical([True, False], when="momentum > 0.5"),
        "lr": Real(1e-5, 1e-1, log=True),
        "dropout": Real(0, 0.5, step=0.05),
        "depth": Integer(2, 12),
        "batch": Ordinal([16, 64, 256]),
        "optimizer": Categorical(["adam", "sgd", None]),
        "momentum": Real(0, 1, when="optimizer == 'sgd'"),
    }
)
ADAM = {"lr": 1e-3, "dropout": 0.15, "depth": 7, "batch": 64, "optimizer": "adam"}
SGD = {"nesterov": False, **ADAM, "optimizer": "sgd", "momentum": 0.75}


def levels(parameter):
    space = Space({"x": parameter})
    return [space.decode(point)["x"] for point in space.region().listing(10_000)]


def test_points_are_positions_and_indices():
    np.testing.assert_allclose(SPACE.encode([SGD]), [[1, 0.5, 0.3, 0.5, 0.5, 1, 0.75]])
    assert SPACE.encode([]).shape == (0, 7)


@pytest.mark.parametrize("params", [ADAM, SGD])
def test_decode_undoes_encode(params):
    decoded = SPACE.decode(SPACE.encode([params])[0])
    assert decoded == pytest.approx(params)
    assert list(map(type, decoded.values())) == list(map(type, params.values()))


@pytest.mark.parametrize(
    ("low", "high", "step"), [("0.3", "1.0", "0.1"), ("-1.15", "2", "0.07"), ("1e-9", "9e-9", "2e-10")]
)
def test_levels_print_as_typed(low, high, step):
    count = int((Decimal(high) - Decimal(low)) / Decimal(step)) + 1
    expected = [float(Decimal(low) + k * Decimal(step)) for k in range(count)]
    assert levels(Real(float(low), float(high), step=float(step))) == expected


def test_steps_that_are_not_decimals_reach_the_top():
    assert levels(Real(0, 1, step=1 / 3)) == [0, 1 / 3, 2 / 3, 1]
    assert levels(Real(0.1, math.pi, step=(math.pi - 0.1) / 7))[7:] == [math.pi]
    assert levels(Integer(1, 11, step=3)) == [1, 4, 7, 10]


@pytest.mark.parametrize(("low", "high"), [(0.001, 3), (2e-18, 5e-13), (0.1, 0.7), (1e-300, 1e300)])
@pytest.mark.parametrize("log", [False, True])
def test_bounds_are_hit_exactly_and_never_passed(low, high, log):
    space = Space({"x": Real(low, high, log=log)})
    values = [space.decode(np.array([x]))["x"] for x in (-5, 0, 1e-17, 1 - 1e-16, 1, 5)]
    assert values[:2] == [low, low]
    assert values[-2:] == [high, high]
    assert values == sorted(values)


def test_check_gives_plain_values_in_order_without_inactive_ones():
    given = {"momentum": np.nan, **ADAM, "depth": np.float64(7), "batch": 64.0, "nesterov": True}
    assert repr(SPACE.check(given)) == repr(ADAM)


def test_history_may_lie_outside_the_bounds_and_off_the_step():
    params = SPACE.check({**ADAM, "lr": 10, "dropout": 0.123, "depth": 22})
    columns = SPACE.columns(SPACE.encode([params]))
    assert [columns[name][0] for name in ("lr", "dropout", "depth")] == pytest.approx([10, 0.123, 22])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dept": 3}, "Did you mean 'depth'"),
        ({"depth": 2.5}, "'depth' must be a whole number"),
        ({"depth": True}, "must be a number"),
        ({"lr": "0.1"}, "must be a number"),
        ({"lr": math.nan}, "finite"),
        ({"lr": 0}, "log scale"),
        ({"batch": 32}, "not one of its choices"),
        ({"optimizer": "Adam"}, "Did you mean 'adam'"),
        ({"optimizer": {"adam"}}, "must be text"),
        ({"optimizer": "sgd"}, "no value for 'momentum', which is active because"),
    ],
)
def test_check_names_the_fault(change, message):
    with pytest.raises(InvalidInput, match=message):
        SPACE.check(ADAM | change)


def test_a_partial_check_drops_only_what_is_surely_inactive():
    assert SPACE.check({"momentum": 0.2}, partial=True) == {"momentum": 0.2}
    assert SPACE.check({"momentum": 0.2, "optimizer": "adam"}, partial=True) == {"optimizer": "adam"}


def test_true_is_not_one():
    space = Space({"c": Categorical([1, True, "1", 0, False, None])})
    rows = [space.check({"c": choice}) for choice in (1.0, np.True_, "1", 0, False, None)]
    assert space.encode(rows)[:, 0].tolist() == [0, 1, 2, 3, 4, 5]
    assert Space({"c": Categorical([1, 0])}) != Space({"c": Categorical([True, False])})


def test_a_condition_holds_if_its_active_parameters_settle_it():
    space = Space(
        {
            "a": Categorical(["x", "y"]),
            "b": Integer(0, 3, when="a == 'x'"),
            "either": Categorical([0], when="a == 'y' or b > 1"),
            "unlike": Categorical([0], when="not b == 3"),
        }
    )
    assert list(space.decode(np.array([1.0, 0, 0, 0]))) == ["a", "either"]
    assert list(space.decode(np.array([0.0, 0, 0, 0]))) == ["a", "b", "unlike"]


def test_rows_of_an_earlier_space_are_encoded():
    old = {"lr": 0.0, "dropout": 0.1, "batch": 40, "optimizer": "lion", "gone": 1}
    np.testing.assert_allclose(SPACE.encode([old]), [[0, 0, 0.2, 0.5, 0.25, -1, 0.5]])
    assert SPACE.columns(SPACE.encode([old]))["optimizer"][0] is None


def test_columns_keep_leading_axes_and_slopes():
    points = np.broadcast_to(SPACE.encode([ADAM, SGD]), (3, 2, 7))
    columns = SPACE.columns(points)
    assert columns["dropout"].tolist() == [[0.15, 0.15]] * 3
    assert columns["nesterov"][0].tolist() == [None, False]
    np.testing.assert_array_equal(columns["momentum"][0], [np.nan, 0.75])
    nudged = SPACE.columns(points + 1e-7, ["depth", "batch"])
    np.testing.assert_allclose([(nudged[name] - columns[name])[0, 0] / 1e-7 for name in nudged], [10, 384])


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("a + bb <= 1", "'a \\+ bb <= 1', names 'bb'.*Did you mean 'b'"),
        ("a * b == 0.5", "nonlinear equality"),
        ("c == 'x' or a ** 2 == 0.5", "nonlinear equality"),
        ("a + b", "not true or false"),
        ("c == 'z'", "not one of its choices"),
        ("c == x", "quotes"),
        ("c + a < 1", "Cannot compute"),
        ("sum(a) < 1", "not a vector"),
        ("sum(a * [1, 2]) < 1", "list"),
        ("a < pi", "`pi`"),
        (Mixture(["a", "c"]), "Real or an Integer"),
        (Mixture(["a", "bb"]), "Did you mean 'b'"),
        (True, "must be an expression"),
    ],
)
def test_bad_constraints_are_refused(constraint, message):
    parameters = {"a": Real(0, 1), "b": Real(0, 1), "c": Categorical(["x", "y"]), "pi": Real(0, 1)}
    with pytest.raises(InvalidInput, match=message):
        Space(parameters, [constraint])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "needs a mapping"),
        ({"x": (0, 1)}, "not a parameter"),
        ({1: Real(0, 1)}, "must be text"),
        ({f"x{i}": Real(0, 1) for i in range(1001)}, "limit is 1,000"),
        ({"a": Real(0, 1, when="b > 0"), "b": Real(0, 1, when="a > 0")}, "circle"),
        ({"a": Real(0, 1, when="z > 0")}, "condition of 'a'"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(InvalidInput, match=message):
        Space(parameters)


STORED = """{
 "parameters": [
  {"name": "a", "type": "real", "low": 0.0, "high": 1.0, "log": false, "step": 0.5, "when": null},
  {"name": "n", "type": "integer", "low": 0, "high": 4, "log": false, "step": 1, "when": null},
  {"name": "o", "type": "ordinal", "values": ["S", "L"], "when": "n > 0"},
  {"name": "c", "type": "categorical", "choices": [true, null], "descriptors": [[1.0], [2.0]], "when": null}],
 "constraints": [
  {"type": "expression", "text": "a <= 1"},
  {"type": "mixture", "names": ["a", "n"], "total": 1.0, "at_most": 1},
  {"type": "callable", "name": "bool"}],
 "candidates": {"a": [1.0, 0.0], "n": [0, 1], "o": [null, "L"], "c": [null, true]}}"""


def test_the_stored_form_stays_as_it_is():
    space = Space.from_json(json.loads(STORED), callables={"bool": bool})
    assert space.parameters["o"] == Ordinal(["S", "L"], when="n > 0")
    assert space.to_json() == json.loads(STORED)
    assert pickle.loads(pickle.dumps(space)) == space


def test_a_missing_function_or_damage_is_reported():
    with pytest.raises(InvalidInput, match="function 'bool'"):
        Space.from_json(json.loads(STORED))
    with pytest.raises(InvalidInput, match="newer"):
        Space.from_json(json.loads(STORED.replace("ordinal", "permutation")))


def test_two_lambdas_stay_two():
    space = Space({"x": Real(0, 1)}, [lambda p: p["x"] > 0.2, lambda p: p["x"] < 0.4])
    assert Space.from_json(space.to_json(), space.callables).constraints == space.constraints


def test_tabulated_conditions_agree_with_evaluated_ones(monkeypatch):
    parameters = {
        "model": Categorical(["a", "b", None, 3]),
        "depth": Ordinal([1, 2, 8], when="model != 'a'"),
        "size": Ordinal(["s", "m", "l"]),
        "rate": Real(0, 1, when="depth > 1.5 or size == 'l'"),
        "decay": Real(0, 1, when="not (depth > 8) and model in ['b', 3]"),
    }
    points = np.random.default_rng(0).uniform(-1, 3, (2000, 5))
    tabulated = Space(parameters).features(points)
    monkeypatch.setattr("nextbest.space.coding.TABLE_ROWS", 0)
    assert np.array_equal(Space(parameters).features(points), tabulated)


RIG = {
    "angle": Real(0, 360, periodic=True),
    "penalty": Real(1e-3, 100, log=True, zero=True, guess=0),
    "layers": Categorical([(8,), (8, 8), (True, (1, 2)), (1, (1, 2))], guess=[8, 8]),
    "depth": Ordinal([3, None], guess=None),
    "n": Integer(1, 5, guess=None),
}


def test_angles_zeros_tuples_and_guesses_are_stored_only_where_used():
    data = json.loads(json.dumps(Space(RIG).to_json()))
    assert Space.from_json(data).parameters == RIG
    assert Space.from_json(data).guess == {"penalty": 0, "layers": (8, 8), "depth": None}
    assert list(data["parameters"][-1]) == ["name", "type", "low", "high", "log", "step", "when"]
    assert list(Space({"x": Real(0, 1)}).to_json()["parameters"][0]) == list(data["parameters"][-1])


def test_tuples_in_a_table_of_candidates():
    space = Space({"layers": Categorical([(8, 4), (8, 8)])}, candidates=[{"layers": (8, 8)}])
    (point,) = Space.from_json(json.loads(json.dumps(space.to_json()))).region().listing(5)
    assert space.decode(point) == {"layers": (8, 8)}
    assert space.columns(point)["layers"].item() == (8, 8)


def test_a_stored_study_finds_the_seam_the_zero_and_the_tuple(tmp_path):
    def loss(p):
        return -np.cos(np.radians(p["angle"] + 2)) + np.log1p(2e3 * p["penalty"]) / 10 - sum(p["layers"]) / 20

    parameters = {"angle": RIG["angle"], "penalty": RIG["penalty"], "layers": Categorical([(8,), (8, 8)])}
    Study(parameters, Minimize("loss"), seed=0, storage=tmp_path / "study.db").run(loss, 25)
    best = Study.load(tmp_path / "study.db").best.params
    assert (best["penalty"], best["layers"]) == (0, (8, 8))
    assert abs((best["angle"] + 182) % 360 - 180) < 8


def test_a_study_with_a_trial_at_zero_is_narrowed_and_plotted():
    plot = pytest.importorskip("nextbest.plot")
    study = Study({"x": RIG["penalty"]}, Minimize("loss"), seed=0)
    for x in (0, 0.01, 0.1, 1, 10, 100):
        study.tell({"x": x}, np.log1p(x))
    study.change_space({"x": Real(0.01, 100, log=True, zero=True)})
    low, high = plot.slice_1d(study, "x").get_xlim()
    assert -0.01 < low < 0 and high == 100
