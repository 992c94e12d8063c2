"""Plots of what trials cost: their learning curves, and progress against the cost so far."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from nextbest import InvalidInput, Study
from nextbest.history.costs import charges
from nextbest.history.leaders import credited, leaders
from nextbest.plot import outcomes
from nextbest.plot.outcomes import Setting
from nextbest.plot.style import BEST, DATA, FAILED, FAINT, MODEL, canvas, dots, legend, off_scale, plain

CURVES = {
    "stopped": ("Stopped", FAINT),
    "failed": ("Failed", FAILED),
    "pending": ("Under way", DATA),
    "done": ("Finished", MODEL),
}


def curves(study: Study, *, fixed: Setting | None = None, ax: Axes | None = None) -> Axes:
    """Each trial's reports, with a dot where it ended, and the best trial picked out."""
    if not study.goal.steps:
        raise InvalidInput("This study has no steps, and so no curves. Use plot.progress(study).")
    ax, trials = canvas(ax), [each for each in study.trials if each.curve and each.is_within(fixed)]
    groups = [([each for each in trials if each.state == state], *look) for state, look in CURVES.items()]
    for group, label, color in (*groups, (leaders(study.goal, trials)[:1], "Best", BEST)):
        if lines := [np.array(list(each.curve.numbers().items())) for each in group]:
            ax.add_collection(
                LineCollection(lines, colors=color, linewidths=1 + (color == BEST), label=label)
            )
            ax.plot(*np.array([line[-1] for line in lines]).T, ".", color=color)
    ax.autoscale_view()
    ax.set(xlabel="Step", ylabel=plain(study.goal.objectives[0].name))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return ax


def spending(
    study: Study, objective: str | None = None, *, fixed: Setting | None = None, ax: Axes | None = None
) -> Axes:
    """Each result against the total cost so far, and the best result of a full trial up to there."""
    aims = {each.name: each for each in study.goal.objectives}
    if not aims:
        raise InvalidInput("A preference study has no objective to follow. Use plot.ranking(study).")
    aim = aims[outcomes.chosen(objective, list(aims), "objective")]
    ax, trials = canvas(ax), [each for each in study.trials if each.is_within(fixed)]
    spent, values = np.cumsum(charges(trials)), outcomes.values(trials, aim.name)
    for row, trial in enumerate(trials):
        if trial.state == "stopped":
            values[row] = trial.curve.report(trial.curve.last_step).number
    counts = np.array([trial.counts for trial in trials], dtype=bool)
    shown = np.isfinite(values) & ~off_scale(ax, spent, values)
    dots(ax, spent[shown & counts], values[shown & counts], "Result")
    dots(ax, spent[shown & ~counts], values[shown & ~counts], "Cheap, stopped or infeasible", FAINT)
    credits = np.array([credited(study.goal, aim, trial) for trial in trials])
    best = aim.sign * np.fmax.accumulate(np.where(counts & shown, aim.sign * credits, np.nan))
    ax.plot(spent, best, drawstyle="steps-post", color=MODEL, linewidth=2, label="Best so far")
    ax.set(xlabel=f"Cost so far ({plain(study.goal.cost or 'whole trials')})", ylabel=plain(aim.name))
    legend(ax)
    return ax
