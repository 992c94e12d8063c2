"""What the model predicts as one or two parameters vary."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nextbest import InvalidInput, Study, Trial
from nextbest.numerics.arrays import Array
from nextbest.plot import outcomes
from nextbest.plot.outcomes import Setting
from nextbest.plot.sections import Ruler, Section, anchor_of
from nextbest.plot.style import (
    BEST,
    DATA,
    FAILED,
    FAINT,
    MODEL,
    RIM,
    SCORE,
    STAR,
    arrows,
    canvas,
    dots,
    few_ticks,
    legend,
    off_scale,
    plain,
    within_bounds,
)
from nextbest.study.callbacks import Event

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
    section = Section.of(study, [parameter], anchor_of(study, at, fixed), LINE_POINTS, fixed)
    ax = canvas(ax)
    draw_line(ax, study, name, section, level)
    within_bounds(ax, outcomes.limits(study, name))
    legend(ax)
    return ax


def acquisition(
    study: Study, event: Event, parameter: str | None = None, *, level: float = 0.9, ax: Axes | None = None
) -> Axes:
    """For a callback: the model along one parameter through a suggestion, and the score that chose it."""
    name = outcomes.scalar(study, None)
    section = Section.of(study, [parameter], event.trial.params, LINE_POINTS)
    (ruler,) = section.rulers
    scores = section.shaped(event.acquisition(section.settings))
    ax = canvas(ax)
    draw_line(ax, study, name, section, level, "Next")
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
    section = Section.of(study, [x, y], anchor_of(study, at, fixed), PLANE_POINTS, fixed)
    ax = canvas(ax)
    draw_planes({show: ax}, study, name, section)
    legend(ax)
    return ax


def draw_line(
    ax: Axes, study: Study, name: str, section: Section, level: float, anchor: str = "Slice through"
) -> None:
    """The estimate of outcome `name` along a section, over the results."""
    (ruler,), estimates = section.rulers, study.predict(section.settings, section.fixed)
    places, estimate = ruler.places, estimates[name]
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
    for where, look in ((~section.allowed, BARRED), (section.at_risk(study, estimates), RISKY)):
        if where.any():
            covered = np.repeat(where, 2).tolist()
            ax.fill_between(spans, 0, 1, where=covered, transform=ax.get_xaxis_transform(), **look)

    trials = _some_results(study, section)
    across, results = ruler.places_of([trial.params for trial in trials]), outcomes.values(trials, name)
    shown = np.isfinite(across + results) & ~off_scale(ax, across, results)
    # With further parameters, the results lie off the slice, and the curve need not meet them.
    dots(ax, across[shown], results[shown], "Results", DATA if study.space.dimension == 1 else FAINT)
    arrows(ax, across, results, outcomes.censoring(trials, name) * shown)
    if ruler.name in section.anchor:
        place = ruler.places_of([section.anchor])[0]
        ax.axvline(place, color=BEST, linestyle="--", linewidth=1.3, label=anchor, zorder=1)
    ax.set_ylabel(plain(name))
    if estimate.is_chance:
        ax.set(ylabel=f"{plain(name, 24)}: chance to pass", ylim=(-RIM, 1 + RIM))
        ax.yaxis.set_major_formatter(PercentFormatter(1))


def draw_planes(
    panels: Mapping[str, Axes], study: Study, name: str, section: Section, anchor: str = "Slice through"
) -> None:
    """The "mean" or the "std" of outcome `name` over a section, each in its panel."""
    (across, up), estimates = section.rulers, study.predict(section.settings, section.fixed)
    tried = [trial.params for trial in _some_results(study, section)]
    risky = section.at_risk(study, estimates)
    # Better is brighter, whichever the direction.
    falling = any(each.name == name and each.sign < 0 for each in study.goal.objectives)
    is_chance = estimates[name].is_chance
    looks = {
        "mean": ("viridis_r" if falling else "viridis", "Chance to pass in" if is_chance else "Predicted"),
        "std": ("Purples", "Standard deviation of"),
    }
    for show, ax in panels.items():
        colors, label = looks[show]
        across.mark(ax, "x", section.note)
        up.mark(ax, "y")
        ax.grid(False)
        ax.tick_params(left=True, bottom=True)
        limits = outcomes.limits(study, name) if show == "mean" else (0, np.inf)
        image = _paint(ax, across, up, section.shaped(getattr(estimates[name], show)), colors, limits)
        bar = ax.figure.colorbar(
            image, ax=ax, label=f"{label} {plain(name, 26)}", ticks=few_ticks(), pad=0.03
        )
        bar.ax.tick_params(labelsize="small")
        if not section.allowed.all():
            ax.add_patch(Rectangle((0, 0), 1, 1, transform=ax.transAxes, **BARRED))
        if risky.any():
            veil = np.ma.masked_equal(risky.T, False)
            ax.pcolormesh(across.edges, up.edges, veil, cmap=ListedColormap([VEIL]), rasterized=True)
            ax.fill([], [], color=VEIL, label=RISKY["label"])
        dots(ax, across.places_of(tried), up.places_of(tried), "Tried", hollow=True)
        star = across.places_of([section.anchor]), up.places_of([section.anchor])
        ax.plot(*star, **STAR, label=anchor, clip_on=False, in_layout=False)


def _some_results(study: Study, section: Section) -> list[Trial]:
    trials = outcomes.done(study, section.fixed)
    return trials[:: max(-(-len(trials) // MOST_RESULTS), 1)]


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
