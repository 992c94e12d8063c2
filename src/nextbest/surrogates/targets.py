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
    """For each of k warps, or one for all: the modelled `values` (k, n), the log `jacobian` (k,), and what
    told noise adds to the log of each result's (k, n).
    """

    values: Array
    jacobian: Array
    log_noise: Array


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
        values, bounds = np.minimum(np.maximum(data.values, -HUGE), HUGE), list(data.limits)
        censoring = np.where(
            data.censoring, data.censoring, 1 * (values >= bounds[1]) - (values <= bounds[0])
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
        warpable = data.warpable and data.blocks is None and len(set(values.tolist())) > 2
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

    @property
    def likely_bend(self) -> float:
        """A first guess: the bend that takes the median result halfway between the best and the worst."""
        middle = np.clip(np.median(self._depths[0]), 0.05, 0.95)
        return float(2 * np.log(1 / middle - 1) + np.copysign(STRAIGHT, 0.5 - middle))

    def warp_for(self, bends: Array) -> LogWarp | Probit:
        """The warps with these `bends` (k,) that standardise the values; or one for all, unbent."""
        if not (self.warp and self.warpable):
            return self._unbent[0]
        beyond = np.minimum(np.maximum(np.abs(bends) - STRAIGHT, 0), STRONGEST_BEND)
        return self.warp.standardising(self._depths[0], np.copysign(beyond, bends)[:, None])

    def warped(self, bends: Array) -> tuple[Warped, Warped | None]:
        """The results under each of `bends` (k,), and their derivatives by it if it changes anything."""
        if not self.warpable:
            return self._unbent[1], None
        count, step = len(bends), 1e-6
        both = self.under(self.warp_for(np.concatenate([bends, bends + step])))
        return Warped(*[each[:count] for each in both]), Warped(
            *[(each[count:] - each[:count]) / step for each in both]
        )

    def under(self, warp: LogWarp | Probit) -> Warped:
        """The results under a `warp` of these or of some of them.

        A result's slope is taken between its neighbours in value. The tangent's at the best result would
        reward any bend, however strong.
        """
        count = len(self.values)
        if isinstance(warp, Probit):
            return Warped(np.zeros((1, count)), np.zeros(1), np.zeros((1, count)))
        modelled, (counted, is_told) = warp.at(self._depths.ravel()), self._masks
        rises = modelled[:, count:-count] - modelled[:, -count:]
        slopes = np.log((rises + 1e-13) / self._widths)
        return Warped(modelled[:, :count], slopes @ counted, (slopes + self.typical) * is_told)

    @cached_property
    def _unbent(self) -> tuple[LogWarp | Probit, Warped]:
        warp = self.warp.standardising(self._depths[0], self.warp.bend) if self.warp else Probit()
        return warp, self.under(warp)

    @cached_property
    def _depths(self) -> Array:
        """(3, n) of each result, and of the next better and the next worse one."""
        assert self.warp
        depths = self.warp.depth(self.values)
        ordered = np.sort(depths)
        ranks = [ordered.searchsorted(depths) - 1, ordered.searchsorted(depths, "right")]
        return np.concatenate([depths[None], ordered.take(ranks, mode="clip")])

    @cached_property
    def _widths(self) -> Array:
        return np.asarray(self._depths[2] - self._depths[1] + 1e-13)

    @cached_property
    def _masks(self) -> tuple[Array, Array]:
        return 1.0 * (self.censoring == 0), 1.0 - np.isnan(self.told)


def is_plateau(points: Array) -> bool:
    """Whether `points` (n, P), whose results are equal, are too many different ones for a coincidence."""
    return len(points) >= TIED and len(np.unique(points, axis=0)) >= TIED
