import numpy as np
import pytest
from scipy import stats

from nextbest.gp.propagation import Readings, propagate

X = np.array([0.0, 0.3, 0.5, 0.9])
COVARIANCE = np.exp(-((X - X[:, None]) ** 2) / 0.3) + 0.05 * np.eye(4)


def approximated(values, censoring, covariance=COVARIANCE, outliers=0.0):
    readings = Readings(np.array([values]), np.array(censoring), outliers)
    return readings, propagate(covariance[None].copy(), readings, readings.first_sites(), 30)


def test_exact_readings_give_the_normal_density():
    values = [0.3, -1, 0.2, 0.8]
    _, fit = approximated(values, [0, 0, 0, 0])
    assert fit.evidence[0] == pytest.approx(stats.multivariate_normal(cov=COVARIANCE).logpdf(values))
    assert fit.weights[0] == pytest.approx(np.linalg.solve(COVARIANCE, values))


def test_censored_readings_against_rejection_sampling():
    values, censoring = np.array([0.3, 0.1, 0.0, -0.2]), np.array([1, 1, -1, -1])
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(4), COVARIANCE, 400_000)
    kept = draws[(censoring * (draws - values) > 0).all(axis=1)]
    _, fit = approximated(values, censoring)
    variances = (COVARIANCE - (explained := COVARIANCE @ fit.root[0]) @ explained.T).diagonal()
    assert fit.evidence[0] == pytest.approx(np.log(len(kept) / len(draws)), abs=0.05)
    assert COVARIANCE @ fit.weights[0] == pytest.approx(kept.mean(axis=0), abs=0.04)
    assert variances**0.5 == pytest.approx(kept.std(axis=0), abs=0.04)


def test_an_outlier_is_set_aside_and_its_neighbours_are_not():
    x = np.linspace(0, 1, 12)
    covariance = np.exp(-((x - x[:, None]) ** 2) / 0.3) + 1e-4 * np.eye(12)
    values = np.sin(3 * x) + 2 * (np.arange(12) == 5)
    readings, fit = approximated(values, np.zeros(12), covariance, outliers=1e-3)
    rest = np.arange(12) != 5
    expected = stats.multivariate_normal(cov=covariance[rest][:, rest]).logpdf(values[rest]) + np.log(1e-3)
    assert np.flatnonzero(readings.outliers(fit.sites)).tolist() == [5]
    assert fit.evidence[0] == pytest.approx(expected, abs=1e-3)
