"""What the model predicts as one or two parameters vary."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from nextbest import InvalidInput, Space, Study, Trial
from nextbest.numerics.arrays import Array
from nextbest.plot import outcomes
from nextbest.plot.mixtures import are_blends, in_proportion, smooth_mixtures
from nextbest.plot.outcomes import Setting
from nextbest.plot.style import (
    BEST,
    DATA,
    FAILED,
    FAINT,
    MODEL,
    RIM,
    SCORE,
    SLANT,
    STAR,
    arrows,
    canvas,
    distinct,
    dots,
    few_ticks,
    legend,
    off_scale,
    plain,
    ring_breaches,
    within_bounds,
)
from nextbest.space import Expression, Parameter
from nextbest.study.callbacks import Event
from nextbest.support.formatting import format_value

# The number of predictions along a line.
LINE_POINTS = 201
# The number of predictions along each side of a plane.
PLANE_POINTS = 31
BARRED: dict[str, Any] = {
    "facecolor": "none",
    "edgecolor": FAINT,
    "hatch": "///",
    "linewidth": 0,
    "zorder": 0,
    "label": "Not allowed",
}
RISKY: dict[str, Any] = {
    "color": FAILED,
    "alpha": 0.1,
    "linewidth": 0,
    "label": "Expected to break a constraint",
}
ACQUISITION: dict[str, Any] = {"color": SCORE, "alpha": 0.45, "linewidth": 0, "label": "Acquisition"}
# The translucent colour over the part of a plane that is expected to break a constraint.
VEIL = "#e3c8c0c0"
# The share of the axes' height that the acquisition takes.
STRIP = 0.2
# More results than this would hide the prediction, so they are thinned evenly.
MOST_RESULTS = 500
# Of more choices than this, only every second, third, ... is named on the axis.
MOST_NAMED = 20
# Names that have more letters than this in all are slanted, so that they do not meet.
ROOM_FOR_NAMES = 24

# Under an equality, such as a mixture's sum, next to nothing of a straight section is feasible.
LEAST_FEASIBLE = 0.1
# Random settings that are searched for one in which a conditional parameter is active.
ACTIVATION_SAMPLES = 256


def slice_1d(
    study: Study,
    parameter: str | None = None,
    outcome: str | None = None,
    *,
    at: Setting | None = None,
    fixed: Setting | None = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """An outcome along one parameter, with the range that holds its true value with probability `level`.

    The other parameters are at their recommended values, or at those in `at`.
    """
    name = outcomes.scalar(study, outcome)
    section = Section(study, [parameter], anchor_of(study, at, fixed), LINE_POINTS, fixed)
    ax = canvas(ax)
    draw_line(ax, name, section, level)
    within_bounds(ax, outcomes.limits(study, name))
    legend(ax)
    return ax


def acquisition(
    study: Study, event: Event, parameter: str | None = None, *, level: float = 0.9, ax: Axes | None = None
) -> Axes:
    """For a callback: the model along one parameter through a suggestion, and the score that chose it."""
    name = outcomes.scalar(study, None)
    section = Section(study, [parameter], event.trial.params, LINE_POINTS, None)
    (ruler,) = section.rulers
    scores = section.shaped(event.acquisition(section.settings))
    ax = canvas(ax)
    draw_line(ax, name, section, level, "Next")
    # A logarithmic score falls without limit, which would flatten its peaks. So the height halves where
    # the score leaves its top quarter, and tends to 0 beyond.
    quartile, top = np.nanquantile(np.where(np.isfinite(scores), scores, np.nan), [0.75, 1])
    heights = STRIP / (1 + (top - scores) / (top - quartile or 1))
    low, high = ax.get_ylim()
    ax.set_ylim(low - (high - low) * STRIP / (1 - STRIP), high)
    draw = ax.bar if ruler.has_choices else ax.fill_between
    draw(ruler.places, heights, transform=ax.get_xaxis_transform(), **ACQUISITION)
    legend(ax)
    return ax


def slice_2d(
    study: Study,
    x: str,
    y: str,
    outcome: str | None = None,
    *,
    at: Setting | None = None,
    fixed: Setting | None = None,
    show: Literal["mean", "std"] = "mean",
    ax: Axes | None = None,
) -> Axes:
    """An outcome's predicted "mean", or its "std", over two parameters; the others are as in `slice_1d`."""
    if show not in ("mean", "std"):
        raise InvalidInput(f"show must be 'mean' or 'std', not {show!r}.")
    if x == y:
        raise InvalidInput(f"Both axes are {x!r}. Name two parameters, or use plot.slice_1d.")
    name = outcomes.scalar(study, outcome)
    section = Section(study, [x, y], anchor_of(study, at, fixed), PLANE_POINTS, fixed)
    ax = canvas(ax)
    draw_planes({show: ax}, name, section)
    legend(ax)
    return ax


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
            stride = math.ceil(len(self.values) / MOST_NAMED)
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


class Section:
    """The model's `estimates` on a grid, with up to `count` values of each of one or two `parameters`.

    `settings` lists the grid row by row, and `allowed` has an axis for each parameter. The other parameters
    stay as in `anchor`, unless they had to be adjusted to meet the constraints, which `note` then says.
    Those of the context `fixed` always stay, as do any that are `held`. Without `held`, the other parts of a
    mixture keep their ratios. Estimates are across the cases that
    neither the anchor nor the grid names.
    """

    def __init__(
        self,
        study: Study,
        parameters: Sequence[str | None],
        anchor: Setting,
        count: int,
        fixed: Setting | None,
        held: Setting | None = None,
    ) -> None:
        space = outcomes.constrained_space(study)
        rulers = [Ruler.of(space, name, count) for name in parameters]
        names = [ruler.name for ruler in rulers]
        complete = {**unconditional(space).decode(space.encode([anchor])[0]), **anchor}
        base = _activating(space, names, complete)
        cells = itertools.product(*(ruler.values for ruler in rulers))
        grid = [dict(zip(names, cell, strict=True)) for cell in cells]
        settings = [base | cell for cell in grid]

        points = space.encode(settings)
        allowed = space.region().holds(points)
        self.note = ""
        moved = {*names, *(fixed or {})}
        mixtures = [
            each for each in smooth_mixtures(space) if {*names} & {*each.names} and {*each.names} - moved
        ]
        if len(mixtures) == 1 and held is None:
            self.note = "others in proportion"
            settings = [in_proportion(space, mixtures[0], each, moved) for each in settings]
            allowed = are_blends(space, mixtures[0], settings)
            settings = [
                each if is_allowed else base for each, is_allowed in zip(settings, allowed, strict=True)
            ]
        elif allowed.mean() < LEAST_FEASIBLE or allowed.sum() == 1 < len(grid) - 1:
            self.note = "others adjusted"
            for row in np.flatnonzero(~allowed):
                region = space.region({**(fixed or {}), **(held or {}), **grid[row]})
                (point,), (allowed[row],) = region.repair(points[[row]])
                settings[row] = settings[row] | region.decode(point)
        if any(ruler.parameter.when for ruler in rulers):
            allowed &= [set(names) <= space.check(setting).keys() for setting in settings]

        unnamed = set(study.goal.across) - anchor.keys()
        self.study, self.fixed, self.anchor = study, fixed, _without(space.check(complete), unnamed)
        self.rulers, self.settings = rulers, settings
        self.allowed = allowed.reshape([len(ruler.values) for ruler in rulers])
        self.estimates = study.predict([_without(each, unnamed - {*names}) for each in settings], fixed)

    def shaped(self, values: Array) -> Array:
        """One value for each setting, on the grid; NaN where the setting is not allowed."""
        return np.where(self.allowed, np.reshape(values, self.allowed.shape), np.nan)

    def at_risk(self) -> Array:
        """On the grid: where the expected outcomes break a constraint."""
        space, risky = self.study.space, np.zeros(self.allowed.shape, dtype=bool)
        for margin in self.study.goal.measured_margins(space.names):
            read = [name for name in margin.names or self.estimates if name not in space.parameters]
            if all(name in self.estimates for name in read):
                values = space.columns(space.encode(self.settings))
                values |= {name: self.estimates[name].mean for name in read}
                with np.errstate(all="ignore"):
                    risky |= self.shaped(margin.function(values)) < 0
        return risky

    def results(self) -> list[Trial]:
        """The trials to show with it."""
        trials = outcomes.done(self.study, self.fixed)
        return trials[:: max(math.ceil(len(trials) / MOST_RESULTS), 1)]


def _without(setting: Setting, names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in setting.items() if name not in names}


def draw_line(ax: Axes, name: str, section: Section, level: float, anchor: str = "Slice through") -> None:
    """The estimate of outcome `name` along a section, over the results."""
    (ruler,) = section.rulers
    space, places, estimate = section.study.space, ruler.places, section.estimates[name]
    mean, low, high = map(section.shaped, (estimate.mean, *estimate.interval(level, noise=False)))
    band: dict[str, Any] = {"color": MODEL, "alpha": 0.2, "linewidth": 0, "label": f"{level:.0%} range"}
    ruler.mark(ax, "x", section.note)
    ax.use_sticky_edges = False
    if ruler.has_choices:
        ax.hlines(mean, places - 0.25, places + 0.25, MODEL, linewidth=2.5, label="Predicted", zorder=4)
        ax.bar(places, high - low, 0.5, low, **band)
    else:
        ax.plot(places, mean, color=MODEL, linewidth=2, label="Predicted", zorder=4)
        ax.fill_between(places, low, high, **band)
    spans = np.repeat(ruler.edges, 2)[1:-1]
    for where, look in ((~section.allowed, BARRED), (section.at_risk(), RISKY)):
        if where.any():
            covered = np.repeat(where, 2).tolist()
            ax.fill_between(spans, 0, 1, where=covered, transform=ax.get_xaxis_transform(), **look)

    trials = section.results()
    across, results = ruler.places_of([trial.params for trial in trials]), outcomes.values(trials, name)
    shown = np.isfinite(across + results) & ~off_scale(ax, across, results)
    # With further parameters, the results lie off the slice, and the curve need not meet them.
    dots(ax, across[shown], results[shown], "Results", DATA if space.dimension == 1 else FAINT)
    ring_breaches(ax, space, trials, across, np.where(shown, results, np.nan))
    arrows(ax, across, results, outcomes.censoring(trials, name) * shown)
    if ruler.name in section.anchor:
        place = ruler.places_of([section.anchor])[0]
        ax.axvline(place, color=BEST, linestyle="--", linewidth=1.3, label=anchor, zorder=1)
    ax.set_ylabel(plain(name))
    if estimate.is_chance:
        ax.set(ylabel=f"{plain(name, 24)}: chance to pass", ylim=(-RIM, 1 + RIM))
        ax.yaxis.set_major_formatter(PercentFormatter(1))


def draw_planes(
    panels: Mapping[str, Axes], name: str, section: Section, anchor: str = "Slice through"
) -> None:
    """The "mean" or the "std" of outcome `name` over a section, each in its panel."""
    across, up = section.rulers
    study, estimate, trials = section.study, section.estimates[name], section.results()
    tried = [ruler.places_of([trial.params for trial in trials]) for ruler in section.rulers]
    risky = section.at_risk()
    predicted = "Chance to pass in" if estimate.is_chance else "Predicted"
    looks = {
        "mean": (outcomes.colormap(study, name), predicted),
        "std": ("Purples", "Standard deviation of"),
    }
    for show, ax in panels.items():
        colors, label = looks[show]
        across.mark(ax, "x", section.note)
        up.mark(ax, "y")
        ax.grid(False)
        ax.tick_params(left=True, bottom=True)
        limits = outcomes.limits(study, name) if show == "mean" else (0, np.inf)
        image = _paint(ax, across, up, section.shaped(getattr(estimate, show)), colors, limits)
        bar = ax.figure.colorbar(
            image, ax=ax, label=f"{label} {plain(name, 36 - len(label))}", ticks=few_ticks(), pad=0.03
        )
        bar.ax.tick_params(labelsize="small")
        if not section.allowed.all():
            ax.add_patch(Rectangle((0, 0), 1, 1, transform=ax.transAxes, **BARRED))
        if risky.any():
            veil = np.ma.masked_equal(risky.T, False)
            ax.pcolormesh(across.edges, up.edges, veil, cmap=ListedColormap([VEIL]), rasterized=True)
            ax.fill([], [], color=VEIL, label=RISKY["label"])
        dots(ax, tried[0], tried[1], "Tried", hollow=True)
        ring_breaches(ax, study.space, trials, *tried)
        star = across.places_of([section.anchor]), up.places_of([section.anchor])
        ax.plot(*star, **STAR, label=anchor, clip_on=False, in_layout=False)


def _paint(
    ax: Axes, across: Ruler, up: Ruler, values: Array, colors: str, limits: tuple[float, float]
) -> ScalarMappable:
    """Contours over two fine scales, or else a cell for each pair of values. It fixes the axes' limits."""
    surface = np.ma.masked_invalid(values.T)
    smooth = not (across.has_choices or up.has_choices) and min(surface.shape) > PLANE_POINTS // 2
    ax.set(xlim=across.edges[[0, -1]], ylim=up.edges[[0, -1]])
    if smooth and surface.count() and surface.min() < surface.max():
        levels = MaxNLocator(18, steps=[1, 2, 5, 10]).tick_values(surface.min(), surface.max())
        return ax.contourf(
            across.places, up.places, surface, np.unique(np.clip(levels, *limits)), cmap=colors
        )
    return ax.pcolormesh(across.edges, up.edges, surface, cmap=colors, rasterized=True)


def anchor_of(study: Study, at: Setting | None, fixed: Setting | None) -> dict[str, Any]:
    """The recommended setting in the context `fixed`, with the values of `at` in place of its own."""
    return {**study.recommend(fixed or {}).params, **study.space.check(at or {}, partial=True)}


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
