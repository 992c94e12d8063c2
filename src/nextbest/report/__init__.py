"""A study as one HTML file, which needs no network and runs no script."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from jinja2 import Environment, PackageLoader, StrictUndefined
from nextbest import InvalidInput, Mixture, NextbestError, Study, Trial
from nextbest.advice.decision import Worthwhile, checked_worthwhile
from nextbest.advice.forecasts import Chance, format_reading
from nextbest.advice.naming import BY_ID, Naming
from nextbest.front.briefing import NEXT_SHOWN, Briefing, chances, forecasts, leaders, ranked_within
from nextbest.front.media import Media, Render, presentable
from nextbest.front.media import structure
from nextbest.plot import Plot, figures
from nextbest.plot.gallery import MOST_OUTCOMES, of_checks
from nextbest.front.record import Suggested
from nextbest.advice.checks import Checks
from nextbest.advice.validation import FEWEST_RESULTS
from nextbest.space.constraints import Constraint, function_name
from nextbest.study.summary import aims, breach, leaders_title, mixture_rule, needed_outcomes, standing
from nextbest.support.files import write_file
from nextbest.support.formatting import count, format_cell, format_setting, legible

__all__ = ["Origin", "report_html", "write_report"]

# A browser lays out a table of this many rows in a moment. If there are more trials, the latest are listed.
MOST_ROWS = 2_000
# A wide table gets fewer rows, so that it has no more cells than this.
MOST_CELLS = 30_000
# How many of the best liked options are listed.
RANKED_SHOWN = 10
# How many of those are also shown by `render`.
RANKED_RENDERED = 3

_TEMPLATES = Environment(
    loader=PackageLoader("nextbest.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"cell": format_cell, "count": count, "setting": format_setting}
_TEMPLATES.globals.update(breach=breach, structure=structure)


class Picture(NamedTuple):
    """A plot as a data `address`, or the `problem` that is shown in its place."""

    plot: Plot
    address: str = ""
    problem: str = ""


class Origin(NamedTuple):
    """What a study file adds to its report: the `source` of the results, and the `command` for new trials.

    Those have `shared` parameters. A sheet has a record of what was `suggested`, by the ids of the trials.
    """

    source: str = ""
    command: str = ""
    shared: tuple[str, ...] = ()
    suggested: Mapping[int, Suggested] | None = None


class Answer(NamedTuple):
    """A comparison, by its `number` from 1, and whether the other answers contradict it."""

    number: int
    winner: Trial
    losers: list[Trial]
    tie: bool
    contradicted: bool


def write_report(study: Study, path: str | PathLike[str], **options: Any) -> None:
    """Write `report_html`, with its `options`, to `path`, in place of any file there."""
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"{path} is not named as an HTML file. End its name in .html.")
    write_file(path, legible(report_html(study, **options)).encode())


def report_html(
    study: Study,
    *,
    title: str = "Study report",
    fixed: Mapping[str, Any] | None = None,
    render: Render | None = None,
    naming: Naming = BY_ID,
    worthwhile: Worthwhile = None,
    batch: int = NEXT_SHOWN,
    origin: Origin = Origin(),  # noqa: B008
) -> str:
    """What to do next, what to use, how far to trust that, the plots and the trials, in the context `fixed`.

    `render` shows a setting, as on the web page. `naming` numbers trials by the rows of their sheet.
    `worthwhile` is as in `Study.decide`. If the search is to go on and no trial is pending, the report names
    a `batch` of so many experiments, which it does not store.
    """
    goal, space, fixed = study.goal, study.space, study.space.check(fixed or {}, partial=True)
    if worthwhile is not None:
        checked_worthwhile(worthwhile, goal)
    try:
        briefing, problem = Briefing.of(study, fixed, naming, worthwhile), ""
    except NextbestError as error:
        briefing, problem = None, str(error)
    trials = [trial for trial in study.trials if trial.is_within(fixed)]
    needed = needed_outcomes(space, goal, study.trials)
    standings = {trial.id: standing(trial, needed) for trial in trials}
    told = (name for trial in trials for name in trial.outcomes)
    outcomes = list(dict.fromkeys([*(each.name for each in goal.objectives), *needed, *told]))
    ranked = ranked_within(study, fixed)[:RANKED_SHOWN] if goal.preference else []
    shown = {"Recommended": briefing.params} if briefing else {}
    shown |= {naming(trial).capitalize(): trial.params for trial in ranked[:RANKED_RENDERED]}
    pending = [trial for trial in trials if trial.state == "pending" and not goal.subjective]
    is_settled = briefing and briefing.decision and briefing.decision.action != "go on"
    upcoming, obstacle = [], ""
    try:
        if not (goal.preference or pending or is_settled):
            upcoming = study.preview(batch, fixed=fixed, shared=origin.shared)
    except NextbestError as error:
        obstacle = str(error)
    checks = _checks(study, briefing, fixed) if briefing else {}
    plots = [*figures(study, fixed, naming, worthwhile).values(), *of_checks(study, checks, fixed, naming)]
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        written=f"{datetime.now():%Y-%m-%d %H:%M}",
        version=version("nextbest"),
        origin=origin,
        pending=pending,
        upcoming=upcoming,
        obstacle=obstacle,
        expected=forecasts(study, [each.params for each in upcoming], fixed) if upcoming else {},
        checks=checks,
        note=partial(_note, origin),
        advised=[each for each in trials if each.state == "done" and each.id in (origin.suggested or {})],
        aims=aims(goal),
        space=space,
        rules=list(map(_in_words, space.constraints)),
        fixed=fixed,
        naming=naming,
        briefing=briefing,
        problem=problem,
        renderings={label: _rendered(render, params) for label, params in shown.items()} if render else {},
        leaders_title=leaders_title(goal),
        leaders=ranked or (briefing.leaders if briefing else leaders(study, fixed)),
        chances={trial.id: chance for trial, chance in chances(study, ranked)},
        trials=trials,
        blocks=any(trial.block is not None for trial in trials),
        most_rows=min(MOST_ROWS, MOST_CELLS // (len(outcomes) + space.dimension)),
        outcomes=outcomes,
        reading=partial(format_reading, goal),
        standings=standings,
        states=Counter(standings.values()),
        answers=_answers(study, fixed) if goal.preference else [],
        pictures=[_picture(plot) for plot in sorted(plots, key=lambda each: each.wide)],
    )


def _checks(study: Study, briefing: Briefing, fixed: Mapping[str, Any]) -> dict[str, Checks]:
    """Of the numbers that the goal reads, once there are enough results to check."""
    names = [
        name
        for name, each in briefing.forecasts.items()
        if name in briefing.verdicts and not isinstance(each, Chance)
    ]
    enough = sum(trial.state == "done" for trial in study.trials) >= FEWEST_RESULTS
    return {name: study.checks(name, fixed) for name in names[:MOST_OUTCOMES]} if enough else {}


def _note(origin: Origin, trial: Trial) -> str:
    """A sheet's rows have no reasons but those on record."""
    if origin.suggested is None or trial.error:
        return trial.error or trial.reason
    entry = origin.suggested.get(trial.id)
    return f"suggested on {entry.time:%Y-%m-%d}: {entry.reason}" if entry else ""


def _answers(study: Study, fixed: Mapping[str, Any]) -> list[Answer]:
    trials = study.trials
    contradicted = {(each.winner.id, each.loser.id) for each in study.disagreements()}
    return [
        Answer(
            number,
            trials[each.winner],
            [trials[loser] for loser in each.losers],
            each.tie,
            any((each.winner, loser) in contradicted for loser in each.losers) and not each.tie,
        )
        for number, each in enumerate(study.comparisons, 1)
        if all(trials[option].is_within(fixed) for option in (each.winner, *each.losers))
    ]


def _in_words(constraint: Constraint) -> str:
    if isinstance(constraint, Mixture):
        return f"{mixture_rule(constraint)}."
    return f"Subject to {function_name(constraint) if callable(constraint) else constraint}"


def _rendered(render: Render, params: Mapping[str, Any]) -> str | Media:
    try:
        return presentable(render(dict(params)))
    except Exception as error:  # the user's code, whose failure must not cost them the report
        return f"render failed: {error}"


def _picture(plot: Plot) -> Picture:
    try:
        return Picture(plot, Media(plot.svg(), "image/svg+xml").address)
    except NextbestError as error:
        return Picture(plot, problem=str(error))
