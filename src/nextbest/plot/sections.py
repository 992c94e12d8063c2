"""The settings on a line or a plane through a space."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nextbest import InvalidInput, Space, Study
from nextbest.advice.estimates import Estimate
from nextbest.numerics.arrays import Array
from nextbest.plot.outcomes import Setting
from nextbest.plot.rulers import Ruler
from nextbest.space import Expression

# Under an equality, such as a mixture's sum, next to nothing of a straight section is feasible.
LEAST_FEASIBLE = 0.1
# Random settings that are searched for one in which a conditional parameter is active.
ACTIVATION_SAMPLES = 256


@dataclass(frozen=True)
class Section:
    """`settings` on the grid of some `rulers`, row by row, and which are `allowed` (an axis for each ruler).

    The other parameters stay as in `anchor`, unless they had to be `adjusted` to meet the constraints.
    Those of the context `fixed` always do.
    """

    rulers: Sequence[Ruler]
    anchor: Mapping[str, Any]
    settings: Sequence[Mapping[str, Any]]
    allowed: Array
    adjusted: bool
    fixed: Setting | None

    @classmethod
    def of(
        cls,
        study: Study,
        parameters: Sequence[str | None],
        anchor: Setting,
        count: int,
        fixed: Setting | None = None,
    ) -> Self:
        """The section with up to `count` values of each of the `parameters`."""
        space = without_table(study)
        rulers = [Ruler.of(space, name, count) for name in parameters]
        names = [ruler.name for ruler in rulers]
        complete = {**unconditional(space).decode(space.encode([anchor])[0]), **anchor}
        base = _activating(space, names, complete)
        cells = itertools.product(*(ruler.values for ruler in rulers))
        grid = [dict(zip(names, cell, strict=True)) for cell in cells]
        settings = [base | cell for cell in grid]
        points = space.encode(settings)
        allowed = space.region().holds(points)
        adjusted = bool(allowed.mean() < LEAST_FEASIBLE or allowed.sum() == 1 < len(grid) - 1)
        for row in np.flatnonzero(~allowed) if adjusted else ():
            region = space.region({**(fixed or {}), **grid[row]})
            (point,), (allowed[row],) = region.repair(points[[row]])
            settings[row] = settings[row] | region.decode(point)
        if any(ruler.parameter.when for ruler in rulers):
            allowed &= [set(names) <= space.check(setting).keys() for setting in settings]
        shape = [len(ruler.values) for ruler in rulers]
        return cls(rulers, space.check(complete), settings, allowed.reshape(shape), adjusted, fixed)

    @property
    def note(self) -> str:
        """What a reader must know of the other parameters."""
        return "others adjusted" if self.adjusted else ""

    def shaped(self, values: Array) -> Array:
        """One value for each setting, on the grid; NaN where the setting is not allowed."""
        return np.where(self.allowed, np.reshape(values, self.allowed.shape), np.nan)

    def at_risk(self, study: Study, estimates: Mapping[str, Estimate]) -> Array:
        """On the grid: where the expected outcomes, the means of `estimates`, break a constraint."""
        space, risky = study.space, np.zeros(self.allowed.shape, dtype=bool)
        for margin in study.goal.measured_margins(space.names):
            read = [name for name in margin.names or estimates if name not in space.parameters]
            if all(name in estimates for name in read):
                values = space.columns(space.encode(self.settings))
                values |= {name: estimates[name].mean for name in read}
                with np.errstate(all="ignore"):
                    risky |= self.shaped(margin.function(values)) < 0
        return risky


def anchor_of(study: Study, at: Setting | None, fixed: Setting | None) -> dict[str, Any]:
    """The recommended setting in the context `fixed`, with the values of `at` in place of its own."""
    return {**study.recommend(fixed or {}).params, **study.space.check(at or {}, partial=True)}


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
    switches = list(names)
    for name in switches:  # the list grows, since a condition may read conditional parameters
        if when := space.parameters[name].when:
            switches += [each for each in Expression(when).names if each not in switches]
    samples = map(space.decode, space.region().sample(ACTIVATION_SAMPLES, np.random.default_rng(0)))
    changes = []
    for sample in samples:
        if set(names) <= sample.keys():
            active = [name for name in switches[len(names) :] if name in sample]
            changes.append({name: sample[name] for name in active if sample[name] != setting[name]})
    if not changes:
        raise InvalidInput(f"No setting was found in which {list(names)} are active together. Plot others.")
    return setting | min(changes, key=len)
