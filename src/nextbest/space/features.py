"""The features of a point: the inputs that a model sees."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.coding import Coding
from nextbest.space.parameters import RETIRED, Parameter
from nextbest.space.tables import Descriptors

# Points whose features are this close are the same point. Each numeric range is 1 long.
SAME_POINT = 1e-9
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


class Features:
    """Maps (m, P) points to (m, D) inputs of a model, on which distances of about 1 are large.

    `groups`, `owners`, `numeric`, `offset` and `unit` are each (D,): which columns share a lengthscale, the
    parameter of each, whether it is a position, and the way to users' units, `offset + unit * features`.
    `kinds` says what each group is, such as "position", "one-hot", "identity" or "library".
    """

    def __init__(self, coding: Coding) -> None:
        by_parameter = [_groups(coding, name) for name in coding.names]
        groups = [group for own in by_parameter for group in own]
        owners = [owner for owner, own in enumerate(by_parameter) for _ in own]
        widths = [group.width for group in groups]
        self.kinds = tuple(group.kind for group in groups)
        self.groups: Array = np.repeat(np.arange(len(groups)), widths)
        self.owners: Array = np.repeat(owners, widths)
        self.numeric: Array = np.repeat(self.kinds, widths) == "position"
        self.offset: Array = np.repeat([group.offset for group in groups], widths)
        self.unit: Array = np.repeat([group.unit for group in groups], widths)
        self._active_at = coding.active_at if coding.conditions else None
        # The position that stands for each parameter where it is inactive.
        self._blanks = np.where(coding.axes.categorical, RETIRED, CENTRE)
        # There may be a thousand positions, so they are copied at once, and only other groups one by one.
        self._positions = np.flatnonzero(self.numeric)
        self._sources = self.owners[self._positions]
        self._others = [
            (group.encode, owner, slice(end - group.width, end))
            for group, owner, end in zip(groups, owners, np.cumsum(widths).tolist(), strict=True)
            if group.encode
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
        for encode, owner, columns in self._others:
            features[..., columns] = encode(points[..., owner], active[..., owner])
        return features

    def pullback(self, points: Array, gradient: Array) -> Array:
        """From a gradient in the features, (m, D), to one in the points, (m, P)."""
        if not self._others:
            return gradient
        pulled = np.zeros(points.shape)
        pulled[..., self._sources] = gradient[..., self._positions]
        for encode, owner, columns in self._others:
            if encode is _on_circle:  # the other groups have no slope
                pulled[..., owner] = _along_circle(points[..., owner], gradient[..., columns])
        return pulled * self._active_at(points) if self._active_at else pulled


class _Group(NamedTuple):
    """Columns of one parameter that share a lengthscale.

    `encode` gives them, (..., width), from the positions and from whether the parameter is active, each
    (...,). Without it, the one column is the position itself.
    """

    kind: str
    width: int = 1
    encode: Callable[[Array, Array], Array] | None = None
    offset: float = 0.0
    unit: float = 1.0


def _groups(coding: Coding, name: str) -> list[_Group]:
    """The features of one parameter. In users' units, a log scale is in powers of ten."""
    parameter, column = coding.parameters[name], coding.index[name]
    if not parameter.is_ordered:
        return _category_groups(parameter)
    if parameter.periodic:
        number = _Group("circle", 2, _on_circle, offset=-CENTRE / RADIUS, unit=1 / RADIUS)
    else:
        scale = math.log(10) if parameter.log else 1.0
        number = _Group(
            "position", offset=coding.axes.origin[column] / scale, unit=coding.axes.span[column] / scale
        )
    if parameter.when is None:
        return [number]
    return [number, _Group("active", 1, _presence)]


def _category_groups(parameter: Parameter) -> list[_Group]:
    """Columns that tell the choices apart, and then a group for each way in which they are described."""
    count = len(parameter.options)
    coordinates = [] if parameter.descriptors is None else [_principal_components(parameter.descriptors)]
    coordinates += map(_unit_apart, parameter.embeddings())
    if coordinates and count > MOST_ONE_HOT:
        described = [_looked_up("library", each) for each in coordinates]
        return [_looked_up("identity", _identity_codes(coordinates)), *described]
    described = [_looked_up("descriptors", each) for each in coordinates]
    if count <= 2:
        return [_looked_up("either", np.array([[0.0], [1.0]]), CENTRE), *described]
    return [_Group("one-hot", count, partial(_one_hot, count), unit=1 / HOT), *described]


def _presence(positions: Array, active: Array) -> Array:
    return active[..., None]


def _on_circle(positions: Array, active: Array) -> Array:
    """In users' units, the cosine and the sine of a periodic number."""
    angle = 2 * np.pi * positions
    radius = RADIUS * active[..., None]
    return np.asarray(CENTRE + radius * np.stack([np.cos(angle), np.sin(angle)], axis=-1))


def _along_circle(positions: Array, gradient: Array) -> Array:
    """The gradient in the positions, given that in their columns on the circle, (..., 2)."""
    angle = 2 * np.pi * positions
    along = gradient[..., 1] * np.cos(angle) - gradient[..., 0] * np.sin(angle)
    return np.asarray(2 * np.pi * RADIUS * along)


def _one_hot(count: int, indices: Array, active: Array) -> Array:
    """A column for each choice. An inactive category, or a retired choice, lies at their centre."""
    choice = np.rint(indices)[..., None]
    return np.where(choice < 0, HOT / count, HOT * (choice == np.arange(count)))


def _looked_up(kind: str, coordinates: Array, centre: float = 0.0) -> _Group:
    """A row of `coordinates` (choices, width) for each choice, and a last one at their `centre` for none."""
    table = np.pad(coordinates, ((0, 1), (0, 0)), constant_values=centre)
    return _Group(kind, table.shape[1], partial(_rows_of, table))


def _rows_of(table: Array, indices: Array, active: Array) -> Array:
    return np.asarray(table[np.rint(indices).astype(int)])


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
    return _unit_apart(bits) * (1.0 if has_look_alikes else CODE_DISTANCE)


def _principal_components(descriptors: Descriptors) -> Array:
    """(choices, few) coordinates, scaled so that the mean squared distance between two choices is 1."""
    table = np.array(descriptors)
    table /= np.abs(table).max(axis=0)
    standard = (table - table.mean(axis=0)) / table.std(axis=0)
    directions, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    explained = np.cumsum(sizes**2) / np.sum(sizes**2)
    needed = int(np.searchsorted(explained, EXPLAINED_VARIANCE)) + 1
    # A short list of descriptors was chosen by hand, so even its faint directions are meant.
    kept = min(MAX_COMPONENTS, len(table) - 1, needed if table.shape[1] > MAX_COMPONENTS else len(sizes))
    return _unit_apart(directions[:, :kept] * sizes[:kept])


def _unit_apart(scores: Array) -> Array:
    """Coordinates (choices, few), centred, with a mean squared distance of 1 between two choices."""
    centred: Array = scores - scores.mean(axis=0)
    return centred / float(np.sqrt(2 * scores.var(axis=0, ddof=1).sum()))


def squared_distances(first: Array, second: Array) -> Array:
    """(..., m, n) between the rows of (..., m, D) and (..., n, D), to 1e-16 of their squares."""
    squares: Array = first @ (-2 * second).mT
    squares += np.vecdot(first, first)[..., :, None]
    squares += np.vecdot(second, second)[..., None, :]
    return squares
