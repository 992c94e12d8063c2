"""What a model sees of a point."""

import math
from typing import NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.coding import Coding
from nextbest.space.descriptors import principal_components, unit_apart
from nextbest.space.parameters import RETIRED, Categorical, Molecule

# Two rows of a one-hot block differ in two columns, so this puts them at distance 1.
HOT = math.sqrt(0.5)
# Where an inactive number is seen: no further from any value than it must be.
CENTRE = 0.5
# A periodic number goes round the centre, so that its opposite values are at distance 1.
RADIUS = 0.5
# More choices than this make a library, if they have descriptors. It has no one-hot columns, since few of its
# choices are ever met twice. Three columns of random tags of this size keep look-alikes apart instead.
MOST_ONE_HOT, TAG = 100, 0.02


class _FeatureGroup(NamedTuple):
    """Columns of one parameter that share a lengthscale."""

    kind: str
    owner: int
    width: int = 1
    offset: float = 0.0
    unit: float = 1.0
    table: Array = np.empty(0)


class Features:
    """Maps (m, P) points to (m, D) inputs of a model, on which distances of about 1 are large.

    `groups`, `owners`, `numeric`, `offset` and `unit` are each (D,): which columns share a lengthscale, the
    parameter of each, whether it is a position, and the way to users' units, `offset + unit * features`.
    A periodic number has two columns that are no positions, and in users' units are its cosine and sine.
    `kinds` says what each group is, such as "position", "one-hot", "descriptors" or "library".
    """

    def __init__(self, coding: Coding) -> None:
        blocks = [block for name in coding.names for block in _blocks(coding, name)]
        widths = [block.width for block in blocks]
        self.groups: Array = np.repeat(np.arange(len(blocks)), widths)
        self.owners: Array = np.array([block.owner for block in blocks])[self.groups]
        self.numeric: Array = np.array([block.kind == "position" for block in blocks])[self.groups]
        self.offset: Array = np.array([block.offset for block in blocks])[self.groups]
        self.unit: Array = np.array([block.unit for block in blocks])[self.groups]
        self.kinds = tuple(block.kind for block in blocks)
        self._coding = coding
        self._plain = bool(self.numeric.all())
        self._positions = np.flatnonzero(self.numeric)
        self._sources = self.owners[self._positions]
        starts = (np.cumsum(widths) - widths).tolist()
        self._others = [pair for pair in zip(starts, blocks, strict=True) if pair[1].kind != "position"]

    def __call__(self, points: Array) -> Array:
        if self._plain:
            return points
        if self._coding.conditions:
            active = self._coding.active_at(points)
            points = np.where(active, points, np.where(self._coding.axes.categorical, RETIRED, CENTRE))
        features = np.zeros((*points.shape[:-1], len(self.groups)))
        features[..., self._positions] = points[..., self._sources]
        for start, block in self._others:
            columns = features[..., start : start + block.width]
            if block.kind == "active":
                columns[..., 0] = active[..., block.owner]
                continue
            if block.kind == "circle":
                angle = 2 * np.pi * points[..., block.owner]
                radius = RADIUS * active[..., block.owner, None] if self._coding.conditions else RADIUS
                columns[...] = CENTRE + radius * np.stack([np.cos(angle), np.sin(angle)], axis=-1)
                continue
            choice = np.rint(points[..., block.owner]).astype(int)
            if len(block.table):
                columns[...] = block.table[choice]
            else:
                columns[...] = HOT * (choice[..., None] == np.arange(block.width))
                columns[choice == RETIRED] = HOT / block.width
        return features

    def pullback(self, points: Array, gradient: Array) -> Array:
        """From a gradient in the features, (m, D), to one in the points, (m, P)."""
        if self._plain:
            return gradient
        pulled = np.zeros(points.shape)
        pulled[..., self._sources] = gradient[..., self._positions]
        for start, block in self._others:
            if block.kind == "circle":
                angle = 2 * np.pi * points[..., block.owner]
                along = gradient[..., start + 1] * np.cos(angle) - gradient[..., start] * np.sin(angle)
                pulled[..., block.owner] = 2 * np.pi * RADIUS * along
        return pulled * self._coding.active_at(points) if self._coding.conditions else pulled


def _blocks(coding: Coding, name: str) -> list[_FeatureGroup]:
    """Tables end with a row for no choice, at the centre of the others."""
    parameter, owner, axes = coding.parameters[name], coding.index[name], coding.axes
    if not isinstance(parameter, Categorical):
        base = math.log(10) if axes.log[owner] else 1.0
        position = _FeatureGroup("position", owner, 1, axes.origin[owner] / base, axes.span[owner] / base)
        circle = _FeatureGroup("circle", owner, 2, -CENTRE / RADIUS, 1 / RADIUS)
        number = circle if axes.periodic[owner] else position
        return [number, _FeatureGroup("active", owner)] if name in coding.conditions else [number]
    count = len(parameter.choices)
    tables = [] if parameter.descriptors is None else [principal_components(parameter.descriptors)]
    if isinstance(parameter, Molecule) and count > 2:
        tables += [unit_apart(each) for each in parameter.structures.coordinates if each.size]
    if is_library := bool(tables) and count > MOST_ONE_HOT:
        blocks = []
        tables[0] = np.hstack([tables[0], TAG * np.random.default_rng(0).standard_normal((count, 3))])
    elif count <= 2:
        blocks = [_FeatureGroup("either", owner, table=np.array([[0.0], [1.0], [CENTRE]]))]
    else:
        blocks = [_FeatureGroup("one-hot", owner, count, unit=1 / HOT)]
    kind, padded = (
        "library" if is_library else "descriptors",
        (np.pad(each, ((0, 1), (0, 0))) for each in tables),
    )
    return blocks + [_FeatureGroup(kind, owner, table.shape[1], table=table) for table in padded]


def squared_distances(first: Array, second: Array) -> Array:
    """(..., m, n) between the rows of (..., m, D) and (..., n, D), to 1e-16 of their squares."""
    squares: Array = first @ (-2 * second).mT
    squares += np.vecdot(first, first)[..., :, None]
    squares += np.vecdot(second, second)[..., None, :]
    return squares
