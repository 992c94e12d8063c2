"""A window holds only allowed settings, and guards the objective too."""

import itertools

import numpy as np
import pytest

from nextbest import Maximize, Mixture, Real, Space, Study


def told(study, function, count, seed):
    for setting in study.space.sample(count, seed=seed):
        study.tell(setting, function(setting))
    return study


def corners(ranges):
    return [dict(zip(ranges, each, strict=True)) for each in itertools.product(*ranges.values())]


@pytest.mark.parametrize("seed", range(4))
def test_a_window_holds_no_setting_that_a_constraint_forbids(seed):
    rng = np.random.default_rng(seed)
    weights, top = rng.uniform(0.5, 2, 3).round(2), rng.uniform(0.25, 0.35, 3)
    last = "c * c" if seed % 2 else "c"
    rule = f"{weights[0]} * a + {weights[1]} * b + {weights[2]} * {last} <= {0.4 * weights.sum():.2f}"
    space = Space(dict.fromkeys("abc", Real(0, 1)), rule)
    study = Study(space, Maximize("y"), constraints="w <= 5", seed=seed)
    told(study, lambda p: {"y": -np.square([*p.values()] - top).sum(), "w": p["a"]}, 30, seed)
    ranges = study.decide(1.0).window.ranges
    assert space.region().contains(space.encode(corners(ranges))).all()
    assert all(high - low > 0.2 for low, high in ranges.values())


@pytest.mark.parametrize("seed", range(4))
def test_every_blend_in_a_mixtures_window_is_allowed_and_meets_the_limits(seed):
    names, rng = [*"abcdef"], np.random.default_rng(seed)
    prices, strengths = rng.permutation([1, 1, 2, 2, 3, 3]), rng.uniform(0, 1, 6)
    cost = " + ".join(f"{price} * {name}" for price, name in zip(prices, names, strict=True))
    space = Space(dict.fromkeys(names, Real(0, 70)), [Mixture(names, 100, at_most=4), f"{cost} <= 220"])

    def blend(p):
        parts = np.array([p[name] for name in names])
        return {"y": -np.square(parts - 25).sum() / 100 + parts @ strengths / 100, "w": parts @ strengths}

    limit = np.median([blend(each)["w"] for each in space.sample(99, seed=0)]) + 3
    study = told(Study(space, Maximize("y"), constraints=f"w <= {limit}", seed=seed), blend, 50, seed)
    pick, window = study.recommend().params, study.decide(5.0).window
    (balance,) = window.balance
    assert (
        window.ranges.keys() == {name for name in names if pick[name]}
        and "make up" in window.spelled[balance]
    )
    for corner in corners({name: each for name, each in window.ranges.items() if name != balance}):
        setting = {**pick, **corner, balance: 100 - sum(corner.values())}
        assert window.ranges[balance][0] - 1e-9 <= setting[balance] <= window.ranges[balance][1] + 1e-9
        assert space.region().contains(space.encode([setting]))[0] and blend(setting)["w"] <= limit + 0.1


@pytest.mark.parametrize("seed", range(3))
def test_after_one_failure_the_window_keeps_the_yield_near_its_best(seed):
    def result(p):
        return 90 - 150 * ((p["a"] - 0.4) ** 2 + (p["b"] - 0.6) ** 2)

    study = told(Study(dict.fromkeys("ab", Real(0, 1)), Maximize("y"), seed=seed), result, 40, seed)
    study.fail({"a": 1.0, "b": 0.0})
    window = study.decide(5.0).window
    assert (
        84 < min(map(result, corners(window.ranges))) < 88 and "lose no more than 5 in y" in window.sentence
    )
