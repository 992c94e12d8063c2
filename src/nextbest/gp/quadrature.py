"""What inference needs of a likelihood, worked out from its `log_prob` alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.gp.likelihoods import IMPOSSIBLE, Likelihood
from nextbest.gp.parts import Scales
from nextbest.gp.propagation import Cavity, Sites, damped
from nextbest.gp.warps import Warp
from nextbest.numerics.arrays import Array
from nextbest.numerics.differentiate import central, jacobian
from nextbest.numerics.special import LOG_SQRT_2PI, log_sum_exp
from nextbest.support.errors import InvalidInput

# A likelihood may be far narrower than its cavity, or far from it, and Gauss–Hermite nodes would miss it. So
# Gauss–Legendre panels have edges at these many standard deviations about the cavity, about the latest
# posterior, and (in the cavity's) ever closer about the likelihood's peak.
ABOUT_CAVITY = np.array([-7.0, -3.5, -1.5, 0.0, 1.5, 3.5, 7.0])
ABOUT_POSTERIOR = np.array([-6.0, -2.0, 2.0, 6.0])
ABOUT_PEAK = np.append(np.outer([-1, 1], 5.0 ** -np.arange(5)), 0.0)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(5)
# Heavy tails make sites swing between believing a reading and not, so they move only this share of the way.
DAMPING = 0.6
# A value explains a reading well enough to start from if it is within this many nats of the best.
NEARLY_BEST = 0.1


def explanations(likelihood: Likelihood, y: Array) -> tuple[Array, Array]:
    """For each reading (n,): the value that explains it best, and a moderate one that does nearly as well.

    They differ where the best is infinite, as for a count of 0.
    """
    wide = np.sinh(np.linspace(-15, 15, 601))
    grid = np.unique(np.concatenate([wide, np.quantile(y, np.linspace(0, 1, 101), method="nearest")]))
    logs, rows = likelihood.table(y, grid), np.arange(len(y))
    if (impossible := logs.max(axis=1) <= IMPOSSIBLE).any():
        row = impossible.argmax()
        raise InvalidInput(
            f"y holds {y[row]:g} in row {row}, which {type(likelihood).__name__} cannot give. "
            "Correct that reading, or choose another likelihood."
        )
    # Where a reading is certain, the table is flat. The value nearest to 0 then stands for them all.
    best = np.where(logs >= logs.max(axis=1, keepdims=True) - 1e-12, np.abs(grid), np.inf).argmin(axis=1)
    peaks = grid[best]
    reach = np.maximum(np.diff(grid, prepend=grid[0]), np.diff(grid, append=grid[-1]))[best]
    for _ in range(10):
        near = peaks[:, None] + reach[:, None] * np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]) / 4
        peaks, reach = near[rows, likelihood.table(y, near).argmax(axis=1)], reach / 4
    good = logs >= likelihood.table(y, peaks[:, None]) - NEARLY_BEST
    inner = grid[np.where(good, np.abs(grid), np.inf).argmin(axis=1)]
    # A peak is no real one if the likelihood does not fall beyond it.
    endless = likelihood.table(y, 2 * peaks[:, None])[:, 0] >= logs.max(axis=1) - 1e-6
    return peaks, np.where(endless & good.any(axis=1), inner, peaks)


def is_location(y: Array, peaks: Array) -> bool:
    """Whether each reading is its own peak, so that the function is in the readings' units."""
    return np.allclose(peaks, y, rtol=1e-6, atol=1e-3 * Scales.of(y[:, None], y).spread)


@dataclass(frozen=True, eq=False)
class Integrated:
    """Readings y (k, n) under each of k `likelihoods`, which have their `peaks` (k, n) at these values.

    The sites are about the prior mean `trend` (k, n), and start from `first`. A reading with `censoring` (n,)
    of 1 or −1 is a limit. Every value beyond its peak then explains it equally well.
    """

    likelihoods: Sequence[Likelihood]
    y: Array
    peaks: Array
    censoring: Array
    trend: Array
    first: Sites

    def first_sites(self) -> Sites:
        return self.first

    def matched(self, cavity: Cavity, sites: Sites) -> tuple[Sites, Array]:
        nodes, shares, log_probabilities = self._tilted(cavity, sites)
        mean = np.vecdot(shares, nodes)
        variance = np.vecdot(shares, (nodes - mean[..., None]) ** 2)
        # Heavy tails can leave more variance than the cavity had. No site can, so it matches the mean alone.
        slope, curvature = (mean - cavity.mean), 1 - variance / cavity.variance
        better = cavity.sites(slope / cavity.variance, curvature / cavity.variance)
        return damped(sites, better, DAMPING), log_probabilities

    def scores(self, cavity: Cavity, sites: Sites) -> Array:
        """(k, n, q) each reading's share of the evidence's gradient by the likelihood's hyperparameters."""
        nodes, shares, _ = self._tilted(cavity, sites)
        shares = np.where(shares > 1e-30, shares, 0.0)

        def of_one(row: int, likelihood: Likelihood) -> Array:
            return jacobian(
                lambda moved: np.vecdot(shares[row], self._logs(row, likelihood.with_values(moved), nodes)),
                likelihood.flat_values(),
            )

        return np.array([of_one(*each) for each in enumerate(self.likelihoods)])

    def _logs(self, row: int, likelihood: Likelihood, nodes: Array) -> Array:
        y, peaks, side = self.y[row], self.peaks[row, :, None], self.censoring[:, None]
        f = nodes[row] + self.trend[row, :, None]
        if not side.any():
            return likelihood.table(y, f)
        logs = likelihood.table(y, np.where(side * (f - peaks) > 0, peaks, f))
        return np.asarray(logs - np.abs(side) * likelihood.table(y, peaks))

    def _tilted(self, cavity: Cavity, sites: Sites) -> tuple[Array, Array, Array]:
        """Nodes (k, n, j), their shares of the cavity times the likelihood, and the log of its integral."""
        mean, variance, location, site_variance = (each[..., None] for each in (*cavity, *sites))
        std, gain = np.sqrt(variance), variance / (variance + site_variance)
        edges = [
            mean + std * ABOUT_CAVITY,
            mean + gain * (location - mean) + np.sqrt(gain * site_variance) * ABOUT_POSTERIOR,
            (self.peaks - self.trend)[..., None] + std * ABOUT_PEAK,
        ]
        ordered = np.sort(np.concatenate(edges, axis=-1))[..., None]
        halves = np.diff(ordered, axis=-2) / 2
        nodes = (ordered[:, :, :-1] + halves * (1 + NODES)).reshape(*mean.shape[:2], -1)
        widths = (halves * WEIGHTS).reshape(nodes.shape) / std + 1e-300
        likelihoods = np.array([self._logs(*each, nodes) for each in enumerate(self.likelihoods)])
        total, shares = log_sum_exp(
            np.log(widths) - 0.5 * (nodes - mean) ** 2 / variance + likelihoods, axis=2
        )
        return nodes, shares, total - LOG_SQRT_2PI


@dataclass(frozen=True, eq=False)
class Link(Warp):
    """The warp from the readings that a likelihood expects, such as rates, to the function's values.

    It is a table of the function's `values` (j,), the `expected` readings there, which rise, and their
    `stds`.

    The expected reading is the one that pulls the value neither up nor down. That is the mean in every
    exponential family, where the pull is linear in the reading; so it is interpolated between real readings.
    """

    values: Array
    expected: Array
    stds: Array
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of(cls, likelihood: Likelihood, y: Array, peaks: Array, scales: Scales) -> Self | None:
        """None if the function is in the readings' units already."""
        if is_location(y, peaks):
            return None
        readings, first = np.unique(y, return_index=True)
        rising = len(readings) == 1 or peaks[first[-1]] > peaks[first[0]]
        readings = readings if len(readings) > 1 else np.union1d(readings, [0.0, 1.0])
        unit = scales.spread if rising else -scales.spread
        values = scales.centre + unit * np.sinh(np.linspace(-4, 4, 1601))
        pulls = central(lambda t: likelihood.table(readings, values + 10 * t * unit)) / 10
        upper = np.clip((pulls < 0).sum(axis=0), 1, len(readings) - 1)
        below, above = (pulls[each, np.arange(len(values))] for each in (upper - 1, upper))
        # Far out, the two pulls differ by less than their rounding error.
        sound = above - below > 1e-7 * np.abs(below)
        slopes = (above - below)[sound] / np.diff(readings)[upper[sound] - 1]
        values, expected = values[sound], readings[upper[sound] - 1] - below[sound] / slopes
        middle = np.abs(values - scales.centre).argmin()
        expected[middle::-1] = np.minimum.accumulate(expected[middle::-1])
        expected[middle:] = np.maximum.accumulate(expected[middle:])
        return cls(values, expected, np.sqrt(np.abs(np.gradient(expected, values / unit)) / slopes))

    @property
    def orientation(self) -> float:
        return float(np.sign(self.values[-1] - self.values[0]))

    @property
    def limits(self) -> tuple[float, float]:
        return self.bounds

    def forward(self, values: Array) -> Array:
        return np.asarray(np.interp(values, self.expected, self.values))

    def inverse(self, values: Array) -> Array:
        return np.clip(self._at(values, self.expected), *self.bounds)

    def noise_variance(self, values: Array) -> Array:
        """That of normal noise on `values` which would spread the readings as much."""
        one_above = self._at(values, self.expected) + self._at(values, self.stds)
        return np.asarray((self.forward(one_above) - values) ** 2)

    def _at(self, values: Array, column: Array) -> Array:
        return np.asarray(np.interp(self.orientation * values, self.orientation * self.values, column))
