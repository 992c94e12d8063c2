"""One modelled outcome: a posterior, with the maps from points to its inputs and from values to its units."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from nextbest.gp import NoSpectrum, Posterior, Prediction
from nextbest.gp.surrogate import SurrogatePosterior
from nextbest.numerics.arrays import Array, Rng, Seed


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


class View:
    """Maps points (m, P) to a model's inputs (m, D). This one leaves them as they are."""

    def __call__(self, points: Array) -> Array:
        return points

    def pullback(self, points: Array, gradient: Array) -> Array:
        """A gradient with respect to the inputs, as one with respect to the points."""
        return gradient


class Warp:
    """A monotone map from measured values to modelled ones. This one leaves them as they are."""

    @property
    def orientation(self) -> float:
        """1 if it increases, and −1 if it decreases."""
        return 1.0

    def forward(self, values: Array) -> Array:
        """Measured values to modelled ones."""
        return values

    def inverse(self, values: Array) -> Array:
        """Modelled values to measured ones."""
        return values


@dataclass(frozen=True, eq=False)
class Outcome:
    """`shape` is that of one measurement. It is `noisy` if a measurement leaves doubt about the truth.

    The posterior's standard deviations are too small by the factor `overconfidence`. A search multiplies
    them by `widening`, and is the greedier the smaller that is.
    """

    posterior: AnyPosterior
    view: View = field(default_factory=View)
    warp: Warp = field(default_factory=Warp)
    shape: tuple[int, ...] = ()
    noisy: bool = False
    overconfidence: float = 1.0
    widening: float = 1.0

    @property
    def normal(self) -> bool:
        """Whether it is one number with a normal posterior, so that closed forms apply."""
        return not self.shape and isinstance(self.posterior, Posterior)

    @property
    def smooth(self) -> bool:
        """Whether gradients mean anything."""
        parts = getattr(self.posterior, "parts", [self.posterior])
        return not any(isinstance(part, SurrogatePosterior) for part in parts)

    def typical(self, points: Array) -> Array:
        """The posterior median (m, *shape), in modelled units."""
        if isinstance(self.posterior, Posterior):
            return self.shaped(self.posterior.latent.means(self.view(points))[0], 1)
        return self.shaped(self.posterior.predict(self.view(points)).mean, 1)

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The posterior's `worlds` on points, in measured units."""
        values, draw = self.posterior.worlds(self.view(baseline), normals)
        return self._measured(values), lambda points: self._measured(draw(self.view(points)))

    def path(self, rng: Rng, features: int, cover: Callable[[], Array]) -> Callable[[Array], Array]:
        """One random function from points to (1, m, *shape), in measured units.

        Where the kernel has no spectrum, it is a joint draw on the points `cover()`, interpolated.
        """
        try:
            path = self.posterior.paths(1, seed=rng, features=features)
        except NoSpectrum:
            knots = cover()
            normals = rng.standard_normal((1, len(knots) + 1, self.posterior.channels))
            normals[:, -1] = 0.0
            return self.worlds(knots, self.widening * normals)[1]
        return lambda points: self._measured(path(self.view(points)))

    def shaped(self, values: Array, leading: int) -> Array:
        """`values` with the posterior's output axis, after `leading` others, in the measurement's shape."""
        return values.reshape(values.shape[:leading] + self.shape)

    def _measured(self, draws: Array) -> Array:
        return self.warp.inverse(self.shaped(draws, 2))
