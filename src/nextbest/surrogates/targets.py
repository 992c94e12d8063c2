"""An outcome's results as the automatic model takes them: censored where they are limits, and warped."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.surrogates.base import Dataset
from nextbest.surrogates.warps import LogWarp, Probit

# The worst few results are known only to be bad if they lie this many times further out than all the rest.
ABSURD = 1e4
# Differences between larger numbers overflow.
HUGE = 1e300
# This many equal results show a plateau, which at the bad end is a floor.
TIED = 3
# Bends within this of 0 are none at all, so that results which need no warp have a fair chance of none.
STRAIGHT, STRONGEST_BEND = 0.8, 15.0


class Warped(NamedTuple):
    """For k bends: the modelled `values` (k, n), the log `jacobian` (k,), and what told noise adds to the log
    of each result's (k, n). Each has its derivative by the bend.
    """

    values: Array
    jacobian: Array
    log_noise: Array
    values_by_bend: Array
    jacobian_by_bend: Array
    log_noise_by_bend: Array


@dataclass(frozen=True, eq=False)
class Targets:
    """`values` (n,), with `censoring` that is 1 towards the good end. Passes and fails have no `warp`.

    `told` (n,) is the log of each told error bar over the typical one, whose log is `typical`; NaN without
    one.
    """

    values: Array
    censoring: Array
    told: Array
    typical: float
    warp: LogWarp | None
    warpable: bool
    blocks: Array | None

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """The results, censored also at their limits, at a floor of ties, and where they are absurd."""
        count, sign = len(data.values), data.sign
        if data.binary:
            return cls(
                np.zeros(count), 2 * data.values - 1, np.full(count, np.nan), 0.0, None, False, data.blocks
            )
        values, bounds = np.clip(data.values, -HUGE, HUGE), list(data.limits)
        censoring = np.select(
            [data.censoring != 0, values <= bounds[0], values >= bounds[1]], [data.censoring, -1, 1]
        )
        best = float(values[(sign * values).argmax()])
        gaps = sign * (best - values)
        ordered = np.sort(gaps)[count * 2 // 3 :]
        if len(jumps := np.flatnonzero((ordered[1:] / ABSURD > ordered[:-1]) & (ordered[:-1] > 0))):
            absurd = gaps > (limit := ordered[jumps[0]])
            values, censoring = (
                np.where(absurd, best - sign * limit, values),
                np.where(absurd, -sign, censoring),
            )
        worst = float(values[(sign * values).argmin()])
        floor = (values == worst) & (censoring == 0)
        if worst != best and is_plateau(data.points[floor]):
            censoring, bounds[int(sign < 0)] = np.where(floor, -sign, censoring), worst
        if worst == best:
            worst, censoring = best - sign * 0.1 * (abs(best) or 1.0), np.zeros(count)

        told = np.log(np.maximum(data.noise / abs(best - worst), 1e-12))
        typical = float(np.median(told[known])) if (known := ~np.isnan(told)).any() else 0.0
        # The offset of a block is the same for all its results only before a warp.
        warpable = data.warpable and data.blocks is None and len(np.unique(values)) > 2
        flat = np.zeros((1, 1))
        warp = LogWarp(worst, best, (bounds[0], bounds[1]), flat, flat, flat + 1)
        return cls(values, sign * censoring, told - typical, typical, warp, warpable, data.blocks)

    def rows(self, rows: Array) -> Self:
        """Only some of the results."""
        blocks = None if self.blocks is None else self.blocks[rows]
        return replace(
            self,
            values=self.values[rows],
            censoring=self.censoring[rows],
            told=self.told[rows],
            blocks=blocks,
        )

    def shared(self, variances: Array) -> Array:
        """(k, n, n) the covariance that the blocks' offsets add, if they have `variances` (k, 1)."""
        assert self.blocks is not None
        return np.asarray(variances[..., None] * (self.blocks == self.blocks[:, None]))

    def warp_for(self, bends: Array) -> LogWarp | Probit:
        """The warps with these `bends` (k,) that standardise the values; or one for all, unbent."""
        if self.warp is None:
            return Probit()
        bends = bends - bends.clip(-STRAIGHT, STRAIGHT)
        bends = bends.clip(-STRONGEST_BEND, STRONGEST_BEND) if self.warpable else np.zeros(1)
        return self.warp.standardising(self.values, bends[:, None])

    def warped(self, bends: Array) -> Warped:
        """The results under each of `bends` (k,)."""
        count, step = len(bends), 1e-4
        values, jacobian, log_noise = self.under(
            self.warp_for(np.concatenate([bends - step, bends + step])), 2 * count
        )
        pairs = [(each[:count], each[count:]) for each in (values, jacobian, log_noise)]
        return Warped(
            *((low + high) / 2 for low, high in pairs), *((high - low) / (2 * step) for low, high in pairs)
        )

    def under(self, warp: LogWarp | Probit, count: int) -> tuple[Array, Array, Array]:
        """The first three of `Warped`, for `count` members.

        A result's slope is taken between its neighbours in value. The tangent's at the best result would
        reward any bend, however strong.
        """
        blank = np.zeros((count, len(self.values)))
        if isinstance(warp, Probit):
            return blank, blank[:, 0], blank
        levels, ranks, widths = self._levels
        modelled = warp.forward(levels[None])
        rises = np.abs(modelled[:, ranks[2]] - modelled[:, ranks[0]])
        slopes = np.log((rises + 1e-13) / (widths + 1e-13)) + blank
        return (
            modelled[:, ranks[1]] + blank,
            slopes @ (self.censoring == 0),
            (slopes + self.typical) * ~np.isnan(self.told),
        )

    @cached_property
    def _levels(self) -> tuple[Array, Array, Array]:
        """The distinct values; each result's place among them, between its neighbours' (3, n); their gap."""
        assert self.warp
        levels, ranks = np.unique(self.values, return_inverse=True)
        ranks = np.clip(ranks + np.array([[-1], [0], [1]]), 0, len(levels) - 1)
        depths = self.warp.depth(levels)
        return levels, ranks, np.abs(depths[ranks[2]] - depths[ranks[0]])


def is_plateau(points: Array) -> bool:
    """Whether `points` (n, P), whose results are equal, are too many different ones for a coincidence."""
    return len(points) >= TIED and len(np.unique(points, axis=0)) >= TIED
