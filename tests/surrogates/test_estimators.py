"""When a study learns the hyperparameters of an estimator again, and what it stores of them."""

import json

import numpy as np
import pytest

from nextbest import Minimize, Preference, Real, Study
from nextbest.gp import GP, LBFGS, Fixed, Independent, MultiTaskGP, PreferenceGP
from nextbest.gp.parts import flat
from nextbest.surrogates.estimators import Fitted

SPACE = {"a": Real(0, 1), "b": Real(0, 1)}
X = np.random.default_rng(0).random((60, 2))


class Counted:
    """The usual optimiser, which counts its calls."""

    calls = 0

    def __call__(self, *problem):
        self.calls += 1
        return LBFGS(evaluations=10)(*problem)


def setting(x):
    return dict(zip(SPACE, x, strict=True))


def curve(x, cells):
    times = np.linspace(0, 1, cells)
    return x[..., :1] * np.sin(6 * times) + np.cos(3 * x[..., 1:]) * times


def look(request):
    """A strategy that fits the models, and no more."""
    request.models.belief(request.region)
    return [setting(request.rng.random(2))]


@pytest.mark.parametrize("kind", [GP, Independent, MultiTaskGP])
def test_a_fixed_start_is_kept_unless_it_is_of_another_model(kind):
    def fit(y, start):
        y = y[:, -1] if kind is GP else y
        fitted = kind().fit(X[:20], y, start=start).hyperparameters
        return fitted, flat(*(value for path, value in fitted.items() if "lengthscales" in path))

    first, lengthscales = fit(curve(X[:20], 3), None)
    other = curve(X[:20, ::-1], 3)
    np.testing.assert_allclose(fit(other, Fixed(first))[1], lengthscales)
    assert not np.allclose(fit(other, first)[1], lengthscales, rtol=0.1)
    np.testing.assert_allclose(fit(other, Fixed([1.0]))[1], fit(other, None)[1])


def test_a_users_model_learns_at_every_ask():
    counted = Counted()
    study = Study(SPACE, Minimize("y"), model=GP(optimizer=counted), strategy=look, seed=0)
    for x in X[:53]:
        study.tell(setting(x), np.sin(5 * x.sum()))
        if len(study.trials) >= 50:
            study.cancel(study.ask())
    assert counted.calls == 4


def test_the_default_for_vectors_learns_again_after_enough_new_results_or_a_surprise():
    counted = Counted()
    model = Fitted(GP(optimizer=counted), is_own=False)
    study = Study(SPACE, Minimize("y"), model=model, strategy=look, seed=0)

    def calls_after(rows, shift=0.0):
        for x in rows:
            study.tell(setting(x), np.sin(5 * x.sum()) + shift)
        study.ask()
        return counted.calls

    assert [calls_after(X[:50]), calls_after(X[50:51]), calls_after(X[51:52])] == [1, 1, 1]
    assert calls_after(X[52:56]) == 2
    assert calls_after(X[56:57], shift=30.0) == 3


def test_a_users_utility_learns_at_every_ask():
    counted = Counted()
    study = Study(SPACE, Preference(), model=PreferenceGP(optimizer=counted), seed=0)
    for number, pair in enumerate(X.reshape(-1, 2, 2)):
        study.prefer(*map(setting, sorted(pair, key=sum)))
        if number >= 27:
            study.ask(2)
    assert counted.calls == 3


def test_an_ask_stores_little_of_a_long_curve():
    stored = []

    def looking(request):
        stored.append(len(json.dumps(request.history.memory)))
        return look(request)

    study = Study(SPACE, Minimize("e", of=lambda o: o["y"].sum(axis=-1)), strategy=looking, seed=0)
    for x in X[:14]:
        study.tell(setting(x), {"y": curve(x, 600)})
    study.ask()
    study.ask()
    assert 1_000 < stored[-1] < 12_000


def test_wide_loadings_come_back_from_a_few_of_their_columns():
    y = np.random.default_rng(0).normal(curve(X[:30], 450), 0.01)
    first = MultiTaskGP(optimizer=LBFGS(evaluations=20)).fit(X[:30], y)
    assert first.warm_start["loadings"].shape == (2, 200)
    again = MultiTaskGP().fit(X[:30], y, start=Fixed(first.warm_start))
    np.testing.assert_allclose(again.model.loadings, first.model.loadings, atol=0.02)
    np.testing.assert_allclose(again.predict(X[30:]).mean, first.predict(X[30:]).mean, atol=0.02)
