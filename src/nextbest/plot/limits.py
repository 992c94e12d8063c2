"""A map of the chance of meeting every limit, with the window on it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from nextbest import InvalidInput, Study
from nextbest.advice.decision import Worthwhile, checked_worthwhile, decision
from nextbest.advice.feasibility import chances_feasible
from nextbest.advice.naming import BY_ID
from nextbest.plot.outcomes import Setting
from nextbest.plot.slices import BARRED, PLANE_POINTS, Section
from nextbest.plot.style import DATA, STAR, canvas, dots, legend
from nextbest.space.scenarios import Scenarios

LEVELS = (0, 0.2, 0.5, 0.8, 0.9, 0.95, 1)
# From red to blue, which stay distinct with colour blindness. There is one for each band of `LEVELS`.
COLORS = ("#e08a6a", "#f4c0a4", "#faeadf", "#dcebf3", "#a9cfe5", "#74aed3")


def window(
    study: Study,
    x: str | None = None,
    y: str | None = None,
    *,
    fixed: Setting | None = None,
    worthwhile: Worthwhile = None,
    ax: Axes | None = None,
) -> Axes:
    """The chance that a run meets every limit and does not fail, with the window of `Study.decide` outlined.

    By default it is over the two parameters that the window holds most tightly. The others are as
    recommended, but for the part that makes up a mixture.
    """
    review, space = study.recommend(fixed or {}).review(BY_ID), study.space
    if not review.aim:
        raise InvalidInput("This study has no limits and no failures to map. Use plot.slice_2d.")
    found = decision(review, checked_worthwhile(worthwhile, study.goal)).window
    ranges, balance = (found.ranges, found.balance) if found else ({}, ())
    ends = [{**review.params, **{name: each[side] for name, each in ranges.items()}} for side in (0, 1)]
    widths = dict(zip(space.names, np.ptp(space.encode(ends), axis=0), strict=True))
    free = [name for name in review.params if name not in (*review.region.fixed, x, y)]
    free.sort(key=lambda name: (name not in ranges or name in balance, widths[name]))
    if len(free) < [x, y].count(None) or (x and x == y):
        raise InvalidInput("A map needs two different parameters. For one, use plot.slice_1d.")
    names = [name or free.pop(0) for name in (x, y)]

    held = {name: value for name, value in review.params.items() if name not in balance}
    section = Section(study, names, review.params, PLANE_POINTS, fixed, held if balance else {})
    cases = Scenarios.of(space, [name for name in review.models.across if name not in names], {})
    chances = section.shaped(chances_feasible(review.models, space.encode(section.settings), cases))

    ax, (across, up) = canvas(ax), section.rulers
    across.mark(ax, "x", section.note)
    up.mark(ax, "y")
    ax.grid(False)
    ax.set(xlim=across.edges[[0, -1]], ylim=up.edges[[0, -1]])
    colors, bands = ListedColormap(COLORS), BoundaryNorm(LEVELS, len(COLORS))
    image = ax.pcolormesh(across.edges, up.edges, chances.T, cmap=colors, norm=bands, rasterized=True)
    bar = ax.figure.colorbar(image, ax=ax, label="Chance of a good run", format=PercentFormatter(1), pad=0.03)
    bar.ax.tick_params(labelsize="small")
    if not section.allowed.all():
        ax.add_patch(Rectangle((0, 0), 1, 1, transform=ax.transAxes, **BARRED))
    tried = [ruler.places_of([trial.params for trial in section.results()]) for ruler in section.rulers]
    dots(ax, tried[0], tried[1], "Tried", hollow=True)
    if found:
        sides, heights = across.places_of(ends), up.places_of(ends)
        ax.plot(sides[[0, 1, 1, 0, 0]], heights[[0, 0, 1, 1, 0]], color=DATA, linewidth=1.8, label="Window")
    star = across.places_of([section.anchor]), up.places_of([section.anchor])
    ax.plot(*star, **STAR, label="Recommended", clip_on=False, in_layout=False)
    legend(ax)
    return ax
