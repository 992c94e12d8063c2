"""`nextbest compare`: A or B, in the terminal."""

import sys
from contextlib import suppress
from typing import Any

import typer

from nextbest import Study
from nextbest.cli.options import Fixed, StudyPath, context
from nextbest.cli.standings import show_ranking
from nextbest.cli.terminal import say, show, show_table
from nextbest.front.briefing import open_question
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput, NotReady
from nextbest.support.formatting import count

PROMPT = "[a] or [b] is better, [s]ame, s[k]ip, [u]ndo, [q]uit"
WORDS = {"a": "a", "b": "b", "s": "same", "=": "same", "k": "skip", "u": "undo", "q": "quit"}


def compare(path: StudyPath, fixed: Fixed = None) -> None:
    file = StudyFile(path)
    if not file.keys.preference:
        raise InvalidInput(f"{path} has objectives. To compare options, its goal must be preference = true.")
    study, held = file.open(), context(file, fixed)

    with suppress(KeyboardInterrupt, EOFError):
        _interview(file, study, held)
    say(f"\n{count(len(study.comparisons), 'answer')} saved. The same command goes on from here.")
    if study.comparisons:
        show_ranking(file, study, held)


def _interview(file: StudyFile, study: Study, fixed: dict[str, Any] | None) -> None:
    while True:
        first, second = open_question(study, fixed, file.keys.shared)
        values = [{**trial.params, **trial.readings} for trial in (first, second)]
        known = {name for each in values for name in each}
        names = [name for name in (*file.outcomes, *study.space.names) if name in known]
        show(f"\nQuestion {len(study.comparisons) + 1}", "bold")
        show_table(["", "A", "B"], [[name, *(each.get(name) for each in values)] for name in names])
        match _read_answer():
            case "a":
                study.prefer(first, over=second)
            case "b":
                study.prefer(second, over=first)
            case "same":
                study.tie(first, second)
            case "skip":
                study.skip(first, second)
            case "undo":
                try:
                    study.undo()
                except NotReady as error:
                    say(str(error), "yellow")
            case _:
                return


def _read_answer() -> str:
    """One key on a terminal, where other keys do nothing; from a pipe, a line with the key or the word."""
    say(PROMPT, "cyan")
    while True:
        typed = (typer.getchar() if sys.stdin.isatty() else input()).strip().lower()
        if (answer := WORDS.get(typed, typed)) in WORDS.values():
            say(f"> {answer}", "dim")
            return answer
        if not sys.stdin.isatty():
            say(f"{typed!r} is no answer. {PROMPT}", "yellow")
