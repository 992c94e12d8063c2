"""What models see of a point."""

from dataclasses import dataclass

import numpy as np

from nextbest.acquisition.outcome import View
from nextbest.numerics.arrays import Array
from nextbest.space import Features


@dataclass(frozen=True)
class UnitView(View):
    """The space's features, in which every numeric range is 1 long."""

    features: Features

    def __call__(self, points: Array) -> Array:
        return self.features(points)

    def pullback(self, points: Array, gradient: Array) -> Array:
        return self.features.pullback(points, gradient)


@dataclass(frozen=True)
class UserView(View):
    """The features in the user's units, for a model of the user's own."""

    features: Features

    def __call__(self, points: Array) -> Array:
        inputs: Array = self.features.offset + self.features.unit * self.features(points)
        return inputs

    def pullback(self, points: Array, gradient: Array) -> Array:
        return self.features.pullback(points, gradient * self.features.unit)


@dataclass(frozen=True)
class TaskView(UnitView):
    """The features, and after them one column for each of the `tasks` choices of parameter `column`."""

    column: int
    tasks: int

    def __call__(self, points: Array) -> Array:
        choices = np.arange(self.tasks)
        hot = points[:, [self.column]] % self.tasks == choices  # a retired choice, −1, takes the last
        return np.concatenate([self.features(points), hot], axis=1)

    def pullback(self, points: Array, gradient: Array) -> Array:
        return self.features.pullback(points, gradient[:, : -self.tasks])
