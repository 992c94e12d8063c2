"""The automatic model, once it is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nextbest.acquisition.outcome import Outcome
from nextbest.gp import Posterior
from nextbest.numerics.arrays import Array, Rng, to_numpy
from nextbest.surrogates.forecasts import Informed
from nextbest.surrogates.replicates import along_a_slant


def sorting_keys(x: Array) -> Array:
    """(n,) a number between 0 and 1 for each of x: (n, D), which is as good as random."""
    return np.asarray(np.sin(1e3 * along_a_slant(x)) / 2 + 0.5)


class Tried(NamedTuple):
    """The results' inputs x: (n, D) in the order of their `keys`, and the posterior `means` (k, n) there."""

    keys: Array
    x: Array
    means: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Averaging(Outcome):
    """A fitted `Automatic`, with each member's variances of the results' `noise` (k, n) and the `rough` part.

    `variation()` gives the function by which those vary over the inputs. `mistaken` are its outliers.
    Every ask needs the means at the `tried` points, which exact inference gives for nothing.
    """

    noise: Array
    rough: Array
    variation: Callable[[], Callable[[Array], Array]] = field(repr=False)
    mistaken: Array
    tried: Tried | None = field(repr=False)

    @property
    def outliers(self) -> Array:
        return self.mistaken

    @property
    def lengthscales(self) -> Array:
        precisions = np.atleast_2d(to_numpy(self._latent.kernel.precisions))
        if isinstance(self.transform, Informed):
            precisions = precisions[:, : -self.transform.mixing.shape[1]]
        return np.asarray(np.exp(0.5 * np.log(5 / precisions).mean(axis=0)))

    def means(self, points: Array) -> Array:
        if self.tried and len(points) > 1:
            x, keys = self.transform(points), self.tried.keys
            rows = keys[:-1].searchsorted(sorting_keys(x) - 1e-10)
            if (self.tried.x[rows] == x).all():
                return self.tried.means[:, rows]
        return super().means(points)

    @property
    def usual_noise(self) -> Array:
        return np.sort(self.noise)[:, [self.noise.shape[1] // 2]]

    def noise_variance(self, points: Array) -> Array:
        factor = self.variation()(self.transform(points))
        return np.asarray(factor * self.usual_noise + np.maximum(factor - 1, 0) * self.rough)

    def member(self, rng: Rng) -> Outcome:
        if self.members == 1:
            return self
        index, latent = int(rng.integers(self.members)), self._latent
        assert isinstance(self.posterior, Posterior)
        kernel = latent.kernel.mapped(lambda each: each[index])
        alone = replace(latent, kernel=kernel, weights=latent.weights[index], root=latent.root[index])
        return Outcome(replace(self.posterior, latent=alone), self.transform, self.warp.member(index))

    @property
    def _latent(self) -> Any:
        assert isinstance(self.posterior, Posterior)
        return self.posterior.latent
