"""The default model's likelihood: noise that is learnt for each source, error bars, and outliers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Self

import numpy as np
from scipy.special import betaln, ndtri, stdtrit

from nextbest.gp.kernels.sources import columns_of
from nextbest.gp.likelihoods import Noise, NoiseModel, NormalNoise
from nextbest.gp.observations import Observations
from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Scales, ShapeParameter, from_prior
from nextbest.gp.priors import Normal, usual_prior
from nextbest.gp.warps import Warped
from nextbest.numerics.arrays import Array, in_chunks
from nextbest.numerics.linalg import squared_distances

# How far the differences between told error bars are trusted: 1 is fully, and 0 not at all.
TRUST = Normal(0.7, 0.4)
# With fewer results than this, nothing is known well enough to contradict one.
FEWEST_TO_CONTRADICT = 10
# A reading is contradicted by neighbours within this share of the inputs' range, from which it differs by
# more than this share of the results' range.
CLOSE = 0.2
# Settings closer than this share of the inputs' range are replicates.
REPLICATE = 1e-3
# Errors are pooled over one of these shares of a range.
BANDWIDTHS = (0.015, 0.04, 0.1)
# They are pooled together with this many of the usual size.
PRIOR_ERRORS = 1.0
# Noise is taken to vary only if that predicts the errors better by this many nats.
CONVINCING = 4.0


@dataclass(frozen=True)
class Robust(NormalNoise):
    """Normal noise of standard deviation `noise`, and rare outliers.

    Known noise is taken as an estimate. The typical one is multiplied by `told_level`, and each one's ratio
    to that is raised to the power `told_trust`. `sources` and `labels` count the last columns of x, as for
    `MultiSource`. At source s, the noise is multiplied by `source_noise` to the power s.

    A warp stretches the noise that was added to a result, but evens out noise that grows with the result. So
    the noise is multiplied by the warp's slope to the power `additive`, which is halfway between the two. At
    0, a lucky reading where the warp spreads results out would be believed.

    A reading that its two close neighbours contradict may be an outlier, with the density `outliers` for each
    standard deviation of the outputs. Any other may be a narrow peak or a cliff, which must not be
    overlooked.
    """

    noise: Hyperparameter = None
    told_level: Hyperparameter = None
    source_noise: Hyperparameter = None
    told_trust: Hyperparameter = None
    additive: ShapeParameter = 0.5
    outliers: ShapeParameter = 3e-4
    sources: int = 0
    labels: int = 0
    _scales: Scales | None = field(default=None, repr=False, compare=False)

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {
            "noise": from_prior(usual_prior("noise", scales.spread)),
            "told_level": from_prior(usual_prior("told_level")),
            "source_noise": from_prior(usual_prior(["source_noise"] * self.sources)),
            "told_trust": Learnt(TRUST.mean, prior=TRUST, positive=False),
        }

    def for_data(self, scales: Scales) -> Self:
        return self.changed({"_scales": scales})

    def noise_model(self, data: Observations) -> NoiseModel:
        told = np.log(np.maximum(data.noise[data.owners], 1e-12 * (np.ptp(data.y) or 1.0)))
        is_told = ~np.isnan(told)
        typical = float(np.median(told[is_told])) if is_told.any() else 0.0
        # The log of the noise is linear in the logs of the first hyperparameters, and in the last itself.
        levels = self._columns(data.support)[1] * ~is_told[:, None]
        relative = np.where(is_told, told - typical, 0)
        weights = np.column_stack([~is_told, is_told, levels, relative])
        additive = self.additive * ~is_told

        def noise(values: Array, warped: Warped) -> Noise:
            logs, divisors = values.copy(), np.maximum(values, 1e-300)
            logs[:, :-1], divisors[:, -1] = np.log(divisors[:, :-1]), 1
            by_warp = (warped.log_slopes + typical) * is_told + warped.log_stretch * additive
            return Noise(
                np.exp(2 * (logs @ weights.T + by_warp)), weights / divisors[:, None], is_told, additive
            )

        return noise

    def factors(self, values: Array, x: Array, log_stretch: Array) -> Array:
        by_source = np.log(values[:, 2:-1]) @ self._columns(x)[1].T
        return np.asarray(np.exp(2 * (by_source + self.additive * log_stretch)))

    def outlier_densities(self, data: Observations) -> Array:
        densities, values = np.zeros(len(data.y)), data.y
        if len(values) < FEWEST_TO_CONTRADICT or not self.outliers:
            return densities
        assert self._scales
        width = data.x.shape[1] - self.labels
        places = ((data.x - self._scales.middle) / self._scales.span)[:, :width]
        distances = squared_distances(places, places)
        suspects = np.flatnonzero(np.add.reduce(distances < CLOSE**2, axis=1) > 2)
        if not len(suspects):
            return densities
        values = _without_offsets(values, distances, data.x[:, width:]) if self.labels else values
        is_repeat, distances = np.triu(distances < REPLICATE**2, 1).any(axis=0), distances[suspects]
        # Count a neighbour's replicates as one neighbour.
        distances[is_repeat & (distances >= REPLICATE**2)] = np.inf
        distances[np.arange(len(suspects)), suspects] = np.inf
        nearest = distances.argpartition(1)[:, :2].T
        (first, second), own = values[nearest], values[suspects]
        gaps = np.minimum(np.abs(first - own), np.abs(second - own))
        is_apart = gaps > 2 * np.abs(first - second) + CLOSE * (values.max() - values.min())
        is_close = distances[np.arange(len(suspects)), nearest[1]] < CLOSE**2
        densities[suspects] = self.outliers * (is_apart & is_close & ~data.censoring[nearest].any(axis=0))
        return densities

    def _columns(self, x: Array) -> tuple[Array, Array, Array]:
        return columns_of(x, self.sources, self.labels)


def _without_offsets(values: Array, distances: Array, labels: Array) -> Array:
    """`values` (n,), less the offsets of their `labels` (n, G) that make close neighbours most alike.

    The offsets have the least absolute errors, by reweighted least squares, so that an outlier moves none.
    """
    members = np.hstack([1.0 * (column[:, None] == np.unique(column)) for column in labels.T])
    rows, neighbours = np.arange(len(values)).repeat(4), distances.argpartition(3)[:, :4].ravel()
    contrasts, differences = members[rows] - members[neighbours], values[rows] - values[neighbours]
    weights = np.ones(len(rows))
    for _ in range(5):
        offsets = np.linalg.lstsq(contrasts.T * weights @ contrasts, contrasts.T * weights @ differences)[0]
        weights = 1 / (np.abs(differences - contrasts @ offsets) + 0.01 * np.ptp(values) + 1e-300)
    return np.asarray(values - members @ offsets)


def error_factors(x: Array, squares: Array) -> Callable[[Array], Array]:
    """A function from inputs (m, D) to how many times their usual variance the errors have there.

    `squares` (n,) are the squared, standardised leave-one-out errors at x: (n, D). They are pooled along the
    one column, or else all of them, that predicts them best. An error then follows Student's t. The model is
    not fitted again with these factors, because it would take a narrow peak for local noise.
    """
    squares, spans = squares / (squares.mean() or 1.0), np.where(np.ptp(x, axis=0), np.ptp(x, axis=0), np.inf)

    def pooled(columns: Array, bandwidth: float, at: Array, own: float = 0.0) -> tuple[Array, Array]:
        places = (each[:, columns] / spans[columns] for each in (at, x))
        weights = np.exp(-squared_distances(*places) / (2 * bandwidth**2)) - own * np.eye(len(at), len(x))
        return PRIOR_ERRORS + weights @ squares, PRIOR_ERRORS + weights.sum(axis=1)

    def log_density(smoother: tuple[Array, float]) -> float:
        total, count = pooled(*smoother, x, own=1.0)
        logs = betaln(0.5, count / 2) + np.log(total) / 2 + (count + 1) / 2 * np.log1p(squares / total)
        return -float(logs.sum())

    columns = np.arange(x.shape[1])
    best = max(product([columns, *columns[:, None]], BANDWIDTHS), key=log_density)
    if log_density(best) < log_density((columns, np.inf)) + CONVINCING:
        return lambda at: np.ones(len(at))

    def factors(at: Array) -> Array:
        """Pooling blurs the edges of a noisy part, so this takes the largest of any bandwidth."""
        total, count = np.transpose([pooled(best[0], each, at) for each in BANDWIDTHS], (1, 0, 2))
        # With fewer degrees of freedom, an error far from all others would have no finite variance.
        widening = stdtrit(np.maximum(count, 3), 0.95) / ndtri(0.95)
        return np.asarray(np.max(total / count * widening**2, axis=0))

    return lambda at: in_chunks(factors, at, len(x))
