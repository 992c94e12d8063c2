import mpmath
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from nextbest.numerics.special import log_cdf, log_excess, log_smooth_excess, log_smooth_step, log_sum_exp

Z = np.concatenate([-np.logspace(4, -3, 71), [0.0], np.logspace(-3, 3, 19)])


def exactly(function):
    with mpmath.workdps(60):
        return np.array([float(function(mpmath.mpf(z))) for z in Z])


def excess(z):
    return mpmath.npdf(z) + z * mpmath.ncdf(z)


def test_log_excess_holds_far_into_the_tail():
    value, slope = log_excess(Z)
    np.testing.assert_allclose(value, exactly(lambda z: mpmath.log(excess(z))), rtol=1e-13, atol=1e-14)
    np.testing.assert_allclose(slope, exactly(lambda z: mpmath.ncdf(z) / excess(z)), rtol=1e-7)


def test_log_cdf():
    value, slope = log_cdf(Z)
    np.testing.assert_allclose(value, exactly(lambda z: mpmath.log(mpmath.ncdf(z))), rtol=1e-12, atol=1e-50)
    expected = exactly(lambda z: mpmath.npdf(z) / mpmath.ncdf(z))
    np.testing.assert_allclose(slope, expected, rtol=1e-12, atol=1e-290)


def test_the_smooth_step_is_the_slope_of_the_smooth_excess():
    def smooth(z):
        return (z + mpmath.sqrt(z * z + 4)) / 2

    value, slope, bend = (exactly(lambda z, n=n: mpmath.diff(smooth, z, n)) for n in range(3))
    np.testing.assert_allclose(log_smooth_excess(Z), [np.log(value), slope / value], atol=1e-15)
    np.testing.assert_allclose(log_smooth_step(Z), [np.log(slope), bend / slope], atol=1e-15)


@pytest.mark.parametrize("axis", [0, 1])
def test_log_sum_exp(axis):
    values = np.random.default_rng(0).standard_normal((4, 3)) - 1e4
    total, shares = log_sum_exp(values, axis)
    np.testing.assert_allclose(total, logsumexp(values, axis))
    np.testing.assert_allclose(shares, softmax(values, axis))
