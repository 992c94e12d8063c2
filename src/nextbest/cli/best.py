"""`nextbest best`: what to use, and how sure that is."""

from typing import Annotated, Literal

import typer

from nextbest.cli.data import emit
from nextbest.cli.options import Fixed, Gains, StudyPath, read_within, worthwhile_in
from nextbest.cli.standings import show_leaders, show_ranking
from nextbest.cli.terminal import show
from nextbest.front.briefing import Briefing, naming_of
from nextbest.studyfile import StudyFile
from nextbest.support.errors import NotReady
from nextbest.support.formatting import format_argument, format_cell


def best(
    path: StudyPath,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="How to print it.")] = "text",
    fixed: Fixed = None,
    worthwhile: Gains = None,
) -> None:
    file = StudyFile(path)
    study, held = read_within(file, fixed)
    typed = format_argument(path)
    if study.goal.preference and not study.comparisons:
        raise NotReady(f"Nothing has been compared yet. Start with: nextbest compare {typed}")
    if not any(trial.state == "done" for trial in study.trials):
        raise NotReady(f"There is no result yet. To see where to start: nextbest next {typed}")
    briefing = Briefing.of(study, held, naming_of(file), worthwhile_in(file, worthwhile))
    if form == "json":
        emit(briefing.record())
        return
    _show_advice(briefing)
    if study.goal.preference:
        show_ranking(file, study, held)
    else:
        show_leaders(file, study, held)
    show("\nHow far to trust this", "bold")
    for name, verdict in briefing.verdicts.items():
        show(f"{name}: {verdict.text}", "" if verdict.is_useful else "yellow")
    show("\nWhat to do next", "bold")
    show(str(briefing.decision or briefing.next_step))


def _show_advice(briefing: Briefing) -> None:
    show(briefing.heading, "bold")
    for name, value in briefing.params.items():
        show(f"  {name} = {format_cell(value)}")
    if briefing.forecasts:
        show(f"\n{briefing.expectation}", "bold")
        for name, forecast in briefing.forecasts.items():
            show(f"  {name}: {forecast}")
        show(f"  {briefing.legend}", "dim")
    for title, sentences, style in (("Cautions", briefing.cautions, "yellow"), ("Why", briefing.remarks, "")):
        if sentences:
            show(f"\n{title}", "bold")
        for sentence in sentences:
            show(f"  {sentence}", style)
