"""The settings on a line or a plane through a space."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nextbest import InvalidInput, Space, Study
from nextbest.numerics.arrays import Array
from nextbest.plot.rulers import Ruler
from nextbest.space import Expression

# Under an equality, such as a mixture's sum, next to nothing of a straight section is feasible.
LEAST_FEASIBLE = 0.1
# Random settings that are searched for one in which a conditional parameter is active.
ACTIVATION_SAMPLES = 256


@dataclass(frozen=True)
class Section:
    """`settings` on the grid of some rulers, row by row, and which are `allowed` (one axis for each ruler).

    The other parameters stay as in `through`, unless they had to be `adjusted` to meet the constraints.
    """

    through: Mapping[str, Any]
    settings: Sequence[Mapping[str, Any]]
    allowed: Array
    adjusted: bool

    @classmethod
    def of(cls, study: Study, rulers: Sequence[Ruler], anchor: Mapping[str, Any]) -> Self:
        space, names = without_table(study), [ruler.name for ruler in rulers]
        middle = unconditional(space).decode(space.encode([anchor])[0])
        through = _activating(space, names, {**middle, **anchor})
        grid = [
            dict(zip(names, cell, strict=True))
            for cell in itertools.product(*(each.values for each in rulers))
        ]
        settings = [through | cell for cell in grid]
        points = space.encode(settings)
        allowed = space.region().holds(points)
        adjusted = bool(allowed.mean() < LEAST_FEASIBLE or allowed.sum() == 1 < len(grid) - 1)
        for row in np.flatnonzero(~allowed) if adjusted else ():
            region = space.region(grid[row])
            (point,), (allowed[row],) = region.repair(points[[row]])
            settings[row] = settings[row] | region.decode(point)
        if space.parameters != unconditional(space).parameters:
            allowed &= [set(names) <= space.check(setting).keys() for setting in settings]
        return cls(
            space.check(through), settings, allowed.reshape([len(each.values) for each in rulers]), adjusted
        )

    def shaped(self, values: Array) -> Array:
        """One value for each setting, on the grid; NaN where the setting is not allowed."""
        return np.where(self.allowed, np.reshape(values, self.allowed.shape), np.nan)


def anchor_of(study: Study, at: Mapping[str, Any] | None) -> dict[str, Any]:
    """The recommended setting, with the values of `at` in place of its own."""
    return {**study.recommend(fixed={}).params, **study.space.check(at or {}, partial=True)}


def without_table(study: Study) -> Space:
    """The space with every constraint on parameters, but not limited to its candidates."""
    space = study.space
    return Space(space.parameters, [*space.constraints, *study.goal.known_constraints(space.names)])


def unconditional(space: Space) -> Space:
    """A space of the same points, which decode to a value for every parameter."""
    return Space({name: replace(parameter, when=None) for name, parameter in space.parameters.items()})


def _activating(space: Space, names: Sequence[str], setting: dict[str, Any]) -> dict[str, Any]:
    """`setting`, with as few changes as were found to make all of `names` active."""
    if set(names) <= space.check(setting).keys():
        return setting
    switches = {
        name for each in space.parameters.values() if each.when for name in Expression(each.when).names
    }
    samples = map(space.decode, space.region().sample(ACTIVATION_SAMPLES, np.random.default_rng(0)))
    needed = set(names)
    for _ in switches:  # conditions may read conditional parameters, to any depth
        needed |= {
            name
            for each in needed
            if (when := space.parameters[each].when)
            for name in Expression(when).names
        }
    changes = [
        {
            name: value
            for name, value in sample.items()
            if name in needed & switches and value != setting[name]
        }
        for sample in samples
        if set(names) <= sample.keys()
    ]
    if not changes:
        raise InvalidInput(f"No setting was found in which {list(names)} are active together. Plot others.")
    return setting | min(changes, key=len)
