"""The look that the plots share. It is set on each Axes, so matplotlib's global settings stay the user's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.markers import CARETDOWNBASE, CARETLEFTBASE, CARETRIGHTBASE, CARETUPBASE
from matplotlib.ticker import AutoLocator, MaxNLocator, ScalarFormatter

from nextbest import Space, Trial
from nextbest.advice.validation import is_extreme
from nextbest.numerics.arrays import Array
from nextbest.study.summary import are_breaches

# From Okabe and Ito's palette, which stays distinct with colour blindness.
MODEL = "#0072b2"
BEST = "#e69f00"
FAILED = "#d55e00"
SCORE = "#009e73"
# Greys, for results and for what is in the background.
DATA = "#333b44"
FAINT = "#a9b1ba"
STAR: dict[str, Any] = {
    "marker": "*",
    "markersize": 14,
    "color": BEST,
    "markeredgecolor": DATA,
    "linestyle": "",
    "zorder": 5,
}
# It is wide enough to go around the star.
RING: dict[str, Any] = {"marker": "o", "markersize": 17, "fillstyle": "none", "color": FAILED, "ls": ""}
SLANT: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
SIZE = (6.4, 4.0)
# More marks than this go into an SVG as one bitmap, whose size does not grow with them.
MOST_VECTOR_MARKS = 300
ARROWS = {"x": {1: CARETRIGHTBASE, -1: CARETLEFTBASE}, "y": {1: CARETUPBASE, -1: CARETDOWNBASE}}
# The room beyond an outcome's bounds that a mark on them needs, as a share of the axis.
RIM = 0.03


def plain(text: object, longest: int = 40) -> str:
    """A user's text on one short line, which matplotlib will not read as a formula."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(line) > longest:  # long names often differ only at the end
        tail = longest // 3
        line = f"{line[: longest - tail - 1]}…{line[-tail:]}"
    if line.startswith("_"):  # a legend leaves such a label out
        line = f" {line}"
    return line.replace("$", r"\$")


def distinct(texts: Iterable[object], longest: int) -> list[str]:
    """Each of `texts` made `plain`. Those that would be cut to the same lose what they begin with instead."""
    whole = list(map(str, texts))
    labels, alike = [plain(text, longest) for text in whole], defaultdict(list)
    for place, label in enumerate(labels):
        alike[label].append(place)
    for places in alike.values():
        group = {whole[place] for place in places}
        shared = len([*takewhile(lambda letters: len(set(letters)) == 1, zip(*group, strict=False))])
        if len(group) > 1 and shared:
            rests = distinct((whole[place][shared:] for place in places), longest)
            for place, rest in zip(places, rests, strict=True):
                labels[place] = f"{plain(whole[place][: min(shared, 5)])}…{rest}"
    return labels


def few_ticks(*, integer: bool = False, least: int = 3) -> MaxNLocator:
    """A few round numbers. Ticks take most of the time that a plot does."""
    return MaxNLocator(5, steps=[1, 2, 5, 10], integer=integer, min_n_ticks=least)


def canvas(ax: Axes | None) -> Axes:
    """`ax`, or else new axes in a pyplot figure, with a light frame and grid."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=SIZE, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    ax.tick_params(which="both", color=FAINT, labelsize="small")
    ax.tick_params(left=False, bottom=False)
    ax.grid(color=FAINT, alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_locator(), AutoLocator):
            axis.set_major_locator(few_ticks())
        # A "+1e3" in the corner is easily missed.
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_useOffset(False)
            formatter.set_powerlimits((-6, 9))
    return ax


def legend(ax: Axes) -> None:
    """A legend above the axes, where it hides no data."""
    handles, labels = ax.get_legend_handles_labels()
    if not labels:
        return
    ax.legend(
        handles,
        labels,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=len(labels) if len(labels) <= 4 else 3,
        frameon=False,
        fontsize="small",
        borderaxespad=0.1,
        handletextpad=0.4,
        handlelength=1.5,
        columnspacing=1.2,
    )


def dots(ax: Axes, x: Array, y: Array, label: str, color: str = DATA, *, hollow: bool = False) -> None:
    """Results as points, smaller where there are many. With none, the legend gets no entry."""
    if len(x):
        size = float(np.clip(45 / np.sqrt(len(x)), 2, 5))
        face = "white" if hollow else color
        look: dict[str, Any] = {"markersize": size, "color": color, "markerfacecolor": face, "alpha": 0.8}
        ax.plot(x, y, "o", label=label, zorder=3, rasterized=len(x) > MOST_VECTOR_MARKS, **look)


def ring_breaches(ax: Axes, space: Space, trials: Sequence[Trial], x: Array, y: Array) -> None:
    """Ring the places (n,) of the `trials` that break a constraint on parameters. Such runs still count."""
    rows = np.isfinite(x + y) & np.array(are_breaches(space, [each.params for each in trials]), dtype=bool)
    if rows.any():
        many = rows.sum() > MOST_VECTOR_MARKS
        ax.plot(x[rows], y[rows], label="Setting not allowed", rasterized=many, **RING)


def arrows(ax: Axes, x: Array, y: Array, censoring: Array, which: str = "y") -> None:
    """Mark the results that are only limits along one axis: `censoring` is 1 for above and -1 for below."""
    for sign, side in ((1, "above"), (-1, "below")):
        if (rows := censoring == sign).any():
            look: dict[str, Any] = {"marker": ARROWS[which][sign], "color": DATA, "markersize": 8, "ls": ""}
            many = rows.sum() > MOST_VECTOR_MARKS
            ax.plot(x[rows], y[rows], label=f"Somewhere {side}", rasterized=many, **look)


def within_bounds(ax: Axes, limits: tuple[float, float], which: str = "y") -> None:
    """End an axis at its outcome's `limits`, but for a rim."""
    low, high = getattr(ax, f"get_{which}lim")()
    rim = RIM * (min(high, limits[1]) - max(low, limits[0]))
    if rim > 0 and (low < limits[0] - rim or high > limits[1] + rim):
        ax.set(**{f"{which}lim": (max(low, limits[0] - rim), min(high, limits[1] + rim))})


def off_scale(ax: Axes, x: Array, values: Array) -> Array:
    """Mark outliers of `values` (n,), such as one loss of 1e30, on the edge of the axes. Returns which."""
    outliers = is_extreme(values)
    for side, edge, marker in ((1, 1, "^"), (-1, 0, "v")):
        if outliers.any() and (beyond := outliers & (side * values > side * np.nanmedian(values))).any():
            on_edge(ax, x[beyond], edge, marker, DATA, "Off the scale")
    return outliers


def on_edge(ax: Axes, x: Array, edge: float, marker: str, color: str, label: str) -> None:
    """Marks at `x` that have no height: along the bottom (`edge` 0) or the top (1)."""
    if len(x):
        heights, transform = np.full(len(x), edge), ax.get_xaxis_transform()
        look: dict[str, Any] = {"clip_on": False, "zorder": 4, "rasterized": len(x) > MOST_VECTOR_MARKS}
        ax.plot(x, heights, marker, color=color, transform=transform, label=label, **look)
