"""`nextbest best`: what to use, and how sure that is."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer

from nextbest.cli.options import Fixed, StudyPath, read_within
from nextbest.cli.standings import show_leaders, show_ranking
from nextbest.cli.terminal import emit, show
from nextbest.errors import NotReady
from nextbest.front.briefing import RANGE_LEGEND, best_record
from nextbest.spelling import spell, spell_estimate
from nextbest.studyfile import StudyFile


def best(
    path: StudyPath,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="How to print it.")] = "text",
    fixed: Fixed = None,
) -> None:
    """Say what to use, what to expect of it, and how well the model predicts."""
    file = StudyFile(path)
    study, held = read_within(file, fixed)
    if study.goal.preference and not study.comparisons:
        raise NotReady(f"Nothing has been compared yet. Start with: nextbest compare {path}")
    if not any(trial.state == "done" for trial in study.trials):
        raise NotReady(f"There is no result yet. `nextbest next {path}` suggests where to start.")
    advice = best_record(study, held)
    if form == "json":
        emit(advice)
        return
    is_tried = advice["tried"]
    is_trusted = all(verdict["is_useful"] for verdict in advice["model"].values())
    heading = "Use this" if is_trusted else "The pick of a model that cannot be trusted yet"
    show(heading if is_tried else f"{heading} (not tried so far)", "bold")
    for name, value in advice["params"].items():
        show(f"  {name} = {spell(value)}")
    show(f"  Chosen as {advice['reason']}.", "dim")
    if advice["predicted"]:
        show(f"\nExpect on a {'repeat' if is_tried else 'first try'}", "bold")
        for name, forecast in advice["predicted"].items():
            show(f"  {name}: {spell_estimate(**forecast)}")
        show(f"  {RANGE_LEGEND}", "dim")
    if study.goal.preference:
        show_ranking(file, study, held)
    else:
        show_leaders(file, study, held)
    _show_verdicts(advice["model"])


def _show_verdicts(judged: Mapping[str, Mapping[str, Any]]) -> None:
    if judged:
        show("\nHow far to trust this", "bold")
    for name, verdict in judged.items():
        show(f"{name}: {verdict['text']}", "" if verdict["is_useful"] else "yellow")
    if not all(verdict["is_useful"] for verdict in judged.values()):
        show("Go by the results themselves for now, and run more experiments.", "yellow")
