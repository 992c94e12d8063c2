"""How well sets of hyperparameters explain an outcome's results, and draws from their posterior."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextbest.gp.latent import jittered_cholesky
from nextbest.gp.propagation import Approximation, Readings, Sites, given, propagate
from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import add_to_diagonal, solve_from_factor, squared_distances
from nextbest.surrogates.kernel import matern, roughness, squared_from
from nextbest.surrogates.priors import Prior
from nextbest.surrogates.replicates import TWIN
from nextbest.surrogates.targets import Targets, Warped

# The density of a mistaken reading, in standard deviations of the results: three in 1,000, over a range of
# ten.
MISTAKES = 3e-4
# With fewer results, nothing is known well enough to contradict one.
FEWEST_TO_CONTRADICT = 10
# Neighbours must be within this share of the inputs' range, and the reading beyond this share of the
# results'.
CLOSE = 0.2
# Noise is at least this share of the prior variance, or rounding error would spoil the posterior covariance.
JITTER = 1e-11
# The most sweeps of propagation: from no sites, and from those of a point nearby.
FIRST_SWEEPS, SWEEPS = 8, 3
# They end once no value would move by this many standard deviations, which members differ by far more than.
SETTLED = 0.1
# Newton steps for scouts to show what their peaks are worth, and then for members to settle on them.
SCOUTING_STEPS, SETTLING_STEPS = 4, 3
# A scout is given up once this many more steps like its next would leave it stuck.
RACE = 3.0
# No step moves a hyperparameter by more than this many of its prior's standard deviations.
LONGEST_STEP = 1.0
# Steps end when no member expects to gain this many nats.
TOLERANCE = 0.3
# A member whose peak has this many nats less mass than the best is stuck.
STUCK = 4.0


class Point(NamedTuple):
    """Members at z: (k, p), with their log posterior, its gradient, and the Cholesky factor of its curvature.

    The sites lie at `offsets` from the results, and `root` and `weights` are the posterior's.
    """

    z: Array
    height: Array
    gradient: Array
    factor: Array
    offsets: Array
    variances: Array
    root: Array
    weights: Array

    def rows(self, rows: Array) -> "Point":
        """Some of the members."""
        return Point(*[each[rows] for each in self])


@dataclass(frozen=True, eq=False)
class Evidence:
    """`targets` at inputs x: (n, D), under `prior`, and with the prior mean `trend` (n,)."""

    prior: Prior
    x: Array
    targets: Targets
    trend: Array | float = 0.0

    def draws(self, start: Array, normals: Array, steps: int) -> Point:
        """Nearly draws from the posterior, after up to `steps` of Newton's method from `start`.

        Each climbs the posterior, tilted by its own fixed `normals` (k, p) times a root of the curvature. For
        a normal posterior that gives an exact draw (Papandreou and Yuille 2010), and zeros give the mode. The
        draws move smoothly as results come in, so a step or two from the last ones is enough.
        """
        return self._climbed(self.at(start, climbing=steps > 0), normals, steps, last=True)

    def scouted(self, starts: Array, tilts: Array, normals: Array) -> Point:
        """The same, on the peaks that scouts find. They climb from `starts`, with `tilts` for their normals.

        Each member takes over from the scout of its own number, unless that is stuck on a lesser peak.
        """
        scouts = self._climbed(self.at(starts), tilts, SCOUTING_STEPS, racing=True)
        mass, rows = _mass(scouts, tilts), np.arange(len(normals)) % len(starts)
        free = mass >= mass.max() - STUCK * (len(normals) > 1)
        rows = np.where(free[rows], rows, np.resize(np.flatnonzero(free), len(rows)))
        return self._climbed(scouts.rows(rows), normals, SETTLING_STEPS, last=True)

    def _climbed(
        self, here: Point, normals: Array, steps: int, *, racing: bool = False, last: bool = False
    ) -> Point:
        lengths = np.ones((len(normals), 1))
        for left in range(steps, 0, -1):
            tilt = (here.factor @ normals[..., None])[..., 0]
            slope = here.gradient + tilt
            step = solve_from_factor(here.factor, slope)
            step *= lengths / np.maximum.reduce(np.abs(step) / LONGEST_STEP, 1, keepdims=True, initial=1)
            hope = np.vecdot(step, slope)
            if racing:
                mass = _mass(here, normals)
                hope *= mass + RACE * hope > mass.max() - STUCK
            if hope.max() < 2 * TOLERANCE:
                break
            there = self.at(here.z + step, here, climbing=left > 1 or not last)
            gained = there.height + np.vecdot(tilt, step) > here.height
            if not gained.all():
                for new, old in zip(there, here, strict=True):
                    new[~gained] = old[~gained]
            here, lengths = there, np.where(gained[:, None], np.minimum(1.5 * lengths, 1), lengths / 3)
        return here

    def at(self, z: Array, near: Point | None = None, *, climbing: bool = True) -> Point:
        """The members z: (k, p), from the sites of a point `near` them. Only `climbing` needs derivatives."""
        prior, effects, width = self.prior, self._effects, self.x.shape[1]
        values, slopes = prior.values(z)
        sizes, (warped, by_bend) = prior.sizes(values), self.targets.warped(values @ prior.bend)
        noise = prior.variances(values, self._noise_weights, warped.log_noise)
        joint, slope = matern(
            self._powers @ squared_from(self.x, sizes[:, :width]), sizes[:, width, None, None]
        )
        covariance = (effects * sizes[:, None, width + 3 :]) @ effects.T
        covariance += joint
        covariance += (sizes[:, width + 1 : width + 3] @ self._patterns).reshape(joint.shape)
        add_to_diagonal(covariance, noise + JITTER * covariance.diagonal(0, 1, 2))

        blank = np.zeros(noise.shape)
        residuals = warped.values - self.trend + blank
        if self._is_exact:
            fit = given(covariance, Sites(residuals, blank))
        else:
            readings = Readings(residuals, self.targets.censoring, self._mistakes)
            sites = Sites(residuals + near.offsets, near.variances.copy()) if near else readings.first_sites()
            fit = propagate(covariance, readings, sites, SWEEPS if near else FIRST_SWEEPS, SETTLED)
        height = fit.evidence + warped.jacobian - 0.5 * np.vecdot(z, z)
        if climbing:
            by_values, whitened = self._derivatives(sizes, joint, slope(), noise, by_bend, fit)
            whitened *= slopes[:, None, :]
            gradient, curvature = by_values * slopes - z, whitened.mT @ whitened
            size = curvature.diagonal(0, 1, 2)
            factor = jittered_cholesky(curvature.copy, 1.0 + 1e-12 * size, size)
        else:
            gradient, factor = -z, np.zeros((*z.shape, z.shape[1]))
        offsets = fit.sites.location - residuals
        return Point(z, height, gradient, factor, offsets, fit.sites.variance, fit.root, fit.weights)

    def _derivatives(
        self,
        sizes: Array,
        joint: Array,
        slope: Array,
        noise: Array,
        by_bend: Warped | None,
        fit: Approximation,
    ) -> tuple[Array, Array]:
        """The evidence's gradient (k, p) by the hyperparameters, and a root (k, n, p) of its curvature.

        With C the covariance and α its weights, the gradient is (αᵀ C′ α − tr C⁻¹ C′) / 2. The average
        information αᵀ C′ C⁻¹ C′ α / 2 (Gilmour et al. 1995) is a curvature that costs no more. So for each
        size, the first n rows of one array hold C′ α / 2, and its last tr C⁻¹ C′ / 2.
        """
        x, effects, prior = self.x, self._effects, self.prior
        (count, width), members = x.shape, len(sizes)
        alpha, inverse, squares = fit.weights[..., None], fit.root @ fit.root.mT, self._powers[:, :width]
        rows = np.zeros((members, count + 1, sizes.shape[1]))
        pushes, traces, flat = rows[:, :-1], rows[:, -1], inverse.reshape(members, -1)

        # Σⱼ Sᵢⱼ (xᵢ − xⱼ)² αⱼ for each column, without the n × n × D differences.
        sums = slope @ (self._powers * alpha)
        pushes[..., :width] = x * (x * sums[..., -1:] - 2 * sums[..., width:-1]) + sums[..., :width]
        slope *= inverse
        sums = slope @ self._powers[:, width:]
        traces[:, :width] = 2 * (sums[..., -1] @ squares - np.vecdot(x.T, sums[..., :-1].mT))

        pushes[..., width + 1 : width + 3] = (self._patterns.reshape(2, count, count) @ fit.weights.T).T
        traces[:, width + 1 : width + 3] = flat @ self._patterns.T
        pushes[..., width + 3 :] = effects * (alpha.mT @ effects)
        traces[:, width + 3 :] = np.vecdot(effects.T @ inverse, effects.T)
        rows *= sizes[:, None, :]
        pushes[..., width, None], traces[:, width] = joint @ alpha, np.vecdot(flat, joint.reshape(flat.shape))
        rows = rows @ prior.weights

        weights = self._noise_weights
        if by_bend:
            weights = weights + by_bend.log_noise[..., None] * prior.bend
        pushes = rows[:, :-1] + noise[..., None] * alpha * weights
        traces = rows[:, -1:] + (noise * inverse.diagonal(0, 1, 2))[:, None, :] @ weights
        gradient, shifts = (alpha.mT @ pushes - traces)[:, 0], 2**0.5 * pushes
        if by_bend:
            gradient += (by_bend.jacobian - np.vecdot(fit.weights, by_bend.values))[:, None] * prior.bend
            shifts -= by_bend.values[..., None] * prior.bend
        return gradient, fit.root.mT @ shifts

    @cached_property
    def _is_exact(self) -> bool:
        return not (self.targets.censoring.any() or self._mistakes.any())

    @cached_property
    def _distances(self) -> Array:
        return squared_distances(self.x, self.x)

    @cached_property
    def _patterns(self) -> Array:
        """(2, n · n) the correlations of the rough part and of the blocks, which nothing learnt changes."""
        patterns = np.zeros((2, *self._distances.shape))
        patterns[0] = roughness(self._distances.copy())
        if self.targets.blocks is not None:
            patterns[1] = self.targets.blocks == self.targets.blocks[:, None]
        return patterns.reshape(2, -1)

    @cached_property
    def _mistakes(self) -> Array:
        """(n,) the density of a mistake, for each reading that its two close neighbours contradict.

        Any other may be a narrow peak or a cliff, which are too dear to overlook.
        """
        values = self.targets.values
        if len(values) < FEWEST_TO_CONTRADICT or self.targets.blocks is not None:
            return np.zeros(len(values))
        suspects = np.flatnonzero(np.add.reduce(self._distances < CLOSE**2, axis=1) > 2)
        mistakes = np.zeros(len(values))
        if len(suspects):
            distances, repeats = self._distances[suspects], np.triu(self._distances < TWIN**2, 1).any(axis=0)
            distances[repeats & (distances >= TWIN**2)] = np.inf  # another setting bears witness only once
            distances[np.arange(len(suspects)), suspects] = np.inf
            nearest = distances.argpartition(1)[:, :2].T
            (first, second), own = values[nearest], values[suspects]
            gaps = np.minimum(np.abs(first - own), np.abs(second - own))
            apart = gaps > 2 * np.abs(first - second) + CLOSE * (values.max() - values.min())
            close = distances[np.arange(len(suspects)), nearest[1]] < CLOSE**2
            mistakes[suspects] = MISTAKES * (apart & close & ~self.targets.censoring[nearest].any(axis=0))
        return mistakes

    @cached_property
    def _effects(self) -> Array:
        return self.prior.basis(self.x)[0]

    @cached_property
    def _powers(self) -> Array:
        return np.concatenate([self.x * self.x, self.x, self._effects[:, :1]], axis=1)

    @cached_property
    def _noise_weights(self) -> Array:
        return self.prior.noise(self.targets.told)


def _mass(point: Point, normals: Array) -> Array:
    """(k,) Laplace's log mass of each one's peak. A draw lies half its squared normals below the top."""
    volume = np.add.reduce(np.log(point.factor.diagonal(0, 1, 2)), axis=1)
    return np.asarray(point.height + 0.5 * np.vecdot(normals, normals) - volume)
