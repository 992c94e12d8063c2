"""Which parameters matter."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from nextbest import Study
from nextbest.advice.importance import Importance
from nextbest.plot import outcomes
from nextbest.plot.style import DATA, MODEL, canvas, distinct, plain

MOST_BARS = 20


def importances(study: Study, outcome: str | None = None) -> dict[str, float]:
    """Each parameter's share in `study.importance`, largest first."""
    return {name: each.share for name, each in study.importance(outcomes.scalar(study, outcome)).items()}


def importance(
    study: Study,
    outcome: str | None = None,
    *,
    fixed: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The largest shares of `study.importance` as bars, each with its range."""
    name = outcomes.scalar(study, outcome)
    return draw_bars(canvas(ax), name, study.importance(name, fixed))


def draw_bars(ax: Axes, name: str, shares: Mapping[str, Importance]) -> Axes:
    """The `shares` of outcome `name`, the largest on top."""
    rows = list(zip(distinct(shares, 28), shares.values(), strict=True))
    if len(rest := [each for _, each in rows[MOST_BARS - 1 :]]) > 1:
        share = sum(each.share for each in rest)
        varied = any(each.varied for each in rest)
        rows[MOST_BARS - 1 :] = [(f"{len(rest)} others", Importance(share, share, share, varied))]
    for place, (_, (share, low, high, varied)) in enumerate(rows):
        ax.barh(place, share, 0.65, color=MODEL, alpha=0.6)
        ax.hlines(place, low, high, DATA)
        words = f"{share:.0%}" if varied else "not varied"
        ax.annotate(words, (high, place), (4, 0), textcoords="offset points", va="center", size="small")
    ax.set_yticks(range(len(rows)), [label for label, _ in rows])
    reach = max((each.high for _, each in rows), default=0)
    ax.set(xlabel=f"Share of the predicted variation in {plain(name, 24)}")
    ax.set(xlim=(0, 1.12 * reach or 1), ylim=(max(len(rows), 4) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.yaxis.grid(False)
    return ax
