import numpy as np
import pytest

from nextbest.strategy.recipe import BENDS
from nextbest.strategy.warps import Bend

VALUES = 3e3 + np.random.default_rng(0).lognormal(size=30)


@pytest.fixture(params=[(bend, sign) for bend in BENDS for sign in (1, -1)], ids=str)
def warp(request):
    bend, sign = request.param
    return Bend.spanning(VALUES, sign, bend)


def test_it_standardises(warp):
    warped = warp.forward(VALUES)
    assert (warped.mean(), warped.std()) == pytest.approx((0, 1))


def test_it_is_monotone_and_inverts_beyond_the_data_too(warp):
    values = np.linspace(2.9e3, 3.1e3, 2001)
    assert (warp.orientation * np.diff(warp.forward(values)) > 0).all()
    assert warp.inverse(warp.forward(values)) == pytest.approx(values, rel=1e-12)


def test_its_jacobian_matches_finite_differences(warp):
    inside = np.sort(VALUES)[1:-1]
    slopes = np.abs(warp.forward(inside + 1e-6) - warp.forward(inside - 1e-6)) / 2e-6
    assert warp.log_slopes(inside) == pytest.approx(np.log(slopes * np.ptp(VALUES)), abs=1e-4)


def test_squeezed_good_results_do_not_stretch_promises():
    yields = np.array([0.0, 0, 1, 2, 5, 20, 60, 90])
    warp = Bend.spanning(yields, 1, -10.0)
    worst, best = warp.forward(np.array([0.0, 90.0]))
    assert warp.inverse(best + 0.1 * (best - worst)) == pytest.approx(99)
