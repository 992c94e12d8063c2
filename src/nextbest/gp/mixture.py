"""A fitted `Averaged`: an even mixture of Gaussian processes, each behind its own warp."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from nextbest.gp.conditioning import Conditioning
from nextbest.gp.inputs import checked_inputs
from nextbest.gp.latent import Latent
from nextbest.gp.likelihoods import NormalNoise
from nextbest.gp.noise import error_factors
from nextbest.gp.parts import Part
from nextbest.gp.posterior import Posterior, Prediction, interval_width
from nextbest.gp.sampling import WarmStart
from nextbest.gp.warps import IDENTITY, Warp
from nextbest.numerics.arrays import Array, Rng, Seed, fetched, returned
from nextbest.numerics.threads import threads_for
from nextbest.support.scalars import checked_count

# A warm start restarts if the log posterior has fallen by more than this many nats.
SURPRISE = 6.0
# A new reading and its noise depend on each other, and are found by this many fixed-point iterations.
READING_STEPS = 8


@dataclass(frozen=True, eq=False)
class MixturePrediction(Prediction):
    """The moments of a mixture, whose `interval` is its own and not that of a normal."""

    _interval: Callable[[float], tuple[Array, Array]] = field(kw_only=True, repr=False)

    def interval(self, level: float = 0.9) -> tuple[Array, Array]:
        interval_width(level)  # This refuses what is no probability.
        low, high = self._interval(level)
        return returned(low, self.mean), returned(high, self.mean)


@dataclass(frozen=True, eq=False, repr=False)
class AveragedPosterior(Posterior):
    """A mixture with a component for each hyperparameter sample. `model` has the samples' mean values.

    `latent` is in modelled units, and `warp` maps between those and the data's, in which all else is.
    """

    warp: Warp
    _fit: Conditioning
    _samples: Array
    _bind: Callable[[Array], Part]
    _mode: Callable[[], Posterior]

    @classmethod
    def of(
        cls,
        fit: Conditioning,
        x: Array,
        bind: Callable[[Array], Part],
        mode: Callable[[], Posterior],
    ) -> Self:
        """From a `fit` to inputs `x`. `bind` makes a model of flat hyperparameters."""
        values, evidence = fit.samples.values, float(fit.samples.evidence.mean())
        model, samples = bind(np.add.reduce(values) / len(values)), np.arange(len(values))
        return cls(model, x, fit.latent(x), evidence, fit.warp, fit, samples, bind, mode)

    @cached_property
    def members(self) -> tuple[Self, ...]:
        """The posterior under each sample."""
        return tuple(map(self.member, range(len(self._samples))))

    @cached_property
    def mode(self) -> Posterior:
        """The posterior under the most probable hyperparameters."""
        return self._mode()

    @property
    def outliers(self) -> Array:
        """The rows of the readings that are set aside as outliers."""
        return self._fit.outliers

    @property
    def has_good_limits(self) -> bool:
        """Whether some reading is known only to be at least so good, which leaves the best uncertain."""
        return bool(self._fit.whole.warping.censoring.max() > 0)

    @property
    def warm_start(self) -> WarmStart:
        """What a fit to similar data can start from."""
        samples = self._fit.samples
        return WarmStart(samples.z, 2, float(samples.log_posterior.mean()) - SURPRISE)

    @property
    def restarted(self) -> bool:
        """Whether the samples were sought afresh, and did not simply follow a warm start."""
        return self._fit.restarted

    @cached_property
    def unwarped(self) -> Self:
        """This posterior in modelled units."""
        return self if self.warp is IDENTITY else replace(self, warp=IDENTITY)

    @property
    def link(self) -> Any:
        """The `Link` to the readings of a likelihood that has units of its own, or None."""
        return self._fit.whole.link(self._fit.samples.values[self._samples[0]])

    @property
    def noise_variance(self) -> float:
        """That of a typical reading of the target, in modelled units."""
        return float(self.typical_noise.mean())

    @cached_property
    def typical_noise(self) -> Array:
        """(k, 1) the same, under each sample."""
        fit = self._fit
        factors = self._noise_factors(fit.whole.data.support, fit.warped.log_stretch, slice(None))
        noise = fit.modelled.noise.variances / factors
        return np.asarray(fit.whole.typical_noise(noise, fit.sites.variance)[self._samples])

    def noise_variances(self, x: Array) -> Array:
        """(k, m) those of new readings at x: (m, d), which depend on their source and may vary with x."""
        return self._noise_at(x)(self.means(x))

    def reading_stds(self, x: Array, centres: Array, variances: Any, deviates: Any) -> Array:
        """(s, m) the sds of new readings at x that lie so many `deviates` from modelled `centres` (s, m).

        They have these `variances` besides the noise. Each sample has as many of the s rows. A fit gives each
        reading the noise that goes with its own value, so a new one reaches further where the warp is steep.
        """
        noise_at, readings, count = self._noise_at(x), centres, len(self._samples)
        for _ in range(READING_STEPS):
            stacked = readings.reshape(count, len(centres) // count, len(x)).swapaxes(0, 1)
            noise = np.broadcast_to(noise_at(stacked), stacked.shape).swapaxes(0, 1)
            stds = np.sqrt(variances + noise.reshape(centres.shape))
            readings = centres + deviates * stds
        return np.asarray(stds)

    def means(self, x: Array) -> Array:
        is_whole = len(self._samples) == len(self._fit.samples.z)
        known = self._fit.known_means(x, self.latent) if is_whole and len(x) > 1 else None
        return super().means(x) if known is None else known

    def member(self, index: int) -> Self:
        """The posterior under one sample."""
        if len(self._samples) == 1:
            return self
        values, latent = self._fit.samples.values[[index]], self.latent
        arrays = latent.support, latent.weights[index, ...], latent.root[index, ...]
        alone = Latent(*self._fit.parts(values, self.x), *arrays, latent.triangular)
        changes: dict[str, Any] = {"warp": self.warp.of_sample(index), "_samples": np.array([index])}
        return replace(self, model=self._bind(values[0]), latent=alone, **changes)

    def predict(self, x: Any, *, noise: bool = False, covariance: bool = False) -> Prediction:
        """As for any posterior. Under a warp, the covariance has the correlations of the modelled values."""
        points = checked_inputs(x, self.x.shape[1])
        with threads_for(self.latent.support.shape[0]):
            means, variances = self.latent.marginals(points)
            stds = np.sqrt(variances + (self.noise_variances(points) if noise else 0))
            (mean, std), joint = self.warp.moments(means, stds), None
            if covariance:
                joint = returned(self._covariance(points, means, stds), x)
        std_at = partial(self.reading_stds, points, means, variances) if noise else lambda _: stds
        return MixturePrediction(
            returned(mean, x),
            returned(std**2, x),
            joint,
            _interval=partial(self.warp.interval, means, std_at),
        )

    def sample(self, x: Any, count: int = 1, *, seed: Seed = None, noise: bool = False) -> Array:
        """`count` joint draws at x: (m, d), each under a random sample. Returns (count, m)."""
        rng, points = np.random.default_rng(seed), checked_inputs(x, self.x.shape[1])
        draws = [
            each.warp.inverse(Posterior.sample(each.unwarped, points, size, seed=rng, noise=noise))
            for each, size in self._shares(count, rng)
        ]
        return returned(rng.permutation(np.concatenate(draws)), x)

    def paths(self, count: int = 1, *, seed: Seed = None, features: int = 1024) -> Callable[[Any], Array]:
        """Whole random functions, each under a random sample."""
        if len(self._samples) == 1 and self.warp is IDENTITY:
            return super().paths(count, seed=seed, features=features)
        rng = np.random.default_rng(seed)
        shares = self._shares(count, rng)
        paths = [(each.warp, each.unwarped.paths(size, seed=rng, features=features)) for each, size in shares]
        return lambda x: returned(
            np.concatenate([warp.inverse(*fetched(path(x))) for warp, path in paths]), x
        )

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The draws are padded to a multiple of the samples, so that each sample has as many."""
        count = len(normals)
        padded = np.resize(normals, (count + -count % len(self._samples), *normals.shape[1:]))
        values, draw = super().worlds(baseline, padded)
        return self.warp.inverse(values)[:count], lambda x: self.warp.inverse(draw(x))[:count]

    def _covariance(self, x: Array, means: Array, stds: Array) -> Array:
        """(m, m) that within the samples, from modelled `means` and `stds` (k, m), plus that between."""
        correlations = self.latent.covariance(x, x).reshape(-1, len(x), len(x)) / (
            stds[..., None] * stds[:, None]
        )
        np.einsum("kii->ki", correlations)[...] = 1
        each = [
            self.warp.of_sample(index).moments(means[[index]], stds[[index]]) for index in range(len(means))
        ]
        centres, sizes = np.array(each).transpose(1, 0, 2)
        offsets = centres - centres.mean(axis=0)
        return np.asarray(
            (correlations * sizes[..., None] * sizes[:, None]).mean(axis=0) + offsets.T @ offsets / len(each)
        )

    def _shares(self, count: int, rng: Rng) -> list[tuple[Self, int]]:
        """Some members, and how many of `count` draws fall to each."""
        sizes = rng.multinomial(checked_count("count", count), [1 / len(self._samples)] * len(self._samples))
        return [(self.member(index), int(sizes[index])) for index in np.flatnonzero(sizes).tolist()]

    def _noise_at(self, x: Array) -> Callable[[Array], Array]:
        """From modelled readings (..., k, m) at x: (m, d) to the variances of their noise."""
        factors_at, usual_error = self._errors
        warp = self._fit.warp if len(self._samples) > 1 else self._fit.warp.of_sample(self._samples[0])
        factors = factors_at(x)
        usual = self.typical_noise * np.minimum(factors, 1)
        # A fit with one noise takes some of a noisy part for signal, so all the excess error counts as noise.
        excess = usual_error * np.maximum(factors - 1, 0)
        return lambda at: usual * self._noise_factors(x, warp.log_stretch(at), self._samples) + excess

    def _noise_factors(self, x: Array, log_stretch: Array, samples: Array | slice) -> Array:
        evidence = self._fit.whole
        if not isinstance(evidence.model.likelihood, NormalNoise):
            return np.ones((1, 1))
        values = evidence.split(self._fit.samples.values[samples])[2]
        return evidence.model.likelihood.factors(values, x, log_stretch)

    @cached_property
    def _errors(self) -> tuple[Callable[[Array], Array], Array]:
        """How the leave-one-out errors vary with the inputs, and their usual variance (k, 1)."""
        samples, data = self._fit.samples, self._fit.learnt.data
        count = len(data.x)
        precisions = np.vecdot(samples.root, samples.root)[:, :count]
        errors, usual = samples.weights[:, :count] / precisions, np.median(precisions, axis=1, keepdims=True)
        # In a noisy part, a reading may be set aside as an outlier. Its error still shows the noise.
        squares = np.mean(errors**2 * np.where(samples.variances[:, :count] > 0, usual, precisions), axis=0)
        return error_factors(data.x, np.where(data.censoring, 1.0, squares)), 1 / usual[self._samples]
