import numpy as np
import pytest
from scipy.optimize import minimize, rosen, rosen_der

from nextbest.numerics.quasi_newton import descend

STARTS = np.random.default_rng(0).uniform(-0.5, 0.7, (6, 3))


def valley(points):
    return rosen(points.T), rosen_der(points.T).T


def descended(function, starts, high=2.0, **settings):
    settings = {"reach": 0.3, "tolerance": 1e-13, "evaluations": 300} | settings
    return descend(function, starts, np.full(3, -2.0), np.broadcast_to(high, 3), **settings)


@pytest.mark.parametrize("high", [[2.0, 2.0, 2.0], [0.7, 2.0, 2.0], [2.0, 0.8, 0.7]])
def test_reaches_scipys_minimum_inside_the_box_and_on_its_faces(high):
    expected = minimize(rosen, STARTS[0], jac=rosen_der, bounds=[(-2, top) for top in high], tol=1e-14)
    found = descended(valley, STARTS, high)
    np.testing.assert_allclose(found.values, expected.fun, atol=1e-8)
    np.testing.assert_allclose(found.points, np.tile(expected.x, (6, 1)), atol=1e-4)
    assert (found.points <= high).all()


def test_starts_do_not_affect_each_other_and_are_not_changed():
    starts = STARTS.copy()
    together = descended(valley, starts, evaluations=12)
    alone = descended(valley, STARTS[2:3], evaluations=12)
    np.testing.assert_allclose(together.points[2], alone.points[0])
    np.testing.assert_array_equal(starts, STARTS)


def test_the_budget_is_kept_and_no_start_ends_worse():
    calls = []
    found = descended(lambda points: calls.append(1) or valley(points), STARTS, evaluations=4)
    assert len(calls) == 4
    assert (found.values <= valley(STARTS)[0]).all()


def test_an_infinite_value_rejects_a_step():
    def walled(points):
        return np.where(points[:, 0] > 1.1, np.inf, np.sum((points - 1) ** 2, axis=1)), 2 * (points - 1)

    np.testing.assert_allclose(descended(walled, STARTS, reach=5.0).points, 1, atol=1e-5)


def test_a_flat_function_stops_at_once():
    found = descended(lambda points: (np.zeros(len(points)), np.zeros_like(points)), STARTS)
    np.testing.assert_array_equal(found.points, STARTS)


def test_a_race_keeps_the_winner():
    assert descended(valley, STARTS, patience=20).values.min() < 1e-8
