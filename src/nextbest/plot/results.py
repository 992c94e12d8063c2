"""Plots of what was measured: progress, trade-offs, curves and costs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from nextbest import Binary, InvalidInput, Study, Trial
from nextbest.advice.forecasts import format_reading
from nextbest.advice.naming import BY_ID, Naming
from nextbest.advice.validation import is_extreme
from nextbest.front.briefing import leaders
from nextbest.history.costs import charges
from nextbest.history.goals import Objective
from nextbest.history.kinds import limits_only
from nextbest.history.trials import leaders as best_trials
from nextbest.numerics.arrays import Array
from nextbest.plot import outcomes
from nextbest.plot.outcomes import Setting
from nextbest.plot.slices import anchor_of
from nextbest.plot.style import (
    BEST,
    DATA,
    FAILED,
    FAINT,
    MODEL,
    MOST_VECTOR_MARKS,
    SCORE,
    STAR,
    arrows,
    canvas,
    distinct,
    dots,
    few_ticks,
    legend,
    off_scale,
    on_edge,
    plain,
    ring_breaches,
    within_bounds,
)
from nextbest.study.summary import needed_outcomes, standing
from nextbest.support.formatting import format_value

# Positive results go on a log scale once the largest is this many times the smallest.
LOG_RATIO = 300
# Numbers on a front are at least this far apart, across or else up, as shares of the axes.
NUMBER_ROOM = (0.07, 0.05)
FRONT: dict[str, Any] = {"marker": "o", "drawstyle": "steps-pre", "color": MODEL, "zorder": 4}
THRESHOLD: dict[str, Any] = {"color": DATA, "linestyle": ":", "linewidth": 1}
NUMBER: dict[str, Any] = {"ha": "center", "va": "center", "size": "x-small", "color": MODEL}

CURVES = {
    "stopped": ("Stopped", FAINT),
    "failed": ("Failed", FAILED),
    "pending": ("Under way", DATA),
    "done": ("Finished", MODEL),
}

COLORS = (MODEL, BEST, SCORE, FAILED, "#cc79a7", "#56b4e9", DATA)
LINES = ("-", "--", ":")


def progress(
    study: Study,
    objective: str | None = None,
    *,
    fixed: Setting | None = None,
    naming: Naming = BY_ID,
    ax: Axes | None = None,
) -> Axes:
    """Each result in the order of the trials, and the best feasible one so far."""
    aim = _objective(study, objective)
    ax, trials = canvas(ax), [each for each in study.trials if each.is_within(fixed)]
    ids = np.array([trial.id for trial in trials])
    _draw_history(ax, study, aim, trials, ids, outcomes.values(trials, aim.name))
    mark_trials(ax, study, ids, naming)
    return ax


def mark_trials(ax: Axes, study: Study, ids: Array, naming: Naming) -> None:
    """Make the x axis one of the trials with these `ids`."""
    first, last = ids[[0, -1]] if len(ids) else (0, 0)
    margin = 0.5 + 0.015 * (last - first)
    ax.set(xlim=(first - margin, last + margin), xlabel=naming.noun.title())
    ax.xaxis.set_major_locator(few_ticks(integer=True, least=1))
    trials = {float(trial.id): trial for trial in study.trials}
    ax.xaxis.set_major_formatter(lambda at, _: plain(naming.number(trials[at]), 14) if at in trials else "")


def spending(
    study: Study, objective: str | None = None, *, fixed: Setting | None = None, ax: Axes | None = None
) -> Axes:
    """Each result against the total cost so far, and the best result of a full trial up to there."""
    aim = _objective(study, objective)
    ax, trials = canvas(ax), [each for each in study.trials if each.is_within(fixed)]
    values = outcomes.values(trials, aim.name)
    for row, trial in enumerate(trials):
        if trial.state == "stopped":
            values[row] = limits_only(trial.latest).get(aim.name, np.nan)
    _draw_history(ax, study, aim, trials, np.cumsum(charges(trials)), values)
    ax.set_xlabel(f"Cost so far ({plain(study.goal.cost or 'whole trials')})")
    return ax


def _draw_history(
    ax: Axes, study: Study, aim: Objective, trials: Sequence[Trial], x: Array, values: Array
) -> None:
    """The `values` (n,) of `trials` at the places `x` (n,), their failures, and the best so far."""
    name, sign = aim.name, aim.sign
    shown = np.isfinite(values) & ~off_scale(ax, x, values)
    heights = np.where(shown, values, np.nan)
    _results(ax, study, trials, x, heights, "Result", DATA)
    ring_breaches(ax, study.space, trials, x, heights)
    arrows(ax, x, values, outcomes.censoring(trials, name) * shown)
    on_edge(ax, x[[trial.state == "failed" for trial in trials]], 0, "x", FAILED, "Failed")

    best = outcomes.best_so_far(study.goal, aim, trials)
    if np.isfinite(best).any():
        winner = int(np.nanargmax(sign * best))
        # An early best that is off the scale would stretch the axis, so the line leaves it out.
        is_outlier = np.isin(best, values[~shown]) & (best != best[winner])
        line = np.where(is_outlier, np.nan, best)
        ax.plot(x, line, drawstyle="steps-post", color=MODEL, linewidth=2, label="Best so far")
        reading = format_reading(study.goal, trials[winner], name)
        ax.plot(x[winner], best[winner], label=f"Best: {reading}", **STAR)
    # Only a quantity that falls towards zero gains from a log scale.
    if sign < 0 and shown.any() and 0 < LOG_RATIO * np.nanmin(values) < values[shown].max():
        ax.set_yscale("log")
    elif isinstance(study.goal.kinds.get(name), Binary):
        ax.set_yticks([0, 1], ["fail", "pass"])
    else:
        within_bounds(ax, outcomes.limits(study, name))
    ax.set_ylabel(_with_direction(name, sign))
    legend(ax)


def pareto(
    study: Study,
    x: str | None = None,
    y: str | None = None,
    *,
    fixed: Setting | None = None,
    naming: Naming = BY_ID,
    ax: Axes | None = None,
) -> Axes:
    """The results in two objectives, with those that nothing beats in every objective picked out."""
    objectives = {each.name: each for each in study.goal.objectives}
    if len(objectives) < 2:
        raise InvalidInput("A front needs two or more objectives. With one, use plot.progress(study).")
    x = outcomes.chosen(x, [name for name in objectives if name != y], "other objective")
    y = outcomes.chosen(y, [name for name in objectives if name != x], "other objective")
    ax = canvas(ax)
    front = sorted(leaders(study, fixed), key=lambda trial: objectives[x].sign * trial.outcomes[x])
    leading = {trial.id for trial in front}
    trials = outcomes.done(study, fixed)
    across, up = outcomes.values(trials, x), outcomes.values(trials, y)
    beaten = np.array([trial.id not in leading for trial in trials], dtype=bool)
    up[beaten & (is_extreme(across) | is_extreme(up))] = np.nan
    _results(ax, study, trials, across, np.where(beaten, up, np.nan), "Beaten", FAINT)
    ring_breaches(ax, study.space, trials, across, up)

    # With further objectives this is a projection, in which the front is no staircase.
    line = "-" if len(objectives) == 2 else ""
    corners = outcomes.values(front, x), outcomes.values(front, y)
    ax.plot(*corners, linestyle=line, label=f"Pareto front, by {naming.noun}", **FRONT)
    for name, draw in ((x, ax.axvline), (y, ax.axhline)):
        if (threshold := objectives[name].threshold) is not None:
            draw(threshold, label=f"Threshold {format_value(threshold)}", **THRESHOLD)
    ax.margins(0.07)
    within_bounds(ax, outcomes.limits(study, x), "x")
    within_bounds(ax, outcomes.limits(study, y))
    nudge, numbered = (10 * objectives[x].sign, 7 * objectives[y].sign), np.empty((0, 2))
    room = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1) * NUMBER_ROOM
    for trial, place in zip(front, zip(*corners, strict=True), strict=True):
        if (np.abs(numbered - place) > room).any(axis=1).all():
            ax.annotate(plain(naming.number(trial)), place, nudge, textcoords="offset points", **NUMBER)
            numbered = np.vstack([numbered, place])
    ax.set(xlabel=_with_direction(x, objectives[x].sign), ylabel=_with_direction(y, objectives[y].sign))
    legend(ax)
    return ax


def vector(
    study: Study,
    outcome: str | None = None,
    *,
    at: Setting | None = None,
    fixed: Setting | None = None,
    naming: Naming = BY_ID,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """A vector outcome of every trial as a curve, and its prediction at the recommended setting, or `at`."""
    names = [name for name, shape in outcomes.shapes(study).items() if shape]
    name = outcomes.chosen(outcome, names, "vector outcome")
    ax = canvas(ax)
    trials = [trial for trial in outcomes.done(study, fixed) if name in trial.outcomes]
    curves = [_curve(trial, name) for trial in trials]
    many = len(curves) > MOST_VECTOR_MARKS
    ax.add_collection(
        LineCollection(curves, colors=FAINT, linewidths=0.8, alpha=0.6, label="Results", rasterized=many)
    )
    ends = np.reshape([curve[-1] for curve in curves], (-1, 2))
    ring_breaches(ax, study.space, trials, *ends.T)
    for best in leaders(study, fixed) if len(study.goal.objectives) == 1 else ():
        if name in best.outcomes:
            label = f"Best ({plain(naming(best))})"
            ax.plot(*_curve(best, name).T, "o", markersize=4, color=BEST, label=label, zorder=4)
    if not study.goal.preference or study.comparisons:
        estimate = study.predict(anchor_of(study, at, fixed), fixed)[name]
        elements = np.arange(np.size(estimate.mean))
        low, high = map(np.ravel, estimate.interval(level))
        ax.plot(elements, np.ravel(estimate.mean), color=MODEL, linewidth=2, label="Predicted")
        ax.fill_between(elements, low, high, color=MODEL, alpha=0.2, linewidth=0, label=f"{level:.0%} range")
    ax.autoscale_view()
    within_bounds(ax, outcomes.limits(study, name))
    ax.set(xlabel="Element", ylabel=plain(name))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return ax


def curves(study: Study, *, fixed: Setting | None = None, ax: Axes | None = None) -> Axes:
    """Each trial's reports, with a dot where it ended, and the best trial picked out."""
    if not study.goal.steps:
        raise InvalidInput("This study has no steps, and so no curves. Use plot.progress(study).")
    ax = canvas(ax)
    trials = [each for each in study.trials if each.curve and each.state in CURVES and each.is_within(fixed)]
    groups = [([each for each in trials if each.state == state], *look) for state, look in CURVES.items()]
    for group, label, color in (*groups, (best_trials(study.goal, trials)[:1], "Best", BEST)):
        if lines := [np.array(list(each.curve.numbers().items())) for each in group]:
            ax.add_collection(
                LineCollection(lines, colors=color, linewidths=1 + (color == BEST), label=label)
            )
            ax.plot(*np.array([line[-1] for line in lines]).T, ".", color=color)
    ends = np.array([list(each.curve.numbers().items())[-1] for each in trials]).reshape(-1, 2)
    ring_breaches(ax, study.space, trials, *ends.T)
    ax.autoscale_view()
    ax.set(xlabel="Step", ylabel=plain(study.goal.objectives[0].name))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return ax


def _objective(study: Study, name: str | None) -> Objective:
    """The objective of that name; by default the first."""
    objectives = {each.name: each for each in study.goal.objectives}
    if not objectives:
        other = "ranking" if study.goal.preference else "window"
        raise InvalidInput(f"This study has no objective to follow. Use plot.{other}(study).")
    return objectives[outcomes.chosen(name, list(objectives), "objective")]


def _results(
    ax: Axes, study: Study, trials: Sequence[Trial], x: Array, y: Array, label: str, color: str
) -> None:
    """The `trials` that have a place, with those that cannot be the best drawn hollow."""
    needed = needed_outcomes(study.space, study.goal, study.trials)
    standings = np.array([standing(trial, needed) for trial in trials], dtype=str)
    looks = {
        "done": (label, color),
        "infeasible": ("Breaks a constraint", DATA),
        "cheap": ("Lower fidelity", FAINT),
        "incomplete": ("Incomplete", FAINT),
        "stopped": ("Stopped", FAINT),
    }
    for kind, look in looks.items():
        rows = (standings == kind) & np.isfinite(x + y)
        dots(ax, x[rows], y[rows], *look, hollow=kind != "done")


def _curve(trial: Trial, name: str) -> Array:
    """(T, 2) each element's number and value."""
    values = np.ravel(trial.outcomes[name])
    return np.column_stack([np.arange(len(values)), values])


def _with_direction(name: str, sign: int) -> str:
    return f"{plain(name, 28)} ({'higher' if sign > 0 else 'lower'} is better)"


def draw_bands(bands: Mapping[str, Array], label: str, summary: str, ax: Axes | None) -> Axes:
    """For each method, (3, budget): the low edge, the middle and the high edge, which `summary` names."""
    ax = canvas(ax)
    for index, (name, band) in enumerate(zip(distinct(bands, 40), bands.values(), strict=True)):
        low, middle, high = np.where(np.isfinite(band), band, np.nan)
        lap, turn = divmod(index, len(COLORS))
        counts, color = np.arange(1, len(middle) + 1), COLORS[turn]
        dashes = LINES[lap % len(LINES)]
        ax.step(counts, middle, dashes, where="post", color=color, linewidth=2, label=name)
        ax.fill_between(counts, low, high, step="post", color=color, alpha=0.18, linewidth=0)
    ax.set_ylabel(f"{plain(label)}\n({summary})")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    legend(ax)
    return ax
