"""One modelled outcome: a posterior, with the maps from points to its inputs and from values to its units."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from nextbest.gp import Posterior, Prediction
from nextbest.numerics.arrays import Array, Rng, Seed, in_chunks, to_numpy


class AnyPosterior(Protocol):
    """What acquisitions need of a fitted model. Several outputs go on one last axis."""

    @property
    def x(self) -> Array: ...
    @property
    def hyperparameters(self) -> dict[str, Any]: ...
    @property
    def noise_variance(self) -> float | Array: ...
    @property
    def channels(self) -> int: ...
    def predict(self, x: Any, *, noise: bool = False) -> Prediction: ...
    def paths(self, count: int, *, seed: Seed, features: int) -> Callable[[Any], Array]: ...
    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]: ...


class InputTransform:
    """Maps points (m, P) to a model's inputs (m, D). This one leaves them as they are."""

    def __call__(self, points: Array) -> Array:
        return points

    def pullback(self, points: Array, gradient: Array) -> Array:
        """A gradient with respect to the inputs, as one with respect to the points."""
        return gradient


class Warp:
    """A monotone map from measured values to modelled ones. This one leaves them as they are.

    Arrays have a first axis of worlds. Each member of a mixture may have its own warp, and then a first
    axis of 1 becomes one of members.
    """

    @property
    def orientation(self) -> float:
        """1 if it increases, and −1 if it decreases."""
        return 1.0

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest that can be measured."""
        return -np.inf, np.inf

    def forward(self, values: Array) -> Array:
        """Measured values to modelled ones."""
        return values

    def inverse(self, values: Array) -> Array:
        """Modelled values to measured ones."""
        return values

    def member(self, index: int) -> "Warp":
        """The warp of one member."""
        return self

    def threshold(self, values: Array) -> Array:
        """The modelled values, noise included, at which a reading passes `values`."""
        return self.forward(values)

    def reading(self, values: Array) -> Array:
        """What is read for modelled values that include their noise."""
        return self.inverse(values)


@dataclass(frozen=True, eq=False)
class Outcome:
    """`shape` is that of one measurement. It is `noisy` if a measurement leaves the truth uncertain.

    A search multiplies standard deviations by `exploration`, and is the greedier the smaller that is.
    """

    posterior: AnyPosterior
    transform: InputTransform = field(default_factory=InputTransform)
    warp: Warp = field(default_factory=Warp)
    shape: tuple[int, ...] = ()
    noisy: bool = False
    exploration: float = 1.0

    @property
    def normal(self) -> bool:
        """Whether it is one number with a normal posterior, or a mixture of those, for closed forms."""
        return not self.shape and isinstance(self.posterior, Posterior)

    @property
    def members(self) -> int:
        """The size of that mixture, a power of 2. Any number of worlds must be a multiple of it."""
        return self.posterior.latent.members if isinstance(self.posterior, Posterior) else 1

    @property
    def smooth(self) -> bool:
        """Whether gradients mean anything."""
        parts = getattr(self.posterior, "parts", [self.posterior])
        return all(getattr(part, "smooth", True) for part in parts)

    @property
    def outliers(self) -> Array:
        """The ids of the trials whose reading the model takes for a mistake."""
        return np.empty(0, dtype=int)

    @property
    def lengthscales(self) -> Array | None:
        """One for each input (D,), if the inputs are the space's own features."""
        return None

    def member(self, rng: Rng) -> "Outcome":
        """One member of the mixture, at random."""
        return replace(self, posterior=_one_member(self.posterior, rng))

    @property
    def usual_noise(self) -> Array:
        """The variance of a typical measurement, in modelled units. It broadcasts to (members, m, *shape)."""
        return np.reshape(self.posterior.noise_variance, (1, 1, *self.shape))

    def noise_variance(self, points: Array) -> Array:
        """The same, of new measurements at `points`."""
        return self.usual_noise

    def means(self, points: Array) -> Array:
        """The posterior means (members, m, *shape), in modelled units."""
        if isinstance(self.posterior, Posterior):
            return self.shaped(self.posterior.latent.means(self.transform(points)))
        return self.shaped(to_numpy(self.posterior.predict(self.transform(points)).mean)[None])

    def moments(self, points: Array) -> tuple[Array, Array]:
        """Those means, and the variances."""
        if not isinstance(self.posterior, Posterior):
            prediction = self.posterior.predict(self.transform(points))
            return self.shaped(to_numpy(prediction.mean)[None]), self.shaped(
                to_numpy(prediction.variance)[None]
            )
        latent = self.posterior.latent
        width = self.members * latent.support.shape[0]

        def pairs(x: Array) -> Array:
            mean, variance, _ = latent.moments(x)
            return np.array([mean, variance.reshape(mean.shape)]).T

        mean, variance = in_chunks(pairs, self.transform(points), width).T
        return self.shaped(mean), self.shaped(variance)

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The posterior's `worlds` on points, in measured units."""
        values, draw = self.posterior.worlds(self.transform(baseline), normals)
        return self.measured(values), lambda points: self.measured(draw(self.transform(points)))

    def shaped(self, values: Array) -> Array:
        """`values` (s, m, ...) with the posterior's output axis in the measurement's shape."""
        return values.reshape(values.shape[:2] + self.shape)

    def measured(self, draws: Array) -> Array:
        """The posterior's `draws` (s, m, ...) in the measurement's shape and units."""
        return self.warp.inverse(self.shaped(draws))


def _one_member(posterior: Any, rng: Rng) -> Any:
    if parts := getattr(posterior, "parts", None):  # of `Independent`
        return replace(posterior, parts=tuple(_one_member(part, rng) for part in parts))
    members = getattr(posterior, "members", None)  # of `Averaged`
    return members[rng.integers(len(members))] if members else posterior


def for_worlds(values: Array, count: int) -> Array:
    """Values (k, ...) of a mixture's members, repeated for `count` worlds. One row stays as it is."""
    return values.repeat(count // len(values), axis=0) if 1 < len(values) < count else values
