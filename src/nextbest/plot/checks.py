"""Plots for the classical checks: residuals in the order of the runs, and an interaction."""

import numpy as np
from matplotlib.axes import Axes

from nextbest import InvalidInput, Study
from nextbest.advice.naming import BY_ID, Naming
from nextbest.plot import outcomes
from nextbest.plot.outcomes import Setting
from nextbest.plot.results import mark_trials
from nextbest.plot.slices import LINE_POINTS, Ruler, Section, anchor_of
from nextbest.plot.style import BEST, DATA, FAILED, MODEL, SCORE, canvas, dots, legend, off_scale, plain
from nextbest.support.formatting import format_cell

# One for each value of the second parameter of an interaction.
COLORS = (MODEL, BEST, SCORE, FAILED)


def residuals(
    study: Study,
    outcome: str | None = None,
    *,
    fixed: Setting | None = None,
    naming: Naming = BY_ID,
    ax: Axes | None = None,
) -> Axes:
    """Each result less its prediction from the others, in the order of the trials, where a drift shows."""
    validations, ax = study.cross_validate(fixed), canvas(ax)
    shapes = outcomes.shapes(study)
    name = outcomes.chosen(outcome, [each for each in validations if not shapes[each]], "number")
    ids, errors = np.array([trial.id for trial in validations[name].trials]), validations[name].errors
    shown = np.isfinite(errors) & ~off_scale(ax, ids, errors)
    ax.axhline(0, color=DATA, linewidth=0.8, linestyle="--")
    dots(ax, ids[shown], errors[shown], "Residuals", MODEL)
    mark_trials(ax, study, ids, naming)
    ax.set_ylabel(f"{plain(name, 24)}: measured less predicted")
    legend(ax)
    return ax


def interaction(
    study: Study,
    x: str,
    by: str,
    outcome: str | None = None,
    *,
    levels: tuple[object, ...] = (),
    at: Setting | None = None,
    fixed: Setting | None = None,
    ax: Axes | None = None,
) -> Axes:
    """An outcome along `x`, at up to four `levels` of `by`. Lines that are not parallel show an interaction.

    The other parameters are as in `slice_1d`. By default, `levels` are both ends or the first choices.
    """
    if x == by or len(levels) > len(COLORS):
        raise InvalidInput(f"Name two different parameters, and at most {len(COLORS)} levels of the second.")
    name, anchor, ax = outcomes.scalar(study, outcome), anchor_of(study, at, fixed), canvas(ax)
    for level, color in zip(levels or Ruler.of(study.space, by, 2).values, COLORS, strict=False):
        section = Section(study, [x], {**anchor, by: level}, LINE_POINTS // 4, fixed, {by: level})
        (ruler,), estimate = section.rulers, section.estimates[name]
        mean, low, high = map(section.shaped, (estimate.mean, *estimate.interval(0.9, noise=False)))
        label = f"{plain(by, 20)} = {plain(format_cell(level), 20)}"
        ax.plot(ruler.places, mean, "o-" if ruler.has_choices else "-", color=color, linewidth=2, label=label)
        ax.fill_between(ruler.places, low, high, color=color, alpha=0.15, linewidth=0)
    ruler.mark(ax, "x", section.note)
    ax.set_ylabel(plain(name))
    legend(ax)
    return ax
