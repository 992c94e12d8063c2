"""What several commands print: where a study stands, and data for other programs."""

import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from nextbest import Study, Trial
from nextbest.advice.forecasts import format_reading
from nextbest.cli.terminal import plain, show, show_table
from nextbest.front.briefing import chances, leaders, naming_of, ranked_within
from nextbest.history.trials import json_text
from nextbest.sheets.writing import Rows, csv_text
from nextbest.study.summary import breach
from nextbest.studyfile import StudyFile
from nextbest.support.formatting import count, format_setting

# How many options, and how many contradicted answers, are listed.
RANKED_SHOWN = 5


def emit(data: Mapping[str, object]) -> None:
    """One line of JSON, on standard output."""
    print(json_text(data), flush=True)


def emit_csv(rows: Rows) -> None:
    """CSV on standard output. On a terminal, a carriage return would hide what stands before it."""
    text = csv_text(rows)
    sys.stdout.write(plain(text).plain if sys.stdout.isatty() else text)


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
    show(f"\n{trade_offs if len(objectives) > 1 else 'Best so far'}", "bold")
    names, naming = study.space.names, naming_of(file)
    wanted = dict.fromkeys(objectives + file.outcomes)
    outcomes = [name for name in wanted if not np.ndim(trials[0].outcomes.get(name, 0))]
    rows = [
        [naming.number(trial), *map(trial.params.get, names)]
        + [format_reading(study.goal, trial, name) for name in outcomes]
        for trial in trials
    ]
    show_table([naming.noun.title(), *names, *outcomes], rows)
    _show_breaches(study, {naming(trial).capitalize(): trial for trial in trials})


def _show_breaches(study: Study, trials: Mapping[str, Trial]) -> None:
    for name, trial in trials.items():
        if sentence := breach(study.space, trial.params):
            show(f"{name}: {sentence}", "yellow")
