"""Which of a program's lines are its steps, and which step each is."""

import calendar
import re
from collections.abc import Mapping, Sequence
from re import Pattern

from nextbest.cli.results import json_object, states_result
from nextbest.support.errors import InvalidInput

POSITION = re.compile(r"""(?<![\w/.-])(?:step|epoch)["']?[\s:=\[]*(\d+)(?!\.?\d)""", re.IGNORECASE)
# Words of a time stamp, which change while a program runs.
DATE_WORDS = {word.casefold() for word in (*calendar.day_abbr, *calendar.month_abbr, "AM", "PM")}


class StepLines:
    """Picks out the lines of one series. Those of `train loss` and `val loss` would be two."""

    def __init__(self, outcomes: Sequence[str], patterns: Mapping[str, Pattern[str]]) -> None:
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
        return states_result(line, self._outcomes)

    def _label(self, line: str) -> list[str]:
        """The words that say what a line's result is: those before it, or the text in a line of JSON."""
        if self._patterns:
            text = line[
                : min(found.start() for each in self._patterns.values() if (found := each.search(line)))
            ]
        elif line.lstrip().startswith("{"):
            fields = (value for name, value in json_object(line).items() if name not in self._outcomes)
            text = " ".join(value for value in fields if isinstance(value, str))
        else:
            text = line.casefold().rpartition(self._outcomes[0].casefold())[0]
        words = (word for word in re.findall(r"[\w/.-]+", text.casefold()) if not re.search(r"\d", word))
        return [word for word in words if re.search(r"\w", word) and word not in DATE_WORDS]


def resumed_at(line: str, reached: int) -> int:
    """The step of an attempt's first `line`: 1, or a step or an epoch that earlier attempts led up to."""
    named = (int(number) for number in POSITION.findall(line))
    return next((number for number in named if 1 <= number <= reached + 1), 1)
