"""What models see of a point."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbest.acquisition.outcome import View
from nextbest.numerics.arrays import Array
from nextbest.space import Features
from nextbest.strategy.forms import Inputs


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


@dataclass(frozen=True, eq=False)
class Frame(View):
    """What the default model sees: the features less an `origin` (D,), times `axes` (D, k) if there are any.

    With tasks, there follows a column for each choice of the parameter in `task_column`.
    """

    features: Features
    inputs: Inputs
    origin: Array
    axes: Array | None = None
    task_column: int = 0

    @classmethod
    def centred(cls, features: Features, *, screen: bool) -> Self:
        """About the middle of the box."""
        inputs = Inputs(tuple(features.groups.tolist()), tuple(features.numeric.tolist()), screen=screen)
        return cls(features, inputs, 0.5 * features.numeric)

    @classmethod
    def with_tasks(cls, features: Features, column: int, choices: int) -> Self:
        """With one categorical parameter as the task. Its retired choices make one more."""
        rest = features.owners != column
        groups = np.unique(features.groups[rest], return_inverse=True)[1]
        inputs = Inputs(tuple(groups.tolist()), tuple(features.numeric[rest].tolist()), choices + 1)
        return cls(features, inputs, 0.5 * features.numeric, np.eye(len(rest))[:, rest], column)

    def __call__(self, points: Array) -> Array:
        x: Array = self.features(points) - self.origin
        if self.axes is not None:
            x = x @ self.axes
        if tasks := self.inputs.tasks:
            x = np.concatenate([x, points[:, [self.task_column]] % tasks == np.arange(tasks)], axis=1)
        return x

    def pullback(self, points: Array, gradient: Array) -> Array:
        if self.axes is not None:
            gradient = gradient[:, : self.axes.shape[1]] @ self.axes.T
        return self.features.pullback(points, gradient)
