import inspect

import numpy as np
import pytest
from scipy.optimize import differential_evolution, rosen

from nextbest import problems
from nextbest.support.errors import InvalidInput

PUBLIC = [getattr(problems, name) for name in problems.__all__]
MAKERS = [maker for maker in PUBLIC if inspect.signature(maker).return_annotation is problems.Problem]
ALL = [maker(4) if inspect.signature(maker).parameters else maker() for maker in MAKERS]
every_problem = pytest.mark.parametrize("problem", ALL, ids=lambda problem: problem.name)


def sample(problem, *shape):
    return np.random.default_rng(0).uniform(*problem.bounds.T, (*shape, problem.dimension))


@every_problem
@pytest.mark.parametrize(
    "disguise",
    [lambda p: p, lambda p: p.shifted(1), lambda p: p.shifted(2).rotated(2).embedded(p.dimension + 1)],
    ids=["plain", "shifted", "all"],
)
def test_no_search_gets_below_the_optimum(problem, disguise):
    variant = disguise(problem)
    low, high = variant.bounds.T
    assert np.all((low < variant.minimizer) & (variant.minimizer < high))
    assert variant(variant.minimizer) == pytest.approx(problem.optimum, abs=1e-12)

    evolved = differential_evolution(
        lambda x: variant(x.T),
        variant.bounds,
        maxiter=40,
        popsize=30,
        seed=0,
        vectorized=True,
        updating="deferred",
    )
    offsets = (sample(variant, 7, 1000) - (low + high) / 2) * np.logspace(-7, -1, 7)[:, None, None]
    nearby = variant(np.clip(variant.minimizer + offsets, low, high))
    assert min(evolved.fun, nearby.min(), variant(sample(variant, 20_000)).min()) >= variant.optimum - 1e-10


@pytest.mark.parametrize(
    ("problem", "published"),
    [
        (problems.forrester(), -6.02074),
        (problems.branin(), 0.397887),
        (problems.six_hump_camel(), -1.031628),
        (problems.goldstein_price(), 3),
        (problems.hartmann3(), -3.86278),
        (problems.hartmann6(), -3.32237),
        (problems.shekel(), -10.5364),
        (problems.michalewicz(2), -1.8013),
        (problems.michalewicz(5), -4.687658),
        (problems.michalewicz(10), -9.66015),
        (problems.styblinski_tang(3), -3 * 39.16617),
        (problems.trid(10), -210),
    ],
)
def test_optima_are_the_published_ones(problem, published):
    assert problem.optimum == pytest.approx(published, rel=1e-5)


@pytest.mark.parametrize(
    ("problem", "point", "by_hand"),
    [
        (problems.sphere(2), [1, -2], 5),
        (problems.ellipsoid(3), [1, 1, 1], 1_001_001),
        (problems.bent_cigar(2), [2, 1], 1_000_004),
        (problems.different_powers(2), [6, 2], 10),
        (problems.sharp_ridge(3), [2, 3, 4], 504),
        (problems.step_ellipsoid(2), [1.7, 0.12], 5),
        (problems.attractive_sector(2), [0.01, -3], 10**0.9),
        (problems.rosenbrock(3), [0.3, -1, 2], rosen([0.3, -1, 2])),
        (problems.zakharov(2), [2, 1], 25),
        (problems.dixon_price(2), [3, 1], 6),
        (problems.powell(4), [3, -1, 0, 1], 215),
        (problems.beale(), [1, 1], 14.203125),
        (problems.ackley(2), [1, 1], 20 - 20 * np.exp(-0.2)),
        (problems.rastrigin(2), [0.5, 1], 21.25),
        (problems.griewank(1), [np.pi], 2 + np.pi**2 / 4000),
        (problems.levy(2), [5, 5], 2 + 10 * np.sin(1) ** 2),
    ],
)
def test_values_away_from_the_minimum(problem, point, by_hand):
    assert problem(point) == pytest.approx(by_hand)


@every_problem
def test_leading_axes_are_independent(problem):
    x = sample(problem, 2, 3)
    np.testing.assert_allclose(problem(x), [[problem(point) for point in row] for row in x], rtol=1e-12)


def test_each_seed_has_its_own_shift_within_reach():
    moves = np.array([problems.sphere(3).shifted(seed, reach=0.2).minimizer for seed in (0, 1, 0)])
    assert np.all(moves[0] != moves[1])
    assert np.all(moves[0] == moves[2])
    assert np.abs(moves).max() <= 2


def test_rotation_keeps_distances_and_mixes_the_inputs():
    x = sample(problems.sphere(3), 10)
    np.testing.assert_allclose(problems.sphere(3).rotated(0)(x), np.sum(x**2, axis=1))
    assert problems.bent_cigar(3).rotated(0)(np.eye(3)).min() > 1000


def test_embedding_adds_idle_inputs():
    problem = problems.branin().embedded(30)
    assert np.count_nonzero(problem.regret(problem.minimizer + 0.1 * np.eye(30))) == 2


def test_noise_is_fresh_seeded_and_absent_from_regret():
    noisy, x = problems.sphere(2).noisy(0.5, seed=0), np.ones((10_000, 2))
    values = noisy(x)
    assert (values.mean(), values.std()) == pytest.approx((2, 0.5), abs=0.02)
    assert np.all(noisy(x) != values)
    assert np.all(problems.sphere(2).noisy(0.5, seed=0)(x) == values)
    assert np.all(noisy.regret(x) == 2)
    assert noisy.shifted(0).optimum == 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: problems.branin()(np.zeros((2, 3))), r"\(\.\.\., 2\), not \(2, 3\)"),
        (lambda: problems.forrester()(0.5), r"\(\.\.\., 1\)"),
        (lambda: problems.branin()({"a": 1}), "array of numbers"),
        (lambda: problems.rosenbrock(1), "at least 2"),
        (lambda: problems.ackley(2.5), "whole number"),
        (lambda: problems.hartmann6().embedded(3), "at least 6"),
        (lambda: problems.branin().noisy(-1, 0), "sd=-1"),
        (lambda: problems.branin().shifted(0, reach=2), "reach=2"),
        (lambda: problems.branin().rotated(-1), "seed must be .* not -1"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(InvalidInput, match=message):
        mistake()
