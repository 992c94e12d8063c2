"""Finite differences, and the kernels and means that the tests of the Gaussian processes run over."""

from dataclasses import dataclass

import numpy as np

from nextbest.gp import (
    RBF,
    Categorical,
    Constant,
    ConstantMean,
    DomeMean,
    InputWarped,
    Kernel,
    Linear,
    LinearMean,
    Matern,
    Mean,
    Periodic,
    RationalQuadratic,
    Stationary,
    Tasks,
    ZeroMean,
    utility_kernel,
)
from nextbest.gp.layout import Layout
from nextbest.gp.parts import Scales, flat


@dataclass(frozen=True)
class Cauchy(Stationary):
    power: float = 1.5

    def profile(self, squared_distance):
        return (1 + squared_distance) ** -self.power


@dataclass(frozen=True)
class Polynomial(Kernel):
    offset: float = 1.0

    def __call__(self, a, b):
        return (self.offset + a @ b.T) ** 2


@dataclass(frozen=True)
class Ramp(Mean):
    slope: float = 1.0

    def __call__(self, x):
        return self.slope * x[:, 0]


# All of these take three inputs.
WITH_SPECTRUM = {
    "rbf": RBF(),
    "shared": RBF(lengthscales=0.7),
    "groups": Matern(groups=(0, 1, 1)),
    "matern12": Matern(0.5),
    "matern32": Matern(1.5),
    "matern52": Matern(),
    "rational": RationalQuadratic(),
    "periodic": Periodic(),
    "linear": Linear(centre=-0.3),
    "constant": Constant(),
    "tasks": Tasks(),
    "warped": InputWarped(Matern()),
    "sum": RBF().on([0, 1]) + 2.0 * Linear(),
    "product": Matern().on(0) * Linear().on([1, 2]),
    "utility": utility_kernel(),
}
WITHOUT_SPECTRUM = {
    "categorical": Categorical().on(2) * RBF().on([0, 1]),
    "profile": Cauchy(),
    "call": Polynomial(),
}
KERNELS = WITH_SPECTRUM | WITHOUT_SPECTRUM
MEANS = {
    "zero": ZeroMean(),
    "constant": ConstantMean(),
    "linear": LinearMean(),
    "dome": DomeMean(),
    "own": Ramp(),
}


def data(count=12, seed=0):
    """Inputs (count, 3), whose last column repeats a few labels, and noisy outputs."""
    rng = np.random.default_rng(seed)
    x = rng.random((count, 3))
    x[:, 2] = rng.integers(3, size=count) / 2
    return x, np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.1 * rng.standard_normal(count)


def bound(part, x, y):
    """`part` with plain hyperparameters, a little way from their defaults."""
    layout = Layout(part, Scales.of(x, y))
    return layout.bind(layout.start + 0.2 * np.random.default_rng(1).standard_normal(len(layout.start)))


def differenced(function, point, step=1e-6):
    """The gradient of a function from an array to a number, by central differences."""
    point = np.asarray(point, dtype=float)
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + move) - function(point - move)) / (2 * step) for move in moves]
    return np.reshape(slopes, point.shape)


def differenced_by_hyperparameters(function, part):
    """The flat gradient of a function of a bound part, by central differences."""

    def at(path, value):
        return function(part.with_hyperparameter(path, value if value.ndim else float(value)))

    values = part.hyperparameters().items()
    return flat(*(differenced(lambda moved, path=path: at(path, moved), value) for path, value in values))


def assert_gradient(actual, expected, tolerance=1e-6):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * (1 + np.abs(expected).max()))
