"""A study at a glance: its aims, where each trial stands, and both as HTML in a notebook's own style."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import compress
from typing import Any

from nextbest.history import Goal, History, Trial
from nextbest.history.rows import with_dropped_choices
from nextbest.history.trials import is_blank, named_values
from nextbest.space import Mixture, Space
from nextbest.space.constraints import Constraint, function_name
from nextbest.support.errors import InvalidInput
from nextbest.support.formatting import count, format_cell, format_list, format_value

# The most trials in each table of a notebook's summary.
ROWS_SHOWN = 5
# The most parameters and outcomes in those tables.
COLUMNS_SHOWN = 12


def summary_html(history: History, leading: Sequence[Trial]) -> str:
    """The goal, how far the study has come, its leading trials and its latest ones."""
    goal, trials = history.goal, history.trials
    needed = needed_outcomes(history.space, goal, trials)
    counts = [count(history.space.dimension, "parameter")]
    if goal.preference:
        counts.append(count(len(history.comparisons), "answer"))
    # Where nothing is measured, trials are only options, and their states mean nothing to a reader.
    run = trials if goal.objectives or needed else ()
    counts += [
        f"{number:,} {state}" for state, number in Counter(standing(each, needed) for each in run).items()
    ]
    heading = f"<p><b>{escape(' · '.join(aims(goal)))}</b><br/>{', '.join(counts)}</p>"
    tables = _table(history, needed, leaders_title(goal), leading) + _table(
        history, needed, "Latest", run[::-1]
    )
    # The classes stop Jupyter from typesetting a name that has dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{tables}</div>'


def aims(goal: Goal) -> list[str]:
    """The goal, in a phrase for each objective and constraint."""
    wanted = [
        f"{'Maximise' if each.sign > 0 else 'Minimise'} {each.name}"
        + f" = {each.of}" * isinstance(each.of, str)
        + ("" if each.share == 1 else f" in the worst {f'{each.share:.0%}' if each.share else 'case'}")
        for each in goal.objectives
    ]
    limits = [
        f"Keep {each}" if isinstance(each, str) else "Meet a constraint in code" for each in goal.constraints
    ]
    uses = [f"Across {name}" for name in goal.across]
    uses += [f"With {name} ± {format_value(width)}" for name, width in goal.tolerances.items()]
    return ["Find what is liked best"] * bool(goal.preference) + wanted + limits + uses


def leaders_title(goal: Goal) -> str:
    """What to call the trials that lead."""
    if goal.is_limits_only:
        return "Within the limits"
    if goal.has_scenarios:
        return "Best single runs"
    return {0: "Best liked", 1: "Best so far"}.get(len(goal.objectives), "Best trade-offs")


def _table(history: History, needed: Sequence[str], title: str, trials: Sequence[Trial]) -> str:
    shown = trials[:ROWS_SHOWN]
    if not shown:
        return ""
    objectives = [each.name for each in history.goal.objectives]
    outcomes = dict.fromkeys([*objectives, *(name for trial in shown for name in trial.outcomes)])
    names = [*outcomes, *history.space.names]
    names, more = names[:COLUMNS_SHOWN], ["…"] * (len(names) > COLUMNS_SHOWN)
    rows = [_row("th", ["Trial", "State", *names, *more])]
    for trial in shown:
        values = {**trial.params, **trial.readings}
        cells = [format_cell(values[name]) if name in values else "" for name in names]
        state = ". ".join(filter(None, [standing(trial, needed), breach(history.space, trial.params)]))
        rows.append(_row("td", [str(trial.id), state, *cells, *more]))
    share = f" ({len(shown)} of {len(trials):,})" if len(shown) < len(trials) else ""
    return f"<p>{title}{share}</p><table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>"


def needed_outcomes(space: Space, goal: Goal, trials: Sequence[Trial]) -> list[str]:
    """The measured outcomes that the goal reads, whether or not any trial has them yet."""
    told = [each for trial in trials for each in trial.outcomes.items()]
    latest = dict(told) | {name: value for name, value in told if not is_blank(value)}
    values = named_values(space, trials[-1].params if trials else {}, latest)
    # A function stops at the first name that it lacks, so its names are found one at a time.
    while lacking := (read := goal.readers(values)).keys() - values.keys():
        values |= dict.fromkeys(lacking, math.nan)
    others = {*space.names, *goal.computed}
    return [name for name in dict.fromkeys([*goal.stated_names, *read]) if name not in others]


def standing(trial: Trial, needed: Sequence[str]) -> str:
    """Its state; but a result is "incomplete" if it lacks a `needed` outcome, or "cheap", or "infeasible"."""
    if trial.state != "done":
        return trial.state
    if any(is_blank(trial.outcomes.get(name, math.nan)) for name in needed):
        return "incomplete"
    return "cheap" if trial.cheap else "done" if trial.feasible else "infeasible"


def breach(space: Space, params: Mapping[str, Any]) -> str:
    """A sentence that names the constraints of the space which a setting breaks; empty if it breaks none.

    Such a run is still evidence, and may be the best so far, but it would never be suggested.
    """
    if not space.constraints:
        return ""
    space = with_dropped_choices(space, [params], space.constraints)
    try:
        (broken,) = space.rules.broken(space.coding.amounts([params]))
    except InvalidInput as error:  # A user's function need not be defined outside the bounds.
        return str(error)
    rules = [_rule(each, params) for each in _clearly(space, broken, params)]
    return f"Breaks the constraint{'s' * (len(rules) > 1)} {'; '.join(rules)}." if rules else ""


def are_breaches(space: Space, settings: Sequence[Mapping[str, Any]]) -> list[bool]:
    """Whether each setting has a `breach`. This is far quicker than asking for the sentences."""
    if not (space.constraints and settings):
        return [False] * len(settings)
    wider = with_dropped_choices(space, settings, space.constraints)
    try:
        rows = zip(wider.rules.broken(wider.coding.amounts(settings)), settings, strict=True)
        return [bool(_clearly(space, broken, params)) for broken, params in rows]
    except InvalidInput:
        return [bool(breach(space, each)) for each in settings]


def _clearly(space: Space, broken: Iterable[bool], params: Mapping[str, Any]) -> list[Constraint]:
    """The constraints that are `broken`, but for mixtures that were only weighed out inexactly."""
    rules = compress(space.constraints, broken)
    return [each for each in rules if not (isinstance(each, Mixture) and each.is_as_weighed(params))]


def mixture_rule(mixture: Mixture) -> str:
    """As in "a, b and c add up to 1"."""
    few = f", and at most {mixture.at_most} of them are used" if mixture.at_most else ""
    return f"{format_list(mixture.names, len(mixture.names))} add up to {format_value(mixture.total)}{few}"


def _rule(constraint: Constraint, params: Mapping[str, Any]) -> str:
    if isinstance(constraint, Mixture):
        total = math.fsum(params.get(name, 0) for name in constraint.names)
        return f"that {mixture_rule(constraint)} (their sum is {total:.12g})"
    return function_name(constraint) if callable(constraint) else constraint


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
