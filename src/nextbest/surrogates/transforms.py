"""What models see of a point."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nextbest.acquisition.outcome import InputTransform
from nextbest.numerics.arrays import Array
from nextbest.space import Features, Molecule, Space

# Among a few choices, structure says little that their own results do not. In a library it is all there is.
_PRIORS = {"position": "relevance", "descriptors": "descriptor relevance", "library": "library relevance"}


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


@dataclass(frozen=True)
class Described(UserUnits):
    """The same, but a category that has descriptors has just those for its columns, as they were given.

    A molecule without any has its fingerprint.
    """

    space: Space

    def __call__(self, points: Array) -> Array:
        inputs = super().__call__(points)
        blocks = [inputs[:, self.features.owners == owner] for owner in range(self.space.dimension)]
        for owner, table in self._tables.items():
            active = self.space.coding.active_at(points)[:, owner]
            blocks[owner] = table[np.where(active, np.rint(points[:, owner]).astype(int), -1)]
        return np.concatenate(blocks, axis=1)

    def pullback(self, points: Array, gradient: Array) -> Array:
        described = list(self._tables)
        plain = np.zeros((len(points), len(self.features.owners)))
        plain[:, ~np.isin(self.features.owners, described)] = gradient[:, ~np.isin(self._owners, described)]
        return super().pullback(points, plain)

    def columns(self, name: str) -> list[int]:
        """Those of one parameter."""
        owner = self.space.coding.column(name, "A kernel's on()")
        return [int(column) for column in np.flatnonzero(self._owners == owner)]

    @cached_property
    def _tables(self) -> dict[int, Array]:
        """Each ends with a row of zeros, for no choice."""
        given = (getattr(each, "descriptors", None) for each in self.space.parameters.values())
        given = (
            each.structures.fingerprints if rows is None and isinstance(each, Molecule) else rows
            for each, rows in zip(self.space.parameters.values(), given, strict=True)
        )
        return {owner: np.pad(rows, ((0, 1), (0, 0))) for owner, rows in enumerate(given) if rows is not None}

    @cached_property
    def _owners(self) -> Array:
        widths = np.bincount(self.features.owners)
        widths[list(self._tables)] = [table.shape[1] for table in self._tables.values()]
        return np.repeat(np.arange(len(widths)), widths)


@dataclass(frozen=True, eq=False)
class Frame(InputTransform):
    """The features less an `origin` (D,), times `axes` (D, k) if there are any. Those not `seen` are 0."""

    features: Features
    origin: Array
    axes: Array | None = None
    seen: Array | None = None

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

    @property
    def kinds(self) -> tuple[str, ...]:
        """For each lengthscale, the kind of its prior."""
        kinds = self.features.kinds if self.axes is None else ("position",) * self.axes.shape[1]
        return tuple(_PRIORS.get(kind, "choice relevance") for kind in kinds)

    def __call__(self, points: Array) -> Array:
        x: Array = self.features(points) - self.origin
        x = x if self.seen is None else x * self.seen
        return x if self.axes is None else x @ self.axes

    def pullback(self, points: Array, gradient: Array) -> Array:
        gradient = gradient if self.axes is None else gradient @ self.axes.T
        return self.features.pullback(points, gradient if self.seen is None else gradient * self.seen)
