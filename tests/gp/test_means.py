import numpy as np
import pytest

from nextbest.gp import GP, LinearMean
from nextbest.testing import check_mean
from tests.gp.oracles import MEANS, data

X, Y = data()


@pytest.mark.parametrize("name", MEANS)
def test_it_passes_the_checks(name):
    check_mean(MEANS[name], X)


def test_a_linear_mean_extrapolates_about_a_given_centre():
    slopes = np.array([2.0, -3.0, 0.5])
    posterior = GP(mean=LinearMean(centre=0.0)).fit(X, 7 + X @ slopes)
    assert posterior.hyperparameters["mean.value"] == pytest.approx(7, abs=0.01)
    assert posterior.predict([[10, 10, 10]]).mean[0] == pytest.approx(2, abs=0.05)
