"""The scenarios in which a setting will be used: the cases that it must serve, and errors in setting it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from nextbest.numerics.arrays import Array
from nextbest.numerics.differentiate import FORWARD_STEP
from nextbest.numerics.special import base_samples
from nextbest.space.constraints import Mixture
from nextbest.space.expression import Expression
from nextbest.space.parameters import RETIRED, Range
from nextbest.space.space import Region, Space
from nextbest.support.errors import InvalidInput

# Numeric ranges of cases, and tolerances, are integrated over at least this many evenly spread points.
QUADRATURE_POINTS = 32
# A setting's scenarios are modelled jointly, which costs their square.
MAX_CASES = 128


@dataclass(frozen=True, eq=False)
class Scenarios:
    """K equally likely scenarios in a `space`.

    The columns that are marked in `is_case` (P,) take their values from the points `cases` (K, P). The
    `errors` (K, P) are added to the amounts of the others.
    """

    space: Space
    is_case: Array
    cases: Array
    errors: Array

    @staticmethod
    def of(
        space: Space, across: Sequence[str], tolerances: Mapping[str, float], size: int = QUADRATURE_POINTS
    ) -> "Scenarios | None":
        """Every listed case, and about `size` points for all that is continuous. None if nothing varies."""
        if not (across or tolerances):
            return None
        return _scenarios(space, tuple(across), tuple(tolerances.items()), size)

    def __len__(self) -> int:
        return len(self.cases)

    def __call__(self, points: Array) -> Array:
        """(m · K, P) each of `points` (m, P) in every scenario. An error may take it out of bounds."""
        runs = points[:, None]
        if self._is_moved.any():
            axes = self.space.coding.axes
            runs = np.where(self._is_moved, axes.points(self._with_errors(axes.amounts(runs))), runs)
        return np.where(self.is_case, self.cases, runs).reshape(-1, len(self.is_case))

    def pullback(self, points: Array, gradient: Array) -> Array:
        """From a gradient (m · K, P) by those runs, to one by the `points` (m, P)."""
        shape = len(points), *self.cases.shape
        gradient = gradient.reshape(shape)
        pulled = gradient.sum(axis=1) * ~self.is_case
        for column in np.flatnonzero(self._is_moved):
            # Both lie beyond the point, since an amount of exactly 0 has no error.
            step = FORWARD_STEP * (np.arange(shape[2]) == column)
            slopes = (self(points + 2 * step) - self(points + step)).reshape(shape) / FORWARD_STEP
            pulled[:, column] = (slopes * gradient).sum(axis=(1, 2))
        return np.asarray(pulled)

    def settings(self, points: Array) -> Array:
        """(m, P) `points` with one and the same case, so that those of one setting are equal."""
        return np.where(self.is_case, self.cases[0], points)

    def case(self, row: int) -> dict[str, Any]:
        """The values of one scenario's case, by name."""
        values = self.space.decode(self.cases[row])
        return {name: values[name] for name in np.array(self.space.names)[self.is_case].tolist()}

    def without_cases(self, region: Region) -> Region:
        """`region` with one case held, for a search of settings; unless it may allow some in others only."""
        if region.table or self.space.callables:
            return region
        return region.space.region({**self.case(0), **region.fixed})

    def central(self) -> Self:
        """One scenario with no error, whose case lies in the middle of all. It need not be a real one."""
        middle = np.where(self.space.coding.axes.categorical, RETIRED, 0.5)
        return replace(self, cases=middle[None], errors=0 * self.errors[:1])

    def without_errors(self, names: Sequence[str]) -> Self:
        """The same, if these parameters were set exactly."""
        return replace(self, errors=self.errors * ~np.isin(self.space.names, names))

    def _with_errors(self, amounts: Array) -> Array:
        """(m, K, P) from (m, 1, P). What is left out stays out, and a mixture keeps its total."""
        axes = self.space.coding.axes
        floor = np.where(axes.log, axes.low / 2, np.where((axes.low < 0) | axes.periodic, -np.inf, 0.0))
        may_be_absent = np.any([axes.gapped, *(is_part for is_part, _ in self._mixtures)], axis=0)
        moved = np.where(may_be_absent & (amounts == 0), 0.0, np.maximum(amounts + self.errors, floor))
        for is_part, total in self._mixtures:
            moved[..., is_part] *= total / np.maximum(moved[..., is_part].sum(axis=-1, keepdims=True), 1e-300)
        return moved

    @cached_property
    def _mixtures(self) -> list[tuple[Array, float]]:
        """Of each that has an error in some part: which columns (P,) are its parts, and its total."""
        mixtures = (each for each in self.space.constraints if isinstance(each, Mixture))
        found = ((np.isin(self.space.names, each.names), each.total) for each in mixtures)
        return [(is_part, total) for is_part, total in found if self.errors[:, is_part].any()]

    @cached_property
    def _is_moved(self) -> Array:
        return np.asarray(np.any([self.errors.any(axis=0), *(parts for parts, _ in self._mixtures)], axis=0))


@lru_cache(maxsize=16)
def _scenarios(
    space: Space, across: tuple[str, ...], tolerances: tuple[tuple[str, float], ...], size: int
) -> Scenarios:
    axes, whole, is_case = space.coding.axes, space.region(), np.isin(space.names, across)
    widths = np.array([dict(tolerances).get(name, 0.0) for name in space.names])
    is_listed = _is_listed(space, across)
    is_spread = (is_case & ~is_listed) | (widths > 0)
    levels = np.array([*np.ndindex(*np.where(is_listed, whole.sizes, 1).astype(int)[is_listed])])
    levels = levels.repeat(math.ceil(size / len(levels)) if is_spread.any() else 1, axis=0)

    shares = np.full((len(levels), space.dimension), 0.5)
    shares[:, is_spread] = ndtr(base_samples(len(levels), int(is_spread.sum()), np.random.default_rng(0)))
    ranks = np.zeros(shares.shape)
    ranks[:, is_listed] = levels
    amounts = np.where(is_listed, axes.at(ranks), axes.latent)
    cases = np.where(is_listed, axes.points(amounts), whole.sampler.place(shares))
    return Scenarios(space, is_case, cases, (2 * shares - 1) * widths)


def _is_listed(space: Space, across: Sequence[str]) -> Array:
    """(P,) whether each is a case that has few enough values for all of them to be scenarios."""
    is_few = space.coding.axes.listed | (space.region().sizes <= QUADRATURE_POINTS)
    return np.asarray(np.isin(space.names, across) & is_few)


def check_scenarios(space: Space, across: Sequence[str], tolerances: Mapping[str, float]) -> None:
    """Refuse cases and tolerances that cannot go with `space`."""
    for keyword, names in (("across", across), ("tolerances", tolerances)):
        for name in names:
            space.coding.column(name, keyword)
            if space.parameters[name].fidelity:
                raise InvalidInput(f"{keyword} names {name!r}, a fidelity, which in use is at its highest.")
    for name, width in tolerances.items():
        parameter = space.parameters[name]
        if name in across:
            raise InvalidInput(f"{name!r} is in both across and tolerances. To vary more, widen its range.")
        if not isinstance(parameter, Range):
            raise InvalidInput(f"A tolerance needs a Real or an Integer, but {name!r} is {parameter}.")
        if width > parameter.high - parameter.low:
            raise InvalidInput(
                f"The tolerance of {name!r}, ±{width:g}, is wider than its range, {parameter.describe()}. "
                "Give it in the parameter's own units."
            )
    if not across:
        return
    if len(across) == space.dimension:
        raise InvalidInput("across names every parameter, which leaves no setting to choose.")
    if (count := math.prod(space.region().sizes[_is_listed(space, across)].tolist())) > MAX_CASES:
        raise InvalidInput(
            f"across makes {count:,.0f} cases; the limit is {MAX_CASES}. Give a sample of them."
        )
    rules = [Expression(each) if isinstance(each, str) else each for each in space.constraints]
    linked = {
        name for each in (*rules, *space.coding.conditions.values()) for name in getattr(each, "names", ())
    }
    for name in (name for name in across if name in (*linked, *space.coding.conditions)):
        raise InvalidInput(
            f"across names {name!r}, which is part of a constraint or a `when`. One setting must be possible "
            "in every case, so take it out of that."
        )


def worst_share(values: Array, share: float) -> Array:
    """The mean of the lowest `share` of `values` (..., K), or CVaR. 1 is the mean, and 0 the least."""
    if share == 1:
        return np.asarray(values.mean(axis=-1))
    return np.asarray(np.sort(values, axis=-1)[..., : len(weights := _by_rank(values, share))] @ weights)


def worst_weights(values: Array, share: float) -> Array:
    """(..., K) the weight of each of `values` in their `worst_share`, which is also its gradient."""
    weights, by_rank = np.zeros(values.shape), _by_rank(values, share)
    np.put_along_axis(weights, values.argsort(axis=-1)[..., : len(by_rank)], by_rank, axis=-1)
    return weights


def _by_rank(values: Array, share: float) -> Array:
    count = max(share * values.shape[-1], 1.0)
    return np.asarray(np.minimum(count - np.arange(math.ceil(count)), 1) / count)
