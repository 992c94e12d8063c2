"""The settings on a line or a plane through a space, and their places along the axes of a plot."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from nextbest import InvalidInput, Space, Study
from nextbest.advice.estimates import Estimate
from nextbest.numerics.arrays import Array
from nextbest.plot import outcomes
from nextbest.plot.outcomes import Setting
from nextbest.plot.style import SLANT, distinct, few_ticks, plain
from nextbest.space import Expression, Parameter
from nextbest.support.formatting import format_value

# Of more choices than this, only every second, third, ... is named on the axis.
MOST_NAMED = 20
# Names that have more letters than this in all are slanted, so that they do not meet.
ROOM_FOR_NAMES = 24

# Under an equality, such as a mixture's sum, next to nothing of a straight section is feasible.
LEAST_FEASIBLE = 0.1
# Random settings that are searched for one in which a conditional parameter is active.
ACTIVATION_SAMPLES = 256


@dataclass(frozen=True)
class Ruler:
    """A parameter's `values` to plot at. Numbers lie where they are, and choices at 0, 1, 2, ..."""

    name: str
    label: str
    parameter: Parameter
    values: Sequence[Any]

    @classmethod
    def of(cls, space: Space, name: str | None, count: int) -> Self:
        """Every choice; or up to `count` numbers on their steps, evenly spread on the parameter's scale."""
        name = outcomes.chosen(name, space.names, "parameter")
        parameter, label = space.parameters[name], distinct(space.names, 30)[space.names.index(name)]
        if parameter.options:
            return cls(name, label, parameter, parameter.options)
        alone = Space({name: replace(parameter, when=None)})
        values = {alone.decode(point)[name] for point in np.linspace([0], [1], count)}
        return cls(name, label, parameter, sorted(values))

    @property
    def has_choices(self) -> bool:
        return bool(self.parameter.options)

    @property
    def places(self) -> Array:
        """Where each of `values` lies."""
        return self.places_of([{self.name: value} for value in self.values])

    @property
    def edges(self) -> Array:
        """The borders of a cell around each of `places`, halfway to its neighbours."""
        places, log = self.places, self.parameter.log and self.values[0] > 0
        if self.has_choices:
            return np.arange(len(places) + 1) - 0.5
        padded = np.pad(np.log(places) if log else places, 1, mode="reflect", reflect_type="odd")
        halfway = (padded[1:] + padded[:-1]) / 2
        return np.asarray(np.exp(halfway) if log else halfway)

    def places_of(self, settings: Sequence[Mapping[str, Any]]) -> Array:
        """Where each setting lies: NaN if the parameter is inactive, or its choice has gone."""
        return self.parameter.amounts([setting.get(self.name, np.nan) for setting in settings])

    def mark(self, ax: Axes, which: Literal["x", "y"], note: str = "") -> None:
        """Give one axis the parameter's name and condition, a `note`, and its scale and ticks."""
        axis, when = ax.xaxis if which == "x" else ax.yaxis, self.parameter.when
        notes = "; ".join(filter(None, [when and f"where {plain(when, 30)}", note]))
        axis.set_label_text(self.label + (f"\n({notes})" if notes else ""))
        if self.has_choices:
            stride = -(-len(self.values) // MOST_NAMED)
            names = distinct(self.values[::stride], 16)
            slanted = which == "x" and len(names) * max(map(len, names)) > ROOM_FOR_NAMES
            axis.set_ticks(self.places[::stride].tolist(), names, **(SLANT if slanted else {}))
            axis.grid(False)
            ax.set(**{f"{which}lim": (-0.5, len(self.values) - 0.5)})
        elif self.parameter.zero:
            low, high = self.parameter.bounds
            getattr(ax, f"set_{which}scale")("symlog", linthresh=low, linscale=0.5)
            axis.set_major_formatter(lambda value, _: format_value(float(value)))
            ax.set(**{f"{which}lim": (-0.2 * low, high)})
        elif self.parameter.log:
            ax.set(**{f"{which}scale": "log"})
            axis.set_major_formatter(lambda value, _: format_value(float(value)))
            decades = np.log10(self.values[-1] / self.values[0])
            axis.set_minor_formatter(NullFormatter())
            if decades < 1:
                axis.set_major_locator(few_ticks())
            elif decades < 2.5:
                axis.set_major_locator(LogLocator(subs=[1, 3]))
        else:
            axis.set_major_locator(few_ticks(integer=self.parameter.is_whole, least=2))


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
