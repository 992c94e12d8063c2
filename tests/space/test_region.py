import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from nextbest.space import Categorical, Integer, Mixture, Ordinal, Real, Space
from nextbest.support.errors import InvalidInput, NoFeasiblePoint


def alike(count, parameter):
    return {f"x{i}": parameter for i in range(count)}


def total(count):
    return " + ".join(f"x{i}" for i in range(count))


def values(region, points):
    return np.array([list(region.decode(point).values()) for point in points])


def sampled(space, count=1000, **fixed):
    region = space.region(fixed)
    return values(region, region.sample(count, np.random.default_rng(0)))


def gap(sample, distribution):
    """The largest distance between a column's distribution and the true one."""
    return stats.ks_1samp(sample, distribution.cdf).statistic.max()


def test_levels_are_equally_likely_and_logs_are_log_uniform():
    parameters = {"n": Integer(1, 4), "c": Categorical([1, 2, 3, 4]), "o": Ordinal([1, 2, 3, 4])}
    sample = sampled(Space(parameters | {"x": Real(2e-18, 5e-13, log=True)}), 2000)
    for column in sample.T[:3]:
        np.testing.assert_allclose(np.bincount(column.astype(int))[1:], 500, rtol=0.15)
    assert gap(sample[:, 3], stats.loguniform(2e-18, 5e-13)) < 0.04


@pytest.mark.parametrize(("count", "sign", "rest"), [(12, "==", 11), (12, "<=", 12), (60, "==", 59)])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e4])
def test_a_simplex_is_sampled_evenly(count, sign, rest, unit):
    sample = sampled(Space(alike(count, Real(0, unit)), [f"{total(count)} {sign} {unit}"]), 500) / unit
    assert len(sample) == 500
    assert gap(sample, stats.beta(1, rest)) < 0.1
    excess = sample.sum(axis=1) - 1
    assert (np.abs(excess) if sign == "==" else excess).max() < min(1e-9 / unit, 1e-11)


def test_ordered_values_are_order_statistics():
    sample = sampled(Space(alike(12, Real(0, 1)), [" < ".join(alike(12, None))]))
    assert (np.diff(sample) > 0).all()
    assert max(gap(sample[:, i], stats.beta(i + 1, 12 - i)) for i in range(12)) < 0.07


@pytest.mark.parametrize("band", ["0 <= x0 - x1 <= 1e-9", "x0 <= x1 and x1 <= x0"])
def test_a_thin_band_is_sampled_along_its_length(band):
    assert gap(sampled(Space(alike(2, Real(0, 1)), [band])), stats.uniform()) < 0.06


def test_logs_stay_log_uniform_under_linear_constraints():
    logs = np.log10(sampled(Space(alike(2, Real(1e-8, 1, log=True)), ["x0 <= x1"]))) / 8 + 1
    assert max(gap(logs[:, 0], stats.beta(1, 2)), gap(logs[:, 1], stats.beta(2, 1))) < 0.06


def test_a_few_of_many_ingredients():
    sample = sampled(Space(alike(10, Real(0, 1)), [Mixture(list(alike(10, None)), at_most=3)]))
    assert np.count_nonzero(sample, axis=1).max() == 3
    np.testing.assert_allclose(sample.sum(axis=1), 1, atol=1e-12)
    np.testing.assert_allclose(np.mean(sample > 0, axis=0), 0.3, atol=0.05)
    assert gap(sample[sample > 0], stats.beta(1, 2)) < 0.04


def test_a_tiny_ball_finds_its_own_starts_and_is_filled():
    ball = " + ".join(f"(x{i} - 0.3) ** 2" for i in range(10))
    sample = sampled(Space(alike(10, Real(-1, 1)), [f"{ball} <= 0.01"]))
    assert gap((np.linalg.norm(sample - 0.3, axis=1) / 0.1) ** 10, stats.uniform()) < 0.15


@pytest.mark.parametrize(
    "ring",
    [
        "0.5 <= x0**2 + x1**2 <= 0.6",
        "0.5 <= x0**2 + x1**2 <= 0.500001",
        lambda p: 0.5 <= p["x0"] ** 2 + p["x1"] ** 2 <= 0.6,
    ],
)
def test_a_ring_is_sampled_all_round(ring):
    x, y = sampled(Space(alike(2, Real(-1, 1)), [ring]), 500).T
    assert ((x**2 + y**2 >= 0.5) & (x**2 + y**2 <= 0.6)).all()
    assert gap(np.arctan2(y, x), stats.uniform(-np.pi, 2 * np.pi)) < 0.1


@pytest.mark.parametrize("constraint", ["x + y <= 0.1", "x + y**2 <= 0.1", lambda p: p["y"] + p["x"] <= 0.1])
def test_a_constraint_on_an_inactive_parameter_does_not_apply(constraint):
    space = Space(
        {"on": Categorical([True, False]), "x": Real(0, 1), "y": Real(0, 1, when="on")}, [constraint]
    )
    rows = list(map(space.decode, space.region().sample(500, np.random.default_rng(0))))
    assert max(row["x"] for row in rows if row["on"]) <= 0.1
    assert max(row["x"] for row in rows if not row["on"]) > 0.9


def test_both_sides_of_a_thin_alternative_are_found():
    x, y = sampled(Space(alike(2, Real(0, 1)), ["x0 == 0 or x1 == 0"])).T
    assert not (x * y).any()
    assert 0.3 < np.mean(x > 0) < 0.7


def test_too_many_linear_constraints_are_refused():
    with pytest.raises(InvalidInput, match="limit is 200"):
        Space(alike(2, Real(0, 1)), [f"x0 + {k} * x1 <= 300" for k in range(201)])


def test_a_sample_does_not_depend_on_earlier_calls():
    used, fresh = (Space(alike(4, Real(0, 1)), [f"{total(4)} == 1", "x0 * x1 > 0.2"]) for _ in range(2))
    used.region().sample(7, np.random.default_rng(5))
    np.testing.assert_array_equal(sampled(used, 50), sampled(fresh, 50))


@pytest.mark.parametrize(
    ("parameter", "constraints", "named"),
    [
        (Real(0, 1), ["x0 < 0.9", "x0 + x1 >= 3"], r"satisfies 'x0 \+ x1 >= 3' along"),
        (Real(0, 1), ["x0 < x1", "x1 < x0"], "x. < x."),
        (Real(0, 1), ["x0 * x1 > 2"], "x1 > 2"),
        (Real(0, 1), [lambda p: False], "lambda"),
        (Real(0, 0.4), [Mixture(["x0", "x1", "x2"], at_most=2)], "Mixture"),
        (Integer(0, 9), ["2 * x0 + 4 * x1 == 7"], "== 7"),
    ],
)
def test_impossible_constraints_are_named(parameter, constraints, named):
    with pytest.raises(NoFeasiblePoint, match=named):
        sampled(Space(alike(3, parameter), constraints))


@pytest.mark.parametrize(
    ("function", "message"), [(lambda p: p["x00"] > 0, "Did you mean 'x0'"), (lambda p: 0.5, "True or False")]
)
def test_a_faulty_function_is_reported(function, message):
    with pytest.raises(InvalidInput, match=message):
        sampled(Space(alike(2, Real(0, 1)), [function]))


def test_a_context_is_exact_even_off_the_step_and_out_of_bounds():
    space = Space({"a": Real(0, 10, step=1), "b": Real(0, 50, step=1), "c": Real(0, 50)}, ["a + b + c == 40"])
    sample = sampled(space, 200, a=12.3)
    assert set(sample[:, 0]) == {12.3}
    assert set(sample[:, 1]) == set(range(28))
    np.testing.assert_allclose(sample.sum(axis=1), 40, atol=1e-9)
    assert space.region({"a": 12.3}).relaxed.tolist() == [False, True, True]
    with pytest.raises(NoFeasiblePoint, match="'a': 41"):
        sampled(space, a=41)


def test_within_narrows_numbers_and_keeps_a_level():
    space = Space({"x": Real(0, 1), "n": Integer(0, 10), "m": Integer(0, 2), "c": Categorical([0, 1, 2])})
    region = space.region().within(np.array([-1, 0.25, 0.3, 0]), np.array([0.2, 0.5, 0.4, 0]))
    x, n, m, c = values(region, region.sample(200, np.random.default_rng(0))).T
    assert 0.19 < x.max() <= 0.2
    assert (set(n), set(m), set(c)) == ({3, 4, 5}, {1}, {0, 1, 2})


@pytest.mark.parametrize("seed", range(4))
def test_projection_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    matrix, inside = rng.normal(size=(7, 6)), rng.random(6)
    bounds = matrix @ inside + 0.1 * (np.arange(7) >= 2)
    sums = [" + ".join(f"{weight} * x{i}" for i, weight in enumerate(row)) for row in matrix]
    texts = [f"{sums[k]} {'==' if k < 2 else '<='} {bounds[k]}" for k in range(7)]
    starts = rng.random((200, 6))
    points, feasible = Space(alike(6, Real(0, 1)), texts).region().repair(starts)
    assert feasible.all()
    constraints = [
        optimize.LinearConstraint(matrix[:2], bounds[:2], bounds[:2]),
        optimize.LinearConstraint(matrix[2:], ub=bounds[2:]),
    ]
    for start, point in zip(starts[:5], points, strict=False):
        nearest = optimize.minimize(
            lambda x, u: np.sum((x - u) ** 2), inside, (start,), bounds=[(0, 1)] * 6, constraints=constraints
        )
        np.testing.assert_allclose(point, nearest.x, atol=5e-3)


def test_rounding_a_mixture_takes_the_largest_remainders():
    region = Space(alike(5, Real(0, 100, step=0.5)), [f"{total(5)} == 100"]).region()
    shares = np.random.default_rng(0).dirichlet(np.ones(5), 200)
    floors = np.floor(200 * shares)
    ranks = (floors - 200 * shares).argsort(axis=1).argsort(axis=1)
    expected = (floors + (ranks < 200 - floors.sum(axis=1, keepdims=True))) / 2
    np.testing.assert_array_equal(values(region, region.repair(shares)[0]), expected)


@pytest.mark.parametrize(
    ("disc", "error"), [("x0**2 + x1**2 < 0.5", 1e-4), (lambda p: math.hypot(*p.values()) ** 2 < 0.5, 1e-3)]
)
def test_repair_reaches_a_curved_boundary(disc, error):
    region = Space(alike(2, Real(0, 1)), [disc]).region()
    outside = np.random.default_rng(0).uniform(0.6, 1, (50, 2))
    points, feasible = region.repair(outside, np.zeros((50, 2)))
    assert feasible.all()
    nearest = outside / np.linalg.norm(outside, axis=1, keepdims=True) * 0.5**0.5
    np.testing.assert_allclose(points, nearest, atol=error)


def test_steps_and_repairs_slide_along_a_curved_boundary_within_a_mixture():
    region = Space(alike(3, Real(0, 1)), [f"{total(3)} == 1", "x0**2 + x1**2 + x2**2 <= 0.5"]).region()
    point = np.array([[0.5, 0.5, 0.0]])
    for _ in range(15):
        point, _ = region.repair(point + np.array([0.2, 0, 0]), point)
    np.testing.assert_allclose(point, [[2 / 3, 1 / 6, 1 / 6]], atol=1e-2)


@pytest.mark.parametrize(
    ("constraint", "rule"),
    [
        ("a + b + c <= 8", lambda a, b, c, o: a + b + c <= 8),
        ("a < b < c", lambda a, b, c, o: a < b < c),
        ("3*a + 5*b - 7*c == 11", lambda a, b, c, o: 3 * a + 5 * b - 7 * c == 11),
        ("a + b == o and a * c > 20", lambda a, b, c, o: a + b == o and a * c > 20),
        ("o % a == 0 and (b == 1 or c == b)", lambda a, b, c, o: a and o % a == 0 and b in (1, c)),
        (Mixture([*"abc"], 9, 2), lambda a, b, c, o: a + b + c == 9 and 0 in (a, b, c)),
    ],
)
def test_lattices_agree_with_brute_force(constraint, rule):
    region = Space(dict.fromkeys("abc", Integer(0, 9)) | {"o": Ordinal([2, 12])}, [constraint]).region()
    expected = {row for row in itertools.product(*[range(10)] * 3, [2, 12]) if rule(*row)}
    assert sorted(map(tuple, values(region, region.listing(1000)).tolist())) == sorted(expected)
    assert region.listing(len(expected) - 1) is None
    drawn = set(map(tuple, values(region, region.sample(1500, np.random.default_rng(0))).tolist()))
    assert drawn <= expected
    assert len(drawn) > 0.9 * len(expected)


def test_listing_counts_inactive_values_once_and_never_enumerates_a_large_grid():
    tree = Space({"n": Integer(1, 5, when="c == 'a'"), "c": Categorical([*"abc"])})
    assert len(tree.region().listing(7)) == 7
    assert Space(alike(12, Integer(0, 9))).region().listing(10**6) is None
    assert Space(alike(2, Integer(0, 10**15)), ["x0 <= x1"]).region().listing(10**4) is None
    assert Space(alike(1, Real(0, 1))).region().listing(10**6) is None
    with pytest.raises(NoFeasiblePoint, match="== 7"):
        Space(alike(2, Integer(0, 9)), ["2 * x0 + 4 * x1 == 7"]).region().listing(100)
    small = Space(alike(12, Integer(0, 10**6)), [f"{total(12)} == 3"])
    assert len(small.region().listing(1000)) == math.comb(14, 3)


def test_neighbours_change_one_thing():
    rng = np.random.default_rng(0)
    space = Space(
        {"x": Real(0, 1), "n": Integer(0, 100), "c": Categorical(range(3)), "d": Categorical(range(200))}
    )
    start = {"x": 0.5, "n": 50, "c": 0, "d": 7}
    changes = values(space.region(), space.region().neighbours(space.encode([start]), rng)[0]) - [
        *start.values()
    ]
    assert (np.count_nonzero(changes, axis=1) == 1).all()
    assert {-1, 1} < set(changes[:, 1]) - {0}
    assert set(changes[:, 2]) == {0, 1, 2}
    assert len(changes) <= 104
    assert Space(alike(2, Real(0, 1))).region().neighbours(np.zeros((3, 2)), rng).shape == (3, 0, 2)


def test_neighbours_trade_parts_and_swap_ingredients():
    region = Space(alike(5, Integer(0, 20)), [Mixture(list(alike(5, None)), 20, at_most=2)]).region()
    moved = values(region, region.neighbours(np.array([[0.25, 0.75, 0, 0, 0]]), np.random.default_rng(0))[0])
    kept = moved[moved.sum(axis=1) == 20]
    assert any(sorted(row) == [0, 0, 0, 5, 15] and row[2:].any() for row in kept)
    assert any(row[0] != 5 and not row[2:].any() for row in kept)


NUMBERS = [
    Real(0, 1),
    Real(-5, 20),
    Real(1e-4, 10, log=True),
    Real(0.3, 1, step=0.1),
    Real(0, 100, step=0.5),
    Integer(-3, 9),
    Integer(1, 500, log=True),
    Integer(0, 40, step=4),
    Ordinal([1, 2, 8]),
    Categorical([5, 0.5]),
]


@st.composite
def planted_spaces(draw):
    """A random space whose constraints hold at one known setting, as Python can also evaluate them."""
    parameters = dict(
        zip("abcde", draw(st.lists(st.sampled_from(NUMBERS), min_size=2, max_size=5)), strict=False)
    )
    names, box = list(parameters), Space(parameters)
    known = box.decode(box.region().sample(1, np.random.default_rng(draw(st.integers(0, 99))))[0])
    constraints = []
    for sign in draw(st.lists(st.sampled_from(["==", "<=", ">", "curved"]), max_size=3)):
        some = draw(st.lists(st.sampled_from(names), min_size=2, unique=True))
        formula = " + ".join(f"{draw(st.sampled_from([1, 1, -1, 2, 0.5]))} * {name}" for name in some)
        if sign == "curved":
            formula, sign = f"({formula}) * {some[0]}", "<="
        constraints.append(
            (formula, sign, eval(formula, {}, known) + {"==": 0, "<=": 0.25, ">": -0.25}[sign])
        )
    parameters["extra"] = Real(0, 1, when=f"a >= {known['a']}")
    fixed = {"b": known["b"]} if draw(st.booleans()) else {}
    return Space(parameters, [" ".join(map(str, each)) for each in constraints]), constraints, fixed


@settings(derandomize=True, max_examples=80, deadline=None)
@given(planted_spaces())
def test_random_spaces_give_valid_points(case):
    space, constraints, fixed = case
    assert Space.from_json(json.loads(json.dumps(space.to_json(), allow_nan=False))) == space
    rng, region = np.random.default_rng(0), space.region(fixed)
    sample = region.sample(12, rng)
    repaired, feasible = region.repair(sample + rng.normal(0, 0.3, sample.shape), sample)
    assert len(sample) == 12
    assert feasible.all()
    moved, feasible = region.repair(region.neighbours(sample[:1], rng)[0][:12])
    for params in map(region.decode, np.vstack([sample, repaired, moved[feasible]])):
        assert space.check(params) == params | fixed
        for name, value in params.items():
            if isinstance(parameter := space.parameters[name], Real | Integer):
                assert parameter.low <= value <= parameter.high
                assert not parameter.step or round((value - parameter.low) / parameter.step, 9).is_integer()
        for formula, sign, bound in constraints:
            excess = eval(formula, {}, params) - bound
            assert {"==": abs(excess) <= 1e-9, "<=": excess <= 1e-9, ">": excess > 0}[sign]


def test_steps_of_an_angle_go_round_the_seam():
    space = Space({"angle": Real(0, 360, step=120, periodic=True)})
    region = space.region()
    assert space.columns(region.listing(10))["angle"].tolist() == [0, 120, 240]
    moves = region.neighbours(space.encode([{"angle": 0}, {"angle": 240}]), np.random.default_rng(0))
    assert np.sort(space.columns(moves)["angle"]).tolist() == [[120, 240], [0, 120]]
    repaired = region.repair(np.array([[-0.3], [0.9], [1.4]]))[0]
    assert space.columns(repaired)["angle"].tolist() == [240, 0, 120]
    assert not region.within(np.zeros(1), np.full(1, 0.5)).wraps.any()


def test_a_log_scale_with_zero_has_nothing_in_between():
    space, rng = Space({"x": Real(1e-3, 100, log=True, zero=True)}), np.random.default_rng(0)
    region = space.region()
    drawn = np.array([space.decode(point)["x"] for point in region.sample(1000, rng)])
    assert np.mean(drawn == 0) == pytest.approx(0.1, abs=0.03)
    assert np.median(np.log10(drawn[drawn > 0])) == pytest.approx(-0.5, abs=0.3)
    gap = np.linspace([0], [0.1], 9)
    for each in (region, region.within(gap[1], gap[7])):
        assert {each.decode(point)["x"] for point in each.repair(gap)[0]} == {0, 1e-3}
    assert space.encode([{"x": x} for x in (0, 1e-30, 1e-3, 100)])[:, 0] == pytest.approx([0, 0, 0.1, 1])


def test_a_mixture_of_parts_that_are_zero_or_on_a_log_scale():
    space = Space(dict.fromkeys("abc", Real(0.05, 1, log=True, zero=True)), "a + b + c == 1")
    parts = space.region().amounts(space.region().sample(200, np.random.default_rng(0)))
    assert parts.sum(axis=1) == pytest.approx(1)
    assert ((parts == 0) | (parts >= 0.05)).all()
