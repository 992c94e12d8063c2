"""What models see of a point."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.acquisition.outcome import InputTransform
from nextbest.numerics.arrays import Array
from nextbest.space import Features


@dataclass(frozen=True)
class UnitScale(InputTransform):
    """The space's features, in which every numeric range is 1 long."""

    features: Features

    def __call__(self, points: Array) -> Array:
        return self.features(points)

    def pullback(self, points: Array, gradient: Array) -> Array:
        return self.features.pullback(points, gradient)


@dataclass(frozen=True)
class UserUnits(InputTransform):
    """The features in the user's units, for a model of the user's own."""

    features: Features

    def __call__(self, points: Array) -> Array:
        inputs: Array = self.features.offset + self.features.unit * self.features(points)
        return inputs

    def pullback(self, points: Array, gradient: Array) -> Array:
        return self.features.pullback(points, gradient * self.features.unit)


@dataclass(frozen=True, eq=False)
class Frame(InputTransform):
    """The features less an `origin` (D,), times `axes` (D, k) if there are any."""

    features: Features
    origin: Array
    axes: Array | None = None

    @classmethod
    def centred(cls, features: Features) -> Self:
        """About the middle of the box."""
        return cls(features, 0.5 * features.numeric)

    @property
    def groups(self) -> Array:
        """For each input, the number of its lengthscale."""
        return self.features.groups if self.axes is None else np.arange(self.axes.shape[1])

    @property
    def numeric(self) -> Array:
        """For each input, whether it is a position rather than a part of a choice."""
        return self.features.numeric if self.axes is None else np.ones(self.axes.shape[1], dtype=bool)

    def __call__(self, points: Array) -> Array:
        x: Array = self.features(points) - self.origin
        return x if self.axes is None else x @ self.axes

    def pullback(self, points: Array, gradient: Array) -> Array:
        return self.features.pullback(points, gradient if self.axes is None else gradient @ self.axes.T)
