"""The checks pass what is sound, and name each mistake that they are meant to catch."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import BayesianRidge

from nextbest import InvalidInput
from nextbest.acquisition import (
    EI,
    EUBO,
    PI,
    UCB,
    Acquisition,
    JointEntropy,
    KnowledgeGradient,
    MaxValueEntropy,
    PredictiveEntropy,
    Score,
    Thompson,
    Uncertainty,
)
from nextbest.gp import GP, RBF, Kernel, LinearMean, Mean, SparseGP
from nextbest.testing import CheckFailed, check_acquisition, check_kernel, check_mean, check_model


def kernel_of(function, **members):
    return type("Own", (Kernel,), {"__call__": staticmethod(function), **members})()


def mean_of(function):
    return type("Own", (Mean,), {"__call__": staticmethod(function)})()


def dot(a, b):
    return a @ b.T


def in_place(a, b):
    a *= 2
    return a @ b.T


@dataclass(frozen=True)
class Halving(RBF):
    """Gets one of its pullbacks wrong."""

    wrong: str = ""

    def linearise(self, a, b):
        right = super().linearise(a, b)
        return right._replace(**{self.wrong: lambda gradient: getattr(right, self.wrong)(gradient) / 2})


@dataclass(frozen=True)
class Rough(RBF):
    """Keeps the spectrum of another kernel."""

    def random_features(self, dimension, count, rng):
        return RBF(lengthscales=0.05, scale=self.scale).random_features(dimension, count, rng)


class Flat(LinearMean):
    def linearise(self, x):
        return super().linearise(x)._replace(by_inputs=lambda _: 0 * x)


class Altered:
    """A sound surrogate, until `alter` changes its mean and std."""

    def __init__(self, alter):
        self.alter = alter

    def fit(self, x, y):
        self.ridge = BayesianRidge().fit(x, y)

    def predict(self, x):
        return self.alter(*self.ridge.predict(x, return_std=True))


class Unseeded(Acquisition):
    def score(self, belief, pending, rng):
        centre = np.random.default_rng().random(2)
        return Score(lambda points: -((points - centre) ** 2).sum(axis=1))


class Misled(Acquisition):
    def score(self, belief, pending, rng):
        return Score.with_gradient(lambda points: ((points**2).sum(axis=1), lambda: points))


@pytest.mark.parametrize(
    "acquisition",
    [
        EI(),
        PI(),
        UCB(),
        Thompson(),
        EUBO(),
        MaxValueEntropy(),
        KnowledgeGradient(),
        JointEntropy(),
        PredictiveEntropy(),
        Uncertainty(),
        lambda mean, std, best: mean + std,
    ],
)
def test_sound_acquisitions_pass(acquisition):
    check_acquisition(acquisition)


@pytest.mark.parametrize(
    "model", [GP(), SparseGP(inducing=15), BayesianRidge(), ExtraTreesRegressor(5, random_state=0)]
)
def test_sound_models_pass(model):
    check_model(model)


def test_sound_parts_pass_on_the_default_inputs():
    check_kernel(kernel_of(dot))
    check_mean(mean_of(lambda x: np.sin(x[:, 0])))


@pytest.mark.parametrize(
    ("check", "part", "message"),
    [
        (check_kernel, kernel_of(lambda a, b: b @ a.T), "must return shape"),
        (check_kernel, kernel_of(lambda a, b: dot(a, b) * np.nan), "NaN"),
        (check_kernel, kernel_of(in_place), "change its inputs"),
        (check_kernel, kernel_of(lambda a, b: dot(a, b) / len(a)), "own pair of rows"),
        (check_kernel, kernel_of(lambda a, b: dot(a, b**2)), r"must equal k\(b, a\)"),
        (check_kernel, kernel_of(lambda a, b: np.tanh(dot(a, b))), "positive semidefinite"),
        (check_kernel, kernel_of(dot, diagonal=lambda self, x: np.ones(len(x))), "diagonal"),
        (check_kernel, kernel_of(dot, constant_variance=True), "constant_variance"),
        (check_kernel, Halving(wrong="by_inputs"), "by the inputs"),
        (check_kernel, Halving(wrong="by_hyperparameters"), "by .*lengthscales"),
        (check_kernel, Rough(), "random features"),
        (check_mean, mean_of(lambda x: x[:, :1]), "must return shape"),
        (check_mean, mean_of(lambda x: x[:, 0] - x[:, 0].mean()), "other rows"),
        (check_mean, Flat(), "by the inputs"),
        (check_model, Altered(lambda mean, std: (mean - 1.3, std)), "units of y"),
        (check_model, Altered(lambda mean, std: (mean, std / len(std))), "whatever rows"),
        (check_model, Altered(lambda mean, std: (mean, 0 * std)), "some uncertainty"),
        (check_acquisition, lambda mean, std, best: std - mean, "to maximise"),
        (check_acquisition, lambda mean, std, best: mean - mean.mean(), "others scored"),
        (check_acquisition, Unseeded(), "same seed"),
        (check_acquisition, Misled(), "finite differences"),
    ],
)
def test_mistakes_are_named(check, part, message):
    with pytest.raises(CheckFailed, match=message):
        check(part)


@pytest.mark.parametrize(
    ("check", "kind"),
    [(check_kernel, RBF), (check_mean, LinearMean), (check_model, GP), (check_acquisition, EI)],
)
def test_a_class_is_refused_in_place_of_an_instance(check, kind):
    with pytest.raises(InvalidInput):
        check(kind)
