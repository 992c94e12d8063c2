"""The kernels, means and data that the tests of the Gaussian processes run over."""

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
    Quadratic,
    RationalQuadratic,
    Stationary,
    Tasks,
    ZeroMean,
    utility_kernel,
)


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
    "quadratic": Matern() + Quadratic(),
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
