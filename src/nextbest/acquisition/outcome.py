"""One modelled outcome: a posterior, with the maps from points to its inputs and from values to its units."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from nextbest.gp.mixture import AveragedPosterior
from nextbest.gp.posterior import Posterior, Prediction
from nextbest.gp.quadrature import Link
from nextbest.gp.warps import IDENTITY, Warp
from nextbest.numerics.arrays import Array, Rng, Seed, to_numpy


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


@dataclass(frozen=True, eq=False)
class Outcome:
    """A fitted model of one outcome: a `posterior` on the inputs that `transform` makes of points.

    `warp` maps measured values to the posterior's, and `shape` is that of one measurement. It is `noisy` if a
    measurement leaves the truth uncertain, and `indirect` if some of its evidence is not of the target.
    `outliers` are the ids of the trials whose reading was set aside. A search multiplies standard deviations
    by `exploration`, and is the greedier the smaller that is.
    """

    posterior: AnyPosterior
    transform: InputTransform = field(default_factory=InputTransform)
    warp: Warp = IDENTITY
    shape: tuple[int, ...] = ()
    noisy: bool = False
    exploration: float = 1.0
    indirect: bool = False
    outliers: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.posterior, AveragedPosterior) and self.posterior.warp is not IDENTITY:
            # Closed forms need the modelled values, so the posterior's own warp is applied here instead.
            vars(self).update(warp=self.posterior.warp, posterior=self.posterior.unwarped)

    @property
    def normal(self) -> bool:
        """Whether it is one number with a normal posterior, or a mixture of those, for closed forms."""
        return not self.shape and isinstance(self.posterior, Posterior)

    @property
    def members(self) -> int:
        """The number of hyperparameter samples, a power of 2. The fantasies must be a multiple of it."""
        return self.posterior.latent.members if isinstance(self.posterior, Posterior) else 1

    @property
    def channels(self) -> int:
        """How many standard normals a draw needs for each point."""
        return self.posterior.channels

    @property
    def as_run(self) -> "Outcome":
        """The model of single runs, which this is unless it is over scenarios."""
        return self

    @property
    def smooth(self) -> bool:
        """Whether gradients mean anything."""
        parts = getattr(self.posterior, "parts", [self.posterior])
        return all(getattr(part, "smooth", True) for part in parts)

    def member(self, rng: Rng) -> "Outcome":
        """The model under one hyperparameter sample, at random."""
        if parts := getattr(self.posterior, "parts", None):  # These are `Independent`'s.
            alone = (each.member(rng.integers(each.latent.members)) for each in parts)
            joined = replace(self.posterior, parts=tuple(alone))  # type: ignore[type-var]
            return replace(self, posterior=joined)
        if self.members == 1:
            return self
        assert isinstance(self.posterior, Posterior)
        index = int(rng.integers(self.members))
        return replace(self, posterior=self.posterior.member(index), warp=self.warp.of_sample(index))

    @property
    def usual_noise(self) -> Array:
        """The variance of a typical measurement, in modelled units. It broadcasts to (members, m, *shape)."""
        if isinstance(self.posterior, AveragedPosterior):
            return self.posterior.typical_noise
        return np.reshape(self.posterior.noise_variance, (1, 1, *self.shape))

    def noise_variance(self, points: Array) -> Array:
        """The same, of new measurements at `points`."""
        if isinstance(self.warp, Link):
            return self.warp.noise_variance(self.means(points))
        if isinstance(self.posterior, AveragedPosterior):
            return self.posterior.noise_variances(self.transform(points))
        return self.usual_noise

    def reading_stds(self, points: Array, centres: Array, variances: Any, deviates: Any) -> Array:
        """Those of new measurements that lie so many `deviates` from modelled `centres` (s, m, *shape).

        They have these `variances` besides the noise.
        """
        if isinstance(self.posterior, AveragedPosterior) and not isinstance(self.warp, Link):
            return self.posterior.reading_stds(self.transform(points), centres, variances, deviates)
        return np.asarray(np.sqrt(variances + for_fantasies(self.noise_variance(points), len(centres))))

    def means(self, points: Array) -> Array:
        """The posterior means (members, m, *shape), in modelled units."""
        if isinstance(self.posterior, Posterior):
            return self.shaped(self.posterior.means(self.transform(points)))
        return self.shaped(to_numpy(self.posterior.predict(self.transform(points)).mean)[None])

    def moments(self, points: Array) -> tuple[Array, Array]:
        """Those means, and the variances."""
        if isinstance(self.posterior, Posterior):
            mean, variance = self.posterior.latent.marginals(self.transform(points))
        else:
            prediction = self.posterior.predict(self.transform(points))
            mean, variance = to_numpy(prediction.mean)[None], to_numpy(prediction.variance)[None]
        return self.shaped(mean), self.shaped(variance)

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The posterior's `worlds` on points, in measured units."""
        values, draw = self.posterior.worlds(self.transform(baseline), normals)
        return self.measured(values), lambda points: self.measured(draw(self.transform(points)))

    def sampler(self, normals: Array) -> Callable[[Array], Array]:
        """From points (m, P) to modelled draws (s, m, *shape), each point on its own by `normals` (s, c)."""
        draw = self.posterior.worlds(to_numpy(self.posterior.x)[:0], normals[:, None, :])[1]
        return lambda points: self.shaped(draw(self.transform(points)))

    def shaped(self, values: Array) -> Array:
        """`values` (s, m, ...) with the posterior's output axis in the measurement's shape."""
        return values.reshape(values.shape[:2] + self.shape)

    def measured(self, draws: Array) -> Array:
        """The posterior's `draws` (s, m, ...) in the measurement's shape and units."""
        return self.warp.inverse(self.shaped(draws))


def for_fantasies(values: Array, count: int) -> Array:
    """Values (k, ...) of a mixture's members, repeated for `count` fantasies. One row stays as it is."""
    return values.repeat(count // len(values), axis=0) if 1 < len(values) < count else values
