"""What a fitted single-output model can tell you."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from nextbest.gp.inputs import checked_inputs
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.latent import Latent
from nextbest.gp.parts import Differentiable, Part, WithPullback, linearised
from nextbest.numerics.arrays import Array, Rng, Seed, in_chunks, like, namespace, returned, to_numpy
from nextbest.numerics.linalg import symmetric_root
from nextbest.numerics.threads import threads_for
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count

# Paths share at most this many sets of random features, which bounds the cost of drawing thousands.
FEATURE_SETS = 32


class Estimator:
    """A model whose `fit` gives a posterior that acquisitions can use. `Surrogate` adapts any other."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """A normal distribution at each point, and the covariance between points if it was asked for."""

    mean: Array
    variance: Array
    covariance: Array | None = None

    @property
    def std(self) -> Array:
        """The standard deviation at each point."""
        return self.variance**0.5

    def interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval that has probability `level`."""
        half = interval_width(level) * self.std
        return self.mean - half, self.mean + half


def interval_width(level: float) -> float:
    """How many standard deviations a central normal interval of probability `level` reaches."""
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InvalidInput(f"level is a probability between 0 and 1, such as 0.9, not {level!r}.")
    return float(ndtri(0.5 + level / 2))


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """An immutable fitted model. `model` holds the fitted hyperparameters, and `x` the training inputs."""

    model: Part
    x: Array
    latent: Latent
    log_marginal_likelihood: float

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The hyperparameters by dotted path, such as "kernel.lengthscales", in the data's units."""
        return {path: copy(value) for path, value in self.model.hyperparameters().items()}

    @property
    def noise_variance(self) -> float:
        """The variance of a new measurement: in a `GP` or `SparseGP`, that of a typical training point."""
        return 0.0

    def noise_variances(self, x: Array) -> Array:
        """The same at checked inputs x: (m, d), in a shape that broadcasts to (samples, m)."""
        return np.full((1, 1), self.noise_variance)

    def predict(self, x: Any, *, noise: bool = False, covariance: bool = False) -> Prediction:
        """The function at x: (m, d), or a new measurement of it if `noise` is set."""
        points = checked_inputs(x, self.x.shape[1])
        extra = self.noise_variance if noise else 0.0
        with threads_for(self.latent.support.shape[0]):
            (mean,), (variance,) = self.latent.marginals(points)
            joint = self.latent.covariance(points, points) if covariance else None
        if joint is not None:
            joint = returned(joint + extra * np.eye(len(points)), x)
        return Prediction(returned(mean, x), returned(variance + extra, x), joint)

    def member(self, index: int) -> Self:
        """The posterior under one sample of the hyperparameters. This one has no others."""
        return self

    def means(self, x: Array) -> Array:
        """The means (samples, m) of the latent function at checked inputs x: (m, d)."""
        return self.latent.means(x)

    def sample(self, x: Any, count: int = 1, *, seed: Seed = None, noise: bool = False) -> Array:
        """`count` joint draws at x: (m, d). Returns (count, m)."""
        joint = self.predict(checked_inputs(x, self.x.shape[1]), noise=noise, covariance=True)
        mean, covariance = joint.mean, to_numpy(joint.covariance)
        normals = np.random.default_rng(seed).standard_normal((checked_count("count", count), len(mean)))
        # Without this, rounding would decide which root a singular covariance gets, and so the draws.
        covariance = covariance + np.diag(1e-10 * covariance.diagonal())
        return returned(mean + normals @ symmetric_root(covariance).T, x)

    def paths(self, count: int = 1, *, seed: Seed = None, features: int = 1024) -> Callable[[Any], Array]:
        """`count` whole random functions, as one function from x: (m, d) to (count, m).

        Each is a draw from the prior, by random features, plus an exact update (Wilson et al. 2020).
        """
        rng, latent = np.random.default_rng(seed), self.latent
        support, dimension = latent.support, self.x.shape[1]
        prior = prior_paths(latent.kernel, dimension, count, features, rng)
        with threads_for(support.shape[0]):
            misfit = latent.root.T @ in_chunks(prior, support, features) + self._whitened_noise(count, rng)
            weights = latent.weights - latent.root @ misfit

        return Paths(latent, prior, weights, max(features, support.shape[0]))

    @property
    def channels(self) -> int:
        """How many standard normals `worlds` needs for each point."""
        return 1

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Joint draws (s, b) at `baseline` (b, d), and what extends them to any one more point.

        `normals` is (s, b + 1, 1). The function maps x: (m, d) to draws (s, m), each row on its own.
        """
        values, latent = self.latent.fantasise(baseline, normals[:, :-1, 0])

        def draw(x: Array) -> Array:
            mean, variance, _ = latent.moments(x)
            drawn: Array = mean + np.sqrt(variance) * normals[:, -1]
            return drawn

        return values, draw

    def _whitened_noise(self, count: int, rng: Rng) -> Array:
        """Draws (r, count) of the noise that the observations add to Rᵀ f(Z); together they are white."""
        root, support = self.latent.root, self.latent.support
        signal = to_numpy(root.T @ self.latent.kernel(support, support) @ root)
        normals = rng.standard_normal((len(signal), count))
        return like(symmetric_root(np.eye(len(signal)) - signal) @ normals, support)

    def __repr__(self) -> str:
        return describe(self.model, tuple(self.x.shape), self.log_marginal_likelihood)


@dataclass(frozen=True, eq=False, repr=False)
class MeasuredPosterior(Posterior):
    """A posterior given outputs `y`, which were measured with `variances`."""

    y: Array
    variances: Array

    @property
    def noise_variance(self) -> float:
        return float(np.median(to_numpy(self.variances)))


@dataclass(frozen=True, eq=False)
class Paths:
    """Whole random functions: the mean, a draw from the `prior`, and k(x, Z) `weights` (n, count).

    One point needs `width` array entries.
    """

    latent: Latent
    prior: Differentiable
    weights: Array
    width: int

    def __call__(self, x: Any) -> Array:
        """Their values (count, m) at x: (m, d)."""
        points = checked_inputs(x, self.latent.support.shape[1])
        return returned(in_chunks(lambda rows: self.linearise(rows)[0].T, points, self.width).T, x)

    def linearise(self, x: Array) -> WithPullback:
        """Those values, and the pullback of a gradient (count, m) to x. All are NumPy's."""
        latent, x = self.latent, like(x, self.weights)
        trend, cross = latent.mean.linearise(x), latent.kernel.linearise(x, latent.support)
        drawn, by_drawn = self.prior.linearise(x)

        def pullback(gradient: Array) -> Array:
            by_trend, by_values = like(gradient.sum(axis=0), x), like(gradient.T, x)
            update = cross.by_inputs(by_values @ self.weights.T)
            return to_numpy(trend.by_inputs(by_trend) + by_drawn(by_values) + update)

        return to_numpy(trend.value[:, None] + drawn + cross.value @ self.weights).T, pullback


def prior_paths(kernel: Kernel, dimension: int, count: int, features: int, rng: Rng) -> Differentiable:
    """`count` draws from the zero-mean prior, as one function from x: (m, d) to (m, count)."""
    count, features = checked_count("count", count), checked_count("features", features)
    groups = np.array_split(np.arange(count), min(count, FEATURE_SETS))
    sets = [
        (kernel.random_features(dimension, features, rng), rng.standard_normal((features, len(group))))
        for group in groups
    ]

    def linearise(x: Array) -> WithPullback:
        each = [(*linearised(basis, x), like(weights, x) / math.sqrt(features)) for basis, weights in sets]

        def pullback(gradient: Array) -> Array:
            pulled = (
                pull(gradient[:, int(group[0]) : int(group[-1]) + 1] @ weights.T)
                for (_, pull, weights), group in zip(each, groups, strict=True)
            )
            return sum(pulled, 0 * x)

        return namespace(x).concat([values @ weights for values, _, weights in each], axis=1), pullback

    return Differentiable(linearise)


def describe(model: Part, shape: tuple[int, ...], evidence: float) -> str:
    """A fitted model as a small table."""
    parts = ", ".join(type(child).__name__ for _, child in model.children())
    rows = {
        path: np.array2string(
            np.ravel(value), formatter={"all": "{:.4g}".format}, threshold=30, max_line_width=999
        )[1:-1]
        for path, value in model.hyperparameters().items()
    } | {"log marginal likelihood": f"{evidence:.6g}"}
    width = max(map(len, rows))
    title = f"{type(model).__name__}({parts}) fitted to {shape[0]} points in {shape[1]} dimensions"
    return "\n".join([title, *(f"  {name:<{width}}  {text}" for name, text in rows.items())])
