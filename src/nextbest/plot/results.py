"""Plots of what was measured."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.markers import CARETDOWNBASE, CARETUPBASE
from matplotlib.ticker import MaxNLocator

from nextbest import InvalidInput, Study, Trial
from nextbest.advice.verdict import is_wild
from nextbest.history.leaders import credited
from nextbest.numerics.arrays import Array
from nextbest.plot import outcomes
from nextbest.plot.sections import anchor_of
from nextbest.plot.style import (
    BEST,
    DATA,
    FAILED,
    FAINT,
    MODEL,
    STAR,
    canvas,
    dots,
    legend,
    off_scale,
    on_edge,
    plain,
)

# Positive results go on a log scale once the largest is this many times the smallest.
LOG_RATIO = 300
# More points of a front than this would have their numbers printed over each other.
MOST_NUMBERED = 12
INFEASIBLE = "Breaks a constraint"
ARROWS = {"above": CARETUPBASE, "below": CARETDOWNBASE}
LIMIT: dict[str, Any] = {"linestyle": "", "color": DATA, "markersize": 10}
FRONT: dict[str, Any] = {"marker": "o", "drawstyle": "steps-pre", "color": MODEL, "zorder": 4}
NUMBER: dict[str, Any] = {"ha": "center", "va": "center", "size": "x-small", "color": MODEL}


def progress(study: Study, objective: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each result in the order of the trials, and the best feasible one so far."""
    aims = {each.name: each for each in study.goal.objectives}
    if not aims:
        raise InvalidInput("A preference study has no objective to follow. Use plot.ranking(study).")
    name = outcomes.chosen(objective, list(aims), "objective")
    ax, trials, sign = canvas(ax), study.trials, aims[name].sign
    ids, values, feasible = np.arange(len(trials)), outcomes.values(trials, name), outcomes.feasible(trials)
    shown = np.isfinite(values) & ~off_scale(ax, ids, values)
    dots(ax, ids[shown & feasible], values[shown & feasible], "Result")
    dots(ax, ids[shown & ~feasible], values[shown & ~feasible], INFEASIBLE, hollow=True)
    for side, arrow in ARROWS.items():
        if limits := [number for number in ids[shown] if trials[number].censored.get(name) == side]:
            ax.plot(limits, values[limits], marker=arrow, label=f"Somewhere {side}", **LIMIT)
    on_edge(ax, ids[[trial.state == "failed" for trial in trials]], 0, "x", FAILED, "Failed")

    credits = np.array([credited(study.goal, aims[name], trial) for trial in trials])
    best = sign * np.fmax.accumulate(np.where(feasible & np.isfinite(credits), sign * credits, np.nan))
    if np.isfinite(best).any():
        winner = int(np.nanargmax(sign * best))
        line = np.where(np.isin(best, credits[shown]) | (ids >= winner), best, np.nan)
        ax.plot(ids, line, drawstyle="steps-post", color=MODEL, linewidth=2, label="Best so far")
        ax.plot(winner, best[winner], **STAR, label=f"Best: {trials[winner].readings[name]:.5g}")
    # Only a quantity that falls towards zero gains from a log scale.
    if sign < 0 and shown.any() and 0 < LOG_RATIO * np.nanmin(values) < values[shown].max():
        ax.set_yscale("log")
    margin = 0.5 + 0.015 * len(trials)
    ax.set_xlim(-margin, len(trials) - 1 + margin + 1e-9)
    ax.set(xlabel="Trial", ylabel=_with_direction(name, sign))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(ax)
    return ax


def pareto(study: Study, x: str | None = None, y: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The results in two objectives, with those that nothing beats in every objective picked out."""
    objectives = {each.name: each for each in study.goal.objectives}
    if len(objectives) < 2:
        raise InvalidInput("A front needs two or more objectives. With one, use plot.progress(study).")
    x = outcomes.chosen(x, [name for name in objectives if name != y], "other objective")
    y = outcomes.chosen(y, [name for name in objectives if name != x], "other objective")
    ax, front = canvas(ax), sorted(study.pareto, key=lambda trial: objectives[x].sign * trial.outcomes[x])
    leading = {trial.id for trial in front}
    trials = outcomes.done(study)
    across, up, feasible = outcomes.values(trials, x), outcomes.values(trials, y), outcomes.feasible(trials)
    beaten = np.array([trial.id not in leading for trial in trials], dtype=bool)
    others = beaten & ~(is_wild(across) | is_wild(up))
    dots(ax, across[others & feasible], up[others & feasible], "Beaten", FAINT)
    dots(ax, across[others & ~feasible], up[others & ~feasible], INFEASIBLE, hollow=True)

    # With further objectives this is a projection, in which the front is no staircase.
    line = "-" if len(objectives) == 2 else ""
    corners = outcomes.values(front, x), outcomes.values(front, y)
    ax.plot(*corners, linestyle=line, label="Pareto front", **FRONT)
    nudge = 8 * objectives[x].sign, 7 * objectives[y].sign
    for trial in front if len(front) <= MOST_NUMBERED else ():
        place = trial.outcomes[x], trial.outcomes[y]
        ax.annotate(str(trial.id), place, nudge, textcoords="offset points", **NUMBER)
    for name, draw in ((x, ax.axvline), (y, ax.axhline)):
        if (threshold := objectives[name].threshold) is not None:
            draw(threshold, color=DATA, linestyle=":", linewidth=1, label=f"Threshold {threshold:g}")
    ax.margins(0.07)
    ax.set(xlabel=_with_direction(x, objectives[x].sign), ylabel=_with_direction(y, objectives[y].sign))
    legend(ax)
    return ax


def vector(
    study: Study,
    outcome: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """A vector outcome of every trial as a curve, and its prediction at the recommended setting, or `at`."""
    names = [name for name, shape in outcomes.shapes(study).items() if shape]
    name = outcomes.chosen(outcome, names, "vector outcome")
    ax = canvas(ax)
    curves = [_curve(trial, name) for trial in outcomes.done(study) if name in trial.outcomes]
    ax.add_collection(LineCollection(curves, colors=FAINT, linewidths=0.8, alpha=0.6, label="Results"))
    if len(study.goal.objectives) == 1 and study.best and name in study.best.outcomes:
        best = _curve(study.best, name).T
        ax.plot(*best, "o", markersize=4, color=BEST, label=f"Best (trial {study.best.id})", zorder=4)
    if not study.goal.preference or study.comparisons:
        estimate, elements = study.predict(anchor_of(study, at))[name], curves[0][:, 0]
        low, high = map(np.ravel, estimate.interval(level))
        ax.plot(elements, np.ravel(estimate.mean), color=MODEL, linewidth=2, label="Predicted")
        ax.fill_between(elements, low, high, color=MODEL, alpha=0.2, linewidth=0, label=f"{level:.0%} range")
    ax.autoscale_view()
    ax.set(xlabel="Element", ylabel=plain(name))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return ax


def _curve(trial: Trial, name: str) -> Array:
    """(T, 2) each element's number and value."""
    values = np.ravel(trial.outcomes[name])
    return np.column_stack([np.arange(len(values)), values])


def _with_direction(name: str, sign: int) -> str:
    return f"{plain(name, 28)} ({'higher' if sign > 0 else 'lower'} is better)"
