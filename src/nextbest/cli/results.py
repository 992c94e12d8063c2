"""Reading a trial's result from what its program printed."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nextbest.errors import InvalidInput, NextbestError

NUMBER = re.compile(
    r"""
    (?<![\w.]) (?<!cuda:) (?<!mps:)  # PyTorch prints tensor(0.31, device='cuda:0')
    [+-]?
    (?: (?:\d+\.?\d*|\.\d+) (?:e[+-]?\d+|d[+-]\d+)?  # Fortran prints 1.5D-03
      | (?:nan|inf|infinity)\b  # or "step 9 loss nan" would pass for a result of 9
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
# "1,234.5" and "0,25" may each be one number or two.
COMMA_NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d+|,\d{3}\.\d+)(?=\D*$)")
COLOUR_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class TrialFailed(NextbestError):
    """A program crashed, ran out of time or printed no result."""


def lines_of(*logs: Path) -> Iterator[str]:
    """The lines that are not blank, as a terminal would show them, without holding a log in memory."""
    for log in logs:
        with log.open(encoding="utf-8", errors="replace") as file:
            yield from filter(None, (COLOUR_CODE.sub("", line).rstrip() for line in file))


def compile_patterns(patterns: Sequence[str], outcomes: Sequence[str]) -> dict[str, re.Pattern[str]]:
    """A pattern for each outcome, from NAME=REGEX, or from a bare REGEX where there is one outcome."""
    compiled = {}
    for text in patterns:
        name, expression = _named(text, outcomes)
        try:
            compiled[name] = re.compile(expression)
        except re.error as error:
            raise InvalidInput(f"--pattern {text!r} is not a regular expression: {error}.") from error
        if compiled[name].groups != 1:
            raise InvalidInput(f"--pattern {text!r} needs one group around the number, as in 'loss: (\\S+)'.")
    if compiled and not len(patterns) == len(compiled) == len(outcomes):
        raise InvalidInput(f"Give one --pattern for each of {list(outcomes)}.")
    return compiled


def _named(pattern: str, outcomes: Sequence[str]) -> tuple[str, str]:
    """The outcome that a pattern is for, and its regular expression."""
    if len(outcomes) == 1:
        return outcomes[0], pattern
    for name in outcomes:
        if pattern.startswith(f"{name}="):
            return name, pattern.removeprefix(f"{name}=")
    raise InvalidInput(f"--pattern {pattern!r} must begin with one of {list(outcomes)} and '='.")


def by_patterns(lines: Iterator[str], patterns: dict[str, re.Pattern[str]]) -> dict[str, float]:
    """The number in the last match of each pattern."""
    last = {
        name: found[-1]
        for line in lines
        for name, pattern in patterns.items()
        if (found := pattern.findall(line))
    }
    if missing := [pattern.pattern for name, pattern in patterns.items() if name not in last]:
        raise TrialFailed(f"Nothing that the program printed matches {missing[0]!r}.")
    try:
        return {name: _number(text) for name, text in last.items()}
    except ValueError as error:
        raise TrialFailed(f"A pattern matched something that is not a number: {last}.") from error


def by_convention(lines: Iterator[str], outcomes: Sequence[str]) -> dict[str, Any]:
    """The last JSON object that names an outcome; or else, for a single outcome, the last number."""
    result, numbered = None, ""
    for line in lines:
        if line.lstrip().startswith("{"):
            # The last number of an object, or of a Python dict, is as likely to be a step as a result.
            record, numbered = _json_object(line), ""
            if not record.keys().isdisjoint(outcomes):
                result = record
        elif NUMBER.search(line):
            numbered = line
    if result is not None:
        numeric = [name for name, value in result.items() if type(value) in (int, float)]
        return {name: value for name, value in result.items() if name in (*outcomes, *numeric)}
    if len(outcomes) == 1 and numbered:
        return {outcomes[0]: _last_number(numbered)}
    example = json.dumps(dict.fromkeys(outcomes, 0.5), ensure_ascii=False)
    raise TrialFailed(
        f"The program printed no result. Print a line of JSON such as {example}, or give --pattern."
    )


def _last_number(line: str) -> float:
    if ambiguous := COMMA_NUMBER.search(line):
        raise TrialFailed(f"{ambiguous[0]!r} may be one number or two. Drop the comma, or give --pattern.")
    return _number(NUMBER.findall(line)[-1])


def _number(text: str) -> float:
    return float(text.lower().replace("d", "e"))


def _json_object(line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, RecursionError):
        return {}
