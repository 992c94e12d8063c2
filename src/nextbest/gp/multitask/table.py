"""A table of outputs, one column for each task, checked and measured."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nextbest.gp.inputs import checked_table, numbers, require_finite
from nextbest.gp.likelihoods import Gaussian
from nextbest.gp.multitask.structure import MOST_IMPUTED, completed
from nextbest.gp.parts import Scales
from nextbest.numerics.arrays import Array, like, namespace, taken
from nextbest.support.errors import InvalidInput

# Conditioning decomposes an n × n matrix, and each step of learning a T × T one.
MAX_POINTS, MAX_TASKS = 5_000, 1_000
# The projection divides by the noise, so none is taken to be below this share of a task's spread.
LEAST_NOISE = 1e-6
# The far tail of a decay counts as constant below this spread, where its variances would round to 0.
LEAST_SPREAD = 1e-120
# Beyond this product of irregular cells and all cells, an exact solution takes seconds. With `WIDE` tasks or
# more, the rest of a row tells enough about a cell to do without it.
EXACT_UP_TO, WIDE = 500_000, 20
# A cell whose known noise is this many times its column's usual then counts as missing.
FAR_NOISIER = 3.0


@dataclass(frozen=True, eq=False)
class TaskTable:
    """Inputs x on their device, and in NumPy the outputs y and their `known` noise sds, both (n, T).

    The `centre` and `spread` of `scales` hold one number for each task. A share of the cells may be `drawn`.
    """

    x: Array
    y: Array
    known: Array
    scales: Scales
    drawn: float = 0.0

    @classmethod
    def of(cls, x: Array, y: Any, noise: Any, *, centred: bool) -> Self:
        """Check y and `noise` against checked inputs. Unless `centred`, spreads are taken about zero."""
        y, known = checked_table(y, noise, x.shape[0])
        if len(y) > MAX_POINTS or y.shape[1] > MAX_TASKS:
            raise InvalidInput(
                f"MultiTaskGP takes at most {MAX_POINTS:,} points and {MAX_TASKS:,} tasks, not {len(y):,} "
                f"and {y.shape[1]:,}. Thin the outputs, or fit a SparseGP to each."
            )
        centre = np.nanmean(y, axis=0) * centred
        spread = np.sqrt(np.nanmean((y - centre) ** 2, axis=0))
        spread = np.where(spread > 1e-14 * np.abs(centre), spread, np.where(centre == 0, 1.0, np.abs(centre)))
        each: dict[str, Any] = {"centre": centre, "spread": np.maximum(spread, LEAST_SPREAD)}
        return cls(x, y, known, replace(Scales.of(x), **each))

    def extended(self, x: Array, y: Any, noise: Any) -> Self:
        """With more rows, and the same scales."""
        if (y := numbers("y", y)).shape != (len(x), self.y.shape[1]):
            raise InvalidInput(f"y must have shape {len(x), self.y.shape[1]}, not {y.shape}.")
        require_finite("y", np.where(np.isnan(y), 0.0, y))
        known = checked_table(np.zeros_like(y), noise, len(x))[1]
        x = namespace(self.x).concat([self.x, like(x, self.x)])
        return replace(self, x=x, y=np.concatenate([self.y, y]), known=np.concatenate([self.known, known]))

    def within_reach(self) -> Self:
        """This table; or, if it is wide and has too many irregular cells to solve exactly, a regular one.

        Each column then has one known noise. Missing cells, and far noisier ones, are drawn from what the
        rest of their row says of them. A row that has too few other cells is left out.
        """
        known = np.where(self.missing, np.nan, self.known)
        quietest = np.fmin.reduce(known)
        irregular = self.missing | ((known != quietest) & ~np.isnan(quietest))
        if irregular.sum() * irregular.size <= EXACT_UP_TO or self.y.shape[1] < WIDE:
            return self
        gaps = self.missing | (known > FAR_NOISIER * np.median(np.nan_to_num(known, nan=np.inf), axis=0))
        if gaps.mean() > MOST_IMPUTED:
            return self
        if (bare := (~gaps).sum(axis=1) < WIDE / 2).any():
            kept = self.rows(np.flatnonzero(~bare))
            return self if kept.missing.all(axis=0).any() else kept.within_reach()
        drawn = self.scales.centre + self.scales.spread * completed(np.where(gaps, np.nan, self.standardised))
        typical = np.sqrt(np.mean(self.known**2, axis=0, where=~gaps))
        return replace(
            self, y=np.where(gaps, drawn, self.y), known=np.tile(typical, (len(self.y), 1)), drawn=gaps.mean()
        )

    def rows(self, rows: Array) -> Self:
        """Some of the rows, with the scales of all."""
        return replace(self, x=taken(self.x, rows), y=self.y[rows], known=self.known[rows])

    @cached_property
    def missing(self) -> Array:
        """Which cells were not measured."""
        return np.isnan(self.y)

    @cached_property
    def unit_loss(self) -> float:
        """The part of the loss that is due only to the outputs' units."""
        return float(np.sum(~self.missing * np.log(self.scales.spread)))

    @property
    def standardised(self) -> Array:
        """The outputs about their centres, in units of their spreads. A constant task is exactly 0."""
        table = (self.y - self.scales.centre) / self.scales.spread
        return np.where(np.abs(table) < 1e-13, 0.0, table)

    def residuals(self, trend: Array) -> Array:
        """The outputs less their `trend`, and 0 where they are missing."""
        return np.where(self.missing, 0.0, self.y - trend)

    def variances(self, likelihood: Gaussian) -> tuple[Array, Array]:
        """Each cell's noise variance, infinite if it is missing, and whether the learnt noise is in it."""
        known, applies = likelihood.shares(self.known)
        variances = known + likelihood.noise**2 * applies
        floored = np.maximum(variances, (LEAST_NOISE * self.scales.spread) ** 2)
        return np.where(self.missing, np.inf, floored), applies * (floored == variances) * ~self.missing
