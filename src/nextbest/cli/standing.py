"""`nextbest best` and `report`: where a study stands. Other commands end with parts of that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from nextbest import Study, Trial
from nextbest.advice.decision import Worthwhile
from nextbest.advice.forecasts import format_reading
from nextbest.cli.options import FORMAT, Count, Fixed, StudyPath, check_output, context
from nextbest.cli.terminal import emit, say, show, show_table
from nextbest.front.briefing import NEXT_SHOWN, Briefing, chances, leaders, naming_of, ranked_within
from nextbest.study.summary import breach, leaders_title
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput, NotReady
from nextbest.support.formatting import count, format_argument, format_cell, format_setting

# How many options, and how many contradicted answers, are listed.
RANKED_SHOWN = 5

Gains = Annotated[
    list[str] | None,
    typer.Option(
        "--worthwhile",
        metavar="[NAME=]GAIN",
        help="The least gain that is worth more runs. With several objectives, name each.",
    ),
]


def best(
    path: StudyPath,
    form: Annotated[Literal["text", "json"], FORMAT] = "text",
    fixed: Fixed = None,
    worthwhile: Gains = None,
) -> None:
    file = StudyFile(path)
    study, held = _read_within(file, fixed)
    typed = format_argument(path)
    if study.goal.preference and not study.comparisons:
        raise NotReady(f"Nothing has been compared yet. Start with: nextbest compare {typed}")
    if not any(trial.state == "done" for trial in study.trials):
        raise NotReady(f"There is no result yet. To see where to start: nextbest next {typed}")
    briefing = Briefing.of(study, held, naming_of(file), _worthwhile(file, worthwhile))
    if form == "json":
        emit(briefing.record())
        return
    show_advice(briefing)
    if study.goal.preference:
        show_ranking(file, study, held)
    else:
        show_leaders(file, study, held)
    show("\nHow far to trust this", "bold")
    for name, verdict in briefing.verdicts.items():
        show(f"{name}: {verdict.text}", "" if verdict.is_useful else "yellow")
    show("\nWhat to do next", "bold")
    show(str(briefing.decision or briefing.next_step))


def show_advice(briefing: Briefing) -> None:
    show(briefing.heading, "bold")
    for name, value in briefing.params.items():
        show(f"  {name} = {format_cell(value)}")
    if briefing.forecasts:
        show(f"\n{briefing.expectation}", "bold")
        for name, forecast in briefing.forecasts.items():
            show(f"  {name}: {forecast}")
        show(f"  {briefing.legend}", "dim")
    if briefing.cases:
        show("\nIn each case", "bold")
        show_table(*briefing.case_table)
    for title, sentences, style in (("Cautions", briefing.cautions, "yellow"), ("Why", briefing.remarks, "")):
        if sentences:
            show(f"\n{title}", "bold")
        for sentence in sentences:
            show(f"  {sentence}", style)


def report(
    path: StudyPath,
    output: Annotated[Path, typer.Option("-o", "--output", help="The file to write.")] = Path("report.html"),
    number: Count = NEXT_SHOWN,
    fixed: Fixed = None,
    worthwhile: Gains = None,
) -> None:
    from nextbest.front.record import suggested_for
    from nextbest.report import Origin, write_report

    file = StudyFile(path)
    check_output(output, file, replace=True)
    study, held = _read_within(file, fixed)
    render = file.import_function(file.keys.render) if file.keys.render else None
    options = [f"--fixed {format_argument(each)}" for each in fixed or ()] + ["--append"] * bool(file.sheet)
    command = " ".join([f"nextbest next {format_argument(path)} -n {number}", *options])
    # A storage's address may hold a password.
    source = f"{file.keys.sheet}, as read by {path.name}" if file.sheet else path.name
    write_report(
        study,
        output,
        title=path.stem,
        fixed=held,
        naming=naming_of(file),
        render=render,
        worthwhile=_worthwhile(file, worthwhile),
        batch=number,
        origin=Origin(
            source, command, tuple(file.keys.shared), suggested_for(file, study) if file.sheet else None
        ),
    )
    say(f"Wrote {output}.")


def _worthwhile(file: StudyFile, gains: Sequence[str] | None) -> Worthwhile:
    """The file's `worthwhile`, overridden by --worthwhile."""
    worthwhile = file.keys.worthwhile
    for gain in gains or ():
        name, _, text = gain.rpartition("=")
        try:
            amount = float(text)
        except ValueError:
            raise InvalidInput(f"--worthwhile {gain!r} must be a number such as 2.5, or NAME=2.5.") from None
        worthwhile = (worthwhile if isinstance(worthwhile, dict) else {}) | {name: amount} if name else amount
    return worthwhile


def _read_within(file: StudyFile, assignments: Sequence[str] | None) -> tuple[Study, dict[str, Any] | None]:
    """The study to look at, and its `context`, which must exist in the stored space as well."""
    study, fixed = file.read(), context(file, assignments)
    try:
        study.space.check(fixed or {}, partial=True)
    except InvalidInput as error:
        raise InvalidInput(
            f"{error} The stored space is not the one in {file.path}. An edit of that file takes effect "
            "with `nextbest ask`, and study.change_space can bring back a choice that it dropped."
        ) from error
    return study, fixed


def summarise(study: Study) -> str:
    """As in "23 done, 1 failed, 5 pending."."""
    states: Counter[str] = Counter(trial.state for trial in study.trials)
    order = ("done", "stopped", "failed", "pending", "cancelled")
    counts = [f"{states[state]:,} {state}" for state in order if states[state]]
    return f"Experiments so far: {', '.join(counts) or 'none'}."


def show_ranking(file: StudyFile, study: Study, fixed: Mapping[str, Any] | None) -> None:
    """The options that a person likes best, and the answers that do not fit the rest."""
    ranked, names = ranked_within(study, fixed), study.space.names
    if not ranked:
        show("\nNothing has been compared in this context yet.", "yellow")
        return
    show(f"\nBest liked of {len(ranked)}, after {count(len(study.comparisons), 'answer')}", "bold")
    rows = []
    for place, (trial, chance) in enumerate(chances(study, ranked[:RANKED_SHOWN]), 1):
        measured = [format_reading(study.goal, trial, name) for name in file.outcomes]
        rows.append([place, *measured, *map(trial.params.get, names), chance])
    show_table(["#", *file.outcomes, *names, "Chance to beat 1"], rows)
    _show_breaches(study, {f"Option {place}": trial for place, trial in enumerate(ranked[:RANKED_SHOWN], 1)})
    if contradicted := study.disagreements():
        show("\nAnswers that the others contradict", "bold")
        for winner, loser, _ in contradicted[:RANKED_SHOWN]:
            show(f"  ({format_setting(winner.params)}) over ({format_setting(loser.params)})")


def show_leaders(file: StudyFile, study: Study, fixed: Mapping[str, Any] | None) -> None:
    """The best trial, or the trade-off front."""
    if not (trials := leaders(study, fixed)):
        show("\nNo complete result meets the constraints and the context yet.", "yellow")
        return
    objectives = [each.name for each in study.goal.objectives]
    trade_offs = "The trade-offs: no experiment so far beats any of these in every objective"
    is_front = len(objectives) > 1 and not study.goal.has_scenarios
    show(f"\n{trade_offs if is_front else leaders_title(study.goal)}", "bold")
    names, naming = study.space.names, naming_of(file)
    wanted = dict.fromkeys(objectives + file.outcomes)
    outcomes = [name for name in wanted if not np.ndim(trials[0].outcomes.get(name, 0))]
    rows = [
        [naming.number(trial), *map(trial.params.get, names)]
        + [format_reading(study.goal, trial, name) for name in outcomes]
        + [*naming.described(trial).values()]
        for trial in trials
    ]
    show_table([naming.noun.title(), *names, *outcomes, *naming.described(trials[0])], rows)
    _show_breaches(study, {f"{naming.noun.title()} {naming.number(trial)}": trial for trial in trials})


def _show_breaches(study: Study, trials: Mapping[str, Trial]) -> None:
    for name, trial in trials.items():
        if sentence := breach(study.space, trial.params):
            show(f"{name}: {sentence}", "yellow")
