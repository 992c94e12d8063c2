import itertools

import numpy as np
import pytest

from nextbest import Categorical, Integer, Mixture, Ordinal, Real, Space
from nextbest.space.scenarios import Scenarios, worst_share

PARTS = {name: Real(0, 1) for name in "abc"}


def values(scenarios, setting):
    space = scenarios.space
    return space.columns(scenarios(space.encode([setting])))


def test_every_combination_of_listed_cases_comes_once():
    space = Space(
        {
            "x": Real(0, 1),
            "kind": Categorical([*"abc"]),
            "size": Integer(1, 5, log=True),
            "t": Ordinal([2, 7]),
        }
    )
    scenarios = Scenarios.of(space, ["kind", "size", "t"], {})
    found = [tuple(scenarios.case(row).values()) for row in range(len(scenarios))]
    assert sorted(found) == [*itertools.product("abc", range(1, 6), [2, 7])]


@pytest.mark.parametrize("seed", range(8))
def test_errors_are_even_and_in_the_users_units_on_any_scale(seed):
    rng = np.random.default_rng(seed)
    low, width, at = 1 + rng.random(), 0.1 + 0.4 * rng.random(), 3 + rng.random()
    space = Space({"x": Real(low, 9, log=bool(seed % 2)), "n": Real(0, 50), "z": Real(0, 1)})
    runs = values(Scenarios.of(space, ["n"], {"x": width}), {"x": at, "n": 3, "z": 0.3})
    even = (np.arange(32) + 0.5) / 32
    np.testing.assert_allclose(np.sort(runs["x"]), at + width * (2 * even - 1))
    np.testing.assert_allclose(np.sort(runs["n"]), 50 * even)
    assert (runs["z"] == 0.3).all() and abs(np.corrcoef(runs["x"], runs["n"])[0, 1]) < 0.3


def test_an_error_may_cross_a_bound_but_not_zero():
    runs = values(Scenarios.of(Space({"x": Real(0, 10)}), [], {"x": 2}), {"x": 10})["x"]
    assert runs.max() > 11.9
    assert values(Scenarios.of(Space({"x": Real(0, 10)}), [], {"x": 2}), {"x": 1})["x"].min() == 0


def test_a_mixture_keeps_its_total_and_what_is_left_out():
    space = Space(PARTS, Mixture([*"abc"]))
    runs = values(Scenarios.of(space, [], {"a": 0.05, "c": 0.05}), {"a": 0.3, "b": 0.7, "c": 0.0})
    np.testing.assert_allclose(runs["a"] + runs["b"], 1)
    assert not runs["c"].any() and np.ptp(runs["a"]) > 0.05


def test_the_pullback_is_that_of_finite_differences():
    space = Space(
        PARTS | {"rate": Real(1, 100, log=True), "n": Real(0, 1), "z": Real(0, 1)}, Mixture([*"abc"])
    )
    scenarios, rng = Scenarios.of(space, ["n"], {"a": 0.05, "rate": 0.5}), np.random.default_rng(0)
    points, weights = rng.uniform(0.2, 0.8, (3, 6)), rng.normal(size=(3 * 32, 6))

    def total(moved):
        return (scenarios(moved) * weights).reshape(3, -1).sum(axis=1)

    slopes = [(total(points + step) - total(points - step)) / 2e-5 for step in 1e-5 * np.eye(6)]
    np.testing.assert_allclose(scenarios.pullback(points, weights), np.transpose(slopes), atol=1e-4)


@pytest.mark.parametrize(
    ("share", "expected"), [(0, 1), (0.1, 1), (0.25, 1), (0.375, 4 / 3), (0.5, 1.5), (1, 4)]
)
def test_the_worst_share_is_the_mean_of_the_lowest(share, expected):
    assert worst_share(np.array([[9.0, 2, 4, 1]]), share) == pytest.approx([expected])
