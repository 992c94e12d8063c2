"""What goes into a report."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from nextbest import InvalidInput, NextbestError, Study
from nextbest.advice.forecasts import RANGE_LEGEND
from nextbest.files import write_file
from nextbest.front.briefing import Briefing, leaders, ranked_within
from nextbest.plot import Plot, figures
from nextbest.spelling import count, legible, spell_cell, spell_estimate
from nextbest.study.summary import needed_outcomes, standing

# A browser lays out a table of this many rows in a moment. Of more, the latest are listed.
MOST_ROWS = 2_000
RANKED_SHOWN = 10

_TEMPLATES = Environment(
    loader=PackageLoader("nextbest.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"cell": spell_cell, "count": count}
_TEMPLATES.globals.update(RANGE_LEGEND=RANGE_LEGEND, spell_estimate=spell_estimate)


class Picture(NamedTuple):
    """A plot as a data `address`, or the `problem` that is shown in its place."""

    plot: Plot
    address: str = ""
    problem: str = ""


def write_report(
    study: Study,
    path: str | PathLike[str],
    *,
    title: str = "Study report",
    fixed: Mapping[str, Any] | None = None,
) -> None:
    """Write `report_html` to `path`, in place of any file there."""
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"{path} is not named as an HTML file. End its name in .html.")
    write_file(path, legible(report_html(study, title=title, fixed=fixed)).encode())


def report_html(study: Study, *, title: str = "Study report", fixed: Mapping[str, Any] | None = None) -> str:
    """What to use, how far to trust that, the plots and the trials. Advice keeps to the `fixed` values."""
    goal, trials, fixed = study.goal, study.trials, study.space.check(fixed or {}, partial=True)
    try:
        advice, problem = Briefing.of(study, fixed).record(), ""
    except NextbestError as error:
        advice, problem = None, str(error)
    objectives = [each.name for each in goal.objectives]
    needed = needed_outcomes(study.space, goal, trials)
    standings = [standing(trial, needed) for trial in trials]
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        MOST_ROWS=MOST_ROWS,
        goal=goal,
        space=study.space,
        fixed=fixed,
        trials=trials,
        standings=standings,
        states=Counter(standings),
        comparisons=study.comparisons,
        outcomes=list(dict.fromkeys([*objectives, *(name for trial in trials for name in trial.outcomes)])),
        advice=advice,
        problem=problem,
        leaders=ranked_within(study, fixed)[:RANKED_SHOWN] if goal.preference else leaders(study, fixed),
        disagreements=study.disagreements() if goal.preference else [],
        pictures=[_picture(plot) for plot in figures(study, fixed).values()],
    )


def _picture(plot: Plot) -> Picture:
    try:
        return Picture(plot, f"data:image/svg+xml;base64,{b64encode(plot.svg()).decode()}")
    except NextbestError as error:
        return Picture(plot, problem=str(error))
