from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nextbest import InvalidInput, ModelError
from nextbest.gp import Surrogate

X, NEW = np.split(np.random.default_rng(0).random((36, 3)), [30])
Y = X @ [1.0, -2.0, 0.5] + 0.1 * np.sin(20 * X[:, 0])


class Answering:
    """Predicts the first input, give or take 0.5, in the given form."""

    def __init__(self, form):
        self.form = form

    def fit(self, x, y):
        self.fitted = True

    def predict(self, x):
        return self.form(x[:, 0], np.full(len(x), 0.5))


@pytest.mark.parametrize(
    "form",
    [
        lambda mean, std: (mean, std),
        lambda mean, std: [mean[:, None], std[:, None]],
        lambda mean, std: SimpleNamespace(mean=mean, std=std),
        lambda mean, std: SimpleNamespace(mean=mean, variance=std**2),
    ],
)
def test_each_form_of_answer(form):
    model = Answering(form)
    posterior = Surrogate(model).fit(X, Y)
    prediction = posterior.predict(NEW)
    assert prediction.mean == pytest.approx(NEW[:, 0])
    assert prediction.std == pytest.approx(0.5)
    assert posterior.sample(NEW, 4000, seed=0).std(axis=0) == pytest.approx(0.5, rel=0.1)
    assert not hasattr(model, "fitted")


@pytest.mark.parametrize("model", [BayesianRidge(), make_pipeline(StandardScaler(), BayesianRidge())])
def test_a_regressor_that_returns_its_std(model):
    prediction = Surrogate(model).fit(X, Y).predict(NEW)
    np.testing.assert_allclose(
        [prediction.mean, prediction.std], model.fit(X, Y).predict(NEW, return_std=True)
    )


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(5, random_state=0), BaggingRegressor(max_features=2, random_state=0)]
)
def test_an_ensemble_predicts_as_it_does_alone(model):
    posterior = Surrogate(model).fit(X, Y)
    assert posterior.predict(NEW).mean == pytest.approx(model.fit(X, Y).predict(NEW))
    assert (posterior.predict(NEW).std > 0.01).all()
    assert posterior.predict(NEW[:0]).mean.shape == (0,)


@pytest.mark.parametrize("model", [LinearRegression(), GradientBoostingRegressor(n_estimators=3)])
def test_a_model_without_uncertainty_is_refused(model):
    with pytest.raises(InvalidInput, match="no uncertainty"):
        Surrogate(model).fit(X, Y)


@pytest.mark.parametrize(
    "form",
    [lambda mean, std: (mean, -std), lambda mean, std: (mean * np.nan, std), lambda mean, std: (mean, 1)],
)
def test_unsound_answers_are_refused(form):
    with pytest.raises(ModelError):
        Surrogate(Answering(form)).fit(X, Y).predict(NEW)
