"""Input transforms: what models see of a point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from nextbest.acquisition.outcome import InputTransform
from nextbest.numerics.arrays import Array
from nextbest.space import Features, Space

# Among a few choices, structure says little that their own results do not. In a library it is all there is.
_PRIORS = {"position": "relevance", "descriptors": "descriptor_relevance", "library": "library_relevance"}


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
        given = (each.descriptor_table() for each in self.space.parameters.values())
        return {owner: np.pad(rows, ((0, 1), (0, 0))) for owner, rows in enumerate(given) if rows is not None}

    @cached_property
    def _owners(self) -> Array:
        widths = np.bincount(self.features.owners)
        widths[list(self._tables)] = [table.shape[1] for table in self._tables.values()]
        return np.repeat(np.arange(len(widths)), widths)


class Inputs(InputTransform):
    """Inputs of the default model, which are centred on 0 and about 1 wide.

    For each, `groups` (D,) has the number of its lengthscale, and `numeric` (D,) says whether it is a
    position rather than a part of a choice. `priors` name the prior of each group's relevance.
    """

    groups: Array
    numeric: Array
    priors: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Frame(Inputs):
    """The features less an `origin` (D,), times `axes` (D, k)."""

    features: Features
    origin: Array
    axes: Array
    groups: Array
    numeric: Array
    priors: tuple[str, ...]

    @classmethod
    def local(cls, features: Features, origin: Array, axes: Array) -> Self:
        """For the neighbourhood of `origin`, where every axis is a number."""
        count = axes.shape[1]
        return cls(
            features, origin, axes, np.arange(count), np.ones(count, dtype=bool), ("relevance",) * count
        )

    @staticmethod
    @lru_cache(maxsize=8)
    def centred(features: Features, parameters: tuple[str, ...], sources: tuple[str, ...] = ()) -> "Frame":
        """About the middle of the box. Of the `parameters` that are `sources`, it keeps only any descriptors.

        The inputs are in the order of the parameters' names, so that the order they were given in is idle.
        """
        names, kinds = np.array(parameters)[features.owners], np.array(features.kinds)[features.groups]
        order = np.argsort(names, kind="stable")
        order = order[~np.isin(names[order], sources) | (kinds[order] == "descriptors")]
        is_first = np.diff(features.groups[order], prepend=-1) != 0
        priors = tuple(_PRIORS.get(kind, "choice_relevance") for kind in kinds[order][is_first])
        axes, numeric = np.eye(len(names))[:, order], features.numeric[order]
        return Frame(features, 0.5 * features.numeric, axes, np.cumsum(is_first) - 1, numeric, priors)

    def __call__(self, points: Array) -> Array:
        x: Array = (self.features(points) - self.origin) @ self.axes
        return x

    def pullback(self, points: Array, gradient: Array) -> Array:
        return self.features.pullback(points, gradient @ self.axes.T)


@dataclass(frozen=True, eq=False)
class Chain(Inputs):
    """The inputs of several `parts`, side by side."""

    parts: tuple[Inputs, ...]

    @cached_property
    def groups(self) -> Array:  # type: ignore[override]
        firsts = np.cumsum([0, *(len(part.priors) for part in self.parts)])
        return np.concatenate([first + part.groups for first, part in zip(firsts, self.parts, strict=False)])

    @cached_property
    def numeric(self) -> Array:  # type: ignore[override]
        return np.concatenate([part.numeric for part in self.parts])

    @cached_property
    def priors(self) -> tuple[str, ...]:  # type: ignore[override]
        return sum((part.priors for part in self.parts), ())

    def __call__(self, points: Array) -> Array:
        return np.hstack([part(points) for part in self.parts])

    def pullback(self, points: Array, gradient: Array) -> Array:
        ends = np.cumsum([len(part.groups) for part in self.parts])
        shares = zip(self.parts, np.split(gradient, ends[:-1], axis=1), strict=True)
        return sum((part.pullback(points, share) for part, share in shares), np.zeros(points.shape))


@dataclass(frozen=True, eq=False)
class WithSources(InputTransform):
    """The inputs of the `setting`, which begin with its `frame`, then the columns that `MultiSource` reads.

    Some follow from a point: one for each choice of the `tasks` (column, choices), and one for each of the
    `fidelities` (column, highest position). The `named` sources and the `labels` are 0, which is the target.
    """

    frame: Frame
    setting: Inputs
    tasks: tuple[tuple[int, int], ...]
    fidelities: tuple[tuple[int, float], ...]
    named: tuple[str, ...]
    labels: int

    @property
    def sources(self) -> int:
        """The number of source columns."""
        return sum(count for _, count in self.tasks) + len(self.fidelities) + len(self.named)

    def __call__(self, points: Array) -> Array:
        return self.at(points, {})

    def at(self, points: Array, sources: Mapping[str, Array], labels: Sequence[Array] = ()) -> Array:
        """The inputs of readings at `points` (m, P) that have these `sources` and `labels`, each (m,)."""
        x, zeros = self.setting(points), np.zeros(len(points))
        columns = [points[:, [column]] == np.arange(count) for column, count in self.tasks]
        columns += [np.clip(1 - points[:, column] / highest, 0, 1) for column, highest in self.fidelities]
        columns += [sources.get(name, zeros) for name in self.named]
        # A label is only compared with others, so this just keeps it above 0 and no larger than an input.
        columns += [1 / (1 + each) for each in labels] or [zeros] * self.labels
        return np.column_stack([x, *columns]) if columns else x

    def pullback(self, points: Array, gradient: Array) -> Array:
        return self.setting.pullback(points, gradient[:, : len(self.setting.groups)])
