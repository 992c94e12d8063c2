"""Plots of what a model has learnt, and of how far to trust it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from nextbest import InvalidInput, NotReady, Study
from nextbest.advice.verdict import is_wild, without_wild
from nextbest.gp.posterior import interval_width
from nextbest.numerics.arrays import to_numpy
from nextbest.plot import outcomes
from nextbest.plot.style import DATA, FAILED, MODEL, SLANT, STAR, canvas, dots, legend, on_edge, plain

# More results than this are thinned evenly, for the picture only.
MOST_BARS = 1_500
# Up to this many tasks, each cell has room for its number.
MOST_PRINTED = 8


def calibration(
    study: Study, outcome: str | None = None, *, level: float = 0.9, ax: Axes | None = None
) -> Axes:
    """Each result against its prediction from the others, whose range should hold `level` of them."""
    validations = study.cross_validate()
    name = outcomes.chosen(outcome, list(validations), "measured outcome")
    validation = validations[name]
    columns = (validation.observed, validation.predicted.mean, *validation.predicted.interval(level))
    known = np.isfinite(validation.observed + validation.predicted.mean).ravel()
    if not known.any():
        raise NotReady(f"A check of the model needs at least two results for {name!r}. Tell more first.")
    observed, mean, low, high = np.reshape(columns, (4, -1))[:, known]
    ax = canvas(ax)
    inside = (low <= observed) & (observed <= high)
    wild = is_wild(observed)
    shown = ~wild & (np.arange(len(observed)) % -(-len(observed) // MOST_BARS) == 0)
    groups = (inside, MODEL, f"within their {level:.0%} range"), (~inside, FAILED, "outside")
    for rows, color, words in groups:
        some = rows & shown
        ax.vlines(observed[some], low[some], high[some], color=color, alpha=0.3, linewidth=1)
        dots(ax, observed[some], mean[some], f"{rows.sum()} {words}", color)
    # The results set the scale, and predictions widen it only so far: a vague one would flatten the rest.
    least, most = observed[shown].min(), observed[shown].max()
    span = most - least or abs(most) or 1
    reach = np.clip([least - np.nanmin(low), np.nanmax(high) - most], 0.06 * span, 0.25 * span)
    view = (least - reach[0], most + reach[1])
    on_edge(ax, observed[shown & (mean > view[1])], 1, "^", DATA, "Above the scale")
    on_edge(ax, observed[shown & (mean < view[0])], 0, "v", DATA, "Below the scale")
    ax.plot(view, view, color=DATA, linewidth=0.8, linestyle="--", zorder=1)
    aside = f" ({wild.sum()} off the scale)" if wild.any() else ""
    ax.set(
        xlim=view,
        ylim=view,
        xlabel=f"Measured {plain(name)}{aside}",
        ylabel="Predicted from the other results",
    )
    ax.text(0.03, 0.96, f"R² = {without_wild(validation).r_squared:.2f}", transform=ax.transAxes, va="top")
    legend(ax)
    return ax


def ranking(study: Study, *, top: int = 12, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """The `top` options of a preference study. A range holds its utility with probability `level`."""
    if not isinstance(top, int) or top < 1:
        raise InvalidInput(f"top must be a whole number of at least 1, not {top!r}.")
    ranked = study.ranking()
    if not ranked:
        raise NotReady("Nothing has been compared yet. Answer a question first, with prefer or tie.")
    trials, means, stds = zip(*ranked[:top], strict=True)
    ax, rows = canvas(ax), range(len(trials))
    ax.axvline(0, color=DATA, linewidth=0.8, linestyle="--", label=f"Average of all {len(ranked)}")
    errors = interval_width(level) * np.array(stds)
    ax.errorbar(means, rows, xerr=errors, fmt="o", color=MODEL, elinewidth=1.5, label=f"{level:.0%} range")
    ax.plot(means[0], 0, **STAR)
    compared = study.goal.preference and study.goal.preference.outcomes
    labels = []
    for trial in trials:
        option = {name: trial.outcomes[name] for name in compared} if compared else trial.params
        labels.append(f"{plain(_described(option), 42)}  #{trial.id}")
    ax.set_yticks(rows, labels)
    ax.set(xlabel="Utility (higher is preferred)", ylim=(len(trials) - 0.4, -0.6))
    legend(ax)
    return ax


def correlations(posterior: Any, labels: Sequence[object] | None = None, *, ax: Axes | None = None) -> Axes:
    """The correlations between tasks that a fitted `MultiTaskGP` has learnt."""
    if not hasattr(posterior, "task_correlations"):
        raise InvalidInput(f"This needs MultiTaskGP().fit(x, y), not a {type(posterior).__name__}.")
    matrix = to_numpy(posterior.task_correlations)
    if labels is not None and len(labels) != len(matrix):
        raise InvalidInput(f"There are {len(labels)} labels for {len(matrix)} tasks. Give one for each.")
    ax = canvas(ax)
    ax.grid(False)
    ax.figure.colorbar(ax.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1), ax=ax, label="Correlation")
    if labels is None:
        ax.set(xlabel="Task", ylabel="Task")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True))
    else:
        names = [plain(label, 16) for label in labels]
        ax.set_xticks(range(len(names)), names, **SLANT)
        ax.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(matrix) if len(matrix) <= MOST_PRINTED else ():
        color = "white" if abs(value) > 0.6 else DATA
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", size="small", color=color)
    return ax


def _described(option: Any) -> str:
    def short(value: Any) -> str:
        if isinstance(value, np.ndarray):
            return np.array2string(value.ravel(), precision=2, threshold=3, edgeitems=1)
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{name} {short(value)}" for name, value in option.items())
