"""The default model of one number: a Gaussian process averaged over its hyperparameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from nextbest.acquisition.belief import is_noisy
from nextbest.acquisition.outcome import Outcome
from nextbest.errors import InvalidInput
from nextbest.gp import Posterior, SparseGP, ZeroMean
from nextbest.gp.latent import Latent, jittered_cholesky
from nextbest.gp.means import Mean
from nextbest.gp.propagation import Cavity, Readings, Sites
from nextbest.history.state import State
from nextbest.numerics.arrays import Array, Rng, in_chunks, like, to_device, to_numpy
from nextbest.numerics.counts import checked_count
from nextbest.numerics.linalg import inverse_root
from nextbest.surrogates.base import Dataset, Model
from nextbest.surrogates.evidence import JITTER, Evidence, Point
from nextbest.surrogates.forecasts import Informed
from nextbest.surrogates.kernel import AutomaticKernel
from nextbest.surrogates.noise import noise_factor
from nextbest.surrogates.priors import prior_for
from nextbest.surrogates.targets import Targets
from nextbest.surrogates.transforms import Frame

# Hyperparameters are learnt from at most this many results, and as many more for each input.
LEARNING_POINTS, LEARNING_POINTS_PER_INPUT = 130, 5
# Past this many results an exact posterior costs more than a sparse one.
SPARSE_FROM = 1100
# Newton steps from the prior, and one more for each two members, since the slowest decides.
COLD_STEPS = 8
# Members take a step or two once the new results are this share of those learnt from.
RELEARN_SHARE = 0.04
# Members can settle on a lesser peak. So they also start afresh each time that the results grow by this
# factor, and when the news costs them this many nats more than one for each result.
AFRESH_AFTER, SURPRISE = 1.5, 6.0


@dataclass(frozen=True, eq=False)
class Members(State):
    """Standardised hyperparameters (k, p), which were learnt from the first `trials`.

    `height` is their mean log posterior, and `outliers` are the ids that they discount.
    """

    z: Array
    trials: int
    height: float
    outliers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Automatic(Model):
    """A mixture of Gaussian processes that differ in lengthscales, structure, noise and warp.

    It has `members` of them, a power of 2, up to `narrow_from` results. Beyond that the hyperparameters are
    better known, and the members are halved each time that the results grow by half. `device` names a
    PyTorch device for the posterior.
    """

    members: int = 4
    narrow_from: int = 40
    device: str | None = None

    def __post_init__(self) -> None:
        if checked_count("members", self.members, most=32).bit_count() != 1:
            raise InvalidInput(f"members must be a power of 2, not {self.members}.")
        checked_count("narrow_from", self.narrow_from)

    def fit(self, data: Dataset, warm: State | None) -> tuple[Outcome, State | None]:
        frame = data.frame or (
            Informed(data.forecasts) if data.forecasts else Frame.centred(data.space.features)
        )
        prior = prior_for(
            tuple(frame.groups.tolist()), tuple(frame.numeric.tolist()), data.binary, frame.kinds
        )
        # In an order of their own, so that the order of the trials makes no difference.
        x = frame(data.points)
        keys = np.sin(1e3 * (x @ np.sqrt(np.arange(x.shape[1]) + np.pi))) / 2 + 0.5
        order = np.lexsort((data.sign * data.values, keys))
        data, x = data.rows(order), x[order]
        targets = Targets.of(data)
        rows = _learning_rows(data, x, keys[order], frame.groups.max() + 1)
        mean = frame.trend(x, data.sign * data.values) if isinstance(frame, Informed) else ZeroMean(0.0)
        trend = mean(x)
        evidence = Evidence(prior, x[rows], targets.rows(rows), trend[rows])
        found, trials = _learnt(
            evidence, self._normals(data, len(prior.kinds)), warm, int(data.ids.max()) + 1
        )

        values, _ = prior.values(found.z)
        kernel, warp = prior.kernel(values), evidence.targets.warp_for(values @ prior.bend)
        modelled, _, log_noise = targets.under(warp, len(values))
        modelled = modelled - trend
        noise = prior.variances(values, prior.noise(targets.told), log_noise)
        readings = Readings(modelled, targets.censoring)
        sites = readings.first_sites()
        sites.location[:, rows], sites.variance[:, rows] = modelled[:, rows] + found.offsets, found.variances
        if len(rows) < len(x) and targets.censoring.any():
            sites = _extended(kernel, x, rows, readings, sites, noise)
        y, variances, shared = sites.location, sites.variance + noise, None
        if data.blocks is not None and len(x) < SPARSE_FROM:
            shared = targets.shared(prior.variances(values, prior.block[None]))
        elif data.blocks is not None:
            y = y - _block_offsets(kernel, x, y[0], variances[0], data.blocks)
        posterior = self._posterior(mean, kernel, x, y, variances, shared)

        fitted = Averaging(
            posterior,
            frame,
            warp,
            noisy=is_noisy(noise.mean(), 1.0)
            or bool((targets.censoring > 0).any())
            or data.blocks is not None,
            noise=np.median(noise, axis=1, keepdims=True),
            rough=kernel.rough,
            variation=cache(lambda: noise_factor(x[rows], frame.groups, np.mean(found.misses**2, axis=0))),
            mistaken=data.ids[readings.outliers(sites).mean(axis=0) > 0.5],
        )
        return fitted, Members(
            found.z.round(3), trials, float(found.height.mean()), tuple(fitted.mistaken.tolist())
        )

    def _normals(self, data: Dataset, size: int) -> Array:
        """A row for each member. A model of a neighbourhood only has to point the way, so it has just one."""
        halvings = max(math.ceil(math.log(len(data.ids) / self.narrow_from, 1.5)), 0)
        alone = (data.frame is not None and data.frame.axes is not None) or len(data.ids) >= SPARSE_FROM
        return _even_normals(1 if alone else max(self.members >> halvings, 1), size)

    def _posterior(
        self, mean: Mean, kernel: AutomaticKernel, x: Array, y: Array, variances: Array, shared: Array | None
    ) -> Posterior:
        """`y` are what is left of the results beside the prior `mean`."""
        placed = to_device(x, self.device)
        row = 0 if len(y) == 1 else slice(None)
        kernel = kernel.mapped(lambda each: like(each[row], placed))
        y, variances = like(y[row], placed), like(variances[row], placed)
        if len(x) >= SPARSE_FROM:
            posterior: Posterior = SparseGP(ZeroMean(0.0), kernel).conditioned(placed, y, variances)
        else:
            offsets = 0.0 if shared is None else like(shared[row], placed)
            posterior = Posterior(kernel, placed, _conditioned(kernel, placed, y, variances, offsets), np.nan)
        return replace(posterior, latent=replace(posterior.latent, mean=mean))


@dataclass(frozen=True, eq=False, kw_only=True)
class Averaging(Outcome):
    """A fitted `Automatic`, with each member's variance (k, 1) of usual `noise` and of the `rough` part.

    `variation()` gives the function by which those vary over the inputs. `mistaken` are its outliers.
    """

    noise: Array
    rough: Array
    variation: Callable[[], Callable[[Array], Array]] = field(repr=False)
    mistaken: Array

    @property
    def outliers(self) -> Array:
        return self.mistaken

    @property
    def lengthscales(self) -> Array:
        precisions = np.atleast_2d(to_numpy(self._latent.kernel.precisions))
        if isinstance(self.transform, Informed):
            precisions = precisions[:, : -self.transform.mixing.shape[1]]
        return np.asarray(np.exp(0.5 * np.log(5 / precisions).mean(axis=0)))

    def noise_variance(self, points: Array) -> Array:
        factor = self.variation()(self.transform(points))
        return np.asarray(factor * self.noise + np.maximum(factor - 1, 0) * self.rough)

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


def _learnt(evidence: Evidence, normals: Array, warm: State | None, trials: int) -> tuple[Point, int]:
    """The members after so many `trials`, and how many trials there were when they last learnt."""
    if not np.ptp(evidence.targets.values) and not evidence.targets.censoring.any():
        return evidence.at(normals, climbing=False), 1  # equal results would teach that nothing ever varies
    if not (
        isinstance(warm, Members) and len(warm.z) >= len(normals) and warm.z.shape[1:] == normals.shape[1:]
    ):
        return _afresh(evidence, normals), trials
    start, news = warm.z[: len(normals)], abs(trials - warm.trials)
    due = news >= RELEARN_SHARE * len(evidence.x)
    found = evidence.draws(start, normals, min(news, 2) * due)
    grown = len({math.floor(math.log(each, AFRESH_AFTER)) for each in (trials, warm.trials)}) > 1
    if (due and grown) or found.height.mean() < warm.height - SURPRISE - news:
        return max(found, _afresh(evidence, normals), key=lambda each: each.height.mean()), trials
    return found, trials if due else warm.trials


def _afresh(evidence: Evidence, normals: Array) -> Point:
    """Members from the prior. Some set out from no noise and no warp, a peak that others may miss."""
    tilts = normals if len(normals) > 1 else normals.repeat(2, axis=0)
    starts = 0.5 * tilts
    starts[1::4] += evidence.prior.noiseless(rough=False) - starts[1]
    starts[3::4] = evidence.prior.noiseless(rough=True)
    found = evidence.draws(starts, tilts, COLD_STEPS + len(tilts) // 2)
    return found if len(normals) > 1 else Point(*(each[[found.height.argmax()]] for each in found))


def _conditioned(
    kernel: AutomaticKernel, x: Array, y: Array, variances: Array, shared: Array | float = 0.0
) -> Latent:
    prior = kernel.diagonal(x)
    root = inverse_root(jittered_cholesky(lambda: kernel(x, x) + shared, variances + JITTER * prior, prior))
    return Latent(ZeroMean(0.0), kernel, x, root @ (root.mT @ y[..., None]), root)


def _block_offsets(kernel: AutomaticKernel, x: Array, y: Array, variances: Array, blocks: Array) -> Array:
    """(n,) the mean residual of each result's block, by backfitting, where one covariance is too large."""
    model, offsets = SparseGP(ZeroMean(0.0), kernel.mapped(lambda each: each[0])), np.zeros(len(x))
    for vagueness in (10.0, 1.0, 0.1, 0.01):  # Vague fits leave the offsets in the residuals.
        residuals = y - model.conditioned(x, y - offsets, variances + vagueness).latent.means(x)[0]
        offsets = (np.bincount(blocks, residuals) / np.maximum(np.bincount(blocks), 1))[blocks]
    return offsets


def _extended(
    kernel: AutomaticKernel, x: Array, rows: Array, readings: Readings, sites: Sites, noise: Array
) -> Sites:
    """Sites for the results that were not learnt from, matched once to what the others predict of them."""
    learnt = _conditioned(kernel, x[rows], sites.location[:, rows], (sites.variance + noise)[:, rows])

    def predicted(some: Array) -> Array:
        cross = kernel(some, learnt.support)
        return np.array(
            [(cross @ learnt.weights)[..., 0], kernel.diagonal(some) - np.square(cross @ learnt.root).sum(-1)]
        ).T

    mean, variance = in_chunks(predicted, x, learnt.root[..., 0].size).T
    others, _ = readings.matched(Cavity(mean, np.maximum(variance, 0) + noise), sites)
    own = np.isin(np.arange(len(x)), rows)
    return Sites(*(np.where(own, old, new) for old, new in zip(sites, others, strict=True)))


@lru_cache(maxsize=64)
def _even_normals(count: int, size: int) -> Array:
    """(count, size) in opposite pairs, each column an even sample of a standard normal. One alone is 0."""
    if count == 1:
        return np.zeros((1, size))
    rng, sizes = np.random.default_rng(0), ndtri(0.5 + (np.arange(count // 2) + 0.5) / count)
    halves = rng.permuted(np.tile(sizes / np.sqrt(np.mean(sizes**2)), (size, 1)), axis=1).T
    halves *= rng.choice([-1, 1], halves.shape)
    return np.stack([halves, -halves], axis=1).reshape(count, size)


def _learning_rows(data: Dataset, x: Array, keys: Array, inputs: int) -> Array:
    """All rows; or the best third of a sample, and the rest by lots that favour outlying points."""
    most = LEARNING_POINTS + LEARNING_POINTS_PER_INPUT * inputs
    if len(x) <= most:
        return np.arange(len(x))
    distances = np.square(x - x.mean(axis=0)).sum(axis=1)
    lots = -np.log(np.maximum(1e3 * keys % 1, 1e-300)) / (distances + distances.mean() + 1e-300)
    best = np.lexsort((lots, -data.sign * data.values))[: most // 3]
    return np.union1d(best, np.argsort(lots)[: most - most // 3])
