import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

from nextbest import InvalidInput
from nextbest.gp import GP, Averaged, Independent

X, NEW = np.split(np.random.default_rng(0).random((18, 2)), [14])
Y = np.column_stack([np.sin(4 * X[:, 0]), 100 * X.prod(axis=1), np.cos(3 * X[:, 1])])
Y[:4, 1] = np.nan


@pytest.mark.parametrize("noise", [None, [0.01, 2.0, 0.1]])
def test_each_column_is_as_if_fitted_alone_on_its_own_rows(noise):
    prediction = Independent().fit(X, Y, noise).predict(NEW, noise=True)
    for task, seen in enumerate(~np.isnan(Y.T)):
        alone = GP().fit(X[seen], Y[seen, task], noise and noise[task]).predict(NEW, noise=True)
        assert prediction.mean[:, task] == pytest.approx(alone.mean)
        assert prediction.variance[:, task] == pytest.approx(alone.variance)


def test_every_kind_of_draw_has_the_posteriors_moments_and_no_correlation():
    posterior = Independent().fit(X, Y, noise=0.2)
    prediction = posterior.predict(NEW)
    normals = np.random.default_rng(0).standard_normal((2000, 3, posterior.channels))
    kinds = posterior.sample(NEW, 2000, seed=0), posterior.paths(2000, seed=0, features=128)(NEW)
    for draws in (*kinds, posterior.worlds(X[:2] + 0.05, normals)[1](NEW)):
        scores = (draws - prediction.mean) / prediction.std
        assert scores.mean(axis=0) == pytest.approx(0, abs=0.12)
        assert np.cov(scores[:, 0].T) == pytest.approx(np.eye(3), abs=0.25)


def test_a_warm_start_stays_at_the_optimum():
    first = Independent().fit(X, Y)
    again = Independent().fit(X, Y, start=first.hyperparameters)
    assert again.predict(NEW).mean == pytest.approx(first.predict(NEW).mean, rel=0.02, abs=0.01)


def test_any_surrogate():
    mean = Independent(BayesianRidge()).fit(X, Y).predict(NEW).mean
    assert mean[:, 1] == pytest.approx(BayesianRidge().fit(X[4:], Y[4:, 1]).predict(NEW))


@pytest.mark.parametrize(
    ("y", "message"), [(Y[:, 0], "shape"), (Y[1:], "shape"), (Y * [1, np.nan, 1], "Column 1")]
)
def test_wrong_outputs(y, message):
    with pytest.raises(InvalidInput, match=message):
        Independent().fit(X, y)


def test_any_model_of_the_package_is_used_as_it_is():
    x = np.linspace(0, 1, 6)[:, None]
    y, model = np.sin(4 * x), Averaged(samples=2)
    (part,) = Independent(model).fit(x, y, noise=0.3).parts
    assert part.noise_variance == pytest.approx(0.09)
    assert len(part.members) == 2
