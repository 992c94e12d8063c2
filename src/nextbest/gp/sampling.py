"""Approximate samples from the posterior of the hyperparameters, by perturbed optimisation.

Each sample maximises the log posterior plus a linear term: its own fixed normals times a root of the
curvature. For a normal posterior that gives an exact draw (Papandreou and Yuille 2010), and zeros give the
mode. The samples move smoothly as results come in, so a Newton step or two from the last ones is enough.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from nextbest.gp.evidence import Evidence
from nextbest.gp.latent import jittered_cholesky
from nextbest.gp.layout import Layout
from nextbest.gp.propagation import Sites
from nextbest.gp.warps import likely_strength
from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import solve_from_factor

# The posterior can have several modes. So many restarts look for them, however many samples there are.
RESTARTS = 4
# Newton steps for the restarts to show what their modes are worth.
RESTART_STEPS = 8
# Newton steps for the samples to settle on those modes.
SETTLING_STEPS = 6
# A restart is given up if this many more steps like its next would still leave it on a lesser mode.
HOPE = 3.0
# A mode with this many nats less mass than the best is a lesser one.
LESSER = 4.0
# Between restarts the samples lag behind their modes, so one is given up only if it has this many nats less.
RULED_OUT = 8.0
# No step moves a hyperparameter by more than this many of its prior's standard deviations.
LONGEST_STEP = 1.0
# Steps end when no sample expects to gain this many nats.
TOLERANCE = 0.3


class WarmStart(NamedTuple):
    """Whitened samples z: (k, p) of an earlier fit, from which to take up to so many Newton `steps`.

    If their mean log posterior then ends below `restart_below`, the fit restarts, with them among its starts.
    """

    z: Array
    steps: int
    restart_below: float


class Samples(NamedTuple):
    """Whitened samples z: (k, p), with their flat `values` (k, P), and the log posterior and its gradient.

    `factor` (k, p, p) is the Cholesky factor of the curvature. The rest are as in an `Evaluation`.
    """

    z: Array
    values: Array
    log_posterior: Array
    gradient: Array
    factor: Array
    evidence: Array
    offsets: Array
    variances: Array
    root: Array
    weights: Array

    def rows(self, rows: Array) -> "Samples":
        """Some of the samples."""
        return Samples(*[each[rows] for each in self])


@dataclass(frozen=True, eq=False)
class Sampler:
    """Finds a sample for each row of `normals` (k, p), under the prior of `layout`.

    The normals have this `spread`. Closer samples are rougher ones, so they get fewer steps.
    """

    evidence: Evidence
    layout: Layout[Any]
    normals: Array
    spread: float

    def sample(self, start: WarmStart | None) -> tuple[Samples, bool]:
        """The samples, and whether they came from a restart."""
        data, count = self.evidence.data, len(self.normals)
        is_constant = data.y.min() == data.y.max() and not (data.censoring.any() or data.has_derivatives)
        if is_constant or not self.normals.size:
            # Equal results would teach that nothing ever varies, so the samples are the prior's.
            return self.at(self.normals, derivatives=False), False
        if start is None or start.z[:count].shape != self.normals.shape:
            return self._restarted(self.normals[:0]), True
        if start.restart_below < np.inf:
            here = self.at(start.z[:count], derivatives=start.steps > 0)
            # New results can rule a sample's mode out, as an exact replicate rules out much noise.
            if start.steps:
                here = here.rows(_on_good_modes(here, self.normals, count, RULED_OUT))
            found = self._optimised(here, self.normals, start.steps)
            if found.log_posterior.mean() >= start.restart_below:
                return found, False
        return self._restarted(start.z[:count]), True

    def at(self, z: Array, near: Samples | None = None, *, derivatives: bool = True) -> Samples:
        """The samples z: (k, p), with propagation starting from the sites of others `near` them."""
        values, slopes, log_prior, gradient = self.layout.at(z)
        found = self.evidence.at(values, near and Sites(near.offsets, near.variances), 2 * derivatives)
        factor, free = np.zeros((*z.shape, z.shape[1])), self.layout.free
        if found.gradient is not None and found.curvature is not None:
            gradient += found.gradient[:, free] * slopes
            root = found.curvature[..., free] * slopes[:, None, :]
            curvature = root.mT @ root
            size = curvature.diagonal(0, 1, 2)
            # The prior adds a curvature of 1.
            factor = jittered_cholesky(curvature.copy, 1.0 + 1e-12 * size, size)
        log_posterior = found.evidence + self.evidence.warping.log_volume + log_prior
        return Samples(z, values, log_posterior, gradient, factor, *found[:5])

    def _restarted(self, earlier: Array) -> Samples:
        """Samples on the modes that are found from the prior, or from the `earlier` samples."""
        starts, tilts = self._starts()
        starts = np.concatenate([earlier, starts])
        tilts = np.concatenate([self.normals[: len(earlier)], tilts])
        first, then = (int(each * max(self.spread, 0.5)) for each in (RESTART_STEPS, SETTLING_STEPS))
        found = self._optimised(self.at(starts), tilts, first, restarting=True)
        kept = found.rows(_on_good_modes(found, tilts, len(self.normals), LESSER))
        return self._optimised(kept, self.normals, then)

    def _starts(self) -> tuple[Array, Array]:
        """Where the restarts begin, and their normals.

        Some begin with hardly any noise and no warp, a mode that others may miss. A further one also has
        short lengthscales, in case what looks like noise is a ripple. No slope leads away from no warp, so if
        the samples are too few to find one by chance, that further restart begins warped instead.
        """
        names, strength = self.layout.names, likely_strength(self.evidence.warping)
        is_noise, is_rough, is_detail, is_warp = names == np.c_[["noise", "rough", "detail", "strength"]]
        is_full = len(self.normals) >= RESTARTS
        count = min(max(len(self.normals), 2), RESTARTS) + (is_full or strength is not None)
        tilts = np.resize(self.normals, (count, len(names)))
        starts = 0.5 * tilts
        exact = self.layout.whitened(np.where(is_warp, 0.0, self.layout.start)) * is_warp - 2.5 * is_noise
        starts[1::4], starts[3::4] = exact - 2 * is_rough, exact + 2 * is_rough
        if is_full:
            starts[-1] = starts[1] + 3 * is_detail
        elif strength is not None:
            warped = self.layout.whitened(np.where(is_warp, strength, self.layout.start))
            starts[-1, is_warp] = warped[is_warp]
        return starts, tilts

    def _optimised(self, here: Samples, normals: Array, steps: int, *, restarting: bool = False) -> Samples:
        """After up to so many Newton `steps` on the perturbed log posterior, each as long as proves safe."""
        lengths = np.ones((len(normals), 1))
        for left in range(steps, 0, -1):
            tilt = (here.factor @ normals[..., None])[..., 0]
            slope = here.gradient + tilt
            step = solve_from_factor(here.factor, slope)
            step *= lengths / np.maximum.reduce(np.abs(step) / LONGEST_STEP, 1, keepdims=True, initial=1)
            expected = np.vecdot(step, slope)
            if restarting:
                mass = _log_mass(here, normals)
                expected *= mass + HOPE * expected > mass.max() - LESSER
            if expected.max() < 2 * TOLERANCE:
                break
            there = self.at(here.z + step, here, derivatives=left > 1 or restarting)
            gained = there.log_posterior + np.vecdot(tilt, step) > here.log_posterior
            if not gained.all():
                for new, old in zip(there, here, strict=True):
                    new[~gained] = old[~gained]
            here, lengths = there, np.where(gained[:, None], np.minimum(1.5 * lengths, 1), lengths / 3)
        return here


def _on_good_modes(found: Samples, normals: Array, count: int, nats: float) -> Array:
    """(count,) the row for each sample to go on from: its own, unless another's mode has `nats` more mass."""
    mass, rows = _log_mass(found, normals), np.arange(count) % len(normals)
    is_good = mass >= mass.max() - nats * (count > 1)
    return np.where(is_good[rows], rows, np.resize(np.flatnonzero(is_good), count))


def _log_mass(samples: Samples, normals: Array) -> Array:
    """(k,) Laplace's log mass of each one's mode. A sample lies half its squared normals below the top."""
    volume = np.add.reduce(np.log(samples.factor.diagonal(0, 1, 2)), axis=1)
    return np.asarray(samples.log_posterior + 0.5 * np.vecdot(normals, normals) - volume)


@lru_cache(maxsize=64)
def even_normals(count: int, size: int, seed: int) -> Array:
    """(count, size) in opposite pairs, each column an even sample of a standard normal. One alone is 0."""
    if count == 1:
        return np.zeros((1, size))
    rng, sizes = np.random.default_rng(seed), ndtri(0.5 + (np.arange(count // 2) + 0.5) / count)
    halves = rng.permuted(np.tile(sizes / np.sqrt(np.mean(sizes**2)), (size, 1)), axis=1).T
    halves *= rng.choice([-1, 1], halves.shape)
    return np.stack([halves, -halves], axis=1).reshape(count, size)
