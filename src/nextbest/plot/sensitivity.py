"""Which parameters matter."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from nextbest import Study
from nextbest.plot import outcomes
from nextbest.plot.sections import unconditional, without_table
from nextbest.plot.style import MODEL, canvas, plain

# Each parameter costs one prediction for each sample, so large spaces get fewer samples.
MOST_SAMPLES, FEWEST_SAMPLES, MOST_VALUES = 384, 16, 300_000
MOST_BARS = 20


def importances(study: Study, outcome: str | None = None) -> dict[str, float]:
    """Each parameter's share of the variation that the model predicts over the space, largest first.

    These are total Sobol effects (Jansen 1999), scaled to add up to 1: the mean squared change in the
    prediction when that parameter alone is drawn again. A draw that breaks a constraint is repaired.
    """
    name, space, rng = outcomes.scalar(study, outcome), without_table(study), np.random.default_rng(0)
    region, every = space.region(), unconditional(space)
    count = int(np.clip(MOST_VALUES / space.dimension**2, FEWEST_SAMPLES, MOST_SAMPLES))
    points = (study.space if study.space.candidates else space).region().sample(count, rng)
    settings = [every.decode(point) for point in rng.permutation(points)]
    before = study.predict(settings)[name].mean
    effects = {}
    for parameter in space.names:
        redrawn = [each | {parameter: settings[row - 1][parameter]} for row, each in enumerate(settings)]
        if space.constraints:
            moved = every.encode(redrawn)
            broken = np.flatnonzero(~region.holds(moved))
            for row, point, mended in zip(broken, *region.repair(moved[broken]), strict=True):
                redrawn[row] = every.decode(point) if mended else settings[row]
        effects[parameter] = float(np.nanmean((study.predict(redrawn)[name].mean - before) ** 2))
    total = sum(effects.values()) or 1.0
    return {each: effects[each] / total for each in sorted(effects, key=lambda each: -effects[each])}


def importance(study: Study, outcome: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The largest of `importances`, as bars."""
    name = outcomes.scalar(study, outcome)
    return draw_bars(canvas(ax), name, importances(study, name))


def draw_bars(ax: Axes, name: str, shares: dict[str, float]) -> Axes:
    """The `shares` of outcome `name`, the largest on top."""
    rows = [(plain(each, 28), share) for each, share in shares.items()]
    if len(rows) > MOST_BARS:
        rest = rows[MOST_BARS - 1 :]
        rows[MOST_BARS - 1 :] = [(f"{len(rest)} others", sum(share for _, share in rest))]
    labels, widths = zip(*rows, strict=True)
    ax.bar_label(ax.barh(range(len(rows)), widths, 0.65, color=MODEL), fmt="{:.0%}", padding=3, size="small")
    ax.set_yticks(range(len(rows)), labels)
    ax.set(xlabel=f"Share of the predicted variation in {plain(name, 24)}")
    ax.set(xlim=(0, 1.12 * max(widths) or 1), ylim=(max(len(rows), 4) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.yaxis.grid(False)
    return ax
