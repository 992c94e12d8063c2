import numpy as np
import pytest

from nextbest.integrations.sklearn.scores import Spread


def test_the_standard_error_is_that_of_the_noise_and_not_of_the_folds():
    rng, spread = np.random.default_rng(0), Spread()
    scores = rng.normal(0, 5, (300, 1)) + rng.normal(0, 3, 4) + rng.normal(0, 0.1, (300, 4))
    errors = np.array([spread.standard_error(row) for row in scores][1:])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(0.1 / 4**0.5, rel=0.1)


def test_one_fold_has_no_spread():
    spread = Spread()
    assert [spread.standard_error(np.array([score])) for score in (0.9, 0.8)] == [None, None]
