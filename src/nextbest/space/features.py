"""The features of a point: the inputs that a model sees."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.tables import Descriptors

# Two rows of a one-hot group differ in two columns, so this puts them at distance 1.
HOT = math.sqrt(0.5)
# An inactive number is seen at the centre of its range, which is as near to all its values as can be.
CENTRE = 0.5
# A periodic number goes round the centre, so that its opposite values are at distance 1.
RADIUS = 0.5
# A category with descriptors and more choices than this is a library. It has no one-hot columns, since few
# of its choices are ever tried twice.
MOST_ONE_HOT = 100
# Two choices are look-alikes if their coordinates in some table agree to this many decimals.
ALIKE_DECIMALS = 6
# In a library without look-alikes, identity codes are only this far apart: descriptors should explain most.
CODE_DISTANCE = 0.3
# Later principal components are mostly the noise of hundreds of near-copies, and each costs time in a model.
MAX_COMPONENTS = 8
# Of a long list of descriptors, the components that explain this share of the variance are kept.
EXPLAINED_VARIANCE = 0.95


@dataclass(frozen=True, eq=False)
class FeatureGroup:
    """Columns of one parameter that share a lengthscale. In users' units they are offset + unit * features.

    This class itself is the position of a number, which `Features` copies. Subclasses compute their columns.
    """

    # The position that stands for an inactive parameter.
    blank: ClassVar[float] = CENTRE

    kind: str = "position"
    width: int = 1
    offset: float = 0.0
    unit: float = 1.0

    def encode(self, positions: Array, active: Array) -> Array:
        """(..., width) for (...,) `positions`, which are `blank` where the parameter is not `active`."""
        raise NotImplementedError

    def add_pullback(self, positions: Array, gradient: Array, total: Array) -> None:
        """Add to `total` (...,) the gradient in the position, given that in these columns, (..., width)."""


@dataclass(frozen=True, eq=False)
class Presence(FeatureGroup):
    """Whether a conditional number is active."""

    kind: str = "active"

    def encode(self, positions: Array, active: Array) -> Array:
        return active[..., None]


@dataclass(frozen=True, eq=False)
class Circle(FeatureGroup):
    """A periodic number. In users' units, its columns are its cosine and its sine."""

    kind: str = "circle"
    width: int = 2
    offset: float = -CENTRE / RADIUS
    unit: float = 1 / RADIUS

    def encode(self, positions: Array, active: Array) -> Array:
        angle = 2 * np.pi * positions
        radius = RADIUS * active[..., None]
        return np.asarray(CENTRE + radius * np.stack([np.cos(angle), np.sin(angle)], axis=-1))

    def add_pullback(self, positions: Array, gradient: Array, total: Array) -> None:
        angle = 2 * np.pi * positions
        along = gradient[..., 1] * np.cos(angle) - gradient[..., 0] * np.sin(angle)
        total += 2 * np.pi * RADIUS * along


@dataclass(frozen=True, eq=False)
class OneHot(FeatureGroup):
    """A column for each choice. An inactive category, or a retired choice, lies at their centre."""

    blank = -1

    kind: str = "one-hot"
    unit: float = 1 / HOT

    def encode(self, positions: Array, active: Array) -> Array:
        choice = np.rint(positions)[..., None]
        return np.where(choice < 0, HOT / self.width, HOT * (choice == np.arange(self.width)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(FeatureGroup):
    """A row of a `table` for each choice. The last row is for no choice, and lies at the others' centre."""

    blank = -1

    table: Array

    @classmethod
    def of(cls, kind: str, coordinates: Array) -> "Lookup":
        """From centred `coordinates`, (choices, width)."""
        return cls(kind, coordinates.shape[1], table=np.pad(coordinates, ((0, 1), (0, 0))))

    def encode(self, positions: Array, active: Array) -> Array:
        return np.asarray(self.table[np.rint(positions).astype(int)])


def category_groups(count: int, coordinates: Sequence[Array]) -> list[FeatureGroup]:
    """The features of `count` choices, of which each table of `coordinates` (count, few) is a description."""
    if coordinates and count > MOST_ONE_HOT:
        described = [Lookup.of("library", each) for each in coordinates]
        return [Lookup.of("identity", _identity_codes(coordinates)), *described]
    described = [Lookup.of("descriptors", each) for each in coordinates]
    if count <= 2:
        return [Lookup("either", table=np.array([[0.0], [1.0], [CENTRE]])), *described]
    return [OneHot(width=count), *described]


def _identity_codes(coordinates: Sequence[Array]) -> Array:
    """(choices, log2 of that) a binary code for each choice, which does the work of one-hot columns.

    The codes have a lengthscale of their own, so any two choices can differ, however alike their coordinates.
    Look-alikes, such as mirror images, have little else to tell them apart. If there are any, the codes are
    as far apart as one-hot rows. All have one size, since a search would favour choices with larger ones.
    """
    count = len(coordinates[0])
    numbers = np.random.default_rng(0).permutation(count)  # so that neighbours in the list share few bits
    bits = (numbers[:, None] >> np.arange((count - 1).bit_length())) & 1
    has_look_alikes = any(len(np.unique(each.round(ALIKE_DECIMALS), axis=0)) < count for each in coordinates)
    return unit_apart(bits) * (1.0 if has_look_alikes else CODE_DISTANCE)


def principal_components(descriptors: Descriptors) -> Array:
    """(choices, few) coordinates, scaled so that the mean squared distance between two choices is 1."""
    table = np.array(descriptors)
    table /= np.abs(table).max(axis=0)
    standard = (table - table.mean(axis=0)) / table.std(axis=0)
    directions, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    explained = np.cumsum(sizes**2) / np.sum(sizes**2)
    needed = int(np.searchsorted(explained, EXPLAINED_VARIANCE)) + 1
    # A short list of descriptors was chosen by hand, so even its faint directions are meant.
    kept = min(MAX_COMPONENTS, len(table) - 1, needed if table.shape[1] > MAX_COMPONENTS else len(sizes))
    return unit_apart(directions[:, :kept] * sizes[:kept])


def unit_apart(scores: Array) -> Array:
    """Coordinates (choices, few), centred, with a mean squared distance of 1 between two choices."""
    centred: Array = scores - scores.mean(axis=0)
    return centred / float(np.sqrt(2 * scores.var(axis=0, ddof=1).sum()))


class Features:
    """Maps (m, P) points to (m, D) inputs of a model, on which distances of about 1 are large.

    `groups`, `owners`, `numeric`, `offset` and `unit` are each (D,): which columns share a lengthscale, the
    parameter of each, whether it is a position, and the way to users' units, `offset + unit * features`.
    `kinds` says what each group is, such as "position", "one-hot", "identity" or "library".

    It is made from the groups of each parameter. If some parameters are conditional, `active_at` gives
    (m, P) bool for where each is active.
    """

    def __init__(
        self, by_parameter: Sequence[Sequence[FeatureGroup]], active_at: Callable[[Array], Array] | None
    ) -> None:
        groups = [group for own in by_parameter for group in own]
        owners = [owner for owner, own in enumerate(by_parameter) for _ in own]
        widths = [group.width for group in groups]
        self.groups: Array = np.repeat(np.arange(len(groups)), widths)
        self.owners: Array = np.array(owners)[self.groups]
        self.numeric: Array = np.array([group.kind == "position" for group in groups])[self.groups]
        self.offset: Array = np.array([group.offset for group in groups], dtype=float)[self.groups]
        self.unit: Array = np.array([group.unit for group in groups], dtype=float)[self.groups]
        self.kinds = tuple(group.kind for group in groups)
        self._active_at = active_at
        self._blanks = np.array([own[0].blank for own in by_parameter], dtype=float)
        # There may be a thousand positions, so they are copied at once, and only other groups one by one.
        self._positions = np.flatnonzero(self.numeric)
        self._sources = self.owners[self._positions]
        self._others = [
            (group, owner, slice(end - group.width, end))
            for group, owner, end in zip(groups, owners, np.cumsum(widths).tolist(), strict=True)
            if group.kind != "position"
        ]

    def __call__(self, points: Array) -> Array:
        if not self._others:
            return points
        if self._active_at:
            active = self._active_at(points)
            points = np.where(active, points, self._blanks)
        else:
            active = np.ones(len(self._blanks), dtype=bool)
        features = np.empty((*points.shape[:-1], len(self.groups)))
        features[..., self._positions] = points[..., self._sources]
        for group, owner, columns in self._others:
            features[..., columns] = group.encode(points[..., owner], active[..., owner])
        return features

    def pullback(self, points: Array, gradient: Array) -> Array:
        """From a gradient in the features, (m, D), to one in the points, (m, P)."""
        if not self._others:
            return gradient
        pulled = np.zeros(points.shape)
        pulled[..., self._sources] = gradient[..., self._positions]
        for group, owner, columns in self._others:
            group.add_pullback(points[..., owner], gradient[..., columns], pulled[..., owner])
        return pulled * self._active_at(points) if self._active_at else pulled


def squared_distances(first: Array, second: Array) -> Array:
    """(..., m, n) between the rows of (..., m, D) and (..., n, D), to 1e-16 of their squares."""
    squares: Array = first @ (-2 * second).mT
    squares += np.vecdot(first, first)[..., :, None]
    squares += np.vecdot(second, second)[..., None, :]
    return squares
