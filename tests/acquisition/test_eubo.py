import numpy as np
import pytest

from nextbest import InvalidInput
from nextbest.acquisition import EUBO
from tests.acquisition.beliefs import NEW, NOTHING, PENDING, assert_gradient, belief, joint_draws

OPTIONS = pytest.mark.parametrize("pending", [PENDING[:1], PENDING], ids=["pair", "three"])


@OPTIONS
def test_gradients(pending):
    assert_gradient(EUBO().score(belief(noise=0.3), pending, np.random.default_rng(0)), NEW)


@OPTIONS
def test_against_brute_force(pending):
    doubtful = belief(noise=0.3)
    draws = joint_draws(doubtful, np.concatenate([NEW, pending]), 100_000)[..., 0]
    gains = np.maximum(draws[:, : len(NEW)] - draws[:, len(NEW) :].max(axis=1, keepdims=True), 0)
    score = EUBO(samples=1024).score(doubtful, pending, np.random.default_rng(0))
    np.testing.assert_allclose(np.exp(score(NEW)), gains.mean(axis=0), rtol=0.03, atol=0.002)


def test_it_is_for_one_utility():
    with pytest.raises(InvalidInput, match="use EI"):
        EUBO().score(belief(2), NOTHING, np.random.default_rng(0))
