"""The default model of one number: a Gaussian process averaged over its hyperparameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nextbest.acquisition.belief import is_noisy
from nextbest.acquisition.outcome import Outcome
from nextbest.gp.latent import Latent
from nextbest.gp.propagation import Readings, Sites
from nextbest.history.state import State
from nextbest.numerics.arrays import Array, summed, to_numpy
from nextbest.numerics.counts import checked_count
from nextbest.support.errors import InvalidInput
from nextbest.surrogates.averaging import Averaging, Tried, sorting_keys
from nextbest.surrogates.base import Dataset, Model
from nextbest.surrogates.conditioning import NO_MEAN, SPARSE_FROM, conditioned, extended, placed
from nextbest.surrogates.evidence import JITTER, Evidence, Point
from nextbest.surrogates.forecasts import Informed
from nextbest.surrogates.members import Members, even_normals, learnt
from nextbest.surrogates.noise import noise_factor
from nextbest.surrogates.priors import prior_for
from nextbest.surrogates.targets import Targets
from nextbest.surrogates.transforms import Frame

# Hyperparameters are learnt from at most this many results, and as many more for each input.
LEARNING_POINTS, LEARNING_POINTS_PER_INPUT = 130, 5


@dataclass(frozen=True)
class Automatic(Model):
    """A mixture of Gaussian processes that differ in lengthscales, structure, noise and warp.

    It has `members` of them, a power of 2, up to `narrow_from` results. Beyond that the hyperparameters are
    better known, and the members are halved each time that the results grow by half. `device` names a
    PyTorch device for the posterior. With a `spread` of 1, the members differ as much as the results allow,
    which gives the truest ranges. Closer ones search better.
    """

    members: int = 4
    narrow_from: int = 40
    device: str | None = None
    spread: float = 0.6

    def __post_init__(self) -> None:
        if checked_count("members", self.members, most=32).bit_count() != 1:
            raise InvalidInput(f"members must be a power of 2, not {self.members}.")
        checked_count("narrow_from", self.narrow_from)
        if not isinstance(self.spread, int | float) or not 0 <= self.spread <= 1:
            raise InvalidInput(f"spread must be a number from 0 to 1, not {self.spread!r}.")

    def fit(self, data: Dataset, warm: State | None) -> tuple[Outcome, State | None]:
        frame = data.frame or (
            Informed(data.forecasts) if data.forecasts else Frame.centred(data.space.features)
        )
        prior = prior_for(
            tuple(frame.groups.tolist()), tuple(frame.numeric.tolist()), data.binary, frame.kinds
        )
        # In an order of their own, so that the order of the trials makes no difference.
        keys = sorting_keys(x := frame(data.points))
        order = np.lexsort((data.sign * data.values, keys))
        data, x, keys = data.rows(order), x[order], keys[order]
        targets, rows = Targets.of(data), _learning_rows(data, x, keys, frame.groups.max() + 1)
        mean = frame.trend(x, data.sign * data.values) if isinstance(frame, Informed) else NO_MEAN
        trend, has_more = mean(x), len(rows) < len(x)
        evidence = Evidence(prior, x[rows], targets.rows(rows) if has_more else targets, trend[rows])
        normals = self.spread * even_normals(self._count(data), len(prior.kinds))
        found, trials, scouted = learnt(evidence, normals, warm, int(data.ids.max()) + 1)

        values, _ = prior.values(found.z)
        kernel, warp = prior.kernel(prior.sizes(values)), evidence.targets.warp_for(values @ prior.bend)
        modelled, _, log_noise = targets.under(warp)
        noise = prior.variances(values, prior.noise(targets.told), log_noise)
        readings = Readings(modelled - trend + 0 * noise, targets.censoring)
        latent = Latent(NO_MEAN, kernel, evidence.x, found.weights[..., None], found.root)
        sites = Sites(readings.values[:, rows] + found.offsets, found.variances)
        sites = extended(latent, x, rows, readings, sites, noise) if has_more else sites
        measured = Sites(sites.location, sites.variance + noise + JITTER * kernel.diagonal(x))
        if has_more:
            shift = prior.variances(values, prior.block[None])
            posterior = conditioned(kernel, x, measured, data.blocks, shift, self.device)
        else:
            posterior = placed(latent, self.device)
        if mean is not NO_MEAN:
            posterior = replace(posterior, latent=replace(posterior.latent, mean=mean))
        tried = None
        if data.blocks is None and len(x) < SPARSE_FROM:  # (K + D) α = y, so the means K α are y − D α
            weights = to_numpy(posterior.latent.weights)[..., 0]
            tried = Tried(keys, x, trend + measured.location - measured.variance * weights)

        fitted = Averaging(
            posterior,
            frame,
            warp,
            noisy=is_noisy(noise.mean(), 1.0) or bool(targets.censoring.max() > 0) or data.blocks is not None,
            noise=noise,
            rough=kernel.rough,
            variation=cache(lambda: _variation(evidence, found, frame.groups)),
            mistaken=data.ids[summed(readings.outliers(sites)) > len(values) / 2],
            tried=tried,
        )
        height, outliers = float(found.height.mean()), tuple(fitted.mistaken.tolist())
        return fitted, Members(found.z.round(3), trials, height, outliers, scouted)

    def _count(self, data: Dataset) -> int:
        """Of members. A model of a neighbourhood only has to point the way, so it has just one."""
        halvings = max(math.ceil(math.log(len(data.ids) / self.narrow_from, 1.5)), 0)
        alone = (data.frame is not None and data.frame.axes is not None) or len(data.ids) >= SPARSE_FROM
        return 1 if alone else max(self.members >> halvings, 1)


def _variation(evidence: Evidence, found: Point, groups: Array) -> Callable[[Array], Array]:
    """How the noise varies, by the standardised errors that come of leaving each result out."""
    squares = np.mean(found.weights**2 / np.vecdot(found.root, found.root), axis=0)
    return noise_factor(evidence.x, groups, np.where(evidence.targets.censoring, 1.0, squares))


def _learning_rows(data: Dataset, x: Array, keys: Array, inputs: int) -> Array:
    """All rows; or the best third of a sample, and the rest by lots that favour outlying points."""
    most = LEARNING_POINTS + LEARNING_POINTS_PER_INPUT * inputs
    if len(x) <= most:
        return np.arange(len(x))
    distances = np.square(x - x.mean(axis=0)).sum(axis=1)
    lots = -np.log(np.maximum(1e3 * keys % 1, 1e-300)) / (distances + distances.mean() + 1e-300)
    best = np.lexsort((lots, -data.sign * data.values))[: most // 3]
    return np.union1d(best, np.argsort(lots)[: most - most // 3])
