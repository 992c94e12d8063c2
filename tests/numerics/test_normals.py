import numpy as np
import pytest

from nextbest.numerics.special import base_samples


@pytest.mark.parametrize("quasi", [True, False])
def test_samples_are_standard_normal_and_uncorrelated(quasi):
    samples = base_samples(4000, 70, np.random.default_rng(0), quasi=quasi)
    np.testing.assert_allclose(samples.mean(axis=0), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(samples.T), np.eye(70), atol=0.1)


def test_quasi_samples_are_more_even_than_random_ones_and_differ_by_seed():
    means = np.array([base_samples(128, 4, np.random.default_rng(seed)).mean(axis=0) for seed in range(20)])
    assert 0 < means.std() < 0.2 / np.sqrt(128)
