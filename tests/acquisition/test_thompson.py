from dataclasses import dataclass

import numpy as np
import pytest

from nextbest import Minimize, Real, Study
from nextbest.acquisition import Thompson
from nextbest.gp import GP, Stationary
from tests.acquisition.beliefs import NEW, NOTHING, TRIED, assert_gradient, belief, posterior


@dataclass(frozen=True)
class Cauchy(Stationary):
    def profile(self, squared_distance):
        return 1 / (1 + squared_distance)


def test_scores_are_draws_from_the_posterior():
    fitted = posterior(0)
    draws = np.array([Thompson(features=256)(fitted, seed=seed)(NEW) for seed in range(400)])
    joint = fitted.predict(NEW, covariance=True)
    np.testing.assert_allclose(draws.mean(axis=0), joint.mean, atol=0.1)
    np.testing.assert_allclose(np.cov(draws.T), joint.covariance, atol=0.2 * joint.variance.max())


def test_a_kernel_without_a_spectrum_is_sampled_jointly():
    y = posterior(0).y
    fitted = GP(kernel=Cauchy()).fit(TRIED, y, noise=1e-4)
    scores = [Thompson()(fitted, seed=seed) for seed in range(30)]
    assert scores[0](TRIED) == pytest.approx(y, abs=0.01)
    inside = 0.5 * (TRIED[:3] + TRIED[3:6])
    spread = np.std([score(inside) for score in scores], axis=0) / fitted.predict(inside).std
    assert ((spread > 0.6) & (spread < 1.5)).all()


def test_a_broken_constraint_loses_to_any_that_holds():
    scores = Thompson().score(belief(1, 1), NOTHING, np.random.default_rng(0))(TRIED)
    margins = posterior(1).y
    assert scores[margins < -0.05].max() < scores[margins > 0].min()


def test_the_gradient_with_constraints_that_hold_and_that_do_not():
    assert_gradient(Thompson().score(belief(1, 2), NOTHING, np.random.default_rng(0)), NEW)


def test_a_study_so_large_that_its_model_has_one_member():
    study = Study({"x": Real(0, 1)}, Minimize("y"), acquisition=Thompson(64), seed=0)
    for x in np.linspace(0, 1, 150):
        study.tell({"x": x}, (x - 0.3) ** 2)
    assert study.ask().params["x"] == pytest.approx(0.3, abs=0.03)
