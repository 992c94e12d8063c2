"""The same numbers on other Array API libraries."""

import array_api_strict
import numpy as np
import pytest

from nextbest.gp import BFGS, GP, DomeMean, LinearMean, PreferenceGP, leave_one_out
from nextbest.numerics.arrays import to_numpy
from nextbest.support.errors import InvalidInput
from tests.gp.oracles import KERNELS, WITH_SPECTRUM, data

X, Y = data()
NEW = data(4, seed=1)[0]
BRIEF = BFGS(evaluations=3)  # enough to use every gradient, and too few for rounding to part two fits


def answers(posterior, new, *, paths=True):
    prediction = posterior.predict(new, covariance=True)
    found = [prediction.mean, prediction.variance, prediction.covariance, posterior.sample(new, 2, seed=0)]
    if paths:
        found.append(posterior.paths(2, seed=0, features=16)(new))
    assert all(type(array) is type(new) for array in found)
    slopes = posterior.latent.moments(NEW).pullback(np.ones((1, 4)), np.ones(4))
    return np.concatenate([*map(to_numpy, found), slopes, posterior.log_marginal_likelihood], axis=None)


@pytest.fixture(params=["array_api_strict", "torch"])
def moved(request):
    return pytest.importorskip(request.param).asarray


@pytest.mark.parametrize("name", KERNELS)
def test_exact(moved, name):
    model, paths = GP(LinearMean(), KERNELS[name], optimizer=BRIEF), name in WITH_SPECTRUM
    expected = answers(model.fit(X, Y), NEW, paths=paths)
    actual = answers(model.fit(moved(X), moved(Y)), moved(NEW), paths=paths)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_leave_one_out_and_condition():
    model, moved = GP(objective=leave_one_out, optimizer=BRIEF), array_api_strict.asarray
    expected = model.fit(X, Y, noise=0.1).condition(NEW, Y[:4]).leave_one_out()
    actual = model.fit(moved(X), moved(Y), noise=0.1).condition(moved(NEW), moved(Y[:4])).leave_one_out()
    np.testing.assert_allclose(to_numpy(actual.mean), expected.mean, atol=1e-8)


@pytest.mark.parametrize("count", [5, 40])
def test_preferences(moved, count):
    pairs = np.random.default_rng(0).permuted(np.tile(np.arange(12), (count, 1)), axis=1)[:, :2]
    model = PreferenceGP(DomeMean(), optimizer=BRIEF)
    expected, actual = (model.fit(x, pairs[1:], pairs[:1]) for x in (X, moved(X)))
    np.testing.assert_allclose(
        answers(actual, moved(NEW), paths=False), answers(expected, NEW, paths=False), atol=1e-6
    )
    np.testing.assert_allclose(actual.agreement(), expected.agreement(), atol=1e-6)


@pytest.mark.parametrize(("kind", "outputs"), [(GP, Y), (PreferenceGP, [[0, 1], [2, 1], [3, 4]])])
def test_a_device_takes_and_gives_numpy_arrays(kind, outputs):
    torch = pytest.importorskip("torch")
    expected, actual = (kind(device=device, optimizer=BRIEF).fit(X, outputs) for device in (None, "cpu"))
    assert isinstance(actual.latent.root, torch.Tensor)
    np.testing.assert_allclose(answers(actual, NEW), answers(expected, NEW), atol=1e-6)
    with pytest.raises(InvalidInput, match="not available"):
        kind(device="abacus")
