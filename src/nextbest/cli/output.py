"""Reading what a program printed: its result, and which of its lines are steps."""

import calendar
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nextbest.history.kinds import LIMIT_SIGN, Censored, Kind, reading_in
from nextbest.history.trials import NOTHING
from nextbest.support.errors import InvalidInput, TrialFailed
from nextbest.support.formatting import format_argument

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
# "1,234.5", "0,25" and "2×10^-3" may each be one number or two.
SPLIT_NUMBER = re.compile(
    r"(?<![\w.])(?:\d+(?:,\d{3})+\.\d+|\d+(?:,\d+)+(?!\.?\d)|[\d.]+ ?[×x*·] ?10(?![\d.])\S*)"
)
DURATION = re.compile(
    r"\d:\d\d|\d ?(?:[nµum]?s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?|it/s)\b", re.IGNORECASE
)
ERROR_BAR = re.compile(rf"\s*(?:±|\+/-)\s*{NUMBER.pattern}", NUMBER.flags)
MINUS_SIGNS = str.maketrans(dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\ufe63\uff0d", "-"))
COLOUR_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")

POSITION = re.compile(r"""(?<![\w/.-])(?:step|epoch)["']?[\s:=\[]*(\d+)(?!\.?\d)""", re.IGNORECASE)
# Words of a time stamp, which change while a program runs.
DATE_WORDS = {word.casefold() for word in (*calendar.day_abbr, *calendar.month_abbr, "AM", "PM")}

# By outcome, a pattern whose one group is the result.
Patterns = Mapping[str, re.Pattern[str]]


def lines_of(*logs: Path) -> Iterator[str]:
    """The lines that are not blank, as a terminal would show them, without holding a log in memory."""
    for log in logs:
        with log.open(encoding="utf-8", errors="replace") as file:
            yield from filter(None, (COLOUR_CODE.sub("", line).rstrip() for line in file))


class Tail:
    """Reads a log that is still being written."""

    def __init__(self, log: Path) -> None:
        self._log, self._position = log, 0

    def lines(self, *, ended: bool) -> list[str]:
        """The new lines, as in `lines_of`. One without its line end waits until the program has `ended`."""
        with self._log.open("rb") as file:
            file.seek(self._position)
            data = file.read()
        data = data if ended else data[: data.rfind(b"\n") + 1]
        self._position += len(data)
        # Of a progress bar that redraws its line, only the last state counts.
        lines = COLOUR_CODE.sub("", data.decode(errors="replace")).split("\n")
        return [line.rstrip().rpartition("\r")[2] for line in lines if line.strip()]


def compile_patterns(patterns: Sequence[str], outcomes: Sequence[str]) -> Patterns:
    """A pattern for each outcome, from NAME=REGEX, or from a bare REGEX where there is one outcome."""
    compiled = {}
    for text in patterns:
        name, expression = _named(text, outcomes)
        try:
            compiled[name] = re.compile(expression)
        except re.error as error:
            raise InvalidInput(f"--pattern {text!r} is not a regular expression: {error}.") from error
        if compiled[name].groups != 1:
            example = format_argument(r"loss: (\S+)")
            raise InvalidInput(f"--pattern {text!r} needs one group around the number, as in {example}.")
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


def by_patterns(
    lines: Iterator[str], patterns: Patterns, kinds: Mapping[str, Kind] = NOTHING
) -> dict[str, float | Censored]:
    """The number in the last match of each pattern."""
    last = {
        name: found[-1]
        for line in lines
        for name, pattern in patterns.items()
        if (found := pattern.findall(line.translate(MINUS_SIGNS)) or pattern.findall(line))
    }
    if missing := [pattern.pattern for name, pattern in patterns.items() if name not in last]:
        raise TrialFailed(f"Nothing that the program printed matches {missing[0]!r}.")
    try:
        return {name: _reading(text, kinds.get(name)) for name, text in last.items()}
    except ValueError as error:
        raise TrialFailed(f"A pattern matched something that is not a number: {last}.") from error


def by_convention(
    lines: Iterator[str], outcomes: Sequence[str], kinds: Mapping[str, Kind] = NOTHING
) -> dict[str, Any]:
    """The last JSON object that names an outcome; or else, for a single outcome, the number that is it."""
    last, kind = "", kinds.get(outcomes[0])
    numbers = _Numbers(outcomes[0], kind)
    for line in lines:
        if line.lstrip().startswith("{"):
            # The last number of an object, or of a Python dict, is as likely to be a step as a result.
            record, numbers = json_object(line), _Numbers(outcomes[0], kind)
            if any(name in record if record else f'"{name}"' in line for name in outcomes):
                last = line
        else:
            numbers.read(line)
    if last:
        if not (result := json_object(last)):
            raise TrialFailed(f"The last result, {last[:200]!r}, is not JSON. Mend it, or give --pattern.")
        numeric = [name for name, value in result.items() if type(value) in (int, float)]
        return {name: value for name, value in result.items() if name in (*outcomes, *numeric)}
    if len(outcomes) == 1 and numbers.count:
        return {outcomes[0]: numbers.result()}
    example = json.dumps(dict.fromkeys(outcomes, 0.5), ensure_ascii=False)
    raise TrialFailed(
        f"The program printed no result. Print a line of JSON such as {example}, or give --pattern."
    )


class _Numbers:
    """Finds the last number that follows the outcome's name or stands alone; failing those, the very last."""

    def __init__(self, outcome: str, kind: Kind | None) -> None:
        self._outcome, self._kind, self.count = outcome, kind, 0
        name, sign = rf"""(?<![\w/.-]){re.escape(outcome)}["']?""", LIMIT_SIGN.pattern
        self._label = re.compile(rf"{name}[\s:=]+(?:{sign})?$", re.IGNORECASE)
        self._word = re.compile(rf"(?:^|{name}[\s:=]+)([a-z]+)$", re.IGNORECASE)
        # A sign that follows the name, or touches the number: "=> 0.3" and "> 0.3" are an arrow and a prompt.
        self._sign = re.compile(
            rf"(?:{name}[\s:=]*(?<!=(?=>))|(?<![^\s:])(?=\S+$))({sign}\s*)$", re.IGNORECASE
        )
        # The numbers that claim to be the result, and the last of all.
        self.claims: list[re.Match[str]] = []
        self._last: re.Match[str]

    def read(self, line: str) -> None:
        line = ERROR_BAR.sub("", line.translate(MINUS_SIGNS)).strip()
        if (word := self._word.search(line)) and (verdict := reading_in(word[1], self._kind)) is not None:
            line = f"{self._outcome} {verdict}"
        if not (found := list(NUMBER.finditer(line))):
            return
        self.count, self._last = self.count + len(found), found[-1]
        mentions = self._outcome.lower() in line.lower()
        named = [each for each in found if mentions and self._label.search(line, 0, each.start())]
        if named or self._last[0] == line or LIMIT_SIGN.fullmatch(line.removesuffix(self._last[0])):
            self.claims = named or found
        elif self.claims and not DURATION.search(line):
            # It may be the result under another name: "score: 0.31" after "loss 0.5", or "3 mm" after "42".
            first = self.claims[0]
            if self._last.end() == len(line) or first[0] == first.string:
                self.claims = [first, self._last]

    def result(self) -> float | Censored:
        claims = self.claims or [self._last]
        for claim in claims:
            for split in SPLIT_NUMBER.finditer(claim.string):
                if split.start() < claim.end() and claim.start() < split.end():
                    raise TrialFailed(
                        f"{split[0]!r} may be one number or two. Print it plainly, or give --pattern."
                    )
        ends_in_time = any(each.end() >= self._last.end() for each in DURATION.finditer(self._last.string))
        if len({claim[0] for claim in claims}) > 1 or (not self.claims and ends_in_time and self.count > 1):
            lines = " and ".join(dict.fromkeys(repr(claim.string) for claim in claims))
            raise TrialFailed(
                f"It is not clear which number is the result, in {lines}. "
                f"Print '{self._outcome} NUMBER' last, or give --pattern."
            )
        is_finite = math.isfinite(_number(claims[0][0]))
        sign = is_finite and self._sign.search(claims[0].string, 0, claims[0].start())
        return _reading((sign[1] if sign else "") + claims[0][0], self._kind)


def _reading(text: str, kind: Kind | None) -> float | Censored:
    reading = reading_in(text, kind, _number)
    return _number(text) if reading is None else reading


def _number(text: str) -> float:
    return float(text.translate(MINUS_SIGNS).lower().replace("d", "e"))


def json_object(line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, RecursionError):
        return {}


class StepLines:
    """Picks out the lines of one series of steps. `train loss` and `val loss` would be two series."""

    def __init__(self, outcomes: Sequence[str], patterns: Patterns) -> None:
        self._outcomes, self._patterns = outcomes, patterns
        self._first: str | None = None
        # A line that is not worded as the first. It may be the closing result, so long as no other follows.
        self.other: str | None = None

    def is_step(self, line: str) -> bool:
        """Whether the next `line` is a step. Raises if it shows that there are two series."""
        if not self._holds_result(line):
            return False
        if self.other:
            raise InvalidInput(
                f"The program printed both {self._first!r} and {self.other!r}, so it is not clear which "
                "lines are its steps. Give a --pattern that matches only those, from their first word."
            )
        self._first = self._first or line
        if self._label(line) != self._label(self._first):
            self.other = line
        return self.other is None

    def _holds_result(self, line: str) -> bool:
        if self._patterns:
            return all(pattern.search(line) for pattern in self._patterns.values())
        if line.lstrip().startswith("{"):
            return not json_object(line).keys().isdisjoint(self._outcomes)
        numbers = _Numbers(self._outcomes[0], None)
        numbers.read(line)
        return bool(numbers.claims)

    def _label(self, line: str) -> list[str]:
        """The words that say what a line's result is: those before it, or the text in a line of JSON."""
        if self._patterns:
            matches = (pattern.search(line) for pattern in self._patterns.values())
            text = line[: min(found.start() for found in matches if found)]
        elif line.lstrip().startswith("{"):
            fields = (value for name, value in json_object(line).items() if name not in self._outcomes)
            text = " ".join(value for value in fields if isinstance(value, str))
        else:
            text = line.casefold().rpartition(self._outcomes[0].casefold())[0]
        words = (word for word in re.findall(r"[\w/.-]+", text.casefold()) if not re.search(r"\d", word))
        return [word for word in words if re.search(r"\w", word) and word not in DATE_WORDS]


def steps_named(line: str) -> list[int]:
    """The numbers that follow the word "step" or "epoch"."""
    return [int(number) for number in POSITION.findall(line)]
