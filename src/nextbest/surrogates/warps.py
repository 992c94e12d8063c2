"""Monotone maps that bring results nearer to what a Gaussian process expects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from nextbest.acquisition.outcome import Warp
from nextbest.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class LogWarp(Warp):
    """(−log(1 + c·depth) / c − `centre`) / `spread`, where depth is 0 at `best` and 1 at `worst`.

    c is exp(`bend`) − 1, so a positive bend spreads the good results out, and a negative one the bad. Beyond
    both ends it goes on straight. The last three arrays are (members, 1). Its inverse keeps within `bounds`.
    """

    worst: float
    best: float
    bounds: tuple[float, float]
    bend: Array
    centre: Array
    spread: Array

    def standardising(self, depths: Array, bend: Array) -> "LogWarp":
        """With this `bend`, and the centre and spread that standardise results at `depths` (n,)."""
        bent = _bent(depths, _size(bend))
        centre = np.add.reduce(bent, axis=1, keepdims=True) / len(depths)
        bent -= centre
        spread = np.sqrt(np.vecdot(bent, bent) / len(depths))[:, None]
        return LogWarp(self.worst, self.best, self.bounds, bend, centre, spread + (spread == 0))

    def member(self, index: int) -> Self:
        row = [index % len(self.bend)]
        return replace(self, bend=self.bend[row], centre=self.centre[row], spread=self.spread[row])

    @property
    def orientation(self) -> float:
        return 1.0 if self.best > self.worst else -1.0

    @property
    def limits(self) -> tuple[float, float]:
        return self.bounds

    def depth(self, values: Array) -> Array:
        """How far `values` lie from the best towards the worst."""
        return (values - self.best) / (self.worst - self.best)

    def at(self, depths: Array) -> Array:
        """The modelled values (members, n) of `depths` between 0 and 1."""
        return np.asarray((_bent(depths, _size(self.bend)) - self.centre) / self.spread)

    def forward(self, values: Array) -> Array:
        depth, (_, _, before, after) = self.depth(self._by_member(values)), self._shape
        inside = np.minimum(np.maximum(depth, 0), 1)
        beyond = (depth - inside) * np.where(depth < 0, before, after)
        return self._by_world(self.at(inside) - beyond / self.spread, values)

    def inverse(self, values: Array) -> Array:
        drop = -(self.centre + self.spread * self._by_member(values))
        size, chord, before, after = self._shape
        inside = np.minimum(np.maximum(drop, 0), chord)
        depth = np.expm1(size * inside) / size + (drop - inside) / np.where(drop < 0, before, after)
        measured = np.minimum(
            np.maximum(self.best + depth * (self.worst - self.best), self.bounds[0]), self.bounds[1]
        )
        return self._by_world(measured, values)

    @cached_property
    def _shape(self) -> tuple[Array, Array, Array, Array]:
        """c, the slope of the chord between the ends, and the slopes beyond each.

        Past an end that is squeezed, the tangent would promise yields of 200%, so the chord goes on instead.
        """
        chord = -_bent(1.0, size := _size(self.bend))
        return size, chord, np.maximum(chord, 1), np.maximum(chord, 1 / (1 + size))

    def _by_member(self, values: Array) -> Array:
        rows = min(len(values), len(self.bend))
        return values.reshape(rows, values.size // rows)

    def _by_world(self, mapped: Array, values: Array) -> Array:
        return mapped.reshape(max(len(values), len(self.bend)), *values.shape[1:])


def _size(bend: Array) -> Array:
    return np.asarray(np.expm1(bend) + 1e-100)  # no bend at all would be 0 / 0


def _bent(depth: Array | float, size: Array) -> Array:
    return np.asarray(np.log1p(size * depth) / -size)


class Probit(Warp):
    """The chance of passing, which happens when the modelled value plus noise of unit size is above 0."""

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, 1.0

    def forward(self, values: Array) -> Array:
        return np.asarray(ndtri(np.clip(values, 1e-12, 1 - 1e-12)))

    def inverse(self, values: Array) -> Array:
        return np.asarray(ndtr(values))

    def threshold(self, values: Array) -> Array:
        return np.zeros_like(values)

    def reading(self, values: Array) -> Array:
        return (values > 0).astype(float)


@dataclass(frozen=True)
class Clipped(Warp):
    """Values as they are, kept within `bounds`."""

    bounds: tuple[float, float]

    @property
    def limits(self) -> tuple[float, float]:
        return self.bounds

    def inverse(self, values: Array) -> Array:
        return np.clip(values, *self.bounds)
