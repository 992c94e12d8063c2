"""`nextbest best`: what to use, and how sure that is."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import typer

from nextbest import Study, Trial
from nextbest.advice import RANGE_LEGEND, best_record, leaders
from nextbest.cli.options import Fixed, StudyPath, context
from nextbest.cli.terminal import emit, show, show_table
from nextbest.errors import NotReady
from nextbest.spelling import count, spell, spell_estimate, spell_setting
from nextbest.studyfile import StudyFile

RANKED_SHOWN = 5


def best(
    path: StudyPath,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="How to print it.")] = "text",
    fixed: Fixed = None,
) -> None:
    """Say what to use, what to expect of it, and how well the model predicts."""
    file = StudyFile(path)
    study, held = file.open(), context(file, fixed)
    if study.goal.preference and not study.comparisons:
        raise NotReady(f"Nothing has been compared yet. Start with: nextbest compare {path}")
    if not any(trial.state == "done" for trial in study.trials):
        raise NotReady(f"There is no result yet. `nextbest next {path}` suggests where to start.")
    advice = best_record(study, held)
    if form == "json":
        emit(advice)
        return
    is_tried = any(trial.state == "done" and trial.params == advice["params"] for trial in study.trials)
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
        show_ranking(study)
    else:
        show_leaders(file, study, leaders(study, held))
    _show_verdicts(advice["model"])


def show_ranking(study: Study) -> None:
    """The options that a person likes best, and the answers that do not fit the rest."""
    ranking, names = study.ranking(), study.space.names
    favourite = ranking[0].trial
    show(f"\nBest liked of {len(ranking)}, after {count(len(study.comparisons), 'answer')}", "bold")
    rows = [
        [
            place,
            *map(trial.params.get, names),
            f"{study.probability(trial, over=favourite):.0%}" if place > 1 else "",
        ]
        for place, (trial, *_) in enumerate(ranking[:RANKED_SHOWN], 1)
    ]
    show_table(["#", *names, "Chance to beat 1"], rows)
    if doubtful := study.disagreements():
        show("\nAnswers that the others contradict", "bold")
        for winner, loser, _ in doubtful[:RANKED_SHOWN]:
            show(f"  ({spell_setting(winner.params)}) over ({spell_setting(loser.params)})")


def show_leaders(file: StudyFile, study: Study, trials: Sequence[Trial]) -> None:
    """The best trial, or the trade-off front."""
    if not trials:
        show(
            "\nNo experiment so far has a complete result that meets the constraints and the context.",
            "yellow",
        )
        return
    objectives = [each.name for each in study.goal.objectives]
    trade_offs = "The trade-offs: no experiment so far beats any of these in every objective"
    show(f"\n{trade_offs if len(objectives) > 1 else 'Best so far'}", "bold")
    names = study.space.names
    outcomes = [
        name
        for name in dict.fromkeys(objectives + file.outcomes)
        if not np.ndim(trials[0].outcomes.get(name, 0))
    ]
    rows = [
        [
            file.sheet.experiments[trial.id].row if file.sheet else trial.id,
            *map(trial.params.get, names),
            *map(trial.outcomes.get, outcomes),
        ]
        for trial in trials
    ]
    show_table(["Row" if file.sheet else "id", *names, *outcomes], rows)


def _show_verdicts(judged: Mapping[str, Mapping[str, Any]]) -> None:
    if judged:
        show("\nHow far to trust this", "bold")
    for name, verdict in judged.items():
        show(f"{name}: {verdict['text']}", "" if verdict["is_useful"] else "yellow")
    if not all(verdict["is_useful"] for verdict in judged.values()):
        show("Go by the results themselves for now, and run more experiments.", "yellow")
