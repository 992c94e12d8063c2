import numpy as np

from nextbest.numerics.differentiate import central, values_and_gradients


def test_central():
    rates = np.array([1.0, -3.0])
    np.testing.assert_allclose(central(lambda t: np.exp(rates * t)), rates)


def test_gradients_take_signed_steps_and_skip_columns_without_any():
    points = np.random.default_rng(0).random((4, 3))
    steps = np.tile([1e-7, 0.0, -1e-7], (4, 1))
    values, gradients = values_and_gradients(lambda x: np.sin(x).sum(axis=1), points, steps)
    np.testing.assert_allclose(values, np.sin(points).sum(axis=1))
    np.testing.assert_allclose(gradients, np.cos(points) * [1, 0, 1], atol=1e-6)


def test_an_infinite_value_has_no_slope():
    _, gradients = values_and_gradients(lambda x: np.full(len(x), -np.inf), np.ones((2, 1)), np.ones((2, 1)))
    assert not gradients.any()
