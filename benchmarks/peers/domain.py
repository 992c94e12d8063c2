"""A search space that every peer can take. A point is a row of floats; a discrete input holds an index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


@dataclass(frozen=True)
class Levels:
    """Ordered numbers. A `range` stands for an integer."""

    values: Sequence[float]


@dataclass(frozen=True, eq=False)
class Choices:
    """Unordered labels, with a row of `descriptors` for each if there are any."""

    values: Sequence[str]
    descriptors: np.ndarray | None = None


Input = Interval | Levels | Choices


@dataclass(frozen=True, eq=False)
class Domain:
    """The inputs, and the `candidates` (m, d) if only those points exist.

    A result is one number, or a row of `objectives` followed by `limits`, which must be at most 0.
    Only BoTorch reads `noisy` and the hypervolume's `reference`, because it has no default for either.
    """

    inputs: Sequence[Input]
    candidates: np.ndarray | None = None
    noisy: bool = False
    objectives: int = 1
    limits: int = 0
    reference: np.ndarray | None = None

    @classmethod
    def box(cls, bounds: np.ndarray, **fields: Any) -> Self:
        return cls([Interval(float(low), float(high)) for low, high in bounds], **fields)

    @cached_property
    def names(self) -> list[str]:
        return [f"x{column}" for column in range(len(self.inputs))]

    @cached_property
    def outcomes(self) -> list[str]:
        return [f"y{column or ''}" for column in range(self.objectives + self.limits)]

    @cached_property
    def bounds(self) -> np.ndarray:
        """(d, 2)."""
        return np.array(
            [(x.low, x.high) if isinstance(x, Interval) else (0.0, len(x.values) - 1) for x in self.inputs]
        )

    def columns(self, kind: type[Input]) -> list[int]:
        return [column for column, x in enumerate(self.inputs) if isinstance(x, kind)]

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """Points (n, d) from [0, 1)ᵈ, with an equal share of it for each value of a discrete input."""
        low, high = self.bounds.T
        is_interval = [isinstance(x, Interval) for x in self.inputs]
        return np.where(is_interval, low + unit * (high - low), np.floor(unit * (high + 1)))

    def squared_distances(self, point: np.ndarray, others: np.ndarray) -> np.ndarray:
        """From `point` (d,) to `others` (m, d) in the unit cube, where different choices are 1 apart."""
        gaps = (others - point) / np.ptp(self.bounds, axis=1)
        unordered = self.columns(Choices)
        gaps[:, unordered] = gaps[:, unordered] != 0
        return np.sum(gaps**2, axis=1)
