"""Several methods, each run with several seeds."""

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from nextbest.numerics.arrays import Array
from nextbest.plot.style import BEST, DATA, FAILED, MODEL, SCORE, canvas, distinct, legend, plain

COLORS = (MODEL, BEST, SCORE, FAILED, "#cc79a7", "#56b4e9", DATA)
LINES = ("-", "--", ":")


def draw_bands(bands: Mapping[str, Array], label: str, ax: Axes | None) -> Axes:
    """For each method, (3, budget): the low edge, the middle and the high edge after each evaluation."""
    ax = canvas(ax)
    entries: dict[str, Artist] = {}
    for index, (name, band) in enumerate(zip(distinct(bands, 40), bands.values(), strict=True)):
        low, middle, high = np.where(np.isfinite(band), band, np.nan)
        lap, turn = divmod(index, len(COLORS))
        counts, color = np.arange(1, len(middle) + 1), COLORS[turn]
        dashes = LINES[lap % len(LINES)]
        (entries[name],) = ax.step(counts, middle, dashes, where="post", color=color, linewidth=2)
        ax.fill_between(counts, low, high, step="post", color=color, alpha=0.18, linewidth=0)
    ax.set(xlabel="Evaluations", ylabel=f"{plain(label)} (median and quartiles)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    legend(ax, entries)
    return ax
