import numpy as np
import pytest

from nextbest.gp.warps import LogWarp

VALUES = np.array([3.0, 3.1, 3.5, 4.0, 7.0, 20.0])
STRENGTHS = np.array([[-3.0], [0.0], [0.5], [9.0]])


def warp(sign, bounds=(-np.inf, np.inf)):
    worst, best = (3.0, 20.0)[::sign]
    plain = LogWarp(worst, best, bounds, *np.ones((3, 1, 1)))
    return plain.standardising(plain.depth(VALUES), STRENGTHS)


@pytest.mark.parametrize("sign", [1, -1])
def test_each_sample_standardises_keeps_the_order_and_inverts(sign):
    modelled = warp(sign).forward(VALUES[None])
    np.testing.assert_allclose([modelled.mean(axis=1), modelled.std(axis=1)], [[0] * 4, [1] * 4], atol=1e-9)
    wide = np.linspace(-20, 50, 200)
    modelled = warp(sign).forward(wide[None])
    assert (sign * np.diff(modelled) > 0).all()
    np.testing.assert_allclose(warp(sign).inverse(modelled), np.tile(wide, (4, 1)), atol=1e-8)


def test_a_positive_strength_is_a_logarithm_about_the_best():
    expected = -np.log(VALUES - 3 + 17 / np.expm1(9))
    assert warp(-1).forward(VALUES[None])[3] == pytest.approx((expected - expected.mean()) / expected.std())


def test_consecutive_fantasies_belong_to_one_sample():
    draws = np.random.default_rng(0).normal(size=(8, 3))
    expected = [warp(1).of_sample(world // 2).inverse(draws[[world]])[0] for world in range(8)]
    np.testing.assert_allclose(warp(1).inverse(draws), expected)


def test_a_squeezed_end_does_not_run_away_and_bounds_hold():
    beyond = warp(1).forward(np.array([[20.0]])) + 1
    assert warp(1).inverse(beyond).max() < 20 + 17 / 2
    assert warp(1, (0, 21)).inverse(beyond + 5).max() == 21
