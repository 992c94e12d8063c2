"""What the model predicts as one or two parameters vary."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from nextbest import InvalidInput, Study
from nextbest.plot import outcomes
from nextbest.plot.rulers import Ruler
from nextbest.plot.sections import Section, anchor_of
from nextbest.plot.style import BEST, DATA, FAINT, MODEL, SCORE, STAR, canvas, dots, legend, off_scale, plain
from nextbest.study.events import Event

LINE_POINTS, PLANE_POINTS = 201, 41
HATCH: dict[str, Any] = {"facecolor": "none", "edgecolor": FAINT, "hatch": "///", "linewidth": 0, "zorder": 0}
# The share of the axes' height that the acquisition takes.
STRIP = 0.2


def slice_1d(
    study: Study,
    parameter: str | None = None,
    outcome: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """An outcome along one parameter, with the range that holds its true value with probability `level`.

    The other parameters are at their recommended values, or at those in `at`.
    """
    name, ruler = outcomes.scalar(study, outcome), _ruler(study, parameter)
    ax = canvas(ax)
    draw_line(ax, study, name, ruler, Section.of(study, [ruler], anchor_of(study, at)), level)
    legend(ax)
    return ax


def acquisition(
    study: Study, event: Event, parameter: str | None = None, *, level: float = 0.9, ax: Axes | None = None
) -> Axes:
    """For a callback: the model along one parameter through a new suggestion, and the score that chose it."""
    name, ruler = outcomes.scalar(study, None), _ruler(study, parameter)
    section = Section.of(study, [ruler], event.trial.params)
    scores = section.shaped(event.acquisition(section.settings))
    ax = canvas(ax)
    draw_line(ax, study, name, ruler, section, level, "Next")
    # A logarithmic score falls without limit at tried points, so the lowest quarter is cut off.
    floor, top = np.nanquantile(np.where(np.isfinite(scores), scores, np.nan), [0.25, 1])
    heights = STRIP * np.clip((scores - floor) / (top - floor or 1), 0, 1)
    low, high = ax.get_ylim()
    ax.set_ylim(low - (high - low) * STRIP / (1 - STRIP), high)
    look = {"color": SCORE, "alpha": 0.45, "linewidth": 0, "transform": ax.get_xaxis_transform()}
    draw = ax.bar if ruler.has_choices else ax.fill_between
    draw(ruler.places, heights, **look, label="Acquisition")
    legend(ax)
    return ax


def slice_2d(
    study: Study,
    x: str,
    y: str,
    outcome: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    show: Literal["mean", "std"] = "mean",
    ax: Axes | None = None,
) -> Axes:
    """An outcome's predicted "mean", or its "std", over two parameters; the others are as in `slice_1d`."""
    if show not in ("mean", "std"):
        raise InvalidInput(f"show must be 'mean' or 'std', not {show!r}.")
    if x == y:
        raise InvalidInput(f"Both axes are {x!r}. Name two parameters, or use plot.slice_1d.")
    name, rulers = (
        outcomes.scalar(study, outcome),
        [Ruler.of(study.space, each, PLANE_POINTS) for each in (x, y)],
    )
    section = Section.of(study, rulers, anchor_of(study, at))
    ax = canvas(ax)
    draw_planes({show: ax}, study, name, rulers, section)
    legend(ax)
    return ax


def draw_line(
    ax: Axes,
    study: Study,
    name: str,
    ruler: Ruler,
    section: Section,
    level: float,
    anchor: str = "Slice through",
) -> None:
    """The estimate of outcome `name` along a section, over the results."""
    estimate, places = study.predict(section.settings)[name], ruler.places
    mean, low, high = map(section.shaped, (estimate.mean, *estimate.interval(level, noise=False)))
    ruler.mark(ax, "x")
    if ruler.has_choices:
        ax.plot(
            places,
            mean,
            "_",
            markersize=min(22, 150 / len(places)),
            markeredgewidth=2.5,
            color=MODEL,
            label="Predicted",
            zorder=4,
        )
        ax.bar(places, high - low, 0.5, low, color=MODEL, alpha=0.2, label=f"{level:.0%} range")
        ax.use_sticky_edges = False
    else:
        ax.plot(places, mean, color=MODEL, linewidth=2, label="Predicted")
        ax.fill_between(places, low, high, color=MODEL, alpha=0.2, linewidth=0, label=f"{level:.0%} range")
    if not section.allowed.all():
        spans, barred = np.repeat(ruler.edges, 2)[1:-1], np.repeat(~section.allowed, 2)
        ax.fill_between(
            spans,
            0,
            1,
            where=barred.tolist(),
            transform=ax.get_xaxis_transform(),
            **HATCH,
            label="Not allowed",
        )

    trials = outcomes.done(study)
    across, results = ruler.places_of([trial.params for trial in trials]), outcomes.values(trials, name)
    shown = np.isfinite(across + results) & ~off_scale(ax, across, results)
    # With further parameters, the results lie off the slice, and the curve need not meet them.
    dots(ax, across[shown], results[shown], "Results", DATA if study.space.dimension == 1 else FAINT)
    ax.axvline(
        ruler.places_of([section.through])[0],
        color=BEST,
        linestyle="--",
        linewidth=1.3,
        label=anchor,
        zorder=1,
    )
    ax.set_ylabel(plain(name))
    _note(ax.set_xlabel, ruler, section)


def draw_planes(
    panels: Mapping[str, Axes], study: Study, name: str, rulers: list[Ruler], section: Section
) -> None:
    """The "mean" and the "std" of outcome `name` over a section, each in its panel."""
    (across, up), estimate = rulers, study.predict(section.settings)[name]
    tried = [trial.params for trial in outcomes.done(study)]
    falling = any(each.name == name and each.sign < 0 for each in study.goal.objectives)
    looks = {
        "mean": ("viridis_r" if falling else "viridis", "Predicted"),
        "std": ("Purples", "Doubt (sd) in"),
    }
    for show, ax in panels.items():
        colors, label = looks[show]
        surface = np.ma.masked_invalid(section.shaped(getattr(estimate, show)).T)
        across.mark(ax, "x")
        up.mark(ax, "y")
        ax.grid(False)
        if (
            min(surface.shape) > PLANE_POINTS // 2
            and not (across.has_choices or up.has_choices)
            and surface.count()
        ):
            image: Any = ax.contourf(across.places, up.places, surface, levels=14, cmap=colors)
        else:
            image = ax.pcolormesh(across.edges, up.edges, surface, cmap=colors, rasterized=True)
        bar = ax.figure.colorbar(image, ax=ax, label=f"{label} {plain(name, 26)}", pad=0.03)
        bar.ax.tick_params(labelsize="small")
        ax.set_autoscale_on(False)
        if not section.allowed.all():
            ax.add_patch(Rectangle((0, 0), 1, 1, transform=ax.transAxes, **HATCH, label="Not allowed"))
        dots(ax, across.places_of(tried), up.places_of(tried), "Tried", hollow=True)
        ax.plot(
            across.places_of([section.through]),
            up.places_of([section.through]),
            **STAR,
            clip_on=False,
            label="Slice through",
        )
        _note(ax.set_xlabel, across, section)


def _note(set_label: Any, ruler: Ruler, section: Section) -> None:
    """Say under a parameter's name when it exists, and whether the others had to move."""
    notes = [f"where {plain(ruler.parameter.when, 30)}"] if ruler.parameter.when else []
    notes += ["others adjusted"] if section.adjusted else []
    set_label(plain(ruler.name, 30) + (f"\n({'; '.join(notes)})" if notes else ""))


def _ruler(study: Study, parameter: str | None) -> Ruler:
    return Ruler.of(study.space, outcomes.chosen(parameter, study.space.names, "parameter"), LINE_POINTS)
