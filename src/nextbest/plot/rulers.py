"""A parameter along an axis of a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from nextbest import Categorical, Integer, Ordinal, Real, Space
from nextbest.numerics.arrays import Array
from nextbest.plot import outcomes
from nextbest.plot.style import SLANT, distinct, few_ticks, plain
from nextbest.space import Parameter
from nextbest.support.formatting import format_value

# Of more choices than this, only every second, third, ... is named on the axis.
MOST_NAMED = 20
# Names that have more letters than this in all are slanted, so that they do not meet.
ROOM_FOR_NAMES = 24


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
        if isinstance(parameter, Ordinal | Categorical):
            return cls(name, label, parameter, parameter.options)
        alone = Space({name: replace(parameter, when=None)})
        return cls(
            name, label, parameter, sorted({alone.decode(at)[name] for at in np.linspace([0], [1], count)})
        )

    @property
    def has_choices(self) -> bool:
        return isinstance(self.parameter, Ordinal | Categorical)

    @property
    def places(self) -> Array:
        """Where each of `values` lies."""
        return self.places_of([{self.name: value} for value in self.values])

    @property
    def edges(self) -> Array:
        """The borders of a cell around each of `places`, halfway to its neighbours."""
        places, log = self.places, getattr(self.parameter, "log", False) and self.values[0] > 0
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
        elif isinstance(self.parameter, Real) and self.parameter.zero:
            getattr(ax, f"set_{which}scale")("symlog", linthresh=self.parameter.low, linscale=0.5)
            axis.set_major_formatter(lambda value, _: format_value(float(value)))
            ax.set(**{f"{which}lim": (-0.2 * self.parameter.low, self.parameter.high)})
        elif getattr(self.parameter, "log", False):
            ax.set(**{f"{which}scale": "log"})
            axis.set_major_formatter(lambda value, _: format_value(float(value)))
            decades = np.log10(self.values[-1] / self.values[0])
            axis.set_minor_formatter(NullFormatter())
            if decades < 1:
                axis.set_major_locator(few_ticks())
            elif decades < 2.5:
                axis.set_major_locator(LogLocator(subs=[1, 3]))
        else:
            is_whole = isinstance(self.parameter, Integer)
            axis.set_major_locator(few_ticks(integer=is_whole, least=2))
