"""Plots of what a model has learnt, and of how far to trust it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import betaincinv

from nextbest import InvalidInput, NotReady, Study
from nextbest.advice.importance import Importance
from nextbest.advice.naming import BY_ID, Naming
from nextbest.advice.validation import Validation, is_extreme, without_outliers
from nextbest.gp.posterior import interval_width
from nextbest.numerics.arrays import to_numpy
from nextbest.plot import outcomes
from nextbest.plot.outcomes import Setting
from nextbest.plot.style import (
    DATA,
    FAILED,
    FAINT,
    MODEL,
    MOST_VECTOR_MARKS,
    RIM,
    SLANT,
    STAR,
    arrows,
    canvas,
    distinct,
    dots,
    legend,
    on_edge,
    plain,
    ring_breaches,
    within_bounds,
)
from nextbest.support.formatting import format_roughly

# More results than this are thinned evenly, for the picture only.
MOST_BARS = 1_500
# A rate of passing needs this many results to mean anything.
FEWEST_GROUPED = 8
# The results are put in at most this many groups.
MOST_GROUPS = 10
# Up to this many tasks, each cell has room for its number.
MOST_PRINTED = 8

# The most bars of importance. The last one sums up any further parameters.
MOST_PARAMETERS = 20


def calibration(
    study: Study,
    outcome: str | None = None,
    *,
    fixed: Setting | None = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Each result against its prediction from the others, whose range should hold `level` of them.

    For a pass/fail outcome: how often the results passed, against the chance that they were given.
    """
    validations = study.cross_validate(fixed)
    name = outcomes.chosen(outcome, list(validations), "measured outcome")
    validation = validations[name]
    if not np.isfinite(validation.errors).any():
        raise NotReady(f"A check of the model needs at least two results for {name!r}. Tell more first.")
    ax = canvas(ax)
    if validation.predicted.is_chance:
        _draw_rates(ax, name, validation, level)
    else:
        _draw_results(ax, name, validation, level, outcomes.limits(study, name))
    ax.axline((0, 0), slope=1, color=DATA, linewidth=0.8, linestyle="--", zorder=1)
    legend(ax)
    return ax


def _draw_rates(ax: Axes, name: str, validation: Validation, level: float) -> None:
    """Groups of results with like chances. A group's range is Jeffreys' interval for its rate."""
    chance, passed = validation.predicted.mean, validation.observed
    order = np.argsort(chance)[: np.isfinite(chance).sum()]
    groups = np.array_split(order, np.clip(len(order) // FEWEST_GROUPED, 1, MOST_GROUPS))
    given, rate, size = np.transpose(
        [(chance[rows].mean(), passed[rows].mean(), len(rows)) for rows in groups]
    )
    ends = betaincinv(size * rate + 0.5, size * (1 - rate) + 0.5, [[0.5 - level / 2], [0.5 + level / 2]])
    dots(ax, chance, passed, "Passes and fails", FAINT)
    ax.vlines(given, np.minimum(ends[0], rate), np.maximum(ends[1], rate), color=MODEL, alpha=0.5)
    ax.plot(given, rate, "o", color=MODEL, label=f"Groups, with {level:.0%} range", zorder=4)
    ax.set(xlim=(-RIM, 1 + RIM), ylim=(-RIM, 1 + RIM), ylabel="Share that passed")
    ax.set_xlabel(f"{plain(name, 24)}: chance to pass, from the other results")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _draw_results(
    ax: Axes, name: str, validation: Validation, level: float, limits: tuple[float, float]
) -> None:
    sides = np.broadcast_to(validation.censoring, validation.observed.T.shape).T
    columns = (validation.observed, validation.predicted.mean, *validation.predicted.interval(level), sides)
    known = np.isfinite(validation.errors)
    observed, mean, low, high, censoring = (column[known] for column in columns)
    usual, outliers = without_outliers(validation), is_extreme(observed)
    inside, is_counted = usual.inside(level)[known], np.isfinite(usual.observed)[known]
    shown = ~outliers & (np.arange(len(observed)) % -(-len(observed) // MOST_BARS) == 0)
    groups = [(inside, MODEL, f"within their {level:.0%} range"), (is_counted & ~inside, FAILED, "outside")]
    groups += [] if is_counted.all() else [(~is_counted, FAINT, "left out")]
    many = shown.sum() > MOST_VECTOR_MARKS
    for rows, color, words in groups:
        some = rows & shown
        ax.vlines(observed[some], low[some], high[some], color, alpha=0.3, linewidth=1, rasterized=many)
        dots(ax, observed[some], mean[some], f"{rows.sum():,} {words}", color)
    arrows(ax, observed, mean, censoring * shown, "x")
    # The results set the scale, and predictions widen it only so far: a vague one would flatten the rest.
    least, most = observed[shown].min(), observed[shown].max()
    span = most - least or abs(most) or 1
    reach = np.clip([least - np.nanmin(low), np.nanmax(high) - most], 0.06 * span, 0.25 * span)
    view = (least - reach[0], most + reach[1])
    on_edge(ax, observed[shown & (mean > view[1])], 1, "^", DATA, "Above the scale")
    on_edge(ax, observed[shown & (mean < view[0])], 0, "v", DATA, "Below the scale")
    aside = f" ({outliers.sum()} off the scale)" if outliers.any() else ""
    ax.set(
        xlim=view,
        ylim=view,
        xlabel=f"Measured {plain(name)}{aside}",
        ylabel="Predicted from the other results",
    )
    ax.text(0.03, 0.96, f"R² = {usual.r_squared:z.2f}", transform=ax.transAxes, va="top")
    within_bounds(ax, limits, "x")
    within_bounds(ax, limits)


def ranking(
    study: Study,
    *,
    top: int = 12,
    fixed: Setting | None = None,
    naming: Naming = BY_ID,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """The `top` options of a preference study. A range holds its utility with probability `level`."""
    if not isinstance(top, int) or top < 1:
        raise InvalidInput(f"top must be a whole number of at least 1, not {top!r}.")
    everyone = study.ranking()
    ranked = [each for each in everyone if each.trial.is_within(fixed)]
    if not ranked:
        raise NotReady("Nothing has been compared here yet. Answer a question first, with prefer or tie.")
    trials, means, stds = zip(*ranked[:top], strict=True)
    ax, rows = canvas(ax), np.arange(len(trials))
    ax.axvline(0, color=DATA, linewidth=0.8, linestyle="--", label=f"Average of all {len(everyone)}")
    errors = interval_width(level) * np.array(stds)
    ax.errorbar(means, rows, xerr=errors, fmt="o", color=MODEL, elinewidth=1.5, label=f"{level:.0%} range")
    ax.plot(means[0], 0, **STAR)
    ring_breaches(ax, study.space, trials, np.array(means), rows)
    compared = study.goal.preference and study.goal.preference.outcomes
    labels = []
    for trial in trials:
        option = {name: trial.outcomes[name] for name in compared} if compared else trial.params
        described = ", ".join(f"{name} {format_roughly(value)}" for name, value in option.items())
        labels.append(f"{plain(described, 42)}  #{plain(naming.number(trial))}")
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
        names = distinct(labels, 16)
        ax.set_xticks(range(len(names)), names, **SLANT)
        ax.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(matrix) if len(matrix) <= MOST_PRINTED else ():
        color = "white" if abs(value) > 0.6 else DATA
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", size="small", color=color)
    return ax


def importances(study: Study, outcome: str | None = None) -> dict[str, float]:
    """Each parameter's share in `study.importance`, largest first."""
    return {name: each.share for name, each in study.importance(outcomes.scalar(study, outcome)).items()}


def importance(
    study: Study, outcome: str | None = None, *, fixed: Setting | None = None, ax: Axes | None = None
) -> Axes:
    """The largest shares of `study.importance` as bars, each with its range."""
    name = outcomes.scalar(study, outcome)
    return draw_bars(canvas(ax), name, study.importance(name, fixed))


def draw_bars(ax: Axes, name: str, shares: Mapping[str, Importance]) -> Axes:
    """The `shares` of outcome `name`, the largest on top."""
    rows = list(zip(distinct(shares, 28), shares.values(), strict=True))
    if len(rest := [each for _, each in rows[MOST_PARAMETERS - 1 :]]) > 1:
        share = sum(each.share for each in rest)
        varied = any(each.varied for each in rest)
        rows[MOST_PARAMETERS - 1 :] = [(f"{len(rest)} others", Importance(share, share, share, varied))]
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
